"""Print a forward trace as an ONNX model, one or a few operators for each primitive.

A trace has fixed shapes. So the function is traced at two batch sizes, and the sizes that differ follow the batch.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from pocketautograd.compiler.frontend.graph import Node
from pocketautograd.compiler.frontend.trace import Tracer
from pocketautograd.dtypes import BOOL, INT64, DType, Shape
from pocketautograd.modes import no_grad
from pocketautograd.tensor import Tensor, as_tensor

OPSET = 15  # the newest that Unity Sentis 1.x takes
_BATCHES = (3, 5)

_UNARY = ("neg", "abs", "relu", "exp", "log", "sqrt", "sin", "cos", "tan", "tanh", "sigmoid", "floor")
_NUMERIC = {name: name.title() for name in (*_UNARY, "add", "sub", "mul", "div", "pow", "where")}
_NUMERIC |= {"maximum": "Max", "minimum": "Min", "lt": "Less", "le": "LessOrEqual", "eq": "Equal"}
_LOGICAL = {"and": "And", "mul": "And", "minimum": "And", "or": "Or", "add": "Or", "maximum": "Or"}
_LOGICAL |= {"xor": "Xor", "invert": "Not", "eq": "Equal"}
_EFFECTS = {"write": "assign", "check": "check", "loop": "loop", "when": "when"}


class Unprintable(ValueError):
    """The function uses an operation that has no ONNX form here."""

    def __init__(self, operation: str, detail: str = "") -> None:
        super().__init__(f"the operation {operation!r}{detail} can't be exported to ONNX")


def print_onnx(
    function: Callable[..., Mapping[str, Tensor]], inputs: Mapping[str, tuple[Shape, DTypeLike]]
) -> ModelProto:
    """The model of `function(**inputs)`, which returns its outputs by name.

    `inputs` gives each one's shape, without the leading batch axis, and its dtype. The tensors that the function
    reads become initializers, at their present values.
    """
    (tracer, names), (other, _) = (_trace(function, inputs, batch) for batch in _BATCHES)
    printer = _Printer(tracer, other, names, next(iter(inputs)))
    needed = {node for node in tracer.graph.body.nodes if node.op in _EFFECTS}
    for node in reversed(tracer.graph.body.nodes):
        if node in needed:
            needed.update(node.args)
    for node in tracer.graph.body.nodes:
        if node in needed:
            printer.print(node)
    described = [_describe(name, ("batch", *shape), np.dtype(dtype)) for name, (shape, dtype) in inputs.items()]
    graph = helper.make_graph(printer.nodes, "forward", described, printer.outputs, list(printer.initializers.values()))
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])


def _trace(
    function: Callable[..., Mapping[str, Tensor]], inputs: Mapping[str, tuple[Shape, DTypeLike]], batch: int
) -> tuple[Tracer, dict[int, str]]:
    """The trace, and the names of its inputs and outputs by slot."""
    tracer = Tracer()
    with tracer.active(), no_grad():
        given = {name: tracer.argument((batch, *shape), np.dtype(dtype)) for name, (shape, dtype) in inputs.items()}
        outputs = {tracer.output(tensor).slot: name for name, tensor in function(**given).items()}
    return tracer, dict(enumerate(inputs)) | outputs


def _describe(name: str, shape: Sequence[int | str | None], dtype: DType) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


class _Printer:
    def __init__(self, tracer: Tracer, other: Tracer, names: dict[int, str], first_input: str) -> None:
        if [node.op for node in tracer.graph.body.nodes] != [node.op for node in other.graph.body.nodes]:
            raise Unprintable("for", " over the rows of a batch")
        self.twins = dict(zip(tracer.graph.body.nodes, other.graph.body.nodes, strict=True))
        self.tensors, self.other_tensors = tracer.tensors, other.tensors
        self.names, self.first_input = names, first_input
        self.values: dict[Node, str] = {}
        self.nodes: list[NodeProto] = []
        self.emitted: dict[str, str] = {}
        self.initializers: dict[Any, TensorProto] = {}
        self.outputs: list[ValueInfoProto] = []

    def emit(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """The name of an operator's result. The same work is never printed twice."""
        if (key := repr((operator, inputs, attributes))) not in self.emitted:
            self.emitted[key] = f"value{len(self.nodes)}"
            self.nodes.append(helper.make_node(operator, inputs, [self.emitted[key]], **attributes))
        return self.emitted[key]

    def constant(self, values: Any, dtype: DType = INT64) -> str:
        array = np.asarray(values, dtype)
        key = (array.shape, dtype, array.tobytes())
        if key not in self.initializers:
            self.initializers[key] = numpy_helper.from_array(array, f"constant{len(self.initializers)}")
        return str(self.initializers[key].name)

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.emit("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def per_row(self, node: Node) -> list[int]:
        """For each axis, its length for each row of the batch; 0 where the length is fixed."""
        rates = []
        for sizes in zip(node.shape, self.twins[node].shape, strict=True):
            rates.append(0 if sizes[0] == sizes[1] else sizes[0] // _BATCHES[0])
            if sizes[0] != sizes[1] and sizes != tuple(rates[-1] * batch for batch in _BATCHES):
                raise Unprintable(node.op, " across the rows of a batch")
        return rates

    def shape(self, node: Node, axes: slice = slice(None)) -> str:
        """The shape of `node` at run time."""
        rates = self.per_row(node)[axes]
        fixed = self.constant([0 if rate else size for rate, size in zip(rates, node.shape[axes], strict=True)])
        if not any(rates):
            return fixed
        batch = self.emit("Gather", self.emit("Shape", self.first_input), self.constant(0))
        return self.emit("Add", self.emit("Mul", batch, self.constant(rates)), fixed)

    def print(self, node: Node) -> None:
        if node.op == "write" and node.params["variable"].role == "output":
            result, name = node.args[0], self.names[node.params["variable"].slot]
            self.nodes.append(helper.make_node("Identity", [self.values[result]], [name]))
            sizes = zip(self.per_row(result), result.shape, strict=True)
            shape = [size if not rate else "batch" if rate == 1 else None for rate, size in sizes]
            self.outputs.append(_describe(name, shape, result.dtype))
        elif node.op in _EFFECTS:
            raise Unprintable(_EFFECTS[node.op])
        else:
            self.per_row(node)
            self.values[node] = self.value(node, *(self.values[arg] for arg in node.args))

    def value(self, node: Node, *args: str) -> str:
        params = node.params
        match node.op:
            case "const" | "load":
                return self.known(node)
            case "arange":
                count = self.emit("Squeeze", self.shape(node))
                return self.emit("Range", self.constant(0), count, self.constant(1))
            case "cast":
                return self.cast(args[0], node.dtype)
            case "reshape":
                sizes = [-1 if rate else size for rate, size in zip(self.per_row(node), node.shape, strict=True)]
                return self.emit("Reshape", args[0], self.constant(sizes) if sizes.count(-1) < 2 else self.shape(node))
            case "broadcast":
                return self.emit("Expand", args[0], self.shape(node))
            case "transpose":
                return self.transpose(args[0], params["axes"])
            case "concatenate":
                return self.emit("Concat", *args, axis=params["axis"])
            case "take":
                return self.take(node, *args)
            case "cumsum":
                return self.emit("CumSum", args[0], self.constant(params["axis"]))
            case "sum" | "max" | "min" | "argmax":
                return self.reduce(node, args[0])
            case "convolve":
                layout = self.transpose(args[0], (0, 3, 1, 2)), self.transpose(args[1], (3, 2, 0, 1))
                made = self.emit("Conv", *layout, strides=params["stride"], dilations=params["dilation"])
                return self.transpose(made, (0, 2, 3, 1))
            case "spread" if len(args) == 1 and all(getattr(span, "step", 0) == 1 for span in params["spans"]):
                after = [size - span.stop for size, span in zip(node.shape, params["spans"], strict=True)]
                return self.emit("Pad", args[0], self.constant([span.start for span in params["spans"]] + after))
            case "matmul":
                swaps = [(*range(rank - 2), rank - 1, rank - 2) for rank in (len(arg.shape) for arg in node.args)]
                flipped = zip(args, swaps, params["flips"], strict=True)
                return self.emit("MatMul", *(self.transpose(x, swap) if flip else x for x, swap, flip in flipped))
        return self.elementwise(node.op, node.args[-1].dtype, *args)

    def known(self, node: Node) -> str:
        """An input, or values that are the same at every batch size."""
        if node.op == "const":
            arrays = [np.full(x.shape, x.params["value"], x.dtype) for x in (node, self.twins[node])]
        elif node.params["variable"].slot in self.names:
            return self.names[node.params["variable"].slot]
        else:
            sides = (self.tensors, node), (self.other_tensors, self.twins[node])
            arrays = [as_tensor(tensors[x.params["variable"].slot]).numpy() for tensors, x in sides]
        if not np.array_equal(arrays[0], arrays[1], equal_nan=True):
            raise Unprintable("constant", ", whose value depends on the batch size,")
        return self.constant(arrays[0], node.dtype)

    def elementwise(self, op: str, dtype: DType, *args: str) -> str:
        if op == "ne":
            return self.emit("Not", self.emit("Equal", *args))
        if op == "log1p":
            return self.emit("Log", self.emit("Add", args[0], self.constant(1, dtype)))
        if op == "where" and dtype == BOOL:  # which onnxruntime's Where doesn't take
            otherwise = self.emit("And", self.emit("Not", args[0]), args[2])
            return self.emit("Or", self.emit("And", *args[:2]), otherwise)
        operator = (_LOGICAL if dtype == BOOL else _NUMERIC).get(op)
        if operator is None:
            raise Unprintable(op, f" on {dtype}")
        return self.emit(operator, *args)

    def transpose(self, value: str, axes: Sequence[int]) -> str:
        return value if list(axes) == sorted(axes) else self.emit("Transpose", value, perm=list(axes))

    def reduce(self, node: Node, value: str) -> str:
        axes, logical = list(node.params["axes"]), node.args[0].dtype == BOOL
        if not axes:
            return value
        value = self.cast(value, np.int32) if logical else value
        if node.op == "argmax":
            return self.emit("ArgMax", value, axis=axes[0])
        if node.op == "sum":
            value = self.emit("ReduceSum", value, self.constant(axes))
        else:
            value = self.emit(f"Reduce{node.op.title()}", value, axes=axes)
        return self.cast(value, BOOL) if logical else value

    def take(self, node: Node, value: str, *indices: str) -> str:
        spans, source = node.params["spans"], node.args[0]
        for axis, (span, size, rate) in enumerate(zip(spans, source.shape, self.per_row(source), strict=True)):
            if span is None or span == range(size):
                continue
            if rate:
                raise Unprintable("take", " across the rows of a batch")
            part = range(span, span + 1) if isinstance(span, int) else span
            bounds = part.start, part.stop if part.stop >= 0 else -size - 1, axis, part.step
            value = self.emit("Slice", value, *(self.constant([bound]) for bound in bounds))
        if dropped := [axis for axis, span in enumerate(spans) if isinstance(span, int)]:
            value = self.emit("Squeeze", value, self.constant(dropped))
        if not indices:
            return value
        kept = [span for span in spans if not isinstance(span, int)]
        value = self.transpose(value, sorted(range(len(kept)), key=lambda axis: kept[axis] is not None))
        if len(indices) == 1:
            return self.emit("Gather", value, indices[0])
        common = self.shape(node, slice(len(node.shape) - len(kept) + len(indices)))
        columns = [self.emit("Unsqueeze", self.emit("Expand", index, common), self.constant([-1])) for index in indices]
        return self.emit("GatherND", value, self.emit("Concat", *columns, axis=-1))
