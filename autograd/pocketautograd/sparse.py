"""One-hot inputs and the gradients of tables, at the cost of the rows that they touch.

Both stay ordinary dense tensors. While tracing, the functions here see how one was made and work from that, and the
compiler then drops the dense version if nothing else needs it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pocketautograd.compiler.frontend.graph import Node
from pocketautograd.functions import arange, concatenate, zeros
from pocketautograd.modes import modes
from pocketautograd.primitives import SPREAD
from pocketautograd.tensor import Tensor

_SPARSITY = 16  # columns for each entry of a row, from which a gather beats a matmul
_LEAST_COLUMNS = 32


class Entries(NamedTuple):
    """Of a matrix, the `values` [n, k] at `columns` [n, k]; or of a table's gradient, `values` [k, ...] at rows [k]."""

    places: Tensor
    values: Tensor


def one_hot(indices: Tensor, count: int) -> Tensor:
    """float32 [n, k × count] for `indices` [n, k]. One outside 0 to `count` - 1 gives zeros."""
    if indices.ndim != 2 or indices.dtype.kind not in "iu":
        raise TypeError(f"one_hot takes integers of shape [n, k], not {indices.dtype} of shape {list(indices.shape)}")
    (n, k), indices = indices.shape, indices if indices.dtype.itemsize >= 4 else indices.astype(np.int32)
    result = (indices.unsqueeze(2) == arange(count, dtype=indices.dtype)).astype(np.float32).reshape(n, k * count)
    if modes.tracer is not None:
        inside = (indices >= 0) & (indices < count)
        columns = inside._select(indices, 0).astype(np.int64) + arange(k) * count
        modes.tracer.entries[result._data] = columns._data, inside.astype(np.float32)._data
    return result


def product(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight`. If `x` is traced and mostly `one_hot`, it adds up the rows that `x` picks."""
    if type(x) is Tensor and x.ndim == 2 and len(weight) == x.shape[1] >= _LEAST_COLUMNS and not x.requires_grad:
        node = _node(x)
        if node is not None and _width(node) * _SPARSITY <= len(weight):
            columns, values = _entries(node)
            return (weight[columns] * values.unsqueeze(2)).sum(axis=1)
    return x @ weight


def _node(x: Tensor) -> Node | None:
    return (
        x._data
        if modes.tracer is not None and isinstance(x._data, Node) and x._data.block is modes.tracer.block
        else None
    )


def _parts(node: Node) -> list[Node]:
    """The matrices that lie side by side in `node`, or whose consecutive rows do; none if it isn't made so."""
    if node.op == "concatenate" and node.params["axis"] == 1:
        return list(node.args)
    inner = node.args[0].shape if node.op == "reshape" else ()
    return list(node.args) if len(inner) == 2 and node.shape[0] and inner[0] % node.shape[0] == 0 else []


def _width(node: Node) -> int:
    assert modes.tracer is not None
    if node in modes.tracer.entries:
        return modes.tracer.entries[node][0].shape[1]
    return sum(_width(part) * part.shape[0] // node.shape[0] for part in _parts(node)) or node.shape[1]


def _entries(node: Node) -> Entries:
    assert modes.tracer is not None
    if node in modes.tracer.entries:
        return Entries(*map(Tensor._wrap, modes.tracer.entries[node]))
    if not _parts(node):
        return Entries(arange(node.shape[1]).broadcast_to(node.shape), Tensor._wrap(node))
    n, start, found = node.shape[0], 0, []
    for part in _parts(node):
        (columns, values), rows = _entries(part), part.shape[0] // n
        columns = columns.reshape(n, rows, -1) + (start + arange(rows) * part.shape[1]).unsqueeze(1)
        found.append((columns.reshape(n, -1), values.reshape(n, -1)))
        start += rows * part.shape[1]
    return Entries(*(concatenate(side, axis=1) for side in zip(*found, strict=True)))


def touched_rows(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Rows [k] outside of which `gradient` is zero, and its values there. A row may come more than once."""
    if (found := _coalesced(gradient)) is not None:
        rows, totals, owners = found
        return rows, totals[owners]
    rows = arange(len(gradient)) if modes.tracer else Tensor(np.unique(np.nonzero(gradient._data)[0]))
    return rows, gradient[rows]


def squared_norm(gradient: Tensor) -> Tensor:
    """The sum of the squares."""
    values = gradient if (found := _coalesced(gradient)) is None else found[1]
    return (values * values).sum()


def _coalesced(gradient: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
    """The rows; each row's total at one of its places, and zeros at its others; and for each, which place that is."""
    terms = _terms(node) if (node := _node(gradient)) is not None else None
    if terms is None or sum(len(term.places) for term in terms) >= len(gradient):
        return None
    rows, values = (concatenate(side) for side in zip(*terms, strict=True))
    owner = zeros(len(gradient), np.int32)
    owner[rows] = arange(len(rows), dtype=np.int32)
    owners, spans = owner[rows].astype(np.int64), (None, *map(range, values.shape[1:]))
    return rows, values._apply(SPREAD, owners, spans=spans, shape=values.shape), owners


def _terms(node: Node) -> list[Entries] | None:
    """The scattered rows that `node` is a sum or multiple of, if it is."""
    args: list[Any] = [Tensor._wrap(arg) for arg in node.args]
    if node.op == "spread" and node.params["spans"] == (None, *map(range, node.shape[1:])):
        return [Entries(args[1].reshape(-1), args[0].reshape(math.prod(args[1].shape), *node.shape[1:]))]
    if node.op == "mul" and not args[1].shape and (terms := _terms(node.args[0])):
        return [Entries(rows, values * args[1]) for rows, values in terms]
    if node.op == "add" and args[0].shape == args[1].shape and (terms := _terms(node.args[0])):
        return (more := _terms(node.args[1])) and terms + more
    return None
