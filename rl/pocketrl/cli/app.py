"""The commands. Each is imported only when it runs, and imports NumPy only once its flags are parsed."""

from itertools import pairwise
from typing import Any

from cyclopts import App, Parameter

import pocketrl
from pocketrl.errors import unknown
from pocketrl.imports import users_callable

COMMANDS = {
    "demo": ("pocketdemos.commands:demo", "Watch an agent learn, live."),
    "train": ("pocketrl.cli.train:train", "Train an agent and save it."),
    "eval": ("pocketrl.cli.evaluate:evaluate", "Score a saved agent on fresh episodes."),
    "play": ("pocketdemos.commands:play", "Watch a saved agent play, or record your own play."),
    "imitate": ("pocketrl.cli.imitate:imitate", "Teach an agent from recorded play."),
    "export": ("pocketrl.cli.export:export", "Ship a saved agent to a device, a game engine or the web."),
    "import": ("pocketrl.cli.importing:import_state", "Turn what a device has learned back into an agent."),
    "check": ("pocketrl.cli.check:check", "Find what would stop an environment from being learned."),
    "plot": ("pocketrl.cli.plot:plot", "Draw and compare runs."),
    "sweep": ("pocketrl.cli.sweep:sweep", "Train many seeds, or search for settings."),
    "grad": ("pocketdemos.playground.command:grad", "Differentiate an expression, step by step."),
}


def app_for(words: list[str]) -> App:
    """The application, for this command line."""
    command = words[0] if words else "--help"
    app = App(
        name="pocketrl",
        help="Reinforcement learning on your own device. Start with `pocketrl demo` or `pocketrl train snake`.",
        version=lambda: pocketrl.__version__,
        default_parameter=Parameter(negative_iterable=()),
        print_error=False,
        exit_on_error=False,
        verbose=False,
        suppress_keyboard_interrupt=False,
        result_action="return_int_as_exit_code_else_zero",
    )
    if command not in (*COMMANDS, *app.help_flags, *app.version_flags):
        raise unknown("command", command, [*COMMANDS, "--help", "--version"])
    for place, (name, (path, summary)) in enumerate(COMMANDS.items()):
        if name == command:
            app.command(_with_settings(path, words) if name in ("train", "sweep", "imitate") else path, name=name)
        elif command not in COMMANDS:
            app.command(path, name=name, help=summary, sort_key=place)
    return app


def _with_settings(path: str, words: list[str]) -> Any:
    """The command, with flags for the settings of the agent that `words` name."""
    from pocketrl.cli.flags import declarations, setting_flags

    function, parts = users_callable(path), [part for word in words for part in word.split("=", 1)]
    agents = [name for flag, name in pairwise(parts) if flag == "--agent"]
    function.__annotations__["settings"] = setting_flags(declarations(*agents[-1:])) | None
    return function
