"""Gymnasium spaces as JSON. Their arrays travel beside it, so a file can't claim more than it holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from pocketautograd.dtypes import Array
from pocketrl import limits
from pocketrl.errors import UsageError
from pocketrl.spaces.leaves import is_text


def dump(space: Space[Any], name: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """The description of `space`. Its arrays are put into `arrays`, under names that start with `name`."""
    if isinstance(space, spaces.Dict):
        if odd := [key for key in space.spaces if not isinstance(key, str | int)]:
            raise UsageError(f"A Dict space can be saved only if its keys are strings or integers, not {odd[0]!r}.")
        return {"type": "Dict", "keys": list(space.spaces), "spaces": _dump_all(space.spaces.values(), name, arrays)}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": _dump_all(space.spaces, name, arrays)}
    if isinstance(space, spaces.Sequence):
        return {"type": "Sequence", "stack": space.stack, "spaces": _dump_all([space.feature_space], name, arrays)}
    if is_text(space):
        return {"type": "Text"}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": str(space.dtype)}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    if isinstance(space, spaces.MultiDiscrete):
        arrays |= {f"{name}.nvec": space.nvec, f"{name}.start": space.start}
        return {"type": "MultiDiscrete"}
    assert isinstance(space, spaces.Box)
    arrays |= {f"{name}.low": space.low, f"{name}.high": space.high}
    return {"type": "Box"}


def parse(description: Mapping[str, Any], name: str, arrays: Mapping[str, Array]) -> Space[Any]:
    """The inverse of `dump`."""
    limits.require(name.count("."), limits.NESTING + 1, "A space is nested {} deep", "flatten it")
    kind = description["type"]
    if kind in ("Tuple", "Dict"):
        inner = [parse(part, f"{name}.{index}", arrays) for index, part in enumerate(description["spaces"])]
        return (
            spaces.Tuple(inner) if kind == "Tuple" else spaces.Dict(list(zip(description["keys"], inner, strict=True)))
        )
    if kind == "Sequence":
        return spaces.Sequence(parse(description["spaces"][0], f"{name}.0", arrays), stack=bool(description["stack"]))
    if kind == "Text":  # which the agent doesn't read
        return spaces.Text(256, min_length=0)
    if kind == "Discrete":
        return spaces.Discrete(description["n"], start=description["start"], dtype=description["dtype"])
    if kind == "MultiBinary":
        return spaces.MultiBinary(description["n"])
    if kind == "MultiDiscrete":
        nvec = arrays[f"{name}.nvec"]
        return spaces.MultiDiscrete(nvec, nvec.dtype.type, start=arrays[f"{name}.start"])
    if kind == "Box":
        low = arrays[f"{name}.low"]
        return spaces.Box(low, arrays[f"{name}.high"], low.shape, low.dtype.type)
    raise ValueError(f"unknown kind of space {kind!r}")


def dump_both(observation_space: Space[Any], action_space: Space[Any], arrays: dict[str, Array]) -> dict[str, Any]:
    """A header's fields for a file's two spaces."""
    return {
        "observation_space": dump(observation_space, "space.observation", arrays),
        "action_space": dump(action_space, "space.action", arrays),
    }


def parse_both(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> tuple[Space[Any], Space[Any]]:
    """The inverse of `dump_both`."""
    observation_space = parse(header["observation_space"], "space.observation", arrays)
    return observation_space, parse(header["action_space"], "space.action", arrays)


def _dump_all(parts: Any, name: str, arrays: dict[str, Array]) -> list[dict[str, Any]]:
    return [dump(part, f"{name}.{index}", arrays) for index, part in enumerate(parts)]
