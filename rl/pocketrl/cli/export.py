"""`pocketrl export`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from pocketrl.cli.options import Count, Network, OwnAgent, Switch, Temperature, load_agent

_LEARNER = Parameter(group=Group("With --learner", sort_key=1))


def export(
    file: Path,
    /,
    *,
    to: str | None = None,
    out: Path | None = None,
    learner: Switch = False,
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
    train_every: Annotated[Count | None, _LEARNER] = None,
    lr: Annotated[float | None, _LEARNER] = None,
    keep_best: Annotated[bool | None, _LEARNER] = None,
) -> None:
    """Turn a saved agent into C or ONNX, and print the flash and RAM that the C needs.

    Parameters
    ----------
    file
        A saved agent.
    to
        c or onnx. Default: by the suffix of --out, or else c.
    out
        The file to write; C gets a header beside it. Default: FILE's name, in the current folder.
    learner
        Add the functions with which the C goes on learning.
    prefix
        What the C names start with. Default: the stem of --out.
    mask
        Give the ONNX model a second input, the legal actions. C always takes one.
    doubles
        Take and give float64 spaces as doubles. Default: only where floats would lose what matters.
    ram
        The most RAM to take, such as 200KB. The replay is made as large as fits.
    buffer_size
        Transitions kept for replay (DQN, SAC). Default: 10,000, or the agent's if that is fewer.
    batch_size
        Transitions in each update. Default: the agent's.
    rollout_steps
        Steps between rounds of updates (PPO, REINFORCE). Default: the agent's, over all its environments.
    train_every
        Transitions per update (DQN, SAC). Default: the agent's.
    lr
        The learning rate. Default: the agent's.
    keep_best
        Keep averaged weights, which takes one more copy of the network. Default: the agent's.
    """
    sizes = {"buffer_size": buffer_size, "batch_size": batch_size, "rollout_steps": rollout_steps}
    options = {**sizes, "train_every": train_every, "lr": lr, "keep_best": keep_best, "ram": ram}
    given = {name: value for name, value in options.items() if value is not None}
    loaded, path = load_agent(file, network, agent), (out or Path()).expanduser()
    if path.is_dir():
        path /= f"{file.stem}.{(to or 'c').lower()}"
    print(loaded.export(path, to, learner, prefix=prefix, mask=mask, temperature=temperature, doubles=doubles, **given))
