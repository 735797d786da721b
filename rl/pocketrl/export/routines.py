"""The agent's own tensor functions, traced for one observation at a time and lowered to scalar loops."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pocketautograd import Generator, Tensor, check, when, zeros
from pocketautograd.compiler.codegen.loops import Call, Lowered, lower
from pocketautograd.compiler.codegen.target import SCALAR
from pocketautograd.compiler.frontend.trace import Tracer
from pocketautograd.compiler.passes.steps import Buffer, walk
from pocketautograd.dtypes import Shape
from pocketrl.export.codes import Codes
from pocketrl.memory.transitions import Transitions

if TYPE_CHECKING:
    from pocketrl.agent import Agent


class Routine(NamedTuple):
    """One function. Each slot that it uses is one of its `parameters` or `tensors`; it changes those in `written`."""

    program: Lowered
    parameters: dict[int, tuple[str, np.dtype[Any]]]  # a result is called "out"
    tensors: dict[int, Tensor]
    written: set[int]


def action_dtype(agent: Agent) -> np.dtype[Any]:
    """The type of the numbers of an exported action."""
    return np.dtype(np.float32 if agent.actions.kind == "Box" else np.int32)


def policy_routine(agent: Agent, codes: Codes) -> Routine:
    """The best known action for `obs` and `mask`."""

    def best(obs: Tensor, mask: Tensor | None) -> Tensor:
        action = agent.best_action(obs, mask)
        if action.dtype.kind == "f":  # no NaN may reach a motor
            check(action.isfinite(), "the network overflowed on this observation")
        return action

    return _deciding(agent, best, codes)


def learner_routines(agent: Agent, codes: Codes) -> dict[str, Routine]:
    """All that a learner does, by name."""

    def reseed(seed: Tensor) -> None:
        hasher.state = seed[...]
        agent.rng.state.assign(agent.rng.state + hasher.bits())  # the hash of 0 is 0

    def observe(action: Tensor, mask: Tensor | None = None, next_mask: Tensor | None = None, **rest: Tensor) -> None:
        raw = action.astype(agent.actions.dtype)
        agent.take(Transitions(action=raw, mask=mask, next_mask=next_mask, **rest), agent.stream)

    hasher = Generator(0)
    step = {
        **_situation(agent),
        "action": ((1, *agent.actions.shape), action_dtype(agent)),
        "reward": ((1,), np.float32),
        **_situation(agent, "next_"),
        "terminated": ((1,), bool),
        "truncated": ((1,), bool),
    }
    return {
        "reseed": _routine(reseed, {"seed": ((), np.uint64)}, codes),
        "act": _deciding(agent, lambda obs, mask: agent.choose(obs, mask).action, codes),
        "observe": _routine(observe, step, codes),
        "due": _routine(lambda: agent.due().clip(0, 2**31 - 1).astype(np.int32), {}, codes),
        "update": _routine(lambda: when(agent.due() > 0, agent.improve), {}, codes),
        "best": policy_routine(agent, codes),
    }


def _situation(agent: Agent, prefix: str = "") -> dict[str, tuple[Shape, Any]]:
    mask = {f"{prefix}mask": ((1, agent.actions.mask_width), bool)} if agent.actions.mask_width else {}
    return {f"{prefix}obs": ((1, agent.observations.width), np.float32), **mask}


def _deciding(agent: Agent, decide: Callable[[Tensor, Tensor | None], Tensor], codes: Codes) -> Routine:
    def checked(obs: Tensor, mask: Tensor | None = None) -> Tensor:
        agent.check_state(obs, mask)
        # Through a variable, so that the caller's memory is written only once every check has passed.
        action = zeros((1, *agent.actions.shape), action_dtype(agent))
        action.assign(decide(obs, mask).astype(action.dtype))
        return action

    return _routine(checked, _situation(agent), codes)


def _routine(function: Callable[..., Tensor | None], inputs: dict[str, tuple[Shape, Any]], codes: Codes) -> Routine:
    tracer = Tracer()
    parameters = {slot: (name, np.dtype(dtype)) for slot, (name, (_, dtype)) in enumerate(inputs.items())}
    with tracer.active():
        result = function(**{name: tracer.argument(shape, np.dtype(dtype)) for name, (shape, dtype) in inputs.items()})
        if result is not None:
            parameters[tracer.output(result).slot] = ("out", result.dtype)
    for node in tracer.graph.body.walk():
        if "error" in node.params:
            node.params["error"] = codes.number(*tracer.graph.errors[node.params["error"] - 1])
    program = lower(tracer.graph, SCALAR)
    sources = (item.buffers if isinstance(item, Call) else [item.operand.source] for item in walk(program.body))
    used = {source.slot for group in sources for source in group if isinstance(source, Buffer)}
    tensors = {slot: tensor for slot, tensor in enumerate(tracer.tensors) if tensor is not None and slot in used}
    return Routine(program, parameters, tensors, {variable.slot for variable in tracer.written} & tensors.keys())
