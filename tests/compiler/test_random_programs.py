"""Random programs give the same results eagerly, as native code for every vector width, on threads, and as C."""

import shutil

import pytest


@pytest.mark.parametrize("first", [pytest.param(x, marks=[pytest.mark.slow] * (x > 50)) for x in range(0, 200, 25)])
def test_native_code_agrees_with_eager(programs, first):
    programs.check_native(range(first, first + 25))


@pytest.mark.skipif(shutil.which("cc") is None, reason="needs a C compiler")
@pytest.mark.parametrize("first", range(200, 280, 40))
def test_c_agrees_with_eager_and_has_no_warnings(programs, first):
    programs.check_c(range(first, first + 40))


@pytest.mark.parametrize("first", range(280, 320, 20))
def test_threads_give_the_bits_of_one_thread(programs, first):
    assert programs.check_threads(range(first, first + 20)) > 0
