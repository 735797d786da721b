"""Random programs give the same results eagerly, as native code for every vector width, and as C."""

import shutil

import pytest


@pytest.mark.parametrize("first", range(0, 200, 25))
def test_native_code_agrees_with_eager(programs, first):
    programs.check_native(range(first, first + 25))


@pytest.mark.skipif(shutil.which("cc") is None, reason="needs a C compiler")
@pytest.mark.parametrize("first", range(200, 280, 40))
def test_c_agrees_with_eager_and_has_no_warnings(programs, first):
    programs.check_c(range(first, first + 40))
