"""A learner as a C file and its header."""

import hashlib
from functools import partial
from typing import Any

import numpy as np

from pocketautograd.compiler.backends.c import HEADERS, Checksum, c_type, print_c
from pocketautograd.compiler.target import Target
from pocketrl.errors import UsageError
from pocketrl.export import checksum, templates
from pocketrl.export.codes import Codes
from pocketrl.export.footprint import Footprint, estimate
from pocketrl.export.header import print_header
from pocketrl.export.layout import WORK, Constants, Struct
from pocketrl.export.routines import Interface, Routine, routines_of
from pocketrl.export.stored import key
from pocketrl.export.text import escaped, with_prefix
from pocketrl.learner import Learner

# The parameters of each routine, as its wrapper passes them.
_DECIDING = ("obs", "mask", "out")
_STEP = ("obs", "mask", "action", "reward", "next_obs", "next_mask", "terminated", "truncated")
_PARAMETERS = {"reseed": ("seed",), "observe": _STEP, "due": ("out",), "update": ()}


class Source:
    """The `policy` and, if there is one, the whole of `learner`: a copy of it with the device's `settings`.

    With `ticks`, its long calls pause for a control loop.
    """

    def __init__(
        self,
        policy: Learner,
        title: tuple[str, str | None],
        types: Interface,
        temperature: float,
        ticks: bool,
        target: Target,
        learner: Learner | None,
        settings: dict[str, Any],
    ) -> None:
        _require_int32(policy)
        self._header, self._sampling = (
            partial(print_header, policy, title, types, temperature, ticks),
            bool(temperature),
        )
        self._codes, self._constants, self._ticks = Codes(), Constants(), ticks
        self.policy, self.types, self.learner = policy, types, learner
        routines = routines_of(policy, learner, types, temperature, self._codes, ticks, target)
        self.instructions = {name: routine.instructions for name, routine in routines.items()}
        if routines["policy"].written:
            raise UsageError("The operation 'assign' can't be exported in a policy, which has no state to change.")
        self.struct = None if learner is None else Struct(routines.values(), routines["update"], learner, settings)
        width = policy.actions.mask_width
        everything = self._constants.name(np.ones(width, np.uint8)) if width else "NULL"
        self._memory = templates.memory_words(bool(policy.memory.width))
        self._parts = [self._routine(name, routine) for name, routine in routines.items()]
        cases = [f'    case {code}: return "{escaped(text)}";' for code, text in self._codes.messages.items()]
        wrapper = templates.SAMPLING if temperature else templates.POLICY
        self._parts += [
            wrapper.format(everything=everything, **self._memory),
            templates.ERRORS.format(cases="\n".join(cases)),
        ]
        if self.struct is not None:
            self._parts = [checksum.TERM, *self._parts, self._learner(self.struct, everything)]
            self._parts += [templates.TICKS.format(everything=everything, **self._memory)] * ticks
        data = self._constants.bytes + sum(len(text) + 1 for text in self._codes.messages.values())
        self.footprint: Footprint = estimate(routines, self.struct, data)

    @property
    def memory_bytes(self) -> int:
        """The size of what the policy remembers of an episode."""
        return self.policy.memory.width * self.policy.observations.dtype.itemsize

    @property
    def character_bytes(self) -> int:
        """The size of the fields that each of a learner's characters has to itself."""
        return sum(field.size * field.dtype.itemsize for field in self.struct.character) if self.struct else 0

    def texts(self, prefix: str, *, header_is_prefix: bool) -> tuple[str, str]:
        """The source and the header. If the header will be called `prefix`.h, the source can see that it is its own."""
        body = "\n".join([str(self._constants), "", *self._parts])
        build = f"0x{hashlib.sha256(f'{self.struct}{body}'.encode()).hexdigest()[:16]}"
        header = self._header(self._codes, self.struct, build)
        comment, _, declarations = header.partition("*/\n")
        prelude = templates.PRELUDE.format(build=build, headers=HEADERS)
        source = f"{comment}*/\n{templates.SAME_BUILD * header_is_prefix}{declarations}\n{prelude}\n{body}"
        return with_prefix(source, prefix), with_prefix(header, prefix)

    def _routine(self, name: str, routine: Routine) -> str:
        members = self.struct.members if self.struct is not None else {}

        def locate(slot: int) -> str:
            if slot in routine.parameters:
                return routine.parameters[slot][0]
            tensor = routine.tensors[slot]
            return f"state->{members[id(tensor)]}" if id(tensor) in members else self._constants.name(tensor.data)

        dtypes = dict(routine.parameters.values())
        parameters = [
            f"{'const ' * (word not in ('out', 'memory'))}{c_type(dtypes.get(word, np.dtype(bool)))} *{word}"
            for word in (("memory",) * ("memory" in dtypes) + _PARAMETERS.get(name, _DECIDING))
        ]
        if name == "explore" or (name == "policy" and self._sampling):
            parameters.insert(0, "uint64_t *seed")
        if name != "policy":
            parameters.insert(0, f"{'const ' * (name in ('best', 'due', 'explore'))}$p_state *state")
        summed = Checksum(routine.written, "state->checksum", "$p_term", "state")
        scratch = f"state->{WORK}" if name == "update" else ""
        pause = templates.PAUSE * (self._ticks and name in ("observe", "update"))
        return print_c(routine.program, f"$p_run_{name}", ", ".join(parameters), locate, scratch, summed, pause)

    def _learner(self, struct: Struct, everything: str) -> str:
        rows = []
        for field in struct.fields.values():
            start = struct.starts.get(field.name)
            values = self._constants.name(start) if start is not None and start.any() else "NULL"
            size, name = field.dtype.itemsize, field.name
            taken = (
                0 if name in (*struct.work, "layout", "settings") else 1 + name.startswith(("experience_", "stream_"))
            )
            other = key(name.removeprefix("average_"), size)
            rows.append(f"    {{offsetof($p_state, {name}), {size}, {field.size}, {values}, {other}u, {taken}}},")
        trades = [
            f"    $p_trade(state, state->{x.name}, character->{x.name}, {x.dtype.itemsize}, {x.size});"
            for x in struct.character
        ]
        wipe = [
            f"    for (size_t i = 0; i < {struct.fields[name].size}; i++) {{ state->{name}[i] = 0; "
            f"if (i % 256 == 0) {templates.PAUSE} }}"
            if self._ticks
            else f"    memset(state->{name}, 0, sizeof state->{name});"
            for name in struct.work
        ]
        return templates.LEARNER.format(
            size=struct.bytes,
            count=len(rows),
            fields="\n".join(rows),
            everything=everything,
            wipe="\n".join(wipe),
            trades="\n".join(trades),
            layout=self._constants.name(struct.starts["layout"]),
            **self._memory,
        )


def _require_int32(learner: Learner) -> None:
    if learner.actions.mask_width:
        start = np.asarray(getattr(learner.actions, "start", 0), np.float64)
        if (
            start.min() < -(2**31)
            or (start + getattr(learner.actions, "counts", learner.actions.outputs)).max() > 2**31
        ):
            raise UsageError(f"The actions of {learner.actions.space} don't fit the int32_t of exported C.")
