"""Each stage of the compiler as text."""

from typing import Literal, get_args

from pocketautograd.compiler.backends.c import HEADERS, print_c
from pocketautograd.compiler.backends.llvm import print_llvm
from pocketautograd.compiler.codegen.loops import build, lower
from pocketautograd.compiler.codegen.regions import find_regions
from pocketautograd.compiler.frontend.graph import Graph
from pocketautograd.compiler.passes import steps
from pocketautograd.compiler.passes.fuse import fuse
from pocketautograd.compiler.passes.plan import plan
from pocketautograd.compiler.passes.simplify import simplify
from pocketautograd.compiler.target import SCALAR

Stage = Literal["trace", "simplify", "fuse", "plan", "loops", "llvm", "assembly", "c"]
STAGES = get_args(Stage)


def show(graph: Graph, stage: str) -> str:
    """`graph` after `stage`, for this processor. The C takes the same pointer table as the native code."""
    if stage not in STAGES:
        raise ValueError(f"there is no stage {stage!r}; the stages are {', '.join(STAGES)}")
    if stage == "trace":
        return str(graph)
    if stage == "c":
        return HEADERS + print_c(lower(graph, SCALAR), "run", "void **table", lambda slot: f"table[{slot}]")
    from pocketautograd.compiler.backends import native  # the stages above work without llvmlite

    target = native.host().target
    simplified = simplify(graph, target)
    if stage == "simplify":
        return steps.show(simplified)
    groups = fuse(simplified)
    if stage == "fuse":
        return steps.show(groups)
    memory = plan(groups, target)
    if stage == "plan":
        return str(memory)
    program = build(groups, memory, target)
    if stage == "loops":
        return steps.show(program.body)
    slot = len(graph.variables)
    text = print_llvm(find_regions(program, target, slot)[0], slot, target.lanes * 32)
    return text if stage == "llvm" else str(native.assemble(text, native.host(), readable=True))
