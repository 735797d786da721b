"""Elementwise functions: operators, signs, rounding, logarithms and logic."""

import math
import operator
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from pocketautograd.dtypes import BOOL, FLOAT64
from pocketautograd.functions import where
from pocketautograd.modes import modes
from pocketautograd.numpy_api.dispatch import implements
from pocketautograd.numpy_api.operands import floating, promoted, tensor, ufunc
from pocketautograd.tensor import Tensor

_METHODS = "exp log log1p sqrt sin cos tan tanh square isfinite isnan"
_OPERATORS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): operator.methodcaller(name) for name in _METHODS.split()},
    **{np.absolute: abs, np.negative: operator.neg, np.positive: operator.pos, np.matmul: operator.matmul},
    **{np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul, np.divide: operator.truediv},
    **{np.floor_divide: operator.floordiv, np.remainder: operator.mod, np.divmod: lambda a, b: (a // b, a % b)},
    **{np.equal: operator.eq, np.not_equal: operator.ne, np.less: operator.lt, np.less_equal: operator.le},
    **{np.greater: operator.gt, np.greater_equal: operator.ge, np.invert: operator.invert},
    **{np.bitwise_and: operator.and_, np.bitwise_or: operator.or_, np.bitwise_xor: operator.xor},
    **{np.left_shift: operator.lshift, np.right_shift: operator.rshift},
    np.maximum: lambda a, b: a.maximum(b),
    np.minimum: lambda a, b: a.minimum(b),
    np.fmax: lambda a, b: where((a >= b) | b.isnan(), a, b),
    np.fmin: lambda a, b: where((a <= b) | b.isnan(), a, b),
    np.logical_and: lambda a, b: a.astype(BOOL) & b.astype(BOOL),
    np.logical_or: lambda a, b: a.astype(BOOL) | b.astype(BOOL),
    np.logical_xor: lambda a, b: a.astype(BOOL) ^ b.astype(BOOL),
    np.logical_not: lambda x: ~x.astype(BOOL),
    np.fabs: lambda x: abs(floating(x)),
    np.exp2: lambda x: 2.0 ** floating(x),
    np.reciprocal: lambda x: 1 / x if x.dtype.kind == "f" else (1 / x).astype(x.dtype),
}
for _function, _operator in _OPERATORS.items():
    ufunc(_function)(_operator)


@implements(np.power)
def power(base: Any, exponent: Any, /) -> Tensor:
    # A number stays one, since small whole powers are then exact products.
    a, b = promoted(base, exponent, keep_weak=True)
    return a ** (exponent if isinstance(exponent, int | float) else b)


# Signs


@ufunc(np.signbit, floats=True)
def signbit(x: Tensor) -> Tensor:
    """Only dividing by a zero shows its sign. That of a NaN can't be read, and counts as plus."""
    with nullcontext() if modes.watcher is None else modes.watcher.pause():
        return (x < 0) | (1 / x.detach() < 0)


def _negated(x: Tensor, condition: Tensor) -> Tensor:
    return where(condition, -x, x)


@ufunc(np.copysign, floats=True)
def copysign(x: Tensor, sign: Tensor) -> Tensor:
    return _negated(x, signbit(x) ^ signbit(sign))


@ufunc(np.sign)
def sign(x: Tensor) -> Tensor:
    return where(x.isnan(), x, x.sign())


@ufunc(np.heaviside, floats=True)
def heaviside(x: Tensor, at_zero: Tensor) -> Tensor:
    return where(x == 0, at_zero, sign(x).maximum(0))


@ufunc(np.isinf, floats=True)
def isinf(x: Tensor) -> Tensor:
    return abs(x.detach()) == math.inf


# Rounding


@ufunc(np.floor)
def floor(x: Tensor) -> Tensor:
    return x.floor() if x.dtype.kind == "f" else x


@ufunc(np.ceil)
def ceil(x: Tensor) -> Tensor:
    return -(-x).floor() if x.dtype.kind == "f" else x


@ufunc(np.trunc)
def trunc(x: Tensor) -> Tensor:
    return where(x < 0, ceil(x), floor(x))


@ufunc(np.rint, floats=True)
def rint(x: Tensor) -> Tensor:
    """Halves go to the even neighbour. Adding 0.5 first would round the number just below a half up."""
    whole = (size := abs(x)).floor()
    rest, odd = size - whole, (whole * 0.5).floor() * 2 != whole
    return _negated(where((rest > 0.5) | ((rest == 0.5) & odd), whole + 1, whole), signbit(x))


@implements(np.round, np.around)
def round_(a: Any, decimals: int = 0) -> Tensor:
    x, scale = tensor(a), 10.0 ** abs(operator.index(decimals))
    if x.dtype.kind != "f":
        return x if decimals >= 0 else round_(x.astype(FLOAT64), decimals).astype(x.dtype)
    return rint(x * scale) / scale if decimals >= 0 else rint(x / scale) * scale


@ufunc(np.fmod)
def fmod(a: Tensor, b: Tensor) -> Tensor:
    """The remainder with the sign of `a`, as in C."""
    if a.dtype.kind == "f":
        return _negated(_negated(a, negative := signbit(a)) % abs(b), negative)
    rest = a % b
    return where((rest != 0) & ((a < 0) ^ (b < 0)), rest - b, rest)


@ufunc(np.modf, floats=True)
def modf(x: Tensor) -> tuple[Tensor, Tensor]:
    return where(isinf(x), copysign(x._like(0), x), fmod(x, x._like(1))), trunc(x)


# Logarithms


def _logarithm(x: Tensor, base: float) -> Tensor:
    """The nearest whole power is taken out first, so that whole powers give whole results."""
    limit = int(-math.log(np.finfo(x.dtype).tiny, base))
    whole = (x.detach().log() / math.log(base) + 0.5).floor().clip(-limit, limit)
    return whole + (x / base**whole).log() / math.log(base)


ufunc(np.log2, floats=True)(lambda x: _logarithm(x, 2.0))
ufunc(np.log10, floats=True)(lambda x: _logarithm(x, 10.0))


@ufunc(np.expm1, floats=True)
def expm1(x: Tensor) -> Tensor:
    """As a product, in which nothing cancels near 0."""
    return (x / 2).tanh() * (x.exp() + 1)


# Bits and comparisons


@ufunc(np.bitwise_count)
def bitwise_count(x: Tensor) -> Tensor:
    """Sums of neighbouring bits, pairs and nibbles (Warren, Hacker's Delight, 5-1)."""
    size = x.dtype.itemsize
    bits, ones = (
        abs(x | x).astype(f"u{size}"),
        (1 << 8 * size) // 255,
    )  # `|` refuses floats; `ones` has a 1 in each byte
    bits = bits - (bits >> 1 & 0x55 * ones)
    bits = (bits & 0x33 * ones) + (bits >> 2 & 0x33 * ones)
    return ((bits + (bits >> 4) & 0x0F * ones) * ones >> 8 * (size - 1)).astype(np.uint8)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    x, y = (z.detach() if z.dtype.kind == "f" else z.astype(FLOAT64) for z in promoted(a, b))
    close: Tensor = (abs(x - y) <= abs(y) * rtol + atol) & y.isfinite() | (x == y)
    return where(x.isnan(), y.isnan(), close) if equal_nan else close


@implements(np.nan_to_num)
def nan_to_num(x: Tensor, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    if x.dtype.kind != "f":
        return x
    most = float(np.finfo(x.dtype).max)
    result = where(x == math.inf, most if posinf is None else posinf, where(x.isnan(), nan, x))
    result = where(x == -math.inf, -most if neginf is None else neginf, result)
    if not copy:
        x[...] = result
    return result
