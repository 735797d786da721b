"""`pocketrl export`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from pocketrl.cli.options import Count, Env, EnvArgs, Network, OwnAgent, Switch, Temperature, choose_env, load_agent

_LEARNER = Parameter(group=Group("With --learner", sort_key=1))


def export(
    file: Path,
    /,
    *,
    to: str | None = None,
    out: Path | None = None,
    learner: Switch = False,
    int8: Switch = False,
    env: Env = None,
    env_arg: EnvArgs = None,
    target: str | None = None,
    prefix: str | None = None,
    mask: Switch = False,
    temperature: Temperature = 0,
    doubles: Switch = False,
    network: Network = None,
    agent: OwnAgent = None,
    ram: Annotated[str | None, _LEARNER] = None,
    buffer_size: Annotated[Count | None, _LEARNER] = None,
    batch_size: Annotated[Count | None, _LEARNER] = None,
    rollout_steps: Annotated[Count | None, _LEARNER] = None,
    queue_size: Annotated[Count | None, _LEARNER] = None,
    train_every: Annotated[Count | None, _LEARNER] = None,
    lr: Annotated[float | None, _LEARNER] = None,
    keep_best: Annotated[bool | None, _LEARNER] = None,
) -> None:
    """Turn a saved agent into C, ONNX, a JavaScript module, a shared library or an Arduino library.

    Parameters
    ----------
    file
        A saved agent.
    to
        c, onnx, web, library or arduino. Default: by the suffix of --out, or else c.
    out
        The file to write, or a folder. Headers and types go beside it. Default: FILE's name, in the current folder.
    learner
        Add the functions with which the C goes on learning.
    int8
        Make the policy's layers integer arithmetic, for boards with no FPU.
    env
        Where --int8 calibrates and judges the policy. Default: its own if that is a simulation, or else its experience.
    target
        The library's system: windows, macos or linux. Default: by the suffix of --out, or else this one.
    prefix
        What the C names start with. Default: the stem of --out.
    mask
        Give the ONNX model a second input, the legal actions. C always takes one.
    doubles
        Take and give float64 spaces as doubles. Default: only where floats would lose what matters.
    ram
        The most RAM to take, such as 200KB. Settings that fit are found, and a replay takes what is left.
    buffer_size
        Transitions kept for replay (DQN, SAC). Default: 10,000, or the agent's if that is fewer.
    batch_size
        Transitions in each update. Default: the agent's.
    rollout_steps
        Steps between rounds of updates (PPO, REINFORCE). Default: the agent's, over all its environments.
    queue_size
        Transitions that may wait for their update (StreamAC). Default: the agent's.
    train_every
        Transitions per update (DQN, SAC). Default: the agent's.
    lr
        The learning rate. Default: the agent's.
    keep_best
        Keep averaged weights, which takes one more copy of the network. Default: the agent's.
    """
    sizes = {"buffer_size": buffer_size, "batch_size": batch_size, "rollout_steps": rollout_steps}
    options = {
        **sizes,
        "queue_size": queue_size,
        "train_every": train_every,
        "lr": lr,
        "keep_best": keep_best,
        "ram": ram,
    }
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    loaded, path = load_agent(file, network, agent), (out or Path()).expanduser()
    kind = (to or "c").lower()
    if kind == "arduino":
        path = path / file.stem if out is None else path
    elif path.is_dir() and kind != "library":
        path /= f"{file.stem}.{'mjs' if kind == 'web' else kind}"
    if env is not None or env_arg:
        given |= zip(("env", "env_args"), choose_env(loaded, env, env_arg), strict=True)
    given |= {"prefix": prefix, "mask": mask, "temperature": temperature, "doubles": doubles, "target": target}
    print(loaded.export(path, to, learner, int8=int8, **given))
