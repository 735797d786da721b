"""NumPy's indexing rules, reduced to what the `take` primitive and in-place writes need."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pocketautograd.callers import refusal
from pocketautograd.dtypes import INT64, Shape
from pocketautograd.modes import modes
from pocketautograd.primitives import Spans, taken_shape
from pocketautograd.shapes import broadcasts

if TYPE_CHECKING:
    from pocketautograd.tensor import Tensor

_PLAIN = {int, type(None), type(Ellipsis)}


class Selection(NamedTuple):
    """A parsed key. `take` puts the index tensors' axes first; `order`, then `shape`, give NumPy's layout."""

    spans: Spans
    indices: tuple[Tensor, ...]
    order: Shape
    shape: Shape


def select(shape: Shape, key: Any, as_tensor: Callable[[Any], Tensor]) -> Selection:
    """Parse `key` for a tensor of `shape`."""
    plain: list[Any] = []
    for part in key if type(key) is tuple else (key,):
        if type(part) is slice and {type(part.start), type(part.stop), type(part.step)} <= _PLAIN:
            plain.append((part.start, part.stop, part.step))
        elif type(part) in _PLAIN:
            plain.append(part)
        else:
            return _select(shape, key, as_tensor)
    return _select_plain(shape, tuple(plain), as_tensor)


@lru_cache(maxsize=4096)
def _select_plain(shape: Shape, key: tuple[Any, ...], as_tensor: Callable[[Any], Tensor]) -> Selection:
    """Keys without arrays are parsed once. Slices come as tuples, since they can't be hashed before Python 3.12."""
    return _select(shape, tuple(slice(*part) if isinstance(part, tuple) else part for part in key), as_tensor)


def _select(shape: Shape, key: Any, as_tensor: Callable[[Any], Tensor]) -> Selection:
    spans: list[int | range | None] = []
    indices: list[Tensor] = []
    sizes: list[int] = []  # of the result's axes, but for those of the index tensors
    advanced: list[int] = []
    axes_before = ranges_before = 0
    for position, part in enumerate(_parts(shape, key, as_tensor)):
        if part is None:
            sizes.append(1)
        elif isinstance(part, slice):
            spans.append(range(shape[len(spans)])[_static(part)] or range(0))
            sizes.append(len(spans[-1]))  # type: ignore[arg-type]
        elif part is not Ellipsis:
            if not advanced:
                axes_before, ranges_before = len(sizes), len(spans)
            advanced.append(position)
            if isinstance(part, int):
                size = shape[len(spans)]
                if not -size <= part < size:
                    raise IndexError(f"index {part} is out of bounds for axis {len(spans)} with size {size}")
                spans.append(part % size)
            else:
                spans.append(None)
                indices.append(part)
    if advanced and advanced[-1] - advanced[0] >= len(advanced):  # NumPy puts separated indexes first
        axes_before = ranges_before = 0
    chosen = taken_shape(indices, ())
    ranges = range(len(chosen), len(chosen) + sum(isinstance(span, range) for span in spans))
    order = (*ranges[:ranges_before], *range(len(chosen)), *ranges[ranges_before:])
    return Selection(tuple(spans), tuple(indices), order, (*sizes[:axes_before], *chosen, *sizes[axes_before:]))


def masked_write(x: Tensor, key: Any, value: Any) -> tuple[Any, Tensor] | None:
    """`x[mask, ...] = value` as a key and a value of fixed shapes, if all that the mask selects gets the same value."""
    mask, *rest = key if isinstance(key, tuple) and key else (key,)
    is_mask = hasattr(mask, "_data") and mask.dtype.kind == "b" and mask.ndim > 0
    if not is_mask or not {*map(type, rest)} <= {*_PLAIN, slice}:
        return None
    whole = (*[slice(None)] * mask.ndim, *rest)
    old, new = x.detach()[whole], x._like(value)
    each = old.shape[mask.ndim :]
    if old.shape[: mask.ndim] != mask.shape or not broadcasts(new.shape, (1, *each)):
        return None
    return whole, mask.reshape(*mask.shape, *[1] * len(each))._select(x._fitted(new, each), old)


def _static(part: slice) -> slice:
    if modes.tracer is not None and any(hasattr(bound, "_data") for bound in (part.start, part.stop, part.step)):
        raise refusal("under jit a slice's bounds must be Python ints; use x[start + arange(n)] for a moving window")
    return part


def _parts(shape: Shape, key: Any, as_tensor: Callable[[Any], Tensor]) -> list[Any]:
    """The key as None, slices, ints and int64 tensors, with a part for every axis."""
    parts: list[Any] = []
    masks: list[tuple[int, Shape]] = []
    for part in key if isinstance(key, tuple) else (key,):
        if part is None or part is Ellipsis or isinstance(part, slice) or type(part) is int:
            parts.append(part)
        elif isinstance(part, np.integer):
            parts.append(int(part))
        elif (index := as_tensor(part)).dtype.kind in "iu" or (index.size == 0 and isinstance(part, list)):
            parts.append(index.astype(INT64))
        elif index.dtype.kind == "b" and index.ndim:
            if modes.tracer is not None and index is part:
                raise refusal("under jit a bool tensor can't index, as shapes are fixed; use where(mask, x, 0)")
            masks.append((len(parts), index.shape))
            parts.extend(as_tensor(positions) for positions in np.nonzero(np.asarray(part)))
        else:
            raise IndexError(f"an index must be an integer, a slice, or an array of integers or bools, not {part!r}")
    dots = [position for position, part in enumerate(parts) if part is Ellipsis] or [len(parts)]
    used = [part is not None and part is not Ellipsis for part in parts]
    missing = len(shape) - sum(used)
    if missing < 0 or len(dots) > 1:
        raise IndexError(f"too many indices for a tensor of shape {shape}")
    for position, mask_shape in masks:
        axis = sum(used[:position]) + (missing if position > dots[0] else 0)
        if shape[axis : axis + len(mask_shape)] != mask_shape:
            raise IndexError(f"a mask of shape {mask_shape} doesn't fit axis {axis} of a tensor of shape {shape}")
    parts[dots[0] : dots[0]] = [slice(None)] * missing
    return parts
