"""`Value`: backpropagation over single numbers. The derivatives are the tensors' own, in `elementwise.py`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from numbers import Real
from typing import Any, SupportsFloat

import numpy as np

from pocketautograd.elementwise import ELEMENTWISE
from pocketautograd.modes import modes, tick

_RULES = {op: entry.rules for op, entry in ELEMENTWISE.items()}

# Python's floats are quickest for these. The rest go through NumPy, which gives NaN or infinity where Python raises.
_PLAIN = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


def _unary(op: str) -> Callable[[Value], Value]:
    forward = ELEMENTWISE[op].forward

    def method(self: Value) -> Value:
        result = Value(forward(np.float64(self.data)))
        if modes.grad:
            result.op, result.parents, result._operands, result._time = op, (self,), (self.data,), tick()
        if modes.watcher is not None:
            modes.watcher.made(op, [self], result, result)
        return result

    return method


def _binary(op: str, *, swap: bool = False) -> Callable[[Value, Value | float], Value]:
    forward = _PLAIN.get(op) or (lambda a, b: ELEMENTWISE[op].forward(float(a), float(b)))

    def method(a: Value, b: Any) -> Value:
        if not isinstance(b, Value):
            if not isinstance(b, float | int | Real):
                return NotImplemented  # type: ignore[no-any-return]
            b = Constant(b)
        if swap:
            a, b = b, a
        result = Value(forward(a.data, b.data))
        if modes.grad:
            result.op, result.parents = op, (a, b)
            result._operands, result._time = (a.data, b.data), tick()
        if modes.watcher is not None:
            modes.watcher.made(op, [a, b], result, result)
        return result

    return method


class Value:
    """A number, `data`, that remembers how it was computed: by the operation `op`, from its `parents`."""

    __slots__ = ("_operands", "_time", "data", "grad", "label", "op", "parents", "place")
    _operands: tuple[float, ...]  # the parents' data when it was computed
    _time: int
    place: str  # the user's line, noted under detect_anomaly

    def __init__(self, data: SupportsFloat, label: str = "") -> None:
        self.data = float(data)
        self.grad = 0.0
        self.label = label
        self.op = ""
        self.parents: tuple[Value, ...] = ()

    __add__, __radd__ = _binary("add"), _binary("add", swap=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swap=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swap=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", swap=True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", swap=True)
    __neg__, __abs__, abs = _unary("neg"), _unary("abs"), _unary("abs")
    maximum, minimum = _binary("maximum"), _binary("minimum")
    relu, sigmoid, tanh = _unary("relu"), _unary("sigmoid"), _unary("tanh")
    exp, log, sqrt = _unary("exp"), _unary("log"), _unary("sqrt")
    sin, cos, tan = _unary("sin"), _unary("cos"), _unary("tan")

    def leaky_relu(self, negative_slope: float = 0.01) -> Value:
        """The value if it is positive, or else `negative_slope` times it."""
        return self * (1.0 if self.data > 0 else negative_slope)

    def history(self) -> list[Value]:
        """The computed values behind this one, and itself, oldest first: each comes after its parents."""
        found = [self] if self.parents else []
        seen = {self}
        for value in found:
            for parent in value.parents:
                if parent.parents and parent not in seen:
                    seen.add(parent)
                    found.append(parent)
        found.sort(key=operator.attrgetter("_time"))
        return found

    def shares(self, gradient: float) -> list[float]:
        """The chain rule: what each parent receives when this value's gradient is `gradient`."""
        numbers = np.array([gradient, self.data, *self._operands], np.float64)
        with np.errstate(all="ignore"):
            return [float(rule(np, *numbers)) for rule in _RULES[self.op]]

    def backward(self, gradient: float = 1.0, retain_graph: bool = True) -> None:
        """Add d(self)/d(leaf) to every leaf's `grad`, and set that of each value between. The graph is always kept."""
        history, watcher = self.history(), modes.watcher
        for value in history:
            value.grad = 0.0
        self.grad += gradient
        for value in reversed(history):
            if watcher is not None:
                shares = zip(value.parents, value.shares(value.grad), strict=True)
                watcher.passed(value.op, value.grad, [g for x, g in shares if not isinstance(x, Constant)], value)
            if value.op in _PLAIN:
                (a, b), (left, right) = value.parents, _RULES[value.op]
                x, y = value._operands
                if a.data is not x or b.data is not y:
                    value._require_unchanged()
                a.grad += left(np, value.grad, value.data, x, y)
                b.grad += right(np, value.grad, value.data, x, y)
            else:
                value._require_unchanged()
                for parent, share in zip(value.parents, value.shares(value.grad), strict=True):
                    parent.grad += share

    def _require_unchanged(self) -> None:
        for parent, used in zip(self.parents, self._operands, strict=True):
            if parent.data is not used and parent.data != used:
                raise RuntimeError(
                    f"a value was changed from {used} to {parent.data} after {self.op} used it; "
                    "call backward() before updating, or run the forward pass again"
                )

    def zero_grad(self) -> None:
        """Forget the accumulated gradient."""
        self.grad = 0.0

    def detach(self) -> Value:
        """The same number, cut off from the graph."""
        return Value(self.data)

    def item(self) -> float:
        """The number."""
        return self.data

    def __bool__(self) -> bool:
        return bool(self.data)

    def __float__(self) -> float:
        return float(self.data)

    def __lt__(self, other: SupportsFloat) -> bool:
        return self.data < float(other)

    def __le__(self, other: SupportsFloat) -> bool:
        return self.data <= float(other)

    def __gt__(self, other: SupportsFloat) -> bool:
        return self.data > float(other)

    def __ge__(self, other: SupportsFloat) -> bool:
        return self.data >= float(other)

    def __format__(self, spec: str) -> str:
        return format(self.data, spec) if spec else repr(self)

    def __repr__(self) -> str:
        return f"Value(data={self.data}, grad={self.grad}{f', label={self.label!r}' if self.label else ''})"


class Constant(Value):
    """A plain number in an expression, such as the 2 of `x ** 2`. Nobody asks for its gradient."""

    __slots__ = ()
