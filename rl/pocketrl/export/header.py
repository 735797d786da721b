"""The header of exported C, which documents the layout of observations, masks and actions."""

import math
import textwrap
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from pocketautograd.compiler.backends.c import c_type
from pocketrl.export import templates
from pocketrl.export.codes import SHARED, Codes
from pocketrl.export.layout import Struct
from pocketrl.export.routines import Interface
from pocketrl.export.text import escaped
from pocketrl.learner import Learner
from pocketrl.spaces.observations import Observations

_LISTED = 32  # numbers of one space that get a line each


def print_header(
    learner: Learner,
    title: tuple[str, str | None],
    types: Interface,
    temperature: float,
    ticks: bool,
    codes: Codes,
    struct: Struct | None,
    build: str,
) -> str:
    """The declarations of a policy, and those of a learner if it has a `struct`."""
    where = f" of {escaped(title[1])}" if title[1] else ""
    observation, words = _observation(learner.observations, "obs"), templates.memory_words(bool(learner.memory.width))
    action = ["An action is $P_ACTION_SIZE $p_action, as the environment takes it:"]
    action += [line for x in learner.actions.leaves for line in _layout("action", x.start, x.space, x.name)]
    if learner.actions.mask_width:
        order = " The choices of each part lie end to end." * (learner.actions.kind != "Discrete")
        action += ["", "A mask is $P_MASK_SIZE bytes, not zero where legal, lowest action first." + order]
        action += ["NULL allows every action."]
    else:
        action += ["", "These actions have no mask: pass NULL."]
    learning = templates.LEARNER_HEADER + templates.TICKS_HEADER * ticks
    return templates.HEADER.format(
        signature=templates.SIGNATURE,
        title=f"the {escaped(title[0])} {'learner' if struct else 'policy'}{where}, after {learner.steps:,} steps",
        observation=_comment(observation),
        action=_comment(action),
        codes=_comment([f"  {code:2}  {escaped(message)}" for code, message in codes.messages.items() if code]),
        build=build,
        obs_size=learner.observations.width,
        mask_size=learner.actions.mask_width,
        action_size=math.prod(learner.actions.shape),
        defines="\n".join(f"#define $P_ERROR_{name} {code}" for code, name in enumerate(SHARED, 1)),
        action_type=c_type(types.action),
        obs_type=c_type(types.obs),
        memory=templates.MEMORY_HEADER.format(type=c_type(learner.observations.dtype), size=learner.memory.width)
        * bool(learner.memory.width),
        policy=(templates.SAMPLING_HEADER if temperature else templates.POLICY_HEADER).format(
            temperature=temperature, **words
        ),
        learner=learning.format(size=struct.bytes, struct=struct, character=struct.character_type(), **words)
        if struct
        else "",
    )


def _observation(observations: Observations, array: str) -> list[str]:
    lines = []
    for leaf in observations.leaves:
        if (item := observations.items.get(leaf.path)) is None:
            lines += _layout(array, leaf.start, leaf.space, leaf.name)
            continue
        most = (leaf.stop - leaf.start - 1) // item.width
        lines.append(
            f"  {array}[{leaf.start}]: {escaped(leaf.name)} Sequence: how many items there are, at most {most}"
        )
        lines.append(
            f"  {array}[{leaf.start + 1} to {leaf.stop - 1}]: the items, {item.width} numbers each, and then zeros"
        )
        lines += [f"  {line}" for line in _observation(item, "item")]
    return lines


def _comment(lines: list[str]) -> str:
    wrapped = [part for line in lines for part in textwrap.wrap(line, 115, subsequent_indent=" " * 6) or [""]]
    return "\n".join(f" * {line}".rstrip() for line in wrapped)


def _layout(array: str, start: int, space: Space[Any], path: str) -> list[str]:
    """What the entries of `array` from `start` on mean."""
    size = math.prod(space.shape or ())
    low: Any
    high: Any
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low, high = space.start, space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    else:
        low, high = np.zeros(size, int), np.ones(size, int)
    noun = "a number" if np.dtype(space.dtype).kind == "f" else "a whole number"
    ranges = [f"{noun} from {a!s} to {b!s}" for a, b in zip(*(np.ravel(x)[:_LISTED] for x in (low, high)), strict=True)]
    kind = escaped(f"{path} {type(space).__name__}" + (f" of shape {space.shape}" if size != 1 else ""))
    if size == 0:
        return []
    title = f"  {array}[{start}{f' to {start + size - 1}' if size > 1 else ''}]: {kind}"
    if np.min(low) == np.max(low) and np.min(high) == np.max(high):
        return [f"{title}, {'each ' * (size > 1)}{ranges[0]}"]
    return [title, *(f"    [{start + i}] {text}" for i, text in enumerate(ranges)), *["    ..."] * (size > _LISTED)]
