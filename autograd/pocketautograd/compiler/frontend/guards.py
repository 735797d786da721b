"""A trace freezes Python state. So when any of it changes, trace again; and if the function changes it, refuse."""

import operator
import pickle
import random
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from pocketautograd.compiler.frontend.reach import MISSING, VALUES, Reach, Watch
from pocketautograd.compiler.frontend.traced import Traced
from pocketautograd.tensor import Tensor

_RANDOM = (
    "np.random, random or a clock was used under jit, so one value would be repeated for ever; "
    "draw from a pocketautograd.Generator (a Simulator's `rng`), or pass the value in"
)
training_flags = operator.attrgetter("requires_grad", "_hooks")
_SLOW_CHECKS = 16  # which take about as long as preparing the quick one


class Guard:
    """The present state of all that `roots` can reach, and whether the tensors in `trained` take gradients."""

    def __init__(self, roots: Iterable[Any], trained: Sequence[Tensor] = ()) -> None:
        reach, self._asked = Reach(*roots), 0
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
        self._asked += 1
        return (self._asked > _SLOW_CHECKS and self.identical()) or not any(map(_changed, self.watches))

    @cached_property
    def identical(self) -> Callable[[], bool]:
        """The quick part of `holds`: one expression, since a loop over the watches takes several times as long."""
        scope: dict[str, Any] = {"is_": operator.is_}

        def name(thing: Any) -> str:
            scope[key := f"x{len(scope)}"] = thing
            return key

        tests = " and ".join([str(self.opaque is None), *(_test(watch, name) for watch in self.watches)])
        exec(f"def test():\n try: return {tests}\n except (KeyError, ValueError, AttributeError): return False", scope)
        return scope["test"]  # type: ignore[no-any-return]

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


def _test(watch: Watch, name: Callable[[Any], str]) -> str:
    """An expression that is true only if `watch` hasn't changed. All objects in it go by a `name`, never as text."""
    _, how, thing, key, value = watch
    owner = name(thing)
    if how == "members" and type(thing) is list and len(value) <= 8:
        return " and ".join(
            [f"len({owner}) == {len(value)}", *(f"{owner}[{i}] is {name(x)}" for i, x in enumerate(value))]
        )
    if how == "members":
        members = f"(*{owner}, *{owner}.values())" if hasattr(thing, "values") else owner
        return f"len({owner}) == {len(value) // (1 + (members != owner))} and all(map(is_, {members}, {name(value)}))"
    if how == "call":
        return f"{name(key)}({owner}) == {name(value)}"
    if value is MISSING:
        return f"{name(watch.now)}() is {name(value)}"
    return (
        f"{owner}{f'[{name(key)}]' if how == 'item' else f'.{key}'} is {name(value)}"  # a slot's name is an identifier
    )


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


def careful_trace[T: Traced](attempt: Callable[[], T], roots: Sequence[Any]) -> tuple[T, Guard]:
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
        if shared or any(watch.key is pickle.dumps and hasattr(type(watch.owner), "random") for watch in again):
            raise RuntimeError(_RANDOM)
        if counters := [watch.name for watch in again if differs or after.reads[watch.name] > 0]:
            before.undo()
            raise _frozen(counters[0], "changed")
        if differs:
            raise RuntimeError(_RANDOM)
    trained = [tensor for tensor in traced.tensors if tensor.dtype.kind == "f"] * traced.tracer.differentiates
    return traced, Guard(roots, trained)
