"""Turns a snapshot of format version 1 into one of version 2."""

import re

import numpy as np

from pocketautograd.dtypes import Array
from pocketrl import limits
from pocketrl.algorithms.off_policy import DEFAULT_CAPACITY
from pocketrl.experience.replay import BACKLOG
from pocketrl.files import spaces
from pocketrl.files.snapshot import Snapshot
from pocketrl.spaces.observations import Observations
from pocketrl.spaces.scaling import CONFIRMED

_RENAMED = {
    r"keeper\.(?!shipped\.).*|return_scaling\..*|dial\..*": "",  # the keeper's trials, and what is now derived
    r"keeper\.shipped\.(.*)": r"average.\1",
    r"brain\.(.*)": r"\1",
    r"(average\.)?unit": r"\1scaling.unit",
    r"memory\.(.*)": r"experience.\1",
    r"(critics|targets)\.first\.(.*)": r"\1.0.\2",
    r"(critics|targets)\.second\.(.*)": r"\1.1.\2",
    "clock": "steps",
    "update_count": "updates",
    "episode_count": "episodes",
}


def migrate(snapshot: Snapshot) -> Snapshot:
    """The same agent, which gives the same actions until it trains on."""
    header, arrays = dict(snapshot.header), {}
    for name, array in snapshot.arrays.items():
        for old, new in _RENAMED.items():
            name = re.sub(f"^(?:{old})$", new, name)
        arrays[name] = array
    arrays.pop("", None)
    header["may_lack"] = True  # state that version 1 didn't have, or didn't find inside a user's network
    observations = Observations(spaces.parse(header["observation_space"], "space.observation", arrays))
    _statistics(arrays, observations)
    for name in arrays:
        if re.fullmatch(
            r"(average\.)?scaling\.(shift|scale)|(loop\.streams|stream)\.obs|experience\.(next_)?obs", name
        ):
            arrays[name] = arrays[name].astype(observations.dtype) if arrays[name].dtype == np.float32 else arrays[name]
    for name in [name for name in arrays if name.endswith("scaling.shift")]:
        arrays[name.replace("shift", "tail")] = np.zeros((), np.float32)  # its features were clipped
    if "loop.streams.last" in arrays:
        arrays["loop.streams.length"] = arrays["loop.runner.lengths"]
    if "log_std" in arrays and "average.scaling.shift" in arrays:
        arrays["average.log_std"] = arrays["log_std"]
    if "space.action.low" in arrays:
        low, high = (arrays[f"space.action.{side}"].ravel().astype(float).clip(-3e38, 3e38) for side in ("low", "high"))
        both = (low > -1e9) & (high < 1e9)
        arrays["space.coding.centre"] = np.where(both, (low + high) / 2, np.clip(0, low, high))
        arrays["space.coding.radius"] = np.where(both & (high > low), (high - low) / 2, 1)
    if "experience.credit" in arrays:
        header["settings"] = _replay(arrays, dict(header["settings"]), header["streams"], observations)
    if header["world"] is not None and not header["world"].startswith("["):
        header["world"] = header["world"].partition(" ")[0] + " "  # a user's Simulator, by its class alone
    return Snapshot(header, arrays)


def _statistics(arrays: dict[str, Array], observations: Observations) -> None:
    for name in ("statistics", "returns", "rewards"):
        if f"{name}.squares" in arrays:
            variance = np.maximum(arrays.pop(f"{name}.squares"), 0) / max(arrays[f"{name}.count"], 1)
            arrays[f"{name}.variance"] = np.asarray(variance)
    mean, moved = arrays["statistics.mean"], arrays["statistics.variance"] > 0
    changes = moved * arrays["statistics.count"]
    arrays |= {"statistics.previous": mean, "statistics.changes": changes, "statistics.idle": 1.0 - moved}
    for name in list(arrays):
        if name in ("rewards.mean", "rewards.variance") or (name.startswith("statistics.") and not observations.scaled):
            del arrays[name]
    if (count := float(arrays.get("rewards.count", CONFIRMED * (arrays["scaling.unit"] != 1)))) > 0:
        unit, count = float(arrays["scaling.unit"]), max(count, CONFIRMED)
        arrays |= {"rewards.count": np.array(count), "rewards.squares": np.array((count - CONFIRMED) * unit**2)}
        arrays["rewards.largest"] = np.full(CONFIRMED, unit, np.float32)


def _replay(arrays: dict[str, Array], settings: dict[str, int], streams: int, obs: Observations) -> dict[str, int]:
    most = BACKLOG * settings["train_every"]
    arrays["experience.credit"] = np.asarray(np.minimum(arrays["experience.credit"], most))
    if (tree := arrays.pop("experience.priorities.tree", None)) is not None:
        arrays["experience.priorities.leaves"] = tree[len(tree) // 2 :][: len(arrays["experience.link"])]
    if settings["buffer_size"] is None and obs.stored_dtype == np.float64:  # it was sized for float32
        rest = sum(arrays[name][0].nbytes for name in ("experience.action", "experience.next_mask") if name in arrays)
        if (row := 8 * obs.width + rest + 9) * 2 * DEFAULT_CAPACITY > limits.DEFAULT_MEMORY_BYTES:
            settings["buffer_size"] = max(min(DEFAULT_CAPACITY, limits.DEFAULT_MEMORY_BYTES // row), streams)
    return settings
