"""The playground's state: an expression, its inputs, and how far the backward pass has been shown."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pocketautograd import Value, no_grad
from pocketautograd.printing import Row, graph_rows
from pocketautograd.value import Constant
from pocketdemos.playground.expression import CONSTANTS, Expression

TRAIL = 200  # descent steps remembered for the curve


class Flow(NamedTuple):
    """One edge of the backward pass: row `target` receives `share`, which is `slope` times `source`'s gradient."""

    source: int
    target: int
    slope: float
    share: float


class Sheet:
    """`rows` is the graph, inputs first. Its gradients are all computed at once, and `step` uncovers them."""

    def __init__(self, expression: Expression, inputs: Mapping[str, float]) -> None:
        self.expression = expression
        self.inputs = dict(inputs)
        self.rate = 0.01
        self.steps = 0  # operations whose gradient has been handed back
        self.trail: list[float] = []
        self._compute()

    def _compute(self) -> None:
        self.result, self.variables = self.expression.evaluate(self.inputs)
        if not self.result.label:
            self.result.label = next(name for n in range(1000) if (name := "f" + "_" * n) not in self.variables)
        self.result.backward()
        self.rows = graph_rows(self.result)
        self.operations = [number for number, row in enumerate(self.rows) if row.op][::-1]
        self._flows = [self._flows_from(number) for number in self.operations]
        self._sweeps: dict[tuple[str, float], np.ndarray] = {}

    def _flows_from(self, number: int) -> list[Flow]:
        value: Value = self.rows[number].source
        edges = zip(value.parents, value.shares(1.0), value.shares(value.grad), strict=True)
        numbers = [(slope, share) for parent, slope, share in edges if not isinstance(parent, Constant)]
        return [Flow(number, row, *pair) for row, pair in zip(self.rows[number].parents, numbers, strict=True)]

    def rewrite(self, text: str) -> None:
        """Switch to another expression. Inputs keep their values, and new ones start at 1."""
        self.expression = Expression(text)
        self.inputs = with_defaults(self.expression, self.inputs)
        self.steps, self.trail = 0, []
        self._compute()

    def move(self, name: str, value: float) -> None:
        """Set one input."""
        self.inputs[name], self.trail = value, []
        self._compute()

    @property
    def finished(self) -> bool:
        """Whether the whole backward pass has been shown."""
        return self.steps == len(self.operations)

    def step(self) -> None:
        """Hand one more operation's gradient back to its inputs, or after the last, start again."""
        self.steps = 0 if self.finished else self.steps + 1

    def finish(self) -> None:
        """Show the whole backward pass."""
        self.steps = len(self.operations)

    def latest(self) -> list[Flow]:
        """What the last `step` handed back."""
        return self._flows[self.steps - 1] if self.steps else []

    def gradients(self) -> dict[int, float]:
        """What each row has received so far."""
        received = {len(self.rows) - 1: 1.0}
        for flows in self._flows[: self.steps]:
            for flow in flows:
                received[flow.target] = received.get(flow.target, 0.0) + flow.share
        return received

    def descend(self) -> None:
        """Move every input against its gradient. Raises `ValueError`, and stays put, if that leads out of bounds."""
        moved = {name: value.data - self.rate * value.grad for name, value in self.variables.items()}
        if not all(map(math.isfinite, [*moved.values(), self._at(moved)])):
            raise ValueError("that step would lead to NaN or infinity; lower the step size, or move an input")
        self.trail = (self.trail or [self.result.data])[-TRAIL:]
        self.inputs |= moved
        self._compute()
        self.trail.append(self.result.data)
        self.finish()

    def sweep(self, name: str, reach: float) -> np.ndarray:
        """Points (count, 2) of the result as one input runs from `-reach` to `reach`."""
        if (name, reach) not in self._sweeps:
            count = 81 if len(self.rows) < 30 else 21
            self._sweeps[name, reach] = np.array([(x, self._at({name: x})) for x in np.linspace(-reach, reach, count)])
        return self._sweeps[name, reach]

    def trouble(self) -> str:
        """Where the first NaN or infinity comes from, in words, or "" if there is none."""
        for row in self.rows:
            if not math.isfinite(row.source.data):
                return f"{row.name} = {row.formula} is {_kind(row.source.data)}."
        for flow in (flow for flows in self._flows for flow in flows):
            if not math.isfinite(flow.share):
                source: Row = self.rows[flow.source]
                return f"The slope of {source.name} = {source.formula} is {_kind(flow.share)} here."
        return ""

    def _at(self, changes: Mapping[str, float]) -> float:
        with no_grad():
            return self.expression.evaluate({**self.inputs, **changes})[0].data


def with_defaults(expression: Expression, inputs: Mapping[str, float]) -> dict[str, float]:
    """`inputs`, and 1 for each of the expression's variables that they leave out."""
    return {name: 1.0 for name in expression.names if name not in CONSTANTS} | dict(inputs)


def _kind(number: float) -> str:
    return "undefined" if math.isnan(number) else "infinite, or too large for a float"
