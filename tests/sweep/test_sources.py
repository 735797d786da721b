import importlib
import sys
from pathlib import Path

from pocketrl.sweep.sources import own_files


def test_only_imported_code_and_included_files_are_taken(tmp_path, monkeypatch):
    files = {
        "mazes/small.py": "import maze_rules, numpy",
        "mazes/large.py": "",
        "mazes/notes.txt": "",
        "maze_rules.py": "",
        "unrelated.py": "",
        "levels/one.txt": "",
        "levels/.hidden": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("mazes.small")
    try:
        taken = own_files(["mazes.small:Maze"], [Path("levels")])
        assert sorted(taken) == ["levels/one.txt", "maze_rules.py", "mazes/large.py", "mazes/small.py"]
        assert own_files(["snake"], []) == {}
    finally:
        for name in "mazes", "mazes.small", "maze_rules":
            del sys.modules[name]
