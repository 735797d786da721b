"""`Value`: backpropagation over single numbers. The derivatives are the tensors' own, in `elementwise.py`."""

# mypy: disable-error-code="empty-body"

import operator
from collections.abc import Callable
from functools import wraps
from numbers import Real
from types import SimpleNamespace
from typing import Any, SupportsFloat, cast

import numpy as np

from pocketautograd.callers import refusal
from pocketautograd.elementwise import ELEMENTWISE
from pocketautograd.modes import modes, tick

_new = object.__new__
_RULES = {op: entry.rules for op, entry in ELEMENTWISE.items()}

# Python's floats are quickest for these. The rest go through NumPy, which gives NaN or infinity where Python raises.
_PLAIN: dict[str, Callable[..., float]] = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_PLAIN |= {"neg": operator.neg, "relu": lambda x: 0.0 if x < 0 else x}
# Likewise, these have derivatives that can't raise, and need nothing of their namespace but `where`.
_PLAIN_RULES = {op: _RULES[op] for op in (*_PLAIN, "abs", "tanh", "sigmoid", "exp", "maximum", "minimum")}
_FLOATS = SimpleNamespace(where=lambda condition, a, b: a if condition else b, pow=operator.pow)


def _power(a: float, b: float) -> float:
    return a**b if _is_tame(a, b) else float(ELEMENTWISE["pow"].forward(float(a), float(b)))


def _is_tame(a: float, b: float) -> bool:
    """Whether Python's `a ** b` and its derivative can't raise, as for the square in a loss."""
    return b in (2, 3, 4) and -1e50 < a < 1e50


def _unary(op: str) -> Callable[[Value], Value]:
    forward = _PLAIN.get(op) or (lambda x: ELEMENTWISE[op].forward(np.float64(x)))

    def method(self: Value) -> Value:
        result = Value(forward(self.data))
        if modes.grad:
            result.op, result._a, result._x, result._time = op, self, self.data, tick()
        if modes.watcher is not None:
            modes.watcher.made(op, [self], result, result)
        return result

    return method


def _binary(op: str, *, swap: bool = False) -> Callable[[Value, Value | float], Value]:
    forward = (_PLAIN | {"pow": _power}).get(op) or (lambda a, b: float(ELEMENTWISE[op].forward(float(a), float(b))))

    def method(a: Value, b: Any) -> Value:
        if not isinstance(b, Value):
            if not isinstance(b, (float, int, Real)):
                if op in ("maximum", "minimum"):  # Python raises for an operator, but not for a method
                    raise TypeError(f"{op} takes a Value or a number, not a {type(b).__name__}")
                return NotImplemented  # type: ignore[no-any-return]
            b = Constant(b)
        if swap:
            a, b = b, a
        x, y = a.data, b.data
        if modes.grad:
            result = _new(Value)  # calling __init__ would take a third of the time
            result.data, result.grad, result.label = forward(x, y), 0.0, ""
            result.op, result._a, result._b = op, a, b
            result._x, result._y, result._time = x, y, tick()
        else:
            result = Value(forward(x, y))
        if modes.watcher is not None:
            modes.watcher.made(op, [a, b], result, result)
        return result

    return method


def _from_table[F: Callable[..., Any]](declared: F) -> F:
    """The method that computes the operation of this name in `ELEMENTWISE`."""
    op = declared.__name__
    return cast(F, wraps(declared)(_unary(op) if len(_RULES[op]) == 1 else _binary(op)))


class Value:
    """A number, `data`, that remembers how it was computed: by the operation `op`, from its `parents`."""

    # Fields rather than tuples of parents and operands, which would triple the garbage collector's work.
    __slots__ = ("_a", "_b", "_time", "_x", "_y", "data", "grad", "label", "op", "place")
    _a: Any  # the first and second parent, or None
    _b: Any
    _x: float  # their data when this value was computed
    _y: float
    _time: int
    place: str
    """Under `detect_anomaly`, the line of your code that computed it."""
    data: float
    """The number."""
    grad: float
    """The derivative, by this value, of the result that `backward` was called on."""
    label: str
    """Its name in `print_graph`."""
    op: str
    """The operation that computed it, such as "add"; empty for a leaf."""

    def __init__(self, data: SupportsFloat, label: str = "") -> None:
        self.data = float(data)
        self.grad = 0.0
        self.label = label
        self.op = ""
        self._a = self._b = None

    @property
    def parents(self) -> tuple[Value, ...]:
        """The values that this one was computed from."""
        return () if self._a is None else (self._a,) if self._b is None else (self._a, self._b)

    @property
    def _operands(self) -> tuple[float, ...]:
        return (self._x,) if self._b is None else (self._x, self._y)

    __add__, __radd__ = _binary("add"), _binary("add", swap=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swap=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swap=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", swap=True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", swap=True)
    __neg__, __abs__ = _unary("neg"), _unary("abs")

    @_from_table
    def maximum(self, other: Value | float, /) -> Value:
        """The larger of the two. In a tie they share the gradient."""

    @_from_table
    def minimum(self, other: Value | float, /) -> Value:
        """The smaller of the two. In a tie they share the gradient."""

    @_from_table
    def abs(self) -> Value:
        """The distance from 0. At 0 its gradient is 0."""

    @_from_table
    def relu(self) -> Value:
        """`max(x, 0)`. At 0 its gradient is 0."""

    @_from_table
    def sigmoid(self) -> Value:
        """`1 / (1 + exp(-x))`, from 0 to 1."""

    @_from_table
    def tanh(self) -> Value:
        """The hyperbolic tangent, from −1 to 1."""

    @_from_table
    def exp(self) -> Value:
        """`e ** x`."""

    @_from_table
    def log(self) -> Value:
        """The natural logarithm: −infinity at 0, and NaN below."""

    @_from_table
    def sqrt(self) -> Value:
        """The square root: NaN below 0."""

    @_from_table
    def sin(self) -> Value:
        """The sine of an angle in radians."""

    @_from_table
    def cos(self) -> Value:
        """The cosine of an angle in radians."""

    @_from_table
    def tan(self) -> Value:
        """The tangent of an angle in radians."""

    def leaky_relu(self, negative_slope: float = 0.01) -> Value:
        """The value if it is positive, or else `negative_slope` times it."""
        return self * (1.0 if self.data > 0 else negative_slope)

    def history(self) -> list[Value]:
        """The computed values behind this one, and itself, oldest first: each comes after its parents."""
        found = [self] if self.op else []
        seen = {self}
        for value in found:
            if (a := value._a).op and a not in seen:
                seen.add(a)
                found.append(a)
            if (b := value._b) is not None and b.op and b not in seen:
                seen.add(b)
                found.append(b)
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
            rules, g, a, b, x = _PLAIN_RULES.get(value.op), value.grad, value._a, value._b, value._x
            if rules and a.data is x and b is None:
                a.grad += rules[0](_FLOATS, g, value.data, x)
            elif rules and a.data is x and b.data is (y := value._y):
                a.grad += rules[0](_FLOATS, g, value.data, x, y)
                b.grad += rules[1](_FLOATS, g, value.data, x, y)
            elif value.op == "pow" and type(b) is Constant and a.data is x and _is_tame(x, b.data):
                a.grad += _RULES["pow"][0](_FLOATS, g, value.data, x, b.data)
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
        if modes.grad:
            raise refusal(
                "a float has no gradient, so a Value doesn't turn into one. For math.exp(x) and its like use x.exp(), "
                "or for the number alone read x.data"
            )
        return float(self.data)

    def __lt__(self, other: SupportsFloat) -> bool:
        return self.data < number_of(other)

    def __le__(self, other: SupportsFloat) -> bool:
        return self.data <= number_of(other)

    def __gt__(self, other: SupportsFloat) -> bool:
        return self.data > number_of(other)

    def __ge__(self, other: SupportsFloat) -> bool:
        return self.data >= number_of(other)

    def __format__(self, spec: str) -> str:
        return format(self.data, spec) if spec else repr(self)

    def __repr__(self) -> str:
        return f"Value(data={self.data}, grad={self.grad}{f', label={self.label!r}' if self.label else ''})"


def number_of(x: SupportsFloat) -> float:
    """A `Value`'s data, or any other number as a float."""
    return x.data if isinstance(x, Value) else float(x)


class Constant(Value):
    """A plain number in an expression, such as the 2 of `x ** 2`. Nobody asks for its gradient."""

    __slots__ = ()
