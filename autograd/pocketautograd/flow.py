"""`cond` and `scan`: control flow that returns values, and that gradients cross.

Eagerly they are Python's `if` and `for`. Under `jit` a body is traced once, and keeps what its gradient rules read;
the backward pass is then another branch, or a loop the other way.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from pocketautograd.backward import Operation, history, propagate
from pocketautograd.compiler.frontend.graph import Node
from pocketautograd.compiler.frontend.residuals import Residuals
from pocketautograd.compiler.frontend.trace import Tracer
from pocketautograd.control import loop, one_value, when
from pocketautograd.custom import CustomOperation, sources_of
from pocketautograd.dtypes import BOOL
from pocketautograd.functions import stack, zeros_like
from pocketautograd.modes import modes, tick
from pocketautograd.tensor import Tensor, as_tensor
from pocketautograd.tree import flatten, map_leaves


def cond[R](condition: Any, true: Callable[..., R], false: Callable[..., R], *operands: Any) -> R:
    """`true(*operands)` if `condition` holds, or else `false(*operands)`. Only that one runs.

    Both return tensors of the same shapes and dtypes, nested alike. What only the other uses gets a gradient of zeros.
    """
    chosen, tracer = one_value(condition, "a condition").astype(BOOL), modes.tracer
    if tracer is None:
        taken, other = (true, false) if chosen else (false, true)
        result, start, unused = _copied(taken(*operands)), tick(), []
        if modes.grad:
            with suppress(Exception), Tracer().active():  # a branch that can't be traced has no compiled form to equal
                unused = sources_of(_leaves(_copied(other(*operands))), start)
        return _joined("cond", result, unused)  # type: ignore[no-any-return]
    chosen, branches = chosen.detach(), [_Body(tracer), _Body(tracer)]
    results: list[Tensor] = []
    forms: list[Any] = []

    def branch(body: _Body, function: Callable[..., R]) -> None:
        forms.append(form := body.run(lambda: _ordered(function(*operands), forms[0] if forms else None)))
        _require_alike("the two branches of cond", forms[0], form)
        results[:] = results or [body.residuals.allocate(y.shape, y.dtype) for y in body.outputs]
        for result, y in zip(results, body.outputs, strict=True):
            result.assign(y)
        body.keep(None)

    when(chosen, lambda: branch(branches[0], true), lambda: branch(branches[1], false))
    sources = sources_of([y for body in branches for y in body.outputs], branches[0].start)

    def backward(gradients: list[Tensor | None], needed: list[Tensor]) -> list[Tensor]:
        totals = [zeros_like(x) for x in needed]
        when(chosen, *(lambda body=body: body.pull(gradients, needed, totals, None) for body in branches))
        return totals

    return _rebuilt(forms[0], _linked("cond", sources, results, [chosen], branches, backward))  # type: ignore[no-any-return]


def scan(
    body: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Call `carry, y = body(carry, x)` for each `x` along the first axis of `xs`. Returns the last carry and every `y`.

    Each may be nested tensors, or None. The carry starts as `init` and keeps its shapes and dtypes. With no `xs`, give
    the `length`. With `reverse` the steps run from the last to the first, and each `y` stays at its `x`'s place.
    """
    init, xs = _copied(init), _copied(xs)
    lengths = {x.shape[0] if x.ndim else 0 for x in _leaves(xs)} | ({length} - {None})
    if len(lengths) != 1 or not (length := lengths.pop()) or length < 1:
        raise ValueError(f"scan needs xs of one length above 0, or a length; got {[x.shape for x in _leaves(xs)]}")

    def step(carry: Any, x: Any) -> tuple[Any, Any]:
        if not isinstance(result := body(carry, x), tuple) or len(result) != 2:
            raise TypeError("the body of scan returns a pair: the next carry, and an output or None")
        _require_alike("the carry of scan before and after a step", init, carry := _copied(_ordered(result[0], init)))
        return carry, _copied(result[1])

    if modes.tracer is not None and length > 1:
        return _traced_scan(modes.tracer, step, init, xs, length, reverse)  # type: ignore[no-any-return]
    carry, outputs = _copied(init), []
    for t in range(length)[:: -1 if reverse else 1]:
        carry, y = step(carry, _rebuilt(xs, [x[t].clone() for x in _leaves(xs)]))
        outputs.append(_leaves(y))
    ys = _rebuilt(y, [stack(column) for column in zip(*outputs[:: -1 if reverse else 1], strict=True)])
    return _joined("scan", (carry, ys), [])  # type: ignore[no-any-return]


def _traced_scan(tracer: Tracer, step: Callable[..., Any], init: Any, xs: Any, length: int, reverse: bool) -> Any:
    firsts, sequences, body = _leaves(init), _leaves(xs), _Body(tracer, length)
    carry, count = [x.detach() for x in firsts], len(firsts)
    stacks: list[Tensor] = []
    given: list[Tensor] = []
    forms: list[Any] = []

    def forward(i: Tensor) -> None:
        t = length - 1 - i if reverse else i
        given.extend(x.detach().requires_grad_(modes.grad and x.dtype.kind == "f") for x in carry)
        given.extend(x.detach()[t].detach().requires_grad_(modes.grad and x.requires_grad) for x in sequences)
        forms.append(body.run(lambda: step(*_copied(_rebuilt((init, xs), given)))))
        stacks.extend(body.residuals.allocate((length, *y.shape), y.dtype) for y in body.outputs[count:])
        for whole, y in zip(stacks, body.outputs[count:], strict=True):
            whole[t] = y.detach()
        for variable, value in zip(carry, body.outputs, strict=False):
            variable.assign(value)
        body.keep(t)

    loop(length, forward)
    captured = [x for x in sources_of(body.outputs, body.start) if all(x is not y for y in given)]

    def backward(gradients: list[Tensor | None], needed: list[Tensor]) -> list[Tensor]:
        flowing = [None if g is None else g.detach() for g in gradients[:count]]
        wanted = set(map(id, needed))
        rows = {i: tracer.local(x.shape, x.dtype, tracer.block) for i, x in enumerate(sequences) if id(x) in wanted}
        shared = [x for x in captured if id(x) in wanted]
        totals = [zeros_like(x) for x in shared]

        def step_back(i: Tensor) -> None:
            t = i if reverse else length - 1 - i
            found = body.pull(
                [*flowing, *(None if g is None else g[t] for g in gradients[count:])], shared, totals, t, given
            )
            for place, whole in rows.items():
                whole[t] = found.get(given[count + place], 0)
            for variable, value in [
                (g, as_tensor(found.get(x, 0)).detach()) for g, x in zip(flowing, given, strict=False)
            ]:
                if variable is not None:
                    variable.assign(value)

        loop(length, step_back)
        pairs = [*zip(firsts, flowing, strict=True), *((sequences[i], g) for i, g in rows.items())]
        answers = {id(x): g for x, g in (*pairs, *zip(shared, totals, strict=True))}
        return [answers[id(x)].detach() for x in needed]  # type: ignore[union-attr]

    sources = [x for x in (*firsts, *sequences, *captured) if x.requires_grad]
    return _rebuilt(forms[0], _linked("scan", sources, [*carry, *stacks], [], [body], backward))


class _Body:
    """A traced body's `outputs` and the operations behind them, to be differentiated later, in another block."""

    def __init__(self, tracer: Tracer, length: int | None = None) -> None:
        self.residuals, self.start = Residuals(tracer, length), tick()

    def run(self, function: Callable[[], Any]) -> Any:
        """Trace `function`, and return its results."""
        self.start, form = tick(), _copied(function())
        self.outputs = _leaves(form)
        return form

    def keep(self, t: Tensor | None) -> None:
        """At the end of a branch, or of step `t` of a loop: store what the gradient rules read."""
        self._operations, residuals = history(self.outputs, self.start), self.residuals
        self._restorers: list[tuple[Any, str, Callable[[Tensor | None], Node]]] = []
        self.outer: list[Tensor] = []
        for operation in self._operations:
            for x in operation.inputs[operation.primitive.reads]:
                if residuals.is_inner(x):
                    self._restorers.append((x, "_data", residuals.keep(x.detach()._data, t)))
                else:
                    self.outer.append(x)
            if isinstance(operation.output, Node):
                self._restorers.append((operation, "output", residuals.keep(operation.output, t)))

    def pull(
        self,
        gradients: Sequence[Any],
        shared: list[Tensor],
        totals: list[Tensor],
        t: Tensor | None,
        own: Sequence[Tensor] = (),
    ) -> dict[Tensor, Tensor]:
        """From the outputs' `gradients`, add those of `shared` to their `totals`, and return those of its `own`."""
        for owner, name, restore in self._restorers:
            setattr(owner, name, restore(t))
        if t is not None and self._operations:  # a later step may have changed what an earlier one read
            self._operations[0].require_unchanged(self.outer, self.start)
        roots = {y: g for y, g in zip(self.outputs, gradients, strict=True) if y.requires_grad}
        targets = [*shared, *(x for x in own if x.requires_grad)]
        found = propagate(
            list(roots), list(roots.values()), targets, retain_graph=True, create_graph=False, since=self.start
        )
        for x, total in zip(shared, totals, strict=True):
            if x in found:
                total.assign(total + found[x])
        return found


def _linked(
    name: str,
    sources: list[Tensor],
    results: list[Tensor],
    saved: list[Tensor],
    bodies: list[_Body],
    backward: Callable[[list[Tensor | None], list[Tensor]], list[Tensor]],
) -> list[Tensor]:
    """`results`, as tensors whose gradients go through `backward` to the `sources` that need them."""
    results = [y.detach() for y in results]
    floats = [i for i, y in enumerate(results) if y.dtype.kind == "f"]
    if not (modes.grad and sources and floats):
        return results

    def gradients(operation: Operation, ys: list[Tensor], gs: list[Tensor], needed: list[bool]) -> list[Any]:
        if modes.grad:
            raise RuntimeError(
                f"under jit, the gradient of {name} can't be differentiated again; use Python's if or for"
            )
        given, wanted = (
            dict(zip(floats, gs, strict=True)),
            [x for x, need in zip(sources, needed, strict=False) if need],
        )
        found = iter(backward([given.get(i) for i in range(len(results))], wanted))
        return [next(found) if need else None for need in needed[: len(sources)]]

    kept = [*saved, *(x for body in bodies for x in (*body.residuals.tensors, *body.outer))]  # for an enclosing body
    operation = CustomOperation(
        name, [*sources, *kept], [results[i] for i in floats], gradients, slice(len(sources), None)
    )
    linked = dict(zip(floats, operation.outputs(), strict=True))
    return [linked.get(i, y) for i, y in enumerate(results)]


def _joined(name: str, result: Any, sources: list[Tensor]) -> Any:
    """`result` as one operation's. So, as in compiled code, `sources` and what any part came from get a gradient."""
    floats = [y for y in _leaves(result) if y.dtype.kind == "f"]
    if not floats or not any(x.requires_grad for x in (*floats, *sources)) or (len(floats) == 1 and not sources):
        return result

    def gradients(operation: Operation, ys: list[Tensor], gs: list[Tensor], needed: list[bool]) -> list[Any]:
        return [g if need else None for g, need in zip([*gs, *map(zeros_like, sources)], needed, strict=True)]

    linked = iter(CustomOperation(name, [*floats, *sources], floats, gradients, slice(0)).outputs())
    return _rebuilt(result, [next(linked) if y.dtype.kind == "f" else y for y in _leaves(result)])


def _copied(tree: Any) -> Any:
    """`tree` with a tensor of its own for each leaf but None. Gradients flow through."""
    return map_leaves(lambda x: None if x is None else as_tensor(x).clone(), tree)


def _leaves(tree: Any) -> list[Tensor]:
    flatten(tree, leaves := list[Any](), [])
    return [leaf for leaf in leaves if leaf is not None]


def _rebuilt(tree: Any, leaves: Sequence[Tensor]) -> Any:
    remaining = iter(leaves)
    return map_leaves(lambda x: None if x is None else next(remaining), tree)


def _ordered(tree: Any, model: Any) -> Any:
    """`tree`, with the keys of each dict in the order that they have in `model`."""
    if type(tree) is type(model) is dict and tree.keys() == model.keys():
        return {key: _ordered(tree[key], model[key]) for key in model}
    if type(tree) is type(model) and type(tree) in (tuple, list) and len(tree) == len(model):
        return type(tree)(map(_ordered, tree, model, strict=True))
    return tree


def _require_alike(what: str, *trees: Any) -> None:
    first, second = (repr(map_leaves(lambda x: x is not None and f"{x.dtype}{list(x.shape)}", tree)) for tree in trees)
    if first != second:
        raise TypeError(f"{what} must have the same shapes and dtypes, nested alike; got {first} and {second}")
