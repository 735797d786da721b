"""A learner as a C file and its header."""

import hashlib
from functools import partial

import numpy as np

from pocketautograd.compiler.backends.c import HEADERS, Checksum, c_type, checksum_term, print_c
from pocketrl.errors import UsageError
from pocketrl.export import templates
from pocketrl.export.codes import Codes
from pocketrl.export.footprint import Footprint, estimate
from pocketrl.export.header import print_header
from pocketrl.export.layout import WORK, Constants, Struct
from pocketrl.export.routines import Interface, Routine, routines_of
from pocketrl.export.text import escaped, with_prefix
from pocketrl.learner import Learner

# The parameters of each routine, as its wrapper passes them.
_DECIDING = ("obs", "mask", "out")
_STEP = ("obs", "mask", "action", "reward", "next_obs", "next_mask", "terminated", "truncated")
_PARAMETERS = {"reseed": ("seed",), "observe": _STEP, "due": ("out",), "update": ()}


class Source:
    """The `policy` and, if there is one, the whole of `learner`: a copy of it sized for the device."""

    def __init__(
        self,
        policy: Learner,
        title: tuple[str, str | None],
        types: Interface,
        temperature: float,
        learner: Learner | None,
    ) -> None:
        _require_int32(policy)
        self._header, self._sampling = partial(print_header, policy, title, types, temperature), bool(temperature)
        self._codes, self._constants = Codes(), Constants()
        routines = routines_of(policy, learner, types, temperature, self._codes)
        if routines["policy"].written:
            raise UsageError("The operation 'assign' can't be exported in a policy, which has no state to change.")
        self.struct = None if learner is None else Struct(routines.values(), routines["update"], learner.state_dict())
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
            self._parts = [checksum_term("$p_term"), *self._parts, self._learner(self.struct, everything)]
        data = self._constants.bytes + sum(len(text) + 1 for text in self._codes.messages.values())
        self.footprint: Footprint = estimate(routines, self.struct, data)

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
        if name == "policy" and self._sampling:
            parameters.insert(0, "uint64_t *seed")
        elif name != "policy":
            parameters.insert(0, f"{'const ' * (name in ('best', 'due'))}$p_state *state")
        checksum = Checksum(routine.written, "state->checksum", "$p_term")
        scratch = f"state->{WORK}" if name == "update" else ""
        return print_c(routine.program, f"$p_run_{name}", ", ".join(parameters), locate, scratch, checksum)

    def _learner(self, struct: Struct, everything: str) -> str:
        rows = []
        for field in struct.fields.values():
            start = struct.starts.get(field.name)
            values = self._constants.name(start) if start is not None and start.any() else "NULL"
            rows.append(f"    {{offsetof($p_state, {field.name}), {field.dtype.itemsize}, {field.size}, {values}}},")
        wipe = [f"    memset(state->{name}, 0, sizeof state->{name});" for name in struct.work]
        return templates.LEARNER.format(
            size=struct.bytes,
            count=len(rows),
            fields="\n".join(rows),
            everything=everything,
            wipe="\n".join(wipe),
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
