"""What PyTorch users type from habit, in terms of the tensor's own methods."""

# A mixin's `self` is a Tensor, which mypy calls a "misc" error.
# mypy: disable-error-code="misc"

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Self, cast

from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from pocketautograd import shapes
from pocketautograd.dtypes import FLOAT32, FLOAT64, INT64
from pocketautograd.shapes import Axes

if TYPE_CHECKING:
    from pocketautograd.tensor import Tensor


_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "min": "low", "max": "high"}


def torch_keywords[F: Callable[..., Any]](function: F) -> F:
    """Let `function` also take PyTorch's `dim` and `keepdim`, or `min` and `max`."""

    @wraps(function)
    def renamed(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            kwargs = {_KEYWORDS.get(name, name): value for name, value in kwargs.items()}
        return function(*args, **kwargs)

    return cast(F, renamed)


def unlike_torch[F: Callable[..., Any]](advice: str) -> Callable[[F], F]:
    """Refuse PyTorch's keywords where taking them would promise PyTorch's result, and give another."""

    def decorate(function: F) -> F:
        @wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            if kwargs and kwargs.keys() & {"dim", "keepdim", "unbiased", "correction"}:
                raise TypeError(f"{function.__name__} follows NumPy, with axis= and keepdims=; {advice}")
            return function(*args, **kwargs)

        return cast(F, guarded)

    return decorate


class TorchCompat:
    """Mixed into `Tensor`, and into nothing else."""

    # Values

    def clone(self: Tensor) -> Tensor:
        """A copy that gradients flow through."""
        return self.reshape(self.shape)

    __pos__ = clone

    copy = clone
    """`clone`, by NumPy's name."""

    contiguous = clone
    """`clone`: the layout in memory is the engine's concern."""

    def __round__(self: Tensor, digits: int | None = None) -> Any:
        return round(self.item(), digits)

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
        return (self * self).sum(axis, keepdims)._length()

    @torch_keywords
    def gather(self: Tensor, axis: int, index: Any) -> Tensor:
        """The entries that `index`, which has as many axes as this tensor, chooses along `axis`."""
        (index,), axis = self._promoted((index,)), normalize_axis_index(axis, self.ndim)
        if index.ndim != self.ndim:
            raise ValueError(f"gathering from shape {self.shape} needs {self.ndim} index axes, not {index.shape}")
        grid = self._grid(index.shape)
        return self[(*grid[:axis], index, *grid[axis + 1 :])]

    # Shapes

    def view(self: Tensor, *shape: int | Sequence[int]) -> Tensor:
        """`reshape`. Like every result it is a value, so writing to it leaves this tensor alone."""
        return self.reshape(*shape)

    def flatten(self: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
        """The axes from `start_dim` to `end_dim`, merged into one."""
        return self.reshape(*self.shape[:start_dim], -1, *self.shape[end_dim:][1:])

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
        """`x[...] = 0`."""
        return self.copy_(0)

    # Dtypes. These come last, since they hide the built-in names from the rest of the class.

    def to(self: Tensor, dtype: DTypeLike) -> Tensor:
        """`astype`."""
        return self.astype(dtype)

    def double(self: Tensor) -> Tensor:
        """As float64."""
        return self.astype(FLOAT64)

    def long(self: Tensor) -> Tensor:
        """As int64."""
        return self.astype(INT64)

    def float(self: Tensor) -> Tensor:
        """As float32."""
        return self.astype(FLOAT32)
