"""Elementwise functions, each beside its derivative.

A rule is `rule(m, g, y, *inputs)`: `g` is the gradient of the output `y`. Rules are plain arithmetic over a
namespace `m` (`sin`, `cos`, `log`, `pow`, `where`), so they serve floats and tensors alike.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Rule = Callable[..., Any]


class Elementwise(NamedTuple):
    """A NumPy forward function, and one gradient rule per input (none if it has no gradient)."""

    forward: Callable[..., Any]
    rules: tuple[Rule, ...] = ()


def _quiet(function: Callable[..., Any]) -> Callable[..., Any]:
    """NaN and infinity are results here, not warnings, as in compiled code."""
    return np.errstate(all="ignore")(function)


def _larger(m: Any, g: Any, a: Any, b: Any) -> Any:
    """The share of `g` that goes to `a` for being above `b`; a tie splits it."""
    return m.where(a < b, 0.0, m.where(a == b, g * 0.5, g))


def _pow_base(m: Any, g: Any, y: Any, a: Any, b: Any) -> Any:
    return g * b * m.pow(a, b - 1 + ((a == 0) & (b == 0)))  # 0 ** 0 has gradient 0, not 0 * inf


def _pow_exponent(m: Any, g: Any, y: Any, a: Any, b: Any) -> Any:
    return g * y * m.log(m.where(a == 0, 1.0, a))


ELEMENTWISE = {
    "neg": Elementwise(np.negative, (lambda m, g, y, x: -g,)),
    "abs": Elementwise(np.abs, (lambda m, g, y, x: m.where(x > 0, g, m.where(x < 0, -g, 0.0)),)),
    "relu": Elementwise(lambda x: np.maximum(x, x.dtype.type(0)), (lambda m, g, y, x: m.where(y > 0, g, 0.0),)),
    "exp": Elementwise(_quiet(np.exp), (lambda m, g, y, x: g * y,)),
    "log": Elementwise(_quiet(np.log), (lambda m, g, y, x: g / x,)),
    "log1p": Elementwise(_quiet(np.log1p), (lambda m, g, y, x: g / (1 + x),)),
    "sqrt": Elementwise(_quiet(np.sqrt), (lambda m, g, y, x: g / (2 * y),)),
    "sin": Elementwise(_quiet(np.sin), (lambda m, g, y, x: g * m.cos(x),)),
    "cos": Elementwise(_quiet(np.cos), (lambda m, g, y, x: -g * m.sin(x),)),
    "tan": Elementwise(_quiet(np.tan), (lambda m, g, y, x: g * (1 + y * y),)),
    "tanh": Elementwise(np.tanh, (lambda m, g, y, x: g * (1 - y * y),)),
    "sigmoid": Elementwise(_quiet(lambda x: 1 / (1 + np.exp(-x))), (lambda m, g, y, x: g * y * (1 - y),)),
    "floor": Elementwise(np.floor, (lambda m, g, y, x: g * 0.0,)),
    "add": Elementwise(np.add, (lambda m, g, y, a, b: g, lambda m, g, y, a, b: g)),
    "sub": Elementwise(np.subtract, (lambda m, g, y, a, b: g, lambda m, g, y, a, b: -g)),
    "mul": Elementwise(np.multiply, (lambda m, g, y, a, b: g * b, lambda m, g, y, a, b: g * a)),
    "div": Elementwise(_quiet(np.divide), (lambda m, g, y, a, b: g / b, lambda m, g, y, a, b: -g * y / b)),
    "pow": Elementwise(_quiet(np.power), (_pow_base, _pow_exponent)),
    "mod": Elementwise(_quiet(np.remainder), (lambda m, g, y, a, b: g, lambda m, g, y, a, b: -g * (a // b))),
    "maximum": Elementwise(
        np.maximum, (lambda m, g, y, a, b: _larger(m, g, a, b), lambda m, g, y, a, b: _larger(m, g, b, a))
    ),
    "minimum": Elementwise(
        np.minimum, (lambda m, g, y, a, b: _larger(m, g, b, a), lambda m, g, y, a, b: _larger(m, g, a, b))
    ),
    "floordiv": Elementwise(_quiet(np.floor_divide)),
    "invert": Elementwise(np.invert),
    "and": Elementwise(np.bitwise_and),
    "or": Elementwise(np.bitwise_or),
    "xor": Elementwise(np.bitwise_xor),
    "shl": Elementwise(np.left_shift),
    "shr": Elementwise(np.right_shift),
    "lt": Elementwise(np.less),
    "le": Elementwise(np.less_equal),
    "eq": Elementwise(np.equal),
    "ne": Elementwise(np.not_equal),
}

COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
