"""`pocketrl demo` and `pocketrl play`. Each imports NumPy and pygame only once it runs, so that --help is instant."""

from __future__ import annotations

import math
import secrets
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from pocketrl.cli.options import (
    Count,
    Env,
    EnvArgs,
    Network,
    OwnAgent,
    Switch,
    Temperature,
    choose_env,
    env_arguments,
    env_flags,
    load_agent,
    own_name,
)
from pocketrl.errors import UsageError, unknown

if TYPE_CHECKING:
    import gymnasium

DEMOS = ("snake", "gridworld", "cartpole", "pendulum", "connect4", "duel")
Gif = Annotated[Path | None, Parameter(metavar="OUT.gif")]


def demo(
    world: str = "snake",
    /,
    *,
    agent: Annotated[str | None, Parameter(metavar="NAME")] = None,
    seed: Count | None = None,
    steps: Count | None = None,
    seconds: Annotated[float | None, Parameter(metavar="X")] = None,
    env_arg: EnvArgs = None,
    terminal: Switch = False,
    record: Gif = None,
    forget: Switch = False,
    memory: Annotated[Path | None, Parameter(metavar="PATH")] = None,
) -> None:
    """Watch an agent learn from random weights, live.

    Parameters
    ----------
    world
        snake, gridworld, cartpole or pendulum; or to play against it yourself, connect4 or duel.
    agent
        dqn, ppo, reinforce, sac or stream. By default, the one that suits the world.
    seed
        The same seed gives the same training. [default: 0]
    steps
        How many steps to spread over about 20 seconds. By default, the world's preset.
    seconds
        Stop after this long.
    terminal
        Show it in the terminal. That is automatic with no display.
    record
        Write a GIF in place of opening a window. Needs no display.
    forget
        Duel: start with an opponent that knows nothing of you.
    memory
        Duel: the file in which the opponent remembers you.
    """
    name = world.lower()
    if name not in DEMOS:
        raise unknown("demo", world, DEMOS)
    for flag, value in (("--steps", steps), ("--seconds", seconds)):
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"{flag} must be above 0, not {value}.")
    if name == "duel":
        _refuse({"--agent": agent, "--steps": steps, "--env-arg": env_arg, "--terminal": terminal}, "the duel")
        from pocketdemos import duel

        duel.main(seed=seed, forget=forget, memory=memory, record=record, seconds=seconds)
        return
    _refuse({"--forget": forget, "--memory": memory}, name)
    _refuse({"--terminal": terminal and record}, "--record")

    from rich.console import Console

    from pocketdemos import frames
    from pocketdemos.lesson import Lesson
    from pocketdemos.recording import Recorder
    from pocketdemos.screen import has_display
    from pocketdemos.terminal import run_terminal
    from pocketdemos.window import Window
    from pocketenvs import make_world
    from pocketrl.agents import make_agent
    from pocketrl.cli.start import command_line

    arguments = env_arguments(env_arg)
    simulator = make_world(name, **arguments)
    if name == "connect4":
        from pocketdemos import connect4

        learner = make_agent(name, agent, seed=seed or 0)
        connect4.main(learner, steps or math.inf, terminal=terminal, record=record, seconds=seconds)
        return
    if agent is not None:
        agent = make_agent(simulator, agent).name  # A mistake is told before any window opens.
    if record is not None:
        recorder = Recorder(record)
        with closing(Window(name, arguments, agent, seed or 0, steps)) as window:
            frames.record(window, recorder, seconds)
        recorder.save()
        print(f"Recorded {record}{recorder.note}")
    elif terminal or not has_display():
        console = Console()
        with console.status("Compiling the agent and its world"):
            lesson = Lesson(simulator, agent, seed or 0, steps)
        run_terminal(lesson, console, seconds)
        flags = env_flags(env_arg) + ["--agent", agent] * bool(agent)
        print(f"To train one and keep it: {command_line('train', name, *flags)}")
    else:
        with closing(Window(name, arguments, agent, seed or 0, steps)) as window:
            frames.run_window(window, seconds)


def play(
    file: str,
    /,
    *,
    episodes: Count | None = None,
    seed: Count | None = None,
    env: Env = None,
    env_arg: EnvArgs = None,
    network: Network = None,
    agent: OwnAgent = None,
    temperature: Temperature = 0,
    terminal: Switch = False,
    record: Gif = None,
    keyboard: Annotated[Path | None, Parameter(metavar="OUT")] = None,
    keys: Annotated[str | None, Parameter(metavar="KEY,KEY")] = None,
) -> None:
    """Watch a saved agent play, in any environment that renders; or play yourself, for an agent to imitate.

    Parameters
    ----------
    file
        A saved agent or, with --keyboard, an environment.
    episodes
        How many to play. By default, until the window is closed; with no window, one.
    seed
        The same seed gives the same episodes.
    terminal
        Show it in the terminal. That is automatic with no display.
    record
        Write a GIF in place of opening a window. Needs no display.
    keyboard
        Play yourself, and save the recording under this name, or a new one if that is taken.
    keys
        With --keyboard: a key for each action, such as none,left,up,right, or two for each number of a Box.
    """
    if episodes == 0:
        raise UsageError("--episodes must be at least 1, not 0.")
    _refuse({"--terminal": terminal and record}, "--record")
    if keyboard is not None:
        watching = {"--terminal": terminal, "--record": record, "--temperature": temperature, "--agent": agent}
        _refuse(watching | {"--env": env, "--network": network}, "--keyboard")
        _demonstrate(file, env_arg, seed, episodes, keyboard, keys)
        return
    if keys is not None:
        raise UsageError("--keys goes with --keyboard OUT, which records your own play.")

    from rich.console import Console

    from pocketdemos import showing
    from pocketdemos.recording import Recorder
    from pocketdemos.screen import has_display
    from pocketenvs import make_world
    from pocketrl.loops.attachment import require_fit
    from pocketrl.loops.display import counted

    recorder = None if record is None else Recorder(record)
    loaded = load_agent(Path(file), network, agent)
    name, arguments = choose_env(loaded, env, env_arg)
    if name == "connect4":
        from pocketdemos import connect4

        _refuse({"--episodes": episodes, "--temperature": temperature}, name)
        require_fit(loaded.learner, make_world(name, **arguments))
        connect4.main(loaded, 0, terminal=terminal, record=record)
        return
    place = "gif" if recorder else "terminal" if terminal or not has_display() else "window"
    with closing(_rendering(name, arguments, place)) as made:
        require_fit(loaded.learner, made)
        ours = place == "window" and made.render_mode != "human"
        show = showing.Showing(loaded, made, seed, episodes or (None if ours else 1), temperature)
        if recorder is not None:
            showing.film(show, recorder)
            recorder.save()
            print(f"Recorded {record}{recorder.note}")
        elif place == "terminal":
            showing.show_in_terminal(show, Console())
        else:
            (showing.show_in_window if ours else showing.show_unseen)(show)
    if returns := show.game.returns:
        print(f"Mean return {sum(returns) / len(returns):.2f} over {counted(len(returns), 'episode')}.")


def _demonstrate(
    name: str, env_arg: list[str] | None, seed: int | None, episodes: int | None, out: Path, keys: str | None
) -> None:
    """Record a person. What they have played is saved however it ends."""
    from pocketdemos.demonstrating import Demonstrating
    from pocketdemos.screen import has_display
    from pocketdemos.showing import show_in_window
    from pocketrl.cli.outputs import claim, saving
    from pocketrl.cli.start import command_line
    from pocketrl.files.atomic import writable

    if name.endswith(".safetensors"):
        raise UsageError(f"With --keyboard, name the environment to play, such as snake, not {name}.")
    if out.suffix != ".safetensors":
        raise UsageError(f"--keyboard takes the name of the recording, which must end in .safetensors, not {out}.")
    with closing(_rendering(own_name(name), env_arguments(env_arg), "keyboard game")) as made:
        show = Demonstrating(made, seed, episodes, keys)
        if not has_display():
            raise UsageError("--keyboard needs a display; without one, record in your own loop with Recording.")
        writable((stem := out.expanduser().with_suffix("")).with_name(secrets.token_hex(8)))
        try:
            show_in_window(show)
        finally:
            if len(recording := show.recording):
                with saving(file := claim(stem, out.suffix)):
                    recording.save(file)
                print(f"Saved {len(recording):,} moves to {file}. Mean return {recording.returns.mean():.2f}.\n")
                print(f"  Teach an agent:  {command_line('imitate', file, '--env', name, *env_flags(env_arg))}")
            else:
                print("You made no move, so nothing was saved.")


def _rendering(name: str, arguments: dict[str, Any], place: str) -> gymnasium.Env[Any, Any]:
    """The environment, in the first of its render modes that can be shown in `place`."""
    import gymnasium

    from pocketenvs import Simulator, SimulatorEnv, describe
    from pocketenvs.tables import has_seats
    from pocketrl import environments

    made = environments.make(name, arguments)
    if has_seats(made):
        environments.close(made)
        raise UsageError(f"{name} has several seats, and play shows one player; `pocketrl eval` scores an agent there.")
    if isinstance(made, Simulator):
        made = SimulatorEnv(made)
    if not isinstance(made, gymnasium.Env):
        raise UsageError(f"{name} is a {type(made).__name__}; play needs a single environment.")
    modes = made.metadata.get("render_modes", [])
    if isinstance(made, SimulatorEnv):
        if describe(made.simulator) or place != "terminal":
            return SimulatorEnv(made.simulator, "rgb_array")
    else:
        for mode in {"terminal": ["ansi"], "window": ["rgb_array", "human"]}.get(place, ["rgb_array"]):
            if made.render_mode == mode:
                return made
            if mode in modes:
                made.close()
                remade: gymnasium.Env[Any, Any] = environments.make_gym(name, arguments, mode)
                return remade
    made.close()
    if "rgb_array" in modes:
        raise UsageError(f"{name} can't be shown in a terminal. Use a display, or write a GIF with --record out.gif.")
    raise UsageError(
        f"{name} has no render mode for a {place}; it has {modes}. `pocketrl eval` scores an agent unseen."
    )


def _refuse(flags: dict[str, object], where: str) -> None:
    for flag, value in flags.items():
        if value:
            raise UsageError(f"{flag} doesn't go with {where}.")
