import re
import runpy
from pathlib import Path

import pytest


def output_of(example, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / example), run_name="__main__")
    return capsys.readouterr().out


def test_the_moons_are_told_apart(capsys):
    assert float(re.search(r"fresh points: ([\d.]+)%", output_of("moons.py", capsys))[1]) >= 97


def test_the_tuned_arm_settles_and_its_feedforward_is_the_arms_weight(capsys):
    before, after = output_of("robot_arm.py", capsys).split("After")
    assert "never settles" in before
    assert float(re.search(r"settles within 2% in ([\d.]+) s", after)[1]) < 0.6
    assert float(re.search(r"feedforward ([\d.]+)", after)[1]) == pytest.approx(2 * 9.81 * 0.25, rel=0.05)
