"""Show the graph behind a `Value` or a `Tensor`, as a table or as Graphviz DOT."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TextIO

import numpy as np

from pocketautograd.backward import history
from pocketautograd.modes import is_tracing
from pocketautograd.tensor import Tensor
from pocketautograd.value import Constant, Value

SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "matmul": "@"}


class Row(NamedTuple):
    """One value of a graph, as text. `parents` are the numbers of earlier rows, and `op` is empty for a leaf."""

    name: str
    op: str
    parents: tuple[int, ...]
    formula: str
    value: str
    gradient: str
    source: Any

    @property
    def heading(self) -> str:
        """Its name and, unless it is a leaf, its formula."""
        return f"{self.name} = {self.formula}" if self.op else self.name


def graph_rows(root: Value | Tensor) -> list[Row]:
    """`root` and all that it was computed from, each after its parents. Unlabelled values are named v1, v2, ...

    A plain number has no row: it stands in the formula that uses it.
    """
    nodes = _values(root) if isinstance(root, Value) else _tensors(root)
    nodes = [entry for entry in nodes if entry[0] is root or not _is_constant(entry[0])]
    taken = {node.label for node, _, _ in nodes}
    fresh = (name for number in range(1, 2 * len(nodes) + 1) if (name := f"v{number}") not in taken)
    rows: list[Row] = []
    numbers: dict[Any, int] = {}
    for node, op, inputs in nodes:
        name = " ".join(str(node.label).split()) or next(fresh)
        parents = tuple(numbers[_key(x)] for x in inputs if not _is_constant(x))
        operands = [_literal(x.item()) if _is_constant(x) else rows[numbers[_key(x)]].name for x in inputs]
        numbers[_key(node)] = len(rows)
        if op in SYMBOLS and len(operands) == 2:
            formula = f" {SYMBOLS[op]} ".join(operands)
        else:
            formula = f"{op}({', '.join(operands) or 'freed by backward; see retain_graph'})" if op else ""
        if isinstance(node, Value):
            value, gradient = format_number(node.data), format_number(node.grad)
        else:
            value, gradient = _summary(node), "" if is_tracing() or node.grad is None else _summary(node.grad)
        rows.append(Row(name, op, parents, formula, value, gradient, node))
    return rows


def format_graph(root: Value | Tensor, format: str = "text") -> str:
    """The graph behind `root`, with each value, gradient and `label`: a "text" table, or Graphviz "dot"."""
    if format not in ("text", "dot"):
        raise ValueError(f"format must be 'text' or 'dot'; got {format!r}")
    rows = graph_rows(root)
    return _table(rows) if format == "text" else _dot(rows)


def print_graph(root: Value | Tensor, format: str = "text", file: TextIO | None = None) -> None:
    """Print `format_graph(root, format)`."""
    print(format_graph(root, format), file=file)


def _values(root: Value) -> list[tuple[Any, str, Sequence[Any]]]:
    order = dict.fromkeys(x for value in root.history() for x in (*value.parents, value)) or [root]
    return [(value, value.op, value.parents) for value in order]


def _tensors(root: Tensor) -> list[tuple[Any, str, Sequence[Any]]]:
    operations = history([root])
    tensors = {_key(x): x for operation in operations for x in operation.inputs} | {_key(root): root}
    order = dict.fromkeys(key for operation in operations for key in (*map(_key, operation.inputs), operation))
    return [
        (key, "", ()) if isinstance(key, Tensor) else (tensors[key], key.name, key.inputs) for key in order or tensors
    ]


def _key(node: Value | Tensor) -> Any:
    """Several tensors may stand for one operation's result."""
    return node.grad_fn or node if isinstance(node, Tensor) else node


def _is_constant(node: Value | Tensor) -> bool:
    if isinstance(node, Value):
        return isinstance(node, Constant)
    return not (node.shape or node.requires_grad or node.label or is_tracing())


def _literal(number: float) -> str:
    return f"({format_number(number)})" if number < 0 else format_number(number)


def format_number(number: float, digits: int = 6) -> str:
    """`number` to so many significant digits."""
    return f"{number + 0.0:.{digits}g}"  # adding zero turns -0 into 0


def _summary(tensor: Tensor) -> str:
    if is_tracing() or not 0 < tensor.size <= 4:
        return f"{tensor.dtype}{list(tensor.shape)}"
    return str(np.vectorize(format_number)(tensor.numpy()).tolist()).replace("'", "")


def _table(rows: Sequence[Row]) -> str:
    lines = [("", "value", "gradient")]
    lines += [(row.heading, row.value, row.gradient) for row in rows]
    left, middle, right = (min(max(map(len, column)), 60) for column in zip(*lines, strict=True))
    return "\n".join(f"{a:<{left}}  {b:>{middle}}  {c:>{right}}".rstrip() for a, b, c in lines)


def _dot(rows: Sequence[Row]) -> str:
    lines = ["digraph {", "  rankdir=LR;", "  node [shape=box, style=rounded];"]
    for number, row in enumerate(rows):
        parts = [row.heading, f"value {row.value}"]
        parts += [f"gradient {row.gradient}"] if row.gradient else []
        label = "\\n".join(part.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for part in parts)
        lines.append(f'  n{number} [label="{label}"];')
        lines += [f"  n{parent} -> n{number};" for parent in row.parents]
    return "\n".join([*lines, "}"])
