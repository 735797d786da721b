"""What PyTorch and NumPy users type from habit, in terms of the tensor's own methods."""

# A mixin's `self` is a Tensor, which mypy calls a "misc" error.
# mypy: disable-error-code="misc"

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pocketautograd import shapes
from pocketautograd.dtypes import FLOAT32, FLOAT64, INT64
from pocketautograd.modes import modes
from pocketautograd.shapes import Axes

if TYPE_CHECKING:
    from pocketautograd.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "min": "low", "max": "high"}

_UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: operator.methodcaller(name) for name in ("exp", "log", "log1p", "sqrt", "sin", "cos", "tan", "tanh")},
    **{name: operator.methodcaller(name) for name in ("square", "sign", "floor", "isfinite", "isnan")},
    **{"absolute": abs, "negative": operator.neg, "matmul": operator.matmul, "power": operator.pow},
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv},
    **{"floor_divide": operator.floordiv, "remainder": operator.mod, "equal": operator.eq, "not_equal": operator.ne},
    **{"less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge},
    **{"bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor},
    **{"left_shift": operator.lshift, "right_shift": operator.rshift},
    **{"maximum": lambda a, b: a.maximum(b), "minimum": lambda a, b: a.minimum(b)},
}


def torch_keywords(function: F) -> F:
    """Let `function` also take PyTorch's `dim` and `keepdim`, or `min` and `max`."""

    @wraps(function)
    def renamed(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            kwargs = {_KEYWORDS.get(name, name): value for name, value in kwargs.items()}
        return function(*args, **kwargs)

    return cast(F, renamed)


def unlike_torch(advice: str) -> Callable[[F], F]:
    """Refuse PyTorch's keywords where taking them would promise PyTorch's result, and give another."""

    def decorate(function: F) -> F:
        @wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            if kwargs and kwargs.keys() & {"dim", "keepdim", "unbiased", "correction"}:
                raise TypeError(f"{function.__name__} follows NumPy, with axis= and keepdims=; {advice}")
            return function(*args, **kwargs)

        return cast(F, guarded)

    return decorate


class Familiar:
    """Mixed into `Tensor`, and into nothing else."""

    def __array_ufunc__(self: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        """`array * tensor` and `np.exp(tensor)` keep the gradient. What would lose it in silence is refused."""
        if method == "__call__" and not kwargs and ufunc.__name__ in _UFUNCS:
            # NumPy hands a scalar over as a 0-d array, which would otherwise widen float32.
            plain = [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs]
            return _UFUNCS[ufunc.__name__](*self._promoted(plain))
        if modes.grad and any(getattr(x, "requires_grad", False) for x in inputs):
            raise TypeError(f"no gradient flows through np.{ufunc.__name__} used this way; detach() the tensor first")
        if any(isinstance(x, Familiar) for x in kwargs.get("out", ())):
            return NotImplemented
        return getattr(ufunc, method)(*[np.asarray(x) if isinstance(x, Familiar) else x for x in inputs], **kwargs)

    # Values

    def clone(self: Tensor) -> Tensor:
        """A copy that gradients flow through."""
        return self.reshape(self.shape)

    copy = __pos__ = clone

    def square(self: Tensor) -> Tensor:
        """`x * x`."""
        return self * self

    def pow(self: Tensor, exponent: Any) -> Tensor:
        """`x ** exponent`."""
        return self.__pow__(exponent)

    def matmul(self: Tensor, other: Any) -> Tensor:
        """`x @ other`."""
        return self.__matmul__(other)

    def sign(self: Tensor) -> Tensor:
        """-1, 0 or 1, with no gradient."""
        return (self > 0).astype(self.dtype) - (self < 0).astype(self.dtype)

    def isnan(self: Tensor) -> Tensor:
        """True where the value is NaN."""
        return self != self

    def masked_fill(self: Tensor, mask: Any, value: Any) -> Tensor:
        """`value` where `mask` is true, and this tensor elsewhere."""
        return self._promoted((mask,))[0]._select(value, self)

    @torch_keywords
    def norm(self: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The Euclidean length. At zero its gradient is zero."""
        total = (self * self).sum(axis, keepdims)
        return (total == 0)._select(0.0, (total == 0)._select(1.0, total).sqrt())

    @torch_keywords
    def gather(self: Tensor, axis: int, index: Any) -> Tensor:
        """The entries that `index`, which has as many axes as this tensor, chooses along `axis`."""
        (index,), axis = self._promoted((index,)), normalize_axis_index(axis, self.ndim)
        if index.ndim != self.ndim:
            raise ValueError(f"gathering from shape {self.shape} needs {self.ndim} index axes, not {index.shape}")
        grid = [self._positions(n).reshape(n, *[1] * (self.ndim - 1 - i)) for i, n in enumerate(index.shape)]
        return self[(*grid[:axis], index, *grid[axis + 1 :])]

    # Shapes

    def view(self: Tensor, *shape: int | Sequence[int]) -> Tensor:
        """`reshape`. Like every result it is a value, so writing to it leaves this tensor alone."""
        return self.reshape(*shape)

    def flatten(self: Tensor, start_dim: int = 0) -> Tensor:
        """The axes from `start_dim` on, merged into one."""
        return self.reshape(*self.shape[:start_dim], -1)

    def permute(self: Tensor, *axes: int | Sequence[int]) -> Tensor:
        """The axes in the given order."""
        return self.transpose(shapes.sizes(axes))

    def expand(self: Tensor, *shape: int | Sequence[int]) -> Tensor:
        """`broadcast_to`, where -1 keeps an axis's length."""
        sizes = shapes.sizes(shape)
        return self.broadcast_to([self.shape[i - len(sizes)] if n == -1 else n for i, n in enumerate(sizes)])

    @property
    def mT(self: Tensor) -> Tensor:
        """The last two axes swapped."""
        return self.transpose(-2, -1)

    def numel(self: Tensor) -> int:
        """`size`."""
        return self.size

    def dim(self: Tensor) -> int:
        """`ndim`."""
        return self.ndim

    # In place

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Start or stop recording gradients for this leaf."""
        tensor = cast("Tensor", self)
        if requires_grad and tensor.dtype.kind != "f":
            raise TypeError(f"only float tensors can have gradients, and this one is {tensor.dtype}")
        if not requires_grad and not tensor.is_leaf:
            raise RuntimeError("only a leaf can stop requiring gradients; use detach() on a computed tensor")
        tensor.requires_grad = requires_grad
        return self

    def copy_(self: Tensor, value: Any) -> Tensor:
        """`x[...] = value`."""
        self[...] = value
        return self

    def zero_(self: Tensor) -> Tensor:
        """`assign(0)`."""
        return self.assign(0)

    # Dtypes. These come last, since they hide the built-in names from the rest of the class.

    def double(self: Tensor) -> Tensor:
        """As float64."""
        return self.astype(FLOAT64)

    def long(self: Tensor) -> Tensor:
        """As int64."""
        return self.astype(INT64)

    def float(self: Tensor) -> Tensor:
        """As float32."""
        return self.astype(FLOAT32)
