"""A trace freezes Python state. So when any of it changes, trace again; and if the function changes it, refuse."""

import operator
import pickle
import random
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from pocketautograd.compiler.frontend.reach import MISSING, VALUES, Reach, Watch
from pocketautograd.compiler.frontend.traced import Traced
from pocketautograd.tensor import Tensor

T = TypeVar("T", bound=Traced)

_TESTS = {
    "item": "o{0}[k{0}] is v{0}",
    "absent": "k{0} not in o{0}",
    "attribute": "getattr(o{0}, k{0}, MISSING) is v{0}",
    "call": "k{0}(o{0}) == v{0}",
    "members": "len(o{0}) == len(v{0}) and all(map(is_, o{0}, v{0}))",
    "mapping": "2 * len(o{0}) == len(v{0}) and all(map(is_, (*o{0}, *o{0}.values()), v{0}))",
}
_RANDOM = (
    "np.random, random or a clock was used under jit, so one value would be repeated for ever; "
    "draw from a pocketautograd.Generator (a Simulator's `rng`), or pass the value in"
)
training_flags = operator.attrgetter("requires_grad", "_hooks")


class Guard:
    """The present state of all that `roots` can reach, and whether the tensors in `trained` take gradients."""

    def __init__(self, roots: Iterable[Any], trained: Sequence[Tensor] = ()) -> None:
        reach = Reach(*roots)
        self.watches, self.opaque, self.iterates, self.reads = reach.watches, reach.opaque, reach.iterates, reach.reads
        self.makes_generators = not reach.names.isdisjoint(("default_rng", "Random", "RandomState"))
        if trained:
            flags = Watch("requires_grad", "call", trained, lambda tensors: list(map(training_flags, tensors)))
            self.watches.append(flags._replace(value=flags.now()))

    def holds(self) -> bool:
        """Whether nothing has changed."""
        if self.opaque is not None:
            cause = f"{self.opaque!r} is too large or too far outside Python to be checked for changes"
            warnings.warn(f"{cause}, so the code that uses it is traced at each call, which is slow", stacklevel=1)
            return False
        try:
            return self._identical() or not any(map(_changed, self.watches))
        except (KeyError, ValueError):  # a name has been deleted
            return False

    @cached_property
    def _identical(self) -> Callable[[], bool]:
        """One expression over the watches, since a loop would take several times as long, at every call."""
        scope, tests = {"is_": operator.is_, "MISSING": MISSING}, ["True"]
        for i, (_, how, owner, key, value) in enumerate(self.watches):
            scope |= {f"o{i}": owner, f"k{i}": key, f"v{i}": value}
            mapping = how == "members" and hasattr(owner, "values")
            absent = how == "item" and value is MISSING
            tests.append(_TESTS["mapping" if mapping else "absent" if absent else how].format(i))
        return eval(f"lambda: {' and '.join(tests)}", scope)  # type: ignore[no-any-return]

    def undo(self) -> list[Watch]:
        """Give what has changed its earlier value back, where that is possible, and say what that was."""
        changes = list(filter(_changed, self.watches))
        for _, how, owner, key, value in changes:
            with suppress(TypeError, AttributeError):
                if how == "members" and isinstance(owner, dict):
                    owner.update(zip(value, value[len(value) // 2 :], strict=False))
                elif how == "attribute":
                    setattr(owner, key, value)
                elif how != "call" and value is not MISSING:
                    owner[key if how == "item" else slice(None)] = value
        return changes


def _changed(watch: Watch) -> bool:
    now = watch.now()
    if watch.how == "call":
        return bool(now != watch.value)
    old, new = (watch.value, now) if watch.how == "members" else ((watch.value,), (now,))
    pairs = ((a, b) for a, b in zip(old, new, strict=False) if a is not b)
    return len(old) != len(new) or any(not isinstance(a, VALUES) or repr(a) != repr(b) for a, b in pairs)


def _frozen(name: str, change: str) -> RuntimeError:
    return RuntimeError(
        f"'{name}' was {change} under jit, which would happen only while tracing; "
        f"make it a tensor beforehand and call {name}.assign(...), or return the value"
    )


def _global_draws() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))  # only as a way to compare nested arrays


def careful_trace(attempt: Callable[[], T], roots: Sequence[Any]) -> tuple[T, Guard]:
    """`attempt()`, a trace of what `roots` reach, and its guard; unless running that Python again would differ."""
    before, draws = Guard(roots), _global_draws()
    if before.iterates:
        raise _frozen(str(before.opaque), "advanced")
    try:
        traced = attempt()
    finally:
        changes = list(filter(_changed, before.watches))
        values = {watch.name: watch.now() for watch in changes if watch.how in ("item", "attribute")}
        if leaked := [name for name, x in values.items() if isinstance(x, Tensor) and type(x._data) is not np.ndarray]:
            before.undo()
    if leaked:
        raise _frozen(leaked[0], "bound to a new tensor")
    # A change may be a tally or a cache being filled, and another thread may have drawn: a second trace tells.
    if changes or before.opaque or before.makes_generators or draws != _global_draws():
        after, drawn = Guard(roots), _global_draws()
        differs, again = attempt().content() != traced.content(), after.undo()
        shared = draws != drawn != _global_draws() and "random" in after.reads
        if shared or any(watch.key is pickle.dumps and hasattr(watch.owner, "random") for watch in again):
            raise RuntimeError(_RANDOM)
        if counters := [watch.name for watch in again if differs or after.reads[watch.name] > 0]:
            before.undo()
            raise _frozen(counters[0], "changed")
        if differs:
            raise RuntimeError(_RANDOM)
    trained = [tensor for tensor in traced.tensors if tensor.dtype.kind == "f"] * traced.tracer.differentiates
    return traced, Guard(roots, trained)
