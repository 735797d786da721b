import io
import re
from types import SimpleNamespace

import pytest

from pocketrl.loops.chart import MARGIN, chart
from pocketrl.loops.display import Meter, clock, display


def report(done, seconds, mean_return=1.0):
    return SimpleNamespace(
        done=done, seconds=seconds, mean_return=mean_return, loss=0.25, epsilon=0.5, episodes=3, rating=None
    )


class Terminal(io.TextIOWrapper):
    def isatty(self):
        return True


def test_a_chart_rises_from_its_lowest_value_to_its_highest():
    assert chart([0, 7], MARGIN + 4, 2) == ["         7 │  ⣠⠞", "         0 │⣠⠞⠁ "]


@pytest.mark.parametrize("values", [[], [3.0], [2.0] * 500, [-1e300, 1e300], list(range(1000))])
def test_a_chart_keeps_its_size(values):
    assert [len(line) for line in chart(values, 40, 5)] == [40] * 5


def test_time_left_follows_the_recent_pace_and_the_nearer_limit():
    by_steps, by_clock = Meter(11_000, None), Meter(11_000, 30)
    for second in range(1, 11):  # A quick warm-up, and then 100 steps a second.
        for meter in by_steps, by_clock:
            meter.add(now := report(5000 + 100 * second, second))
    assert by_steps.pace(now) == ["6,000/11,000 steps", "100 steps/s", "50 s left"]
    assert by_clock.pace(now)[-1] == "20 s left"


def test_the_curve_of_an_endless_run_is_bounded():
    meter = Meter(None, None)
    for step in range(50_000):
        meter.add(report(step, step / 1000, step))
    assert len(meter.curve) <= 800 and meter.curve[0] == 0 and meter.curve[-1] > 49_800


def test_durations():
    assert [clock(s) for s in (0.26, 42.4, 59.7, 245, 7800)] == [
        "0.3 s",
        "42 s",
        "1 min 00 s",
        "4 min 05 s",
        "2 h 10 min",
    ]


@pytest.mark.parametrize(("encoding", "bar"), [("utf-8", "━"), ("ascii", "#")])
def test_the_live_panel_fits_a_small_terminal(monkeypatch, encoding, bar):
    for name, value in {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}.items():
        monkeypatch.setenv(name, value)
    terminal = Terminal(io.BytesIO(), encoding, write_through=True)
    with display("Training [bold]", Meter(1000, None), terminal) as show:
        for step in range(1, 501):
            show(report(step, step / 500, step))
    frames = terminal.buffer.getvalue().decode().split("Training [bold]")[1:]
    last = re.sub(r"\x1b\[[\d;?]*\w", "", frames[-1])
    assert len(frames) < 12
    assert len(last.splitlines()) <= 18 and max(map(len, last.splitlines())) < 80
    assert all(fact in last for fact in (f"50%  {bar}", "500 steps/s", "1.0 s left", "loss 0.25", "epsilon 0.5"))
