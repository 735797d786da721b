"""`pocketrl imitate`."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pocketrl.cli.config import request
from pocketrl.cli.options import AgentName, EnvArgs, EnvName, File, Network, Real, Switch, Whole
from pocketrl.cli.outputs import destination, save, slug
from pocketrl.cli.start import command_line, own_code, starting_agent
from pocketrl.errors import UsageError

if TYPE_CHECKING:
    from pocketrl.recording import Recording

MINARI = "minari:"


def imitate(
    recording: list[str],
    /,
    *,
    env: EnvName = None,
    agent: AgentName = None,
    seconds: Real = None,
    seed: Whole = None,
    env_arg: EnvArgs = None,
    network: Network = None,
    resume: File = None,
    out: File = None,
    json: Switch = False,
    settings: Any = None,
) -> None:
    """Teach an agent from recorded play, and save it.

    Parameters
    ----------
    recording
        One or more files from `pocketrl play --keyboard` or Recording.save, or local datasets as minari:ID.
    seconds
        Stop after this long. By default, once held-out episodes are predicted no better.
    seed
        The same seed gives the same agent. [default: 0]
    resume
        Teach this saved agent, in place of a new one. Its file stays as it is.
    out
        The file to save to, or a folder. By default, a new file named after ENV.
    json
        Print one JSON object, and nothing else.
    """
    flags = {"env": env, "agent": agent, "seconds": seconds, "seed": seed, "network": network, "resume": resume}
    asked = request(None, settings, **flags, env_args=env_arg, out=out)
    played = _joined(recording)
    if asked.env is None and asked.resume is None:
        raise UsageError("Add --env with the environment that it was recorded in, or --resume with a saved agent.")
    with redirect_stdout(sys.stderr if json else sys.stdout):
        student, name, _ = starting_agent(asked)
        inputs = [*map(Path, recording), *asked.env_args.values()]
        file = destination(asked.out, f"{slug(name)}-{student.name}", ".safetensors", inputs)
        if not json:
            print(f"Teaching {student.name.upper()} from a mean return of {played.returns.mean():,.4g}...", flush=True)
        result = student.imitate(played, seconds=asked.seconds)
        save(student, file())
    if json:
        print(dumps({"file": str(file()), "env": student.env_name, "agent": student.name, **result._asdict()}))
        return
    code = own_code(name, asked.network, asked.agent)
    print(f"{result}\nSaved to {file()}\n")
    print(f"  Score it:  {command_line('eval', file(), *code)}")
    print(f"  Train it:  {command_line('train', '--resume', file(), *code)}")


def _joined(names: list[str]) -> Recording:
    from pocketrl.recording import Recording

    first, *others = (
        Recording.from_minari(name.removeprefix(MINARI)) if name.startswith(MINARI) else Recording.load(name)
        for name in names
    )
    for name, other in zip(names[1:], others, strict=True):
        try:
            first.extend(other)
        except UsageError as error:
            raise UsageError(f"{name} doesn't go with {names[0]}. {error}") from None
    if not len(first):
        raise UsageError(f"{names[0]} has no steps.")
    return first
