"""The operators and mathematical methods of `Tensor`, composed from the primitives."""

# A mixin's `self` is a Tensor, which mypy calls a "misc" error. `_from_table` supplies the missing bodies.
# mypy: disable-error-code="misc, empty-body"

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from pocketautograd import dtypes, primitives, shapes
from pocketautograd.dtypes import BOOL, FLOAT32, INT64, Shape
from pocketautograd.modes import modes
from pocketautograd.primitives import OPS, Primitive
from pocketautograd.shapes import Axes
from pocketautograd.torch_compat import torch_keywords, unlike_torch

if TYPE_CHECKING:
    from pocketautograd.tensor import Tensor

type Unary = Callable[[Any], Tensor]
type Binary = Callable[[Any, Any], Tensor]

# What an operation takes in place of a dtype kind that it isn't defined on.
_NUMERIC = {"b": INT64}
_FLOATING = dict.fromkeys("biu", FLOAT32)
_BITWISE = ("and", "or", "xor", "shl", "shr", "invert")
_NEGATIVE_POWER = "an integer tensor can't be raised to a negative power; use astype(float) first"


def _no_floats(name: str, x: Tensor) -> None:
    if x.dtype.kind == "f":
        raise TypeError(f"the bitwise operation '{name}' takes integers or bools, not {x.dtype}")


def _unary(name: str, widen: dict[str, Any]) -> Unary:
    primitive = OPS[name]

    def method(self: Tensor) -> Tensor:
        if name in _BITWISE:
            _no_floats(name, self)
        kind = self._data.dtype.kind
        return (self.astype(widen[kind]) if kind in widen else self)._apply(primitive)

    return method


def _binary(name: str, widen: dict[str, Any] | None = None, *, swap: bool = False) -> Binary:
    primitive, bitwise = OPS[name], name in _BITWISE

    def method(self: Tensor, other: Any) -> Tensor:
        if isinstance(other, _Mixin) and other._data.dtype is self._data.dtype and self._weak is other._weak:
            a, b = self, other
        elif other is None or isinstance(other, str):
            return NotImplemented  # type: ignore[no-any-return]
        else:
            a, b = self._pair(other)
        if bitwise:
            _no_floats(name, a)
        if widen and (dtype := widen.get(a._data.dtype.kind)):
            a, b = a.astype(dtype), b.astype(dtype)
        return b._apply(primitive, a) if swap else a._apply(primitive, b)

    return method


def _from_table[F: Callable[..., Any]](widen: dict[str, Any] | None = None) -> Callable[[F], F]:
    """The method that applies the primitive of this name: to one tensor, or with nothing to `widen`, to two."""

    def implement(declared: F) -> F:
        name = declared.__name__
        return cast(F, wraps(declared)(_binary(name) if widen is None else _unary(name, widen)))

    return implement


def _in_place(method: Binary) -> Binary:
    return lambda self, other: self._update(method(self, other))


class Methods:
    """Mixed into `Tensor`, and into nothing else."""

    __add__, __radd__ = _binary("add"), _binary("add", swap=True)
    __sub__, __rsub__ = _binary("sub", _NUMERIC), _binary("sub", _NUMERIC, swap=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swap=True)
    __truediv__, __rtruediv__ = _binary("div", _FLOATING), _binary("div", _FLOATING, swap=True)
    __floordiv__, __rfloordiv__ = _binary("floordiv", _NUMERIC), _binary("floordiv", _NUMERIC, swap=True)
    __mod__, __rmod__ = _binary("mod", _NUMERIC), _binary("mod", _NUMERIC, swap=True)
    __and__ = __rand__ = _binary("and")
    __or__ = __ror__ = _binary("or")
    __xor__ = __rxor__ = _binary("xor")
    __lshift__, __rlshift__ = _binary("shl", _NUMERIC), _binary("shl", _NUMERIC, swap=True)
    __rshift__, __rrshift__ = _binary("shr", _NUMERIC), _binary("shr", _NUMERIC, swap=True)
    __lt__, __gt__ = _binary("lt"), _binary("lt", swap=True)
    __le__, __ge__ = _binary("le"), _binary("le", swap=True)
    __eq__, __ne__ = _binary("eq"), _binary("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __iadd__, __isub__, __imul__ = _in_place(__add__), _in_place(__sub__), _in_place(__mul__)
    __itruediv__, __ifloordiv__, __imod__ = _in_place(__truediv__), _in_place(__floordiv__), _in_place(__mod__)
    __iand__, __ior__, __ixor__ = _in_place(__and__), _in_place(__or__), _in_place(__xor__)
    __ilshift__, __irshift__ = _in_place(__lshift__), _in_place(__rshift__)
    __neg__, __invert__ = _unary("neg", _NUMERIC), _unary("invert", {})
    __abs__ = _unary("abs", _NUMERIC)
    _power = _binary("pow")

    def __pow__(self: Tensor, exponent: Any) -> Tensor:
        base, power = self._pair(exponent)
        whole = isinstance(exponent, int | float) and exponent >= 1 and exponent % 1 == 0
        if whole and (exponent <= 4 or base.dtype.kind != "f"):  # by squaring: exact for integers, and it vectorises
            half = base if exponent < 4 else base ** (int(exponent) // 2)
            return base.clone() if exponent == 1 else half * half * base if exponent % 2 else half * half
        if base.dtype.kind != "f":
            if isinstance(exponent, int) and exponent < 0:
                raise TypeError(_NEGATIVE_POWER)
            return base._integer_power(power) if base.dtype != BOOL else base.astype(INT64) ** power
        return base.sqrt() if isinstance(exponent, float) and exponent == 0.5 else base._power(power)

    def _integer_power(self: Tensor, exponent: Tensor) -> Tensor:
        """By squaring, over the exponent's low seven bits. Beyond them, only 0, 1 and -1 don't overflow."""
        (exponent >= 0)._require(_NEGATIVE_POWER, ValueError)
        bits, result, square = (exponent > 127)._select(exponent | 126, exponent), self._like(1), self
        for bit in range(7):
            result, square = (bits & 1 << bit)._select(result * square, result), square * square
        return result

    def __rpow__(self: Tensor, base: Any) -> Tensor:
        exponent, tensor = self._pair(base)
        return tensor**exponent

    def __matmul__(self: Tensor, other: Any) -> Tensor:
        a, b = self._pair(other)
        left, right = a._data.shape, b._data.shape
        if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
            raise ValueError(f"can't multiply matrices of shapes {left} and {right}")
        if len(right) == 1:
            return (a @ b.unsqueeze(1)).squeeze(-1)
        if len(left) == 1:
            return (a.unsqueeze(0) @ b).squeeze(-2)
        return a._apply(primitives.MATMUL, b, flips=(False, False))

    def __rmatmul__(self: Tensor, other: Any) -> Tensor:
        b, a = self._pair(other)
        return a @ b

    # Elementwise

    @_from_table()
    def maximum(self, other: Any) -> Tensor:
        """The larger of each pair, with broadcasting. NaN wins, and ties share the gradient."""

    @_from_table()
    def minimum(self, other: Any) -> Tensor:
        """The smaller of each pair, with broadcasting. NaN wins, and ties share the gradient."""

    @_from_table(_NUMERIC)
    def abs(self) -> Tensor:
        """The distance from 0. At 0 its gradient is 0."""

    @_from_table(_NUMERIC)
    def relu(self) -> Tensor:
        """`max(x, 0)`. At 0 its gradient is 0."""

    @_from_table(_FLOATING)
    def sigmoid(self) -> Tensor:
        """`1 / (1 + exp(-x))`, from 0 to 1."""

    @_from_table(_FLOATING)
    def tanh(self) -> Tensor:
        """The hyperbolic tangent, from −1 to 1."""

    @_from_table(_FLOATING)
    def exp(self) -> Tensor:
        """`e ** x`."""

    @_from_table(_FLOATING)
    def log(self) -> Tensor:
        """The natural logarithm: −infinity at 0, and NaN below."""

    @_from_table(_FLOATING)
    def sqrt(self) -> Tensor:
        """The square root: NaN below 0."""

    @_from_table(_FLOATING)
    def sin(self) -> Tensor:
        """The sine of an angle in radians."""

    @_from_table(_FLOATING)
    def cos(self) -> Tensor:
        """The cosine of an angle in radians."""

    @_from_table(_FLOATING)
    def tan(self) -> Tensor:
        """The tangent of an angle in radians."""

    @_from_table(_FLOATING)
    def log1p(self) -> Tensor:
        """`log(1 + x)`, which stays accurate near 0."""

    @_from_table(_FLOATING)
    def floor(self) -> Tensor:
        """The largest whole number that isn't above it, as a float. Its gradient is 0."""

    def astype(self: Tensor, dtype: DTypeLike) -> Tensor:
        """The values in another dtype. Floats round toward zero on their way to integers."""
        dtype = dtypes.checked(dtype)
        return self if dtype == self._data.dtype and not self._weak else self._apply(primitives.CAST, dtype=dtype)

    def _select(self: Tensor, a: Any, b: Any) -> Tensor:
        if isinstance(a, _Mixin) and not a._weak:
            a, b = a._pair(b)
        elif isinstance(b, _Mixin) and not b._weak:
            b, a = b._pair(a)
        else:
            a, b = self._promoted((a, b), keep_weak=False)
        return (self if self._data.dtype is BOOL else self.astype(BOOL))._apply(primitives.WHERE, a, b)

    @torch_keywords
    def clip(self: Tensor, low: Any = None, high: Any = None) -> Tensor:
        """The values held within `low` and `high`. At a bound, the gradient still goes to this tensor."""
        x: Tensor = self
        if low is not None:
            x = (x < low)._select(low, x)
        return x if high is None else (x > high)._select(high, x)

    clamp = clip
    """`clip`, by PyTorch's name."""

    def leaky_relu(self: Tensor, negative_slope: float = 0.01) -> Tensor:
        """`x` where it is positive, `negative_slope * x` elsewhere."""
        return (self > 0)._select(self, self * negative_slope)

    def softplus(self: Tensor) -> Tensor:
        """`log(1 + exp(x))`, without overflow."""
        positive = self > 0
        return positive._select(self, 0) + positive._select(-self, self).exp().log1p()

    def isfinite(self: Tensor) -> Tensor:
        """True where the value is neither NaN nor infinite."""
        return abs(self.detach()) < math.inf

    def masked(self: Tensor, mask: Any) -> Tensor:
        """The values where `mask` is true, and elsewhere a finite number so low that softmax gives it 0."""
        if mask is None:
            return self
        return self._promoted((mask,))[0]._select(self, -1e30)

    # Reductions

    def _reduce(self: Tensor, primitive: Primitive, axis: Axes, keepdims: bool) -> Tensor:
        shape = self._data.shape
        axes, remaining = shapes.reduction(shape, tuple(axis) if isinstance(axis, list) else axis)
        if 0 in shape and primitive is not primitives.SUM and any(shape[i] == 0 for i in axes):
            raise ValueError(f"{primitive.name} over an empty axis of shape {shape} has no value")
        result: Tensor = self._apply(primitive, axes=axes)
        return result if keepdims else result._reshaped(remaining)

    def _summable(self: Tensor) -> Tensor:
        kind = self.dtype.kind
        return self if kind == "f" else self.astype(np.uint64 if kind == "u" else INT64)

    @torch_keywords
    def sum(self: Tensor, axis: Axes = None, keepdims: bool = False, *, dtype: DTypeLike | None = None) -> Tensor:
        """The sum over `axis`, or over everything. With no `dtype`, integers and bools add up in 64 bits."""
        return (self._summable() if dtype is None else self.astype(dtype))._reduce(primitives.SUM, axis, keepdims)

    @torch_keywords
    def mean(self: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The mean over `axis`, or over everything."""
        total: Tensor = self.sum(axis, keepdims)
        return total / (self.size // max(total.size, 1))

    @unlike_torch("pass ddof=1 for PyTorch's numbers")
    def var(self: Tensor, axis: Axes = None, keepdims: bool = False, *, ddof: int = 0) -> Tensor:
        """The variance, over n - `ddof` as in NumPy. PyTorch's default is `ddof=1`."""
        deviation = self - self.mean(axis, keepdims=True)
        total: Tensor = (deviation * deviation).sum(axis, keepdims)
        return total / (self.size // max(total.size, 1) - ddof)

    @unlike_torch("pass ddof=1 for PyTorch's numbers")
    def std(self: Tensor, axis: Axes = None, keepdims: bool = False, *, ddof: int = 0) -> Tensor:
        """The square root of `var`. Where all values are equal, its gradient is zero."""
        return self.var(axis, keepdims, ddof=ddof)._length()

    def _length(self: Tensor) -> Tensor:
        """The square root of a sum of squares, with a gradient of 0 at 0, where `sqrt` would give NaN."""
        if not self.requires_grad:
            return self.sqrt()
        zero = self == 0
        return zero._select(0.0, zero._select(1.0, self).sqrt())

    @unlike_torch("it returns only the values, and argmax the positions")
    def max(self: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The largest value. Ties share the gradient."""
        return self._reduce(primitives.MAX, axis, keepdims)

    @unlike_torch("it returns only the values, and argmin the positions")
    def min(self: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The smallest value. Ties share the gradient."""
        return self._reduce(primitives.MIN, axis, keepdims)

    @torch_keywords
    def argmax(self: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """The position of the first largest value, as int64."""
        if axis is None:
            return self.reshape(-1).argmax(0).reshape((1,) * self.ndim if keepdims else ())
        return self._reduce(primitives.ARGMAX, normalize_axis_index(axis, self.ndim), keepdims)

    @torch_keywords
    def argmin(self: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """The position of the first smallest value, as int64."""
        return (-self if self.dtype.kind == "f" else ~self).argmax(axis, keepdims)

    @torch_keywords
    def any(self: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """Whether any element is true."""
        return self.astype(BOOL)._reduce(primitives.SUM, axis, keepdims)

    @torch_keywords
    def all(self: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """Whether every element is true."""
        return ~(~self.astype(BOOL)).any(axis, keepdims)

    def _require(self: Tensor, message: str, error: type[Exception]) -> None:
        """`check` of this condition."""
        holds = self.all()
        if modes.tracer is not None:
            modes.tracer.check(holds, message, error)
        elif not holds:
            raise error(message)

    @torch_keywords
    def cumsum(self: Tensor, axis: int | None = None) -> Tensor:
        """Running sums along `axis`, or along the flattened tensor."""
        x = self._summable() if axis is not None else self._summable().reshape(-1)
        return x._apply(primitives.CUMSUM, axis=normalize_axis_index(axis or 0, x.ndim))

    @torch_keywords
    def logsumexp(self: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """`log(sum(exp(x)))`, without overflow."""
        peak = self.detach().max(axis, keepdims=True)
        peak = peak.isfinite()._select(peak, 0)
        total: Tensor = (self - peak).exp().sum(axis, keepdims).log()
        return total + peak.reshape(total.shape)

    @torch_keywords
    def softmax(self: Tensor, axis: Axes = -1) -> Tensor:
        """Probabilities in proportion to `exp(x)`, along `axis`."""
        weights: Tensor = (self - self.detach().max(axis, keepdims=True)).exp()
        return weights / weights.sum(axis, keepdims=True)

    @torch_keywords
    def log_softmax(self: Tensor, axis: Axes = -1) -> Tensor:
        """The logarithm of `softmax`, without underflow."""
        shifted: Tensor = self - self.detach().max(axis, keepdims=True)
        return shifted - shifted.exp().sum(axis, keepdims=True).log()

    # Shapes

    def reshape(self: Tensor, *shape: int | Sequence[int]) -> Tensor:
        """The same elements in another shape; one size may be -1."""
        return self._apply(primitives.RESHAPE, shape=shapes.resolved(self._data.shape, shapes.sizes(shape)))

    def _reshaped(self: Tensor, shape: Shape) -> Tensor:
        """`reshape` for a fresh result, and a shape known to fit."""
        return self if self._data.shape == shape else self._apply(primitives.RESHAPE, shape=shape)

    def transpose(self: Tensor, *axes: int | Sequence[int]) -> Tensor:
        """The axes in the given order, or reversed. Two separate arguments are swapped, as in PyTorch."""
        order = list(normalize_axis_tuple(shapes.sizes(axes), self.ndim)) if axes else list(range(self.ndim))[::-1]
        if len(axes) == 2 and self.ndim >= 2:
            swap = {order[0]: order[1], order[1]: order[0]}
            order = [swap.get(axis, axis) for axis in range(self.ndim)]
        if len(order) != self.ndim:
            raise ValueError(f"the axes {tuple(order)} don't order a tensor of shape {self.shape}")
        return self._apply(primitives.TRANSPOSE, axes=tuple(order))

    @property
    def T(self: Tensor) -> Tensor:
        """The axes reversed."""
        return self.transpose()

    def broadcast_to(self: Tensor, *shape: int | Sequence[int]) -> Tensor:
        """The values repeated to fill `shape`."""
        sizes = shapes.sizes(shape)
        if not shapes.broadcasts(self._data.shape, sizes):
            raise ValueError(f"can't broadcast shape {self.shape} to {sizes}")
        return self._apply(primitives.BROADCAST, shape=sizes)

    @torch_keywords
    def unsqueeze(self: Tensor, axis: int) -> Tensor:
        """The same elements with a new axis of length 1."""
        axis = normalize_axis_index(axis, self.ndim + 1)
        return self.reshape(*self.shape[:axis], 1, *self.shape[axis:])

    @torch_keywords
    def squeeze(self: Tensor, axis: Axes = None) -> Tensor:
        """The same elements without `axis`, which has length 1, or without any such axis."""
        axes = range(self.ndim) if axis is None else normalize_axis_tuple(axis, self.ndim)
        return self.reshape([n for i, n in enumerate(self.shape) if n != 1 or i not in axes])

    @classmethod
    def _positions(cls: type[Tensor], count: int) -> Tensor:
        return cls._wrap(np.arange(count, dtype=INT64) if modes.tracer is None else modes.tracer.arange(count))

    def _grid(self: Tensor, shape: Shape) -> list[Tensor]:
        """For each axis of `shape` its positions, laid out to broadcast against the others'."""
        return [self._positions(n).reshape(n, *[1] * (len(shape) - 1 - axis)) for axis, n in enumerate(shape)]

    def pick(self: Tensor, index: Any) -> Tensor:
        """One entry of the last axis for each leading position: shapes (..., n) and (...) give (...)."""
        leading = self.shape[:-1]
        (index,) = self._promoted((index,))
        if index.shape not in (leading, ()):
            raise ValueError(f"picking from shape {self.shape} needs indexes of shape {leading}, not {index.shape}")
        return self[(*self._grid(leading), index)]

    def one_hot(self: Tensor, count: int, dtype: DTypeLike = FLOAT32) -> Tensor:
        """Integers of shape (...) as rows of shape (..., count) that hold a single 1."""
        return (self.unsqueeze(-1) == self._positions(count)).astype(dtype)


_Mixin = cast("type[Tensor]", Methods)  # for isinstance, as tensor.py imports this module
