"""Stage 1, trace: run the Python function once and write down the tensor operations that it makes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from pocketautograd.callers import location, users_frame
from pocketautograd.compiler.frontend.graph import ESCAPED, Block, Graph, Node, Variable
from pocketautograd.dtypes import BOOL, INT64, Array, DType, Shape
from pocketautograd.modes import modes
from pocketautograd.primitives import Primitive, Spans
from pocketautograd.tensor import Tensor


class Constants:
    """A function's constants, in order of use. Those that are lifted live in memory, and change with no new code."""

    def __init__(self) -> None:
        self.values: list[Array] = []
        self._lifted: dict[int, Tensor] = {}

    def note(self, array: Array) -> Tensor | None:
        """Take in the next constant. Returns the tensor that holds it, if it is lifted."""
        held = self._lifted.get(len(self.values))
        self.values.append(array)
        if held is None or (held.shape, held.dtype) != (array.shape, array.dtype):
            return None
        held._data[...] = array
        return held

    def lift(self, earlier: list[Array]) -> bool:
        """Lift those that differ from `earlier`, and every float, which may well be next. Returns whether any did."""
        if [(x.shape, x.dtype) for x in earlier] != [(x.shape, x.dtype) for x in self.values]:
            return False
        moved = [a.tobytes() != b.tobytes() for a, b in zip(earlier, self.values, strict=True)]
        for place, value in enumerate(self.values if any(moved) else ()):
            if moved[place] or value.dtype.kind == "f":
                self._lifted[place] = Tensor._wrap(value.copy())
        return any(moved)


class Tracer:
    """Builds a `Graph` from the operations on this thread, inside `with tracer.active():`.

    `tensors[slot]` is the tensor behind each state variable and constant, and None for arguments and outputs.
    """

    def __init__(self, *, keeps_gradients: bool = False) -> None:
        self.graph = Graph()
        self.tensors: list[Tensor | None] = []
        self.written: set[Variable] = set()
        self.gradients = Gradients(self, keeps_gradients)
        self.entries: dict[Node, tuple[Node, Node]] = {}  # the columns and values of each one-hot matrix
        self._blocks = [self.graph.body]
        self._state: dict[int, Variable] = {}
        self._constants: dict[tuple[Any, ...], Variable] = {}
        self._locals = 0
        self._noting: Constants | None = None
        self.differentiates = keeps_gradients  # whether `requires_grad` has any say

    @contextmanager
    def active(self) -> Iterator[None]:
        """Send this thread's tensor operations here."""
        previous, modes.tracer = modes.tracer, self
        try:
            yield
            self.gradients.close()
        finally:
            modes.tracer = previous

    @contextmanager
    def using(self, constants: Constants) -> Iterator[None]:
        """Have the constants made inside pass through `constants`."""
        previous, self._noting, constants.values = self._noting, constants, []
        try:
            yield
        finally:
            self._noting = previous

    def _add(
        self, op: str, args: Sequence[Node] = (), shape: Shape = (), dtype: DType = BOOL, /, **params: Any
    ) -> Node:
        node = Node(op, tuple(args), params, self._blocks[-1], shape, dtype)
        node.block.nodes.append(node)
        return node

    @property
    def block(self) -> Block:
        """The block that is being traced."""
        return self._blocks[-1]

    def repeat(self, node: Node, args: Sequence[Node], block: Block) -> Node:
        """The operation of `node` on other `args`, at the end of `block`."""
        block.nodes.append(made := Node(node.op, tuple(args), node.params, block, node.shape, node.dtype))
        return made

    def local(self, shape: Shape, dtype: DType, block: Block) -> Tensor:
        """A tensor of `block` with no values yet. One element is written now, so that its life starts here."""
        self._locals += 1
        variable = Variable("local", shape, dtype, block, name=f"local{self._locals}")
        zero = Node("const", (), {"value": dtype.type(0).item()}, block, (), dtype)
        corner = tuple(range(min(size, 1)) for size in shape)
        block.nodes += [zero, Node("write", (zero,), {"variable": variable, "spans": corner}, block)]
        return Tensor._wrap(variable)

    def variable(self, role: Any, shape: Shape, dtype: DType, tensor: Tensor | None = None) -> Variable:
        """A new entry of the pointer table."""
        slot = len(self.tensors)
        self.graph.variables.append(Variable(role, shape, dtype, self.graph.body, slot, f"{role}{slot}"))
        self.tensors.append(tensor)
        return self.graph.variables[-1]

    def argument(self, shape: Shape, dtype: DType) -> Tensor:
        """A tensor whose memory the caller supplies."""
        return Tensor._wrap(self.variable("argument", shape, dtype))

    def output(self, tensor: Tensor) -> Variable:
        """Leave `tensor`'s present value in memory that the caller supplies."""
        variable = self.variable("output", tensor.shape, tensor.dtype)
        self._add("write", [self.read(tensor)], variable=variable, spans=())
        return variable

    def constant(self, array: Array) -> Node:
        """A node for values that are known now."""
        if self._noting is not None and (lifted := self._noting.note(array)) is not None:
            return self.read(lifted)
        if array.size == 1:
            return self._add("const", (), array.shape, array.dtype, value=array.item())
        key = (array.shape, array.dtype, array.tobytes())
        if key not in self._constants:
            self._constants[key] = self.variable("constant", array.shape, array.dtype, Tensor._wrap(array))
        return self._add("load", (), array.shape, array.dtype, variable=self._constants[key])

    def arange(self, count: int) -> Node:
        """A node for 0 to `count` - 1."""
        return self._add("arange", (), (count,), INT64)

    def _storage(self, tensor: Tensor) -> Variable:
        """The variable that holds `tensor`. A computed tensor moves into a local, in the block that made it."""
        data = tensor._data
        if isinstance(data, np.ndarray):
            if id(tensor) not in self._state:
                self._state[id(tensor)] = self.variable("state", data.shape, data.dtype, tensor)
            return self._state[id(tensor)]
        if data.block not in self._blocks:
            raise RuntimeError(ESCAPED)
        if isinstance(data, Node):
            self._locals += 1
            tensor._data = Variable("local", data.shape, data.dtype, data.block, name=f"local{self._locals}")
            data.block.nodes.append(Node("write", (data,), {"variable": tensor._data, "spans": ()}, data.block))
        return tensor._data  # type: ignore[no-any-return]

    def read(self, tensor: Tensor) -> Node:
        """The node for `tensor`'s present value."""
        data = tensor._data
        if type(data) is Node and data.block is self._blocks[-1]:
            return data
        # An outer block's tensor goes through a variable too, since this body may yet assign it.
        variable = self._storage(tensor)
        return self._add("load", (), variable.shape, variable.dtype, variable=variable)

    def record(self, primitive: Primitive, inputs: Sequence[Tensor], params: dict[str, Any]) -> Node:
        """The node for a primitive's result."""
        args = [self.read(x) for x in inputs]
        self.differentiates |= modes.grad and any(x.requires_grad for x in inputs)
        shape, dtype = primitive.result(*args, **params)
        if "spans" in params and len(args) > 1:
            params = {**params, "error": self._index_error(params.get("shape", args[0].shape))}
        return self._add(primitive.name, args, shape, dtype, **params)

    def write(self, tensor: Tensor, value: Tensor, spans: Spans, indices: Sequence[Tensor]) -> None:
        """Write `value` into `tensor`, or into the part that `spans` and `indices` select."""
        args = [self.read(x) for x in (value, *indices)]
        variable = self._storage(tensor)
        self.written.add(variable)
        node = self._add("write", args, variable=variable, spans=spans)
        if indices:
            node.params["error"] = self._index_error(tensor.shape)

    def _error(self, error: type[Exception], message: str) -> int:
        self.graph.errors.append((error, message))
        return len(self.graph.errors)

    def _index_error(self, shape: Shape) -> int:
        place = location(users_frame())
        return self._error(IndexError, f"an index is out of bounds for a tensor of shape {shape} ({place})")

    def check(self, condition: Tensor, message: str, error: type[Exception]) -> None:
        """Stop the call unless `condition` holds."""
        self._add("check", [self.read(condition)], error=self._error(error, message))

    def _body(self, fill: Callable[[], object]) -> Block:
        self._blocks.append(Block())
        try:
            with self.gradients.scope():
                fill()
            return self._blocks[-1]
        finally:
            self._blocks.pop()

    def loop(self, count: Tensor, body: Callable[[Tensor], Tensor | None]) -> None:
        """Trace `body` once, to run `count` times."""

        def fill() -> None:
            stop = body(Tensor._wrap(self._add("index", (), (), INT64)))
            if stop is not None:
                self._add("break", [self.read(stop)])

        times, block = self.read(count), self._body(fill)
        self._add("loop", [times]).bodies = (block,)

    def when(self, condition: Tensor, body: Callable[[], object], otherwise: Callable[[], object] | None) -> None:
        """Trace both branches."""
        chosen = self.read(condition)
        blocks = tuple(self._body(branch) for branch in (body, otherwise) if branch is not None)
        self._add("when", [chosen]).bodies = blocks


class Gradients:
    """Each tensor's `.grad` while tracing. What a body leaves in `.grad` doesn't outlive the body."""

    def __init__(self, tracer: Tracer, kept: bool) -> None:
        self._tracer = tracer
        self._kept = kept  # whether gradients come in from the caller and go back out
        self._scopes: list[dict[Tensor, Tensor | None]] = [{}]
        self._inherited: list[set[Tensor]] = [set()]
        self._lost: set[Tensor] = set()
        self._made = self._used = False  # whether any gradient was
        self.discarded: list[Tensor] = []
        self.inputs: dict[Tensor, Variable | None] = {}
        self.outputs: dict[Tensor, Variable | None] = {}

    def read(self, tensor: Tensor) -> Tensor | None:
        """What `tensor.grad` is at this point of the program."""
        gradient = self._find(tensor)
        self._used |= gradient is not None
        return gradient

    def _find(self, tensor: Tensor) -> Tensor | None:
        if tensor in self._scopes[-1]:
            return self._scopes[-1][tensor]
        if tensor in self._lost:
            raise RuntimeError("no gradient crosses loop() or when(); call zero_grad() in the body, or after it")
        depth = max((i for i, scope in enumerate(self._scopes) if tensor in scope), default=-1)
        for inherited in self._inherited[depth + 1 :]:
            inherited.add(tensor)
        if depth >= 0:
            return self._scopes[depth][tensor]
        if not self._kept:
            return None
        if tensor not in self.inputs:
            absent = tensor._grad is None
            self.inputs[tensor] = None if absent else self._tracer.variable("argument", tensor.shape, tensor.dtype)
        return None if self.inputs[tensor] is None else Tensor._wrap(self.inputs[tensor])

    def write(self, tensor: Tensor, gradient: Tensor | None) -> None:
        """Set `tensor.grad`."""
        self._scopes[-1][tensor], self._tracer.differentiates = gradient, True
        self._made |= gradient is not None

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The body of a loop or branch."""
        self._scopes.append({})
        self._inherited.append(set())
        try:
            yield
        finally:
            left, inherited = self._scopes.pop(), self._inherited.pop()
        for tensor, gradient in left.items():
            if tensor in inherited and (gradient is not None or self.read(tensor) is not None):
                raise RuntimeError(
                    "no gradient crosses loop() or when(); call zero_grad() before backward() in the body"
                )
            if gradient is not None or tensor not in inherited:
                self._scopes[-1].pop(tensor, None)
                self._lost.add(tensor)

    def close(self) -> None:
        """Hand the final gradients of the caller's tensors back."""
        if not self._kept:
            if any(self._scopes[0].get(tensor) is not None for tensor in self._inherited[0]):
                raise RuntimeError("gradients don't carry over between bound calls; call zero_grad() before backward()")
            if not self._used and (self._made or self._inherited[0]):
                raise RuntimeError(
                    "no gradient goes into or out of a Program; put both backward() and the optimiser's step() "
                    "inside it, or use jit"
                )
            return
        for tensor, gradient in self._scopes[0].items():
            if _is_callers(tensor):
                self.outputs[tensor] = None if gradient is None else self._tracer.output(gradient)
        self.discarded = [tensor for tensor in self._lost if tensor not in self._scopes[0] and _is_callers(tensor)]


def _is_callers(tensor: Tensor) -> bool:
    data = tensor._data
    return isinstance(data, np.ndarray) or (isinstance(data, Variable) and data.role == "argument")
