"""What a command was asked for: a TOML config's values, with the flags over them."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pocketrl.cli import values
from pocketrl.cli.documents import document
from pocketrl.cli.flags import Declarations, declarations, read_setting
from pocketrl.errors import UsageError
from pocketrl.settings import bundled, unknown_setting

HEADINGS = ("settings", "train", "training", "agent", "hyperparameters", "pocketrl")

_READERS: dict[str, Callable[[str, object], Any]] = {
    "env": values.word,
    "env_args": values.keywords,
    "agent": values.word,
    "network": values.word,
    "steps": partial(values.count, low=1),
    "seconds": values.duration,
    "target_return": values.number,
    "seed": values.count,
    "resume": values.path,
    "teacher": values.path,
    "out": values.word,
    "policy_only": values.switch,
    "checkpoint_seconds": values.duration,
    "eval_every": partial(values.count, low=1),
    "csv": values.path,
    "tensorboard": values.path,
    "log_every": partial(values.count, low=1),
    "threads": partial(values.count, low=1),
}


class Request(NamedTuple):
    """The options of a run. None is what nobody gave."""

    settings: Mapping[str, Any] = {}
    env: str | None = None
    env_args: Mapping[str, Any] = {}
    agent: str | None = None
    network: str | None = None
    steps: int | None = None
    seconds: float | None = None
    target_return: float | None = None
    seed: int | None = None
    resume: Path | None = None
    teacher: Path | None = None
    out: str | None = None
    policy_only: bool | None = None
    checkpoint_seconds: float | None = None
    eval_every: int | None = None
    csv: Path | None = None
    tensorboard: Path | None = None
    log_every: int | None = None
    threads: int | None = None


def request(config: str | None, settings: object, **flags: Any) -> Request:
    """The values of the file `config`, overridden by the `settings` and other `flags` that aren't None."""
    known = declarations(flags.get("agent"))
    written = {} if config is None else read_config(values.path("--config", config), known)
    given = {**flags, **(vars(settings) if settings else {})}
    typed = {name: _read(name, _flag(name), value, known) for name, value in given.items() if value is not None}
    for name, usage in (("env", "{}"), ("network", "--network {}"), ("agent", "--agent {}")):
        if ":" in written.get(name, "") and name not in typed:
            raise UsageError(
                f"{config} names code, and pocketrl imports only what is typed. "
                f"If you trust it, add {usage.format(written[name])} to the command."
            )
    merged = written | typed | {"env_args": written.get("env_args", {}) | typed.get("env_args", {})}
    chosen = {name: merged.pop(name) for name in list(merged) if name in known and name not in _READERS}
    return Request(chosen, **merged)


def read_config(file: Path, known: Declarations | None = None) -> dict[str, Any]:
    """The options and settings in a TOML file, by name."""
    with document(file, HEADINGS) as table:
        if "env_arg" in table and "env_args" not in table:
            table["env_args"] = table.pop("env_arg")
        known = known or declarations()
        if ":" in str(table.get("agent")) and "dqn" in next(iter(known.values())):
            return {"agent": values.word("agent", table["agent"])}  # its settings are unknown until it is imported
        return {name: _read(name, name, value, known) for name, value in table.items()}


def config_text(options: Mapping[str, Any]) -> str:
    """The TOML that `read_config` reads back as `options`."""
    pairs = [f"{key}={value!r}" for key, value in options.get("env_args", {}).items()]
    entries = {**options, "env_args": pairs or None}
    return "".join(
        f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in entries.items() if value is not None
    )


def _flag(name: str) -> str:
    return f"--{name.replace('env_args', 'env_arg').replace('_', '-')}"


def _read(name: str, label: str, value: object, known: Declarations) -> Any:
    if name in _READERS:
        return _READERS[name](label, value)
    if name in known:
        return read_setting(name, value, known, label)
    if name in bundled():
        raise UsageError(f'Write agent = "{name}", and its settings with no [{name}] heading.')
    raise unknown_setting(name, [*_READERS, *known])
