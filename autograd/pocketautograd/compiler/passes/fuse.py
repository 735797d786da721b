"""Stage 3, fuse: gather steps into groups, each of which becomes one loop nest.

Steps are taken last to first, and each sinks into the first later group that depends on it, if it can share
that group's loop. Nothing moves earlier, so no write overtakes a check and no read overtakes its bounds check.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pocketautograd.compiler.passes.steps import REDUCTIONS, Buffer, Control, Step, View, walk
from pocketautograd.dtypes import Shape

_SMALL = 1024  # elements: below this, a kernel's call costs more than its memory traffic
_LOOK_AHEAD = 8  # groups that a small, independent step tries; large ones stay apart, for threads to take one each
_MOST_STEPS = 200  # in a group, since LLVM's time grows faster than a block's length
_MOST_AFTER_MATMUL = 6  # steps, since they are repeated for every register of the tile
_CHEAP = frozenset({"copy", "add", "sub", "mul", "neg", "relu", "where", "lt", "le", "cast", "maximum", "minimum"})


@dataclass(eq=False)
class Group:
    """Steps of one shape. A matmul may come first, or a reduction or cumsum last."""

    steps: list[Step]
    touched: dict[object, list[tuple[View, bool, bool]]] = field(default_factory=lambda: defaultdict(list))
    scratch: Buffer | None = None

    @property
    def shape(self) -> Shape:
        return self.steps[0].out.shape

    def loads(self) -> Iterator[View]:
        """The views that come from memory, rather than from an earlier step of the group."""
        made = set()
        for step in self.steps:
            for view, written, direct in step.accesses():
                if written:
                    made.add(view)
                elif not direct or view not in made:
                    yield view

    def __str__(self) -> str:
        return "kernel\n" + "\n".join(f"  {step}" for step in self.steps)


def _accepts(group: Group, step: Step) -> bool:
    """Whether `step` can run first in each iteration of `group`'s loop."""
    if group.shape != step.out.shape or step.op in REDUCTIONS or step.op == "cumsum":
        return False
    if group.steps[0].op == "matmul" or len(group.steps) >= _MOST_STEPS:
        return False
    if step.op == "matmul" and (len(group.steps) > _MOST_AFTER_MATMUL or any(s.op not in _CHEAP for s in group.steps)):
        return False
    if not group.shape:
        return True  # a single iteration keeps program order
    if step.op.startswith("scatter") and (group.steps[-1].op in REDUCTIONS or group.steps[-1].op == "cumsum"):
        return False
    for view, written, direct in step.accesses():
        assert isinstance(view.source, Buffer)
        for other, other_written, other_direct in group.touched.get(view.source, ()):
            clash = (written or other_written) if view.source.mutable else written != other_written
            if clash and not (direct and other_direct and view == other):
                return False
    return True


def _products(items: list[Step | Control]) -> set[object]:
    """The results of matmuls, and of the steps that could join them."""
    shapes: dict[object, Shape] = {}
    for step in (item for item in items if isinstance(item, Step)):
        if step.op == "matmul" or (step.op in _CHEAP and any(shapes.get(x.source) == x.shape for x in step.inputs)):
            shapes[step.out.source] = step.out.shape
    return set(shapes)


def fuse(items: list[Step | Control]) -> list[Group | Control]:
    """`items` with their steps in groups."""
    fused: list[Group | Control] = []  # last to first, so a higher place runs earlier
    reads: dict[object, set[int]] = defaultdict(set)
    writes: dict[object, int] = defaultdict(lambda: -1)
    failure, products = -1, _products(items)
    for item in reversed(items):
        if isinstance(item, Control):
            place = len(fused)
            fused.append(replace(item, bodies=tuple(fuse(body) for body in item.bodies)))
        else:
            out = item.out.source
            assert isinstance(out, Buffer)
            limit = max(reads[out], default=-1)
            limit = max([limit, *(writes[view.source] for view, _, _ in item.accesses())])
            if out.mutable and out.slot is not None:
                limit = max(limit, failure)
            place = _join(item, fused, limit, shared=len(reads[out]) > 1 and out in products)
        for inner in walk([item]):
            if isinstance(inner, Control):
                reads[inner.operand.source].add(place)
                failure = place if inner.op == "fail" else failure
                continue
            for view, written, _ in inner.accesses():
                if not written:
                    reads[view.source].add(place)
                elif view.source.mutable:
                    writes[view.source] = max(writes[view.source], place)
    return fused[::-1]


def _transposes(step: Step) -> bool:
    """Whether it is a copy that would move whole blocks, in a kernel of its own."""
    strides = step.inputs[0].strides
    return step.op == "copy" and len(strides) > 1 and step.out.strides[-1] == strides[-2] == 1 < strides[-1]


def _join(step: Step, fused: list[Group | Control], limit: int, shared: bool) -> int:
    """Put `step` in a group that runs no later than `fused[limit]`, and return its place."""
    assert isinstance(step.out.source, Buffer)
    small = math.prod(step.out.shape) <= _SMALL
    places = [limit] if limit >= 0 and (small or not _transposes(step)) else []
    if step.op != "matmul" and (small or step.out.source.mutable):
        places += range(len(fused) - 1, max(limit, len(fused) - 1 - (_LOOK_AHEAD if small else 1)), -1)
    for place in places:
        group = fused[place]
        if isinstance(group, Control) or not _accepts(group, step):
            continue
        # A large product with several readers keeps a group of its own, which its matmul can then join.
        if small or not shared or group.steps[-1].op not in REDUCTIONS:
            break
    else:
        place, group = len(fused), Group([])
        fused.append(group)
    group.steps.insert(0, step)
    for access in step.accesses():
        group.touched[access[0].source].append(access)
    return place
