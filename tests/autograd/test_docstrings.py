"""The API reference is made from the source's text, so that is where each public name needs its docstring."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ENGINE = [f"pocketautograd{name}" for name in ("", ".nn", ".optim", ".optim.lr_scheduler", ".scalar")]


def undocumented(thing):
    if not thing.docstring:
        yield thing.path
    for name, member in thing.all_members.items() if thing.is_class else ():
        if not name.startswith("_"):
            yield from undocumented(member)


def test_every_name_in_the_reference_has_a_docstring():
    loader = pytest.importorskip("griffe").GriffeLoader(search_paths=[ROOT / "autograd", ROOT / "envs"])
    loader.load("pocketautograd")
    loader.load("pocketenvs")
    modules = [loader.modules_collection[name] for name in (*ENGINE, "pocketenvs", "pocketenvs.drawing")]
    shown = [member for module in modules for member in module.members.values() if member.is_public]
    assert len(shown) > 100
    assert [path for member in shown for path in undocumented(member)] == []
