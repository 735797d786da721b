"""The words and figures that the window and the terminal share."""

import math
from typing import Any

from gymnasium import spaces

from pocketdemos.game import Game
from pocketenvs import CartPole, GridWorld, Pendulum, Snake
from pocketenvs.nesting import parts
from pocketenvs.worlds.snake import FEATURES
from pocketrl.loops.display import counted

ACTIONS = {
    Snake: ("straight", "left", "right"),
    GridWorld: ("up", "right", "down", "left"),
    CartPole: ("left", "right"),
}
INPUTS = {CartPole: ("position", "speed", "angle", "spin"), Pendulum: ("cos angle", "sin angle", "spin")}


def action_names(game: Game) -> list[str]:
    """A name for each Discrete action, or for each number of any other action."""
    space: Any = game.env.action_space
    world: Any = type(game.world)
    if isinstance(space, spaces.Discrete):
        return list(ACTIONS.get(world) or (f"action {space.start + i}" for i in range(space.n)))
    if world is Pendulum:
        return ["torque"]
    sizes = [(" ".join(map(str, path)) or "action", math.prod(part.shape)) for path, part in parts(space)]
    return [f"{name} {i}" if size > 1 else name for name, size in sizes for i in range(size)]


def input_names(game: Game) -> tuple[str, ...]:
    """A name for each of the network's inputs, where there are few enough to name."""
    world: Any = game.world
    return FEATURES[world.view] if isinstance(world, Snake) else INPUTS.get(type(world), ())


def standing(game: Game) -> str:
    """How the episode on show is going."""
    if isinstance(game.world, Snake):
        return f"score {game.info['score']} · best {game.best_score}"
    if isinstance(game.world, GridWorld):
        return f"move {game.moves} · shortest {game.world.shortest_path()}"
    return f"step {game.moves} · return {game.total:.0f}"


def ending(game: Game) -> str:
    """How the episode on show has ended, or "" while it goes on."""
    if not game.ended:
        return ""
    if not game.terminated:
        return "Starved" if isinstance(game.world, Snake) else "Time's up"
    if isinstance(game.world, Snake):
        return "Filled the board" if game.now["food"] < 0 else "Crashed"
    if isinstance(game.world, GridWorld):
        return "Reached the goal" if game.info["success"] else "Fell in a pit"
    return "Lost its balance" if isinstance(game.world, CartPole) else "The end"


def moves(count: int) -> str:
    """So many of them."""
    return counted(count, "move")


def brief(number: float) -> str:
    """A count in a few characters: 950, 12.3k, 4.56M."""
    rounded = float(f"{number:.3g}")
    size, suffix = (1e6, "M") if rounded >= 1e6 else (1e3, "k") if rounded >= 1e3 else (1, "")
    return f"{rounded / size:g}{suffix}" if suffix else f"{number:.0f}"


def figure(number: float | None) -> str:
    """A measurement to about three digits."""
    if number is None:
        return "–"
    digits = 0 if abs(number) >= 100 else 1 if abs(number) >= 10 else 2
    return (f"{number:.{digits}f}" if abs(number) < 1e6 else f"{number:.1e}").replace("-", "−")
