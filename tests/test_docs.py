"""The manual's examples run, its links lead somewhere, what it shows is true, and its site builds."""

import dataclasses
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pocketrl
from pocketautograd import is_compiling, jit, zeros

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = sorted((ROOT / "docs" / "tutorials").glob("*.md"))  # test_tutorials.py runs their code


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(examples(page)), encoding="utf-8")
    run = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    if run.returncode and sys.version_info >= (3, 15):  # for which these have no build yet
        for name in {"onnxruntime", "pettingzoo", "minari"} & set(re.findall(r"\w+", run.stderr.splitlines()[-1])):
            pytest.importorskip(name)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES + TUTORIALS, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def tidied(text):
    """With single spaces, and temporaries numbered from 0: the compiler's numbers depend on what it did before."""
    numbers = {}
    return re.sub(r"\bt\d+", lambda name: f"t{numbers.setdefault(name[0], len(numbers))}", " ".join(text.split()))


@pytest.mark.parametrize("stage", ["trace", "simplify", "fuse", "plan", "loops", "llvm", "assembly", "c"])
def test_the_compilers_page_shows_each_stage_as_it_is(stage):
    if not is_compiling():
        pytest.skip("the compiler is off")
    from pocketautograd.compiler.backends.native import AVX512, host

    if stage == "assembly" and (sys.platform, host().target) != ("linux", AVX512):
        pytest.skip("the page shows another processor's assembly")
    page, names = (ROOT / "docs" / "compiler.md").read_text(encoding="utf-8"), {"jit": jit}
    exec(re.search(r"@jit\ndef shares.*?\n\n", page, re.DOTALL)[0], names)
    shown = tidied(re.search(rf"\*\*`{stage}`\*\*.*?```\w+\n(.*?)```", page, re.DOTALL)[1])
    actual = tidied(names["shares"].show(stage, zeros(4)))
    assert shown in actual if stage in ("llvm", "assembly", "c") else shown == actual


@pytest.mark.parametrize(("column", "name"), list(enumerate(["dqn", "sac", "ppo", "reinforce", "stream"])))
def test_the_table_of_settings_has_each_default(column, name):
    def spelled(default):
        if default is None or default == ():
            return {"auto", "none"}
        if isinstance(default, tuple):
            return {", ".join(map(str, default))}
        return {str(default).lower() if isinstance(default, bool | str) else f"{default:,.12g}"}

    page = (ROOT / "docs" / "agents.md").read_text(encoding="utf-8")
    table = page.partition("| Setting | DQN | SAC | PPO | REINFORCE | StreamAC |")[2].partition("\n\n")[0]
    rows = [row.split(" | ") for row in table.splitlines()[2:]]
    shown = {row[0].strip("| `"): row[1 + column] for row in rows if row[1 + column] != "–"}
    fields = dataclasses.fields(pocketrl.AGENTS[name].algorithm.Settings)
    assert set(shown) == {field.name for field in fields}
    assert [field.name for field in fields if shown[field.name] not in spelled(field.default)] == []


@pytest.mark.cross
def test_the_site_builds_has_every_public_name_and_fetches_nothing(tmp_path):
    pytest.importorskip("mkdocstrings")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    build = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr

    reference = "".join(page.read_text(encoding="utf-8") for page in tmp_path.glob("api-*.html"))
    for package in ("pocketrl", "pocketrl.algorithms", "pocketenvs", "pocketautograd", "pocketautograd.nn"):
        names = importlib.import_module(package).__all__
        assert [name for name in names if f'id="{package}.{name}"' not in reference] == []

    fetched = r"""(<(?:link|script|img|iframe)\b[^>]*(?:src|href)=|url\(|@import )["']?(?:https?:)?//"""
    for file in [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]:
        assert not re.search(fetched, file.read_text(encoding="utf-8")), file
