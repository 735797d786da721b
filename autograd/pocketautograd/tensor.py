"""`Tensor`: an array that remembers how it was made, and the one point where operations are dispatched."""

import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike

from pocketautograd import dtypes, primitives
from pocketautograd.backward import Hook, Operation, propagate
from pocketautograd.callers import refusal
from pocketautograd.dtypes import BOOL, FLOAT32, FLOAT64, Array, DType, Shape
from pocketautograd.indexing import masked_write, select
from pocketautograd.interop import NumPyInterop
from pocketautograd.memory import address, aligned_zeros
from pocketautograd.methods import Methods
from pocketautograd.modes import modes, tick
from pocketautograd.primitives import Primitive, Spans
from pocketautograd.reading import Reading
from pocketautograd.shapes import broadcasts
from pocketautograd.torch_compat import TorchCompat

_NUMBERS = (bool, int, float)
_ABSORBED = {"f": _NUMBERS, "i": (bool, int), "u": (bool, int), "b": (bool,)}  # numbers that leave a dtype as it is
_new, _ndarray = object.__new__, np.ndarray


class Tensor(Methods, Reading, TorchCompat, NumPyInterop):
    """An n-dimensional array with gradients.

    `data` is copied. An array keeps its dtype; Python floats become float32 and Python ints int64.
    """

    _data: Any  # a NumPy array, or while tracing a node or variable of the trace
    requires_grad = False
    """Whether gradients are recorded for it."""
    _origin: Operation | None = None
    _grad: Tensor | None = None
    label = ""
    """Its name in `print_graph`."""
    _hooks: tuple[Hook, ...] = ()
    _weak = False  # a float64 scalar that promotes as a Python float does
    _part = False  # a slice, which in NumPy would be a view
    _address = 0  # set once the tensor has memory of its own, which may then be written in place
    _written = 0  # when it was last assigned
    _writers: tuple[list[int], ...] = ()  # when each compiled program that assigns it last ran

    def __init__(
        self, data: Any, requires_grad: bool = False, *, dtype: DTypeLike | None = None, label: str = ""
    ) -> None:
        if isinstance(data, Tensor):
            if modes.grad and data._differentiable and not requires_grad and type(self) is Tensor:
                raise refusal("Tensor(x) has no gradient, and x requires one. Use x.clone(), or else x.detach()")
            self._data = (data if dtype is None else data.astype(dtype)).detach()._data
        else:
            array = np.array(data, dtype)
            untyped = dtype is None and not isinstance(data, np.ndarray | np.generic)
            if untyped and (array.dtype == FLOAT64 or (requires_grad and array.dtype.kind == "i")):
                array = array.astype(FLOAT32)
            dtypes.checked(array.dtype)
            self._data = array if modes.tracer is None else modes.tracer.constant(array)
        if requires_grad:
            self.requires_grad_()
        if label:
            self.label = label

    @staticmethod
    def _wrap(data: Any) -> Tensor:
        tensor = _new(Tensor)
        tensor._data = data
        return tensor

    def _apply(self, primitive: Primitive, *others: Tensor, **params: Any) -> Tensor:
        """Run or trace `primitive` on this tensor and `others`, and record it for backward."""
        data: Any
        if modes.tracer is not None:
            data = modes.tracer.record(primitive, (self, *others), params)
        else:
            if not others:  # spelling out the usual counts saves a third of this function's time
                data = primitive.forward(self._data, **params)
            elif len(others) == 1:
                data = primitive.forward(self._data, others[0]._data, **params)
            else:
                data = primitive.forward(self._data, *[x._data for x in others], **params)
            if type(data) is not _ndarray:
                data = np.asarray(data)
            elif self._address and primitive.view and data.base is not None:
                data = data.copy()  # a result must not change when its source is assigned
        result = _new(Tensor)
        result._data = data
        if self._weak and not data.shape and data.dtype == FLOAT64:
            result._weak = primitive is not primitives.CAST and all(x._weak for x in others)
        if modes.grad and primitive.rule is not None:
            inputs = (self, *others)
            for x in inputs:
                if x.requires_grad and data.dtype.kind == "f":
                    result.requires_grad = True
                    result._origin = Operation(primitive, inputs, params, data)
                    break
        if modes.watcher is not None:
            modes.watcher.made(primitive.name, (self, *others), result, result._origin)
        return result

    # Operands

    def _like(self, value: Any) -> Tensor:
        """`value` as a tensor of this one's dtype."""
        if isinstance(value, Tensor):
            return value if value._data.dtype == self._data.dtype else value.astype(self._data.dtype)
        array = np.array(value, self._data.dtype)
        return Tensor._wrap(array if modes.tracer is None else modes.tracer.constant(array))

    def _pair(self, other: Any) -> Sequence[Tensor]:
        """This tensor and `other` in their common dtype."""
        dtype = self._data.dtype
        if isinstance(other, Tensor):
            if other._data.dtype is dtype and self._weak is other._weak:
                return self, other
        elif not self._weak and type(other) in _ABSORBED[dtype.kind]:
            number, array = _new(Tensor), np.array(other, dtype)
            number._data = array if modes.tracer is None else modes.tracer.constant(array)
            return self, number
        return self._promoted((self, other))

    @staticmethod
    def _promoted(values: Iterable[Any], *, keep_weak: bool = True) -> Sequence[Tensor]:
        """`values` as tensors of one dtype. Numbers and settings adapt to the tensors among them."""
        items = list(values)
        if all(isinstance(x, Tensor) and not x._weak and x._data.dtype is items[0]._data.dtype for x in items):
            return items
        items = [item.item() if isinstance(item, np.generic) else item for item in items]
        items = [item if isinstance(item, (Tensor, *_NUMBERS)) else Tensor(item) for item in items]
        firm = [item.dtype for item in items if isinstance(item, Tensor) and not item._weak]
        weak = keep_weak and not firm and any(isinstance(item, Tensor) for item in items)
        dtype = firm[0] if firm else FLOAT64 if weak else BOOL
        for other in firm[1:]:
            dtype = dtypes.promote(dtype, other)
        for item in items:
            if not isinstance(item, Tensor):
                dtype = dtypes.promote_scalar(dtype, next(kind for kind in _NUMBERS if isinstance(item, kind)))
            elif item._weak:
                dtype = dtypes.promote_scalar(dtype, float)
        if weak:
            return [item if isinstance(item, Tensor) else Setting(item) for item in items]
        return [item.astype(dtype) if isinstance(item, Tensor) else Tensor(item, dtype=dtype) for item in items]

    # Reading

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._data.shape  # type: ignore[no-any-return]

    @property
    def dtype(self) -> DType:
        """The NumPy dtype of its elements."""
        return self._data.dtype  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._data.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._data.shape)

    @property
    def data(self) -> Array:
        """The tensor's own memory, as a writable array that stays at one address."""
        self._value()
        self._pin()
        return self._data  # type: ignore[no-any-return]

    @data.setter
    def data(self, value: Any) -> None:
        self.assign(value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._value(), self.requires_grad)

    def __getitem__(self, key: Any) -> Tensor:
        spans, indices, order, shape = select(self._data.shape, key, as_tensor)
        taken = self._apply(primitives.TAKE, *indices, spans=spans)
        if indices and list(order) != sorted(order):
            taken = taken.transpose(order)
        taken = taken._reshaped(shape)
        taken._part = not indices and shape != self._data.shape
        return taken

    # Writing

    def _pin(self) -> int:
        """Give the tensor aligned memory of its own, and return the address."""
        if not self._address:
            own = aligned_zeros(self.shape, self.dtype)
            own[...] = self._data
            self._data, self._address = own, address(own)
        return self._address

    def _changed_since(self, time: int) -> bool:
        return self._written > time or (bool(self._writers) and any(ran[0] > time for ran in self._writers))

    def _write(self, value: Tensor, spans: Spans = (), indices: tuple[Tensor, ...] = ()) -> None:
        if self._origin is not None:
            raise RuntimeError("a tensor that gradients flow through can't be changed; use where() or detach() it")
        if modes.tracer is not None:
            modes.tracer.write(self, value, spans, indices)
        else:
            if not self._address:
                self._pin()
            target = primitives.window(self._data, spans) if spans else self._data
            if indices:  # NumPy goes in memory order, which decides the winner where an index repeats
                target[tuple([np.asarray(i._data, order="C") for i in indices])] = np.asarray(value._data, order="C")
            else:
                target[...] = value._data
        self._written = tick()

    def _fitted(self, value: Any, shape: Shape) -> Tensor:
        """`value` in this tensor's dtype, once it is known to broadcast to `shape`."""
        fitted = self._like(value)
        if fitted._data.shape != shape and fitted._data.shape:
            extra = max(fitted.ndim - len(shape), 0)
            if not broadcasts(fitted.shape, (1,) * extra + shape):
                raise ValueError(f"can't write shape {fitted.shape} into shape {shape}")
            fitted = fitted.reshape(fitted.shape[extra:])
        return fitted

    def assign(self, value: Any) -> Self:
        """Overwrite this tensor in place with `value`, cast and broadcast. No gradient flows through the write."""
        data = self._data
        fits = isinstance(value, Tensor) and value._data.dtype is data.dtype and value._data.shape == data.shape
        self._write(value if fits else self._fitted(value, data.shape))
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._part:
            raise RuntimeError(
                "a slice is a copy, so `x[i][j] = v` wouldn't change x; write x[i, j] = v, or clone() it"
            )
        if modes.grad and isinstance(value, Tensor) and value.requires_grad:
            raise RuntimeError("no gradient flows through `x[i] = value`; use stack() or where(), or detach() value")
        if modes.tracer is not None and (masked := masked_write(self, key, value)) is not None:
            key, value = masked
        spans, indices, order, shape = select(self.shape, key, as_tensor)
        taken = primitives.taken_shape(indices, spans)
        fitted = self._fitted(value, shape)
        if shape != taken or list(order) != sorted(order):
            fitted = fitted.broadcast_to(shape).reshape([taken[axis] for axis in order])
            fitted = fitted.transpose(sorted(range(len(order)), key=order.__getitem__))
        self._write(fitted, spans, indices)

    def _update(self, result: Tensor) -> Tensor:
        """Finish `self op= x`: in place, unless gradients flow through it."""
        if modes.grad and self.requires_grad and self._origin is None:
            raise RuntimeError("a parameter can be changed in place only under no_grad(), or with assign()")
        if result.requires_grad or self._origin is not None:
            return result
        if result.dtype.kind == "f" != self.dtype.kind:
            raise TypeError(f"can't write a {result.dtype} result into a tensor of {self.dtype}; write x = x + y")
        return self.assign(result)

    # Gradients

    @property
    def is_leaf(self) -> bool:
        """Whether the tensor was made directly, rather than computed from one that needs gradients."""
        return self._origin is None

    @property
    def grad(self) -> Tensor | None:
        """The gradient that `backward` has accumulated here, or None."""
        if modes.tracer is not None:
            return modes.tracer.gradients.read(self)
        if isinstance(self._grad, Borrowed):
            self._grad = self._grad.detach()
        return self._grad

    @grad.setter
    def grad(self, value: Any) -> None:
        gradient = None if value is None else self._like(value)
        if gradient is not None and gradient._data.shape != self._data.shape:
            gradient = gradient.broadcast_to(self.shape)
        if modes.tracer is not None:
            modes.tracer.gradients.write(self, gradient)
        else:
            self._grad = gradient

    @property
    def grad_fn(self) -> Operation | None:
        """The operation that made this tensor, or None for a leaf."""
        return self._origin

    def register_hook(self, function: Callable[[Tensor], Any]) -> Hook:
        """Call `function(gradient)` in each backward pass, until the result's `remove()`. It may return a new one."""
        if not self.requires_grad:
            raise RuntimeError("this tensor doesn't require a gradient, so a hook on it would never be called")
        owner = self._origin or self
        hook = Hook(function, weakref.ref(owner))
        owner._hooks += (hook,)
        return hook

    def retain_grad(self) -> None:
        """Have `backward` fill in this computed tensor's `grad`, as it does a leaf's."""
        if not self.requires_grad:
            raise RuntimeError("this tensor doesn't require a gradient, so there is none to retain")
        if self._origin is not None:
            self._origin.retained = weakref.ref(self)

    def zero_grad(self) -> None:
        """Forget the accumulated gradient."""
        self.grad = None

    def detach(self) -> Tensor:
        """The present values, cut off from the graph and from later writes."""
        if modes.tracer is not None:
            return self._wrap(modes.tracer.read(self))
        return self._wrap(self._data.copy() if self._address else self._data)

    def backward(
        self,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Iterable[Tensor] | None = None,
    ) -> None:
        """Add this tensor's gradient to the `grad` of every leaf behind it, or only of `inputs`."""
        targets = None if inputs is None else [inputs] if isinstance(inputs, Tensor) else list(inputs)
        retain = create_graph if retain_graph is None else retain_graph
        for x, g in propagate([self], [gradient], targets, retain_graph=retain, create_graph=create_graph).items():
            if (earlier := x.grad) is not None:
                g = earlier + g
            x.grad = g if create_graph else g.detach()  # two leaves never share one gradient tensor


class Setting(Tensor):
    """A float that compiled code reads at each call. It promotes as a Python float does, so it never widens float32."""

    _weak = True

    def __init__(self, value: float) -> None:
        super().__init__(value, dtype=FLOAT64)

    def __reduce__(self) -> tuple[Any, ...]:
        return Setting, (self.item(),)


class Borrowed(Tensor):
    """A gradient still in a compiled program's buffer; it is copied out when first read."""


class Discarded(Borrowed):
    """Stands for a gradient that a compiled loop or branch didn't keep, so that nobody takes it for None."""

    @property
    def _data(self) -> NoReturn:
        raise RuntimeError(
            "this gradient was made in the body of a compiled loop() or when(), and doesn't outlive it; "
            "use it in the body, and call zero_grad() before the next backward()"
        )

    def __init__(self) -> None:
        pass


def as_tensor(value: Any) -> Tensor:
    """`value` itself if it is a tensor, or else a new tensor of it."""
    return value if isinstance(value, Tensor) else Tensor(value)
