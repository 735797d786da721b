"""Reinforcement learning on the device: agents written in Python, compiled to native code, exported to C."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pocketautograd import threads
    from pocketrl.agent import Agent
    from pocketrl.agents import AGENTS, DQN, PPO, REINFORCE, SAC, StreamAC, load, make_agent
    from pocketrl.errors import CheckpointError, Diverged, SettingError, UsageError
    from pocketrl.loops.episodes import Episode
    from pocketrl.loops.evaluation import Evaluation
    from pocketrl.loops.history import History, Progress
    from pocketrl.loops.imitation import Imitation
    from pocketrl.loops.plots import plot
    from pocketrl.recording import Recording

__all__ = [
    "AGENTS",
    "DQN",
    "PPO",
    "REINFORCE",
    "SAC",
    "Agent",
    "CheckpointError",
    "Diverged",
    "Episode",
    "Evaluation",
    "History",
    "Imitation",
    "Progress",
    "Recording",
    "SettingError",
    "StreamAC",
    "UsageError",
    "load",
    "make_agent",
    "plot",
    "threads",
]

# Names are imported on first use, so that `pocketrl --help` doesn't wait for NumPy and Gymnasium.
_MODULES = {
    "pocketautograd": ("threads",),
    "pocketrl.errors": ("CheckpointError", "Diverged", "SettingError", "UsageError"),
    "pocketrl.agent": ("Agent",),
    "pocketrl.agents": ("AGENTS", "DQN", "PPO", "REINFORCE", "SAC", "StreamAC", "load", "make_agent"),
    "pocketrl.loops.evaluation": ("Evaluation",),
    "pocketrl.loops.episodes": ("Episode",),
    "pocketrl.loops.history": ("History", "Progress"),
    "pocketrl.loops.plots": ("plot",),
    "pocketrl.loops.imitation": ("Imitation",),
    "pocketrl.recording": ("Recording",),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("pocketrl")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'pocketrl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
