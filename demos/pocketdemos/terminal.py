"""The demo in a terminal: the game beside its learning curve."""

import math
import time
from collections.abc import Callable

import numpy as np
from rich.align import Align
from rich.console import Console, Group, RenderableType
from rich.layout import Layout
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from pocketdemos.captions import action_names, brief, ending, figure, standing
from pocketdemos.game import Game, Thought
from pocketdemos.lesson import Lesson
from pocketdemos.sketches import sketch, style
from pocketdemos.survey import Survey
from pocketenvs import GridWorld, Snake
from pocketenvs.colours import GREEN, MUTED, STONE
from pocketrl.errors import Diverged
from pocketrl.loops.chart import chart

FRAME = 1 / 20
ENCORE = 4.0  # seconds of play once training is done
REPORTS = 10
SIDE = 36  # the least width of the column beside the game


def animate(console: Console, frame: Callable[[float], RenderableType | None]) -> None:
    """Show `frame(seconds since the last)` on the terminal's spare screen, until it returns None."""
    with Live(console=console, screen=True, auto_refresh=False) as live:
        last = time.perf_counter()
        while True:
            now = time.perf_counter()
            picture, last = frame(min(now - last, 0.2)), now
            if picture is None:
                return
            live.update(picture, refresh=True)
            time.sleep(max(now + FRAME - time.perf_counter(), 0))


def can_animate(console: Console) -> bool:
    """Whether the output is a terminal that can redraw."""
    return console.is_terminal and not console.is_dumb_terminal


def game_panel(game: Game, picture: Text) -> Panel:
    """Frame a game's picture, with its standing above and its ending below."""
    border = style(STONE)
    title, subtitle = Text(standing(game), "default"), Text(ending(game), "bold default")
    return Panel(picture, title=title, subtitle=subtitle or None, border_style=border, padding=0, expand=False)


def run_terminal(lesson: Lesson, console: Console, seconds: float | None = None) -> None:
    """Train to the end of the lesson, or for `seconds`, then say how good the agent has become."""
    survey = Survey(lesson.world, lesson.agent) if isinstance(lesson.world, GridWorld) else None
    if can_animate(console):
        _watch(lesson, console, survey, seconds or math.inf)
    else:
        _report(lesson, console, seconds or math.inf)
    if lesson.trouble:
        raise Diverged(lesson.trouble)
    result = lesson.agent.evaluate(lesson.world, episodes=100)
    if console.encoding.startswith("utf"):
        height = max(min(console.height - 3, 21), 4)
        console.print(_screen(lesson, survey, console.width, height), height=height)
    summary = f"After {lesson.agent.steps:,} steps: mean return {result.mean:.2f}"
    if isinstance(lesson.world, Snake):
        summary += f", mean score {np.mean([info['score'] for info in result.infos]):.1f}"
    console.print(f"{summary} over 100 fresh episodes.", highlight=False, soft_wrap=True)


def _watch(lesson: Lesson, console: Console, survey: Survey | None, seconds: float) -> None:
    deadline = time.perf_counter() + seconds

    def frame(elapsed: float) -> RenderableType | None:
        nonlocal deadline
        if lesson.agent.steps < lesson.budget:
            lesson.study(elapsed, 0.7 * FRAME, stop=lesson.budget)
        else:
            deadline = min(deadline, time.perf_counter() + ENCORE)
        lesson.play(elapsed)
        if lesson.trouble or time.perf_counter() > deadline:
            return None
        return _screen(lesson, survey, console.width, console.height, "Ctrl-C stops")

    animate(console, frame)


def _report(lesson: Lesson, console: Console, seconds: float) -> None:
    """With nobody watching, there is no reason to go slowly."""
    deadline = time.perf_counter() + seconds
    for report in range(1, REPORTS + 1):
        if (left := deadline - time.perf_counter()) <= 0 or lesson.trouble:
            break
        lesson.study(1e9, left if left < math.inf else None, stop=lesson.budget * report // REPORTS)
        mean = "" if lesson.mean_return is None else f"  mean return {lesson.mean_return:.2f}"
        console.print(f"step {lesson.agent.steps:>9,}{mean}", highlight=False)
    lesson.play(3.0)


def _screen(lesson: Lesson, survey: Survey | None, width: int, height: int, hint: str = "") -> RenderableType:
    picture = sketch(lesson.game, min(max(width - SIDE - 3, 8), 64), min(max(height - 2, 2), 28), survey)
    left = max(len(line) for line in picture.plain.split("\n")) + 2
    left = max(left, min(len(standing(lesson.game)) + 6, width - SIDE))
    side, rows = min(width - left - 1, 70), min(height, 30)
    thought = _thought_lines(lesson.game, lesson.thought, side)
    progress, done = lesson.progress, min(lesson.agent.steps / lesson.budget, 1)
    epsilon = "" if progress.epsilon is None else f"   epsilon {progress.epsilon:.3f}"
    filled = round(done * (side - 6))
    means = lesson.returns.means()
    even = np.interp(np.linspace(means[0, 0], means[-1, 0], 2 * side), *means.T).tolist() if len(means) else []
    lines = [
        Text(_title(lesson), "bold"),
        Text.assemble(("━" * filled, style(GREEN)), ("─" * (side - 6 - filled), style(STONE)), f" {done:4.0%}"),
        Text(f"{brief(lesson.agent.steps)} steps   {brief(lesson.steps_per_second)} a second" if hint else ""),
        Text(f"loss {'–' if progress.loss is None else format(progress.loss, '.3g')}{epsilon}"),
        Text(),
        Text.assemble("Mean return  ", (figure(lesson.mean_return), "bold")),
        *(Text(line, style(GREEN)) for line in chart(even, side, max(rows - 9 - len(thought), 2))),
        Text(),
        *thought,
        Text(hint, style(MUTED)),
    ]
    for line in lines:
        line.truncate(side)
    layout = Layout()
    layout.split_row(Layout(Align(game_panel(lesson.game, picture)), size=left + 1), Layout(Group(*lines)))
    return layout


def _thought_lines(game: Game, thought: Thought, width: int) -> list[Text]:
    names = action_names(game)
    if thought.scores is None:
        return [Text(f"{name:<9}{figure(float(value)):>6}") for name, value in zip(names, thought.numbers, strict=True)]
    scores = np.nan_to_num(thought.scores, posinf=0, neginf=0)
    low, high = min(scores.min(), 0), max(scores.max(), 1e-9)
    lines = []
    for action, (name, score) in enumerate(zip(names, scores, strict=True)):
        bar = "■" * round((score - low) / (high - low) * (width - 19))
        mark, colour = (">", GREEN) if action == thought.action else (" ", STONE)
        lines.append(Text.assemble(f"{mark} {name:<9}{figure(score):>6} ", (bar, style(colour))))
    return lines


def _title(lesson: Lesson) -> str:
    return f"{lesson.agent.name.upper()} learns {type(lesson.world).__name__}"
