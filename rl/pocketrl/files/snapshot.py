"""A learner as plain data: a JSON header and named arrays. Saving, copying and pickling all go through it."""

import re
from copy import deepcopy
from dataclasses import asdict
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pocketautograd import Tensor, minimum, no_grad
from pocketautograd.dtypes import Array
from pocketrl import limits
from pocketrl.algorithms.base import Algorithm
from pocketrl.errors import UsageError
from pocketrl.experience.queue import Queue
from pocketrl.experience.table import SingleUseTable
from pocketrl.files import spaces
from pocketrl.fingerprints import is_plain
from pocketrl.learner import Learner
from pocketrl.networks.factory import Factory
from pocketrl.settings import declared
from pocketrl.spaces.actions import actions_of
from pocketrl.spaces.observations import Observations
from pocketrl.spaces.sentinels import assumed_extremes, sentinels
from pocketrl.validation import LARGEST

_KEPT_WITH_A_POLICY = re.compile(
    r"steps|(other_)?statistics\.(?!.*epoch)|rewards\."
)  # so that it can be trained further
_NEVER_NEGATIVE = re.compile(
    r"steps|updates|episodes|overshoot|critic_warmup|demonstrations\.since|experience\.(first|count|credit|cursor|written|expired)|rewards\..*"
    r"|((other_)?statistics|returns)\..*(count|variance|changes|jump)|.*optimizer\.(steps|square\..*)"
)


class Snapshot(NamedTuple):
    """`arrays` may be views of the learner's own memory, so use them before it trains on."""

    header: dict[str, Any]
    arrays: dict[str, Array]


def take(learner: Learner, policy_only: bool = False) -> Snapshot:
    """The whole learner, or just what its policy needs."""
    learner.edits.settle()
    learner.edits.follow()
    arrays = _arrays(learner, policy_only, learner.policy_state())
    if policy_only and not any(sentinels(Tensor(arrays[name])).any() for name in _extremes(learner)):
        arrays = {name: arrays[name] for name in arrays.keys() - _extremes(learner)}
    if (box := learner.actions.box) is not None:
        arrays |= {"space.coding.centre": box.centre, "space.coding.radius": box.radius}
    known = declared(type(learner.settings))
    header = {
        "seed": learner.seed,
        "settings": {
            k: x for k, x in asdict(learner.settings).items() if x is not None or known[k].default is not None
        },
        "pinned": learner.pinned,
        "custom_network": learner.factory is not None,
        "policy_only": policy_only,
        "streams": None if policy_only else learner.streams,
        "attributes": learner.edits.changes(),
        **spaces.dump_both(learner.observations.space, learner.actions.space, arrays),
    }
    return Snapshot(header, arrays)


def restore(snapshot: Snapshot, kind: type[Algorithm], network: Factory | None) -> Learner:
    """The learner of `snapshot`. What can't be true of one raises ValueError."""
    header, arrays = snapshot
    if header["custom_network"] != (network is not None):
        made = "with its own network, which is code and isn't stored; pass the same network= again"
        raise UsageError(f"This agent was made {made if network is None else 'without network=; leave it out'}.")
    observation_space, action_space = spaces.parse_both(header, arrays)
    settings = kind.Settings.of(header["settings"])
    if network is None and kind.__module__.startswith("pocketrl."):
        dense = Observations(observation_space, bool(settings.channels), settings.max_items).groups[0].cell.inputs
        sizes = [
            1 if getattr(settings, "recurrent", False) else dense,
            *settings.hidden,
            actions_of(action_space).outputs,
        ]
        if sum(n * m for n, m in pairwise(sizes)) > sum(array.size for array in arrays.values()):
            raise ValueError("its settings describe a larger network than it holds")
    streams = settings.n_envs if header["streams"] is None else header["streams"]
    if not isinstance(streams, int) or not 0 < streams <= limits.STREAMS:
        raise ValueError(f"it claims {streams!r} environments")
    learner = Learner(kind, observation_space, action_space, settings, header["seed"], network)
    learner.resize(streams)
    learner.pin(map(str, header["pinned"]))
    attributes = deepcopy(dict(header.get("attributes", {})))
    if any(is_plain(attributes[name]) for name in attributes.keys() - learner.edits.storable(attributes).keys()):
        raise UsageError("It holds attributes that this network doesn't take; is network= the one it was made with?")
    learner.edits.apply(attributes)
    if (box := learner.actions.box) is not None and "space.coding.centre" in arrays:
        centre, radius = (arrays[f"space.coding.{name}"].reshape(box.shape) for name in ("centre", "radius"))
        if not (np.isfinite(centre) & np.isfinite(radius) & (radius > 0)).all():
            raise ValueError("its actions have no scale")
        box.code(centre, radius)
    if "demonstrations.reward" in arrays:
        steps = len(arrays["demonstrations.reward"]) - 1
        episodes = len(arrays["demonstrations.frames.0"]) - steps
        if not 0 < episodes <= steps:
            raise ValueError("its demonstrations' counts don't agree")
        learner.algorithm.demonstrations = learner.algorithm.make_demonstrations(steps, episodes)
    if any(name.startswith("loaded_actor.") for name in arrays):
        learner.algorithm.anchor_policy()
    for name in _extremes(learner) - arrays.keys():
        moments = (arrays[name.replace("extremes", moment)] for moment in ("mean", "variance"))
        arrays = arrays | {name: assumed_extremes(*moments)}
    _fill(learner, arrays, header["policy_only"], header.get("may_lack", False))
    if header["policy_only"]:
        learner.adopt_weights()
        learner.lost_critic = True
        learner.algorithm.start_new_critic()
        learner.algorithm.anchor_policy()
    else:
        _check_experience(learner)
    learner.edits.accept()
    return learner


def _extremes(learner: Learner) -> set[str]:
    """The arrays that a file may leave out, where no input has a sentinel."""
    return {name for name in learner.state_dict() if re.fullmatch(r"(other_)?statistics\.(\w+\.)?extremes", name)}


def counts_disagree(learner: Learner) -> Tensor:
    """Whether its counts, which no training could have given, ask for updates without end or from no row."""
    if isinstance(table := learner.experience, Queue):
        return (table.cursor < 0) | (table.cursor > table.count) | (table.count > table.capacity)
    if isinstance(table, SingleUseTable):
        return table.cursor < 0
    return learner.due() > minimum(table.count, limits.STREAMS)


def _arrays(learner: Learner, policy_only: bool, policy: dict[str, Tensor]) -> dict[str, Array]:
    state = {name: tensor.data for name, tensor in learner.state_dict().items() if not name.startswith("experience.")}
    if policy_only:
        kept = {name: array for name, array in state.items() if _KEPT_WITH_A_POLICY.match(name)}
        return kept | {name: tensor.data for name, tensor in policy.items()}
    return state | {f"experience.{name}": array for name, array in learner.experience.arrays().items()}


def _fill(learner: Learner, arrays: dict[str, Array], policy_only: bool, may_lack: bool) -> None:
    held = {name: array for name, array in arrays.items() if not name.startswith(("space.", "loop.", "pool."))}
    own = learner.factory is not None or learner.edits.own_code
    advice = f"; is {'network=' if learner.factory else 'agent='} the one it was made with?" * own
    blame = UsageError if own else ValueError
    for name, array in held.items():
        if _NEVER_NEGATIVE.fullmatch(name) and not ((array >= 0) & (array.dtype.kind == "f" or array < LARGEST)).all():
            raise ValueError(f"{name!r} is out of range")
    if not -LARGEST < held.get("exploring_since", 0) < LARGEST:
        raise ValueError("'exploring_since' is out of range")
    state = learner.state_dict()
    for name in state.keys() & {"experience.count", "experience.written"}:  # which say how many rows are in use
        state[name].assign(held.get(name, 0))
    targets = _arrays(learner, policy_only, {name: state[name] for name in learner.policy_state()})
    if odd := sorted((held.keys() - targets.keys()) | (set() if may_lack else targets.keys() - held.keys())):
        raise blame(f"{odd[0]!r} is {'not part of this agent' if odd[0] in held else 'missing'}{advice}")
    for name, array in held.items():
        if (array.shape, array.dtype) != ((target := targets[name]).shape, target.dtype):
            raise blame(f"{name!r} is {array.dtype} {array.shape}, not {target.dtype} {target.shape}{advice}")
        target[...] = array.view(np.uint8) if array.dtype == bool else array


@no_grad()
def _check_experience(learner: Learner) -> None:
    learner.experience.loaded()
    rows = {name: array[1:] for name, array in learner.experience.arrays().items() if array.ndim}
    if counts_disagree(learner) or learner.overshoot > limits.STREAMS:
        raise ValueError("its counts don't agree")
    if not all(np.isfinite(array).all() for array in rows.values()):
        raise ValueError("its experience has a NaN or an infinity")
    _check_actions(learner, rows["action"])
    if (shown := learner.algorithm.demonstrations) is not None:
        shown.loaded()
        _check_actions(learner, shown["action"].data[1:])


def _check_actions(learner: Learner, coded: Array) -> None:
    if learner.actions.mask_width and len(coded):
        try:
            learner.actions.check(
                learner.actions.decode(Tensor(coded).astype(np.float32 if learner.actions.box else np.int64)),
                None,
            )
        except UsageError:
            raise ValueError("a stored action is outside its space") from None
