"""Products of vectors and matrices, and their lengths."""

import math
from collections.abc import Container, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from pocketautograd.dtypes import BOOL, INT64
from pocketautograd.numpy_api.dispatch import implements
from pocketautograd.numpy_api.operands import floating, promoted
from pocketautograd.numpy_api.shaping import diagonal, moveaxis, stack
from pocketautograd.shapes import Axes
from pocketautograd.tensor import Tensor


class _Term(NamedTuple):
    """An operand of einsum, with a label for each axis."""

    x: Tensor
    labels: list[Hashable]

    def reduced(self, needed: Container[Hashable]) -> _Term:
        """With repeated labels as diagonals, and summed over those that aren't `needed`."""
        x, labels = self.x, list(self.labels)
        for label in self.labels:
            if len(axes := [axis for axis, other in enumerate(labels) if other == label][:2]) == 2:
                x, labels = diagonal(x, 0, *axes), [*(y for i, y in enumerate(labels) if i not in axes), label]
        if summed := [axis for axis, label in enumerate(labels) if label not in needed]:
            x = x.sum(summed, dtype=x.dtype)
        return _Term(x, [label for label in labels if label in needed])

    def grouped(self, sizes: dict[Hashable, int], *groups: list[Hashable]) -> Tensor:
        """With each group of labels as one axis."""
        order = [label for group in groups for label in group]
        x = self.x.permute([self.labels.index(label) for label in order]).broadcast_to([sizes[y] for y in order])
        return x.reshape([math.prod(sizes[label] for label in group) for group in groups])


def _contract(terms: Sequence[_Term], output: list[Hashable]) -> Tensor:
    """The product of `terms`, summed over the labels that `output` lacks: a matmul for each pair, left to right."""
    if terms[0].x.dtype == BOOL:
        return _contract([_Term(x.astype(INT64), labels) for x, labels in terms], output).astype(BOOL)
    sizes: dict[Hashable, int] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape, strict=True):
            (sizes[label],) = np.broadcast_shapes(size, sizes.get(label, 1))
    a = terms[0]
    for i, b in enumerate(terms[1:], 2):
        later = {*output, *(label for term in terms[i:] for label in term.labels)}
        a, b = a.reduced({*later, *b.labels}), b.reduced({*later, *a.labels})
        batch, summed = ([y for y in a.labels if y in b.labels and (y in later) == kept] for kept in (True, False))
        rows, columns = [y for y in a.labels if y not in b.labels], [y for y in b.labels if y not in a.labels]
        product = a.grouped(sizes, batch, rows, summed) @ b.grouped(sizes, batch, summed, columns)
        a = _Term(product.reshape([sizes[y] for y in batch + rows + columns]), batch + rows + columns)
    return a.reduced(output).grouped(sizes, *([label] for label in output))


def _labels(subscripts: str, dots: int) -> list[Hashable]:
    """The axes under an ellipsis are numbered from the right, as broadcasting lines them up."""
    before, ellipsis, after = subscripts.partition("...")
    return [*before, *(range(-dots, 0) if ellipsis else ()), *after]


@implements(np.einsum)
def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Tensor:
    if not isinstance(subscripts, str):
        raise TypeError("tensors take its subscripts only as a string, such as 'ij,jk->ik'")
    xs, (inputs, arrow, output) = promoted(*operands), subscripts.replace(" ", "").partition("->")
    np.einsum(subscripts, *(np.zeros((1,) * x.ndim) for x in xs))  # refuses subscripts that are malformed
    pairs = list(zip(xs, inputs.split(","), strict=True))
    dots = [x.ndim - len(text.replace("...", "")) for x, text in pairs]
    if not arrow:
        output = "..." + "".join(sorted(y for y in inputs if y.isalpha() and inputs.count(y) == 1))
    terms = [_Term(x, _labels(text, count)) for (x, text), count in zip(pairs, dots, strict=True)]
    return _contract(terms, _labels(output, max(dots)))


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    x, y = promoted(a, b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    left, right = normalize_axis_tuple(left, x.ndim), normalize_axis_tuple(right, y.ndim)
    if [x.shape[axis] for axis in left] != [y.shape[axis] for axis in right]:
        raise ValueError(f"can't multiply axes {left} of shape {x.shape} by axes {right} of shape {y.shape}")
    first: list[Hashable] = list(range(x.ndim))
    second: list[Hashable] = [left[right.index(axis)] if axis in right else x.ndim + axis for axis in range(y.ndim)]
    return _contract([_Term(x, first), _Term(y, second)], [label for label in first + second if label not in left])


@implements(np.dot)
def dot(a: Any, b: Any) -> Tensor:
    x, y = promoted(a, b)
    return tensordot(x, y, (-1, max(y.ndim - 2, 0))) if x.ndim and y.ndim else x * y


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Tensor:
    x, y = promoted(a, b)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@implements(np.outer)
def outer(a: Any, b: Any) -> Tensor:
    x, y = promoted(a, b)
    return x.reshape(x.size, 1) * y.reshape(y.size)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(a: Any, b: Any, /, *, axis: int = -1) -> Tensor:
    x, y = (moveaxis(z, axis, -1) for z in promoted(a, b))
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"can't multiply vectors of lengths {x.shape[-1]} and {y.shape[-1]}")
    return (x * y).sum(-1, dtype=x.dtype)


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Tensor:
    u, v = (list(moveaxis(x, axis, 0)) for x in promoted(a, b))
    if (len(u), len(v)) != (3, 3):
        raise ValueError(f"a cross product needs vectors of 3 components, not {len(u)} and {len(v)}")
    return stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis)


@implements(np.linalg.vector_norm)
def vector_norm(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    x = floating(x)
    if ord == 2:
        return x.norm(axis=axis, keepdims=keepdims)
    if ord == 0:
        return (x != 0).sum(axis, keepdims).astype(x.dtype)
    if math.isinf(ord):
        return abs(x).max(axis, keepdims) if ord > 0 else abs(x).min(axis, keepdims)
    return (abs(x) ** ord).sum(axis, keepdims) ** (1 / ord)


@implements(np.linalg.norm)
def norm(x: Tensor, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if ord is None or (ord == "fro" and len(axes) == 2):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) != 1 or isinstance(ord, str):
        raise TypeError(f"tensors take ord={ord!r} only as a number, along one axis; pass axis=")
    return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
