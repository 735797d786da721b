"""The learner's own tensor functions, traced for one observation at a time and lowered to scalar loops."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pocketautograd import Generator, Program, Tensor, check, no_grad, when, zeros
from pocketautograd.compiler.codegen.loops import Call, Lowered, lower
from pocketautograd.compiler.passes.steps import Buffer, walk
from pocketautograd.compiler.target import Target
from pocketrl.experience.rollout import Rollout
from pocketrl.experience.transitions import Transitions
from pocketrl.export.codes import Codes
from pocketrl.export.instructions import Instructions, estimate
from pocketrl.files.snapshot import counts_disagree
from pocketrl.learner import Learner
from pocketrl.spaces.actions import Box

_RESOLUTION = 2**14  # a number this many times its own spread has too few digits left in a float


class Routine(NamedTuple):
    """One function. Each slot that it uses is one of its `parameters` or `tensors`; it changes those in `written`."""

    program: Lowered
    parameters: dict[int, tuple[str, np.dtype[Any]]]
    tensors: dict[int, Tensor]
    written: set[int]
    instructions: Instructions


class Interface:
    """The types in which a learner's observations and actions cross into an export.

    They are float32 unless the space is float64 and either `doubles` are asked for or float32 would lose what matters.
    """

    def __init__(self, learner: Learner, doubles: bool) -> None:
        self._actions, observations = learner.actions, learner.observations
        scaling, (low, high) = learner.policy().scaling, observations.bounds()
        far = ((abs(low) > _RESOLUTION * (high - low)) & (high > low)).any()
        for shift, scale in ((each.shift.data, each.scale.data) for each in (scaling, *scaling.others.values())):
            far |= ((np.abs(shift) * scale > _RESOLUTION) | (scale > 1e30) | ((scale > 0) & (scale < 1e-30))).any()
        self.obs = observations.dtype if doubles or far else np.dtype(np.float32)
        self.action: np.dtype[Any] = np.dtype(np.int32)
        if (box := learner.actions.box) is not None:
            exact = doubles or box is not learner.actions or box.whole.any()
            far = (np.abs(box.centre) > _RESOLUTION * box.radius).any()
            self.action = learner.actions.dtype if exact or far else np.dtype(np.float32)

    def outgoing(self, action: Tensor) -> Tensor:
        """Raw actions in the exported type. Rounding to float32 keeps them inside a float64 Box."""
        if not isinstance(box := self._actions, Box) or box.dtype == self.action:
            return action.astype(self.action)
        low, high = (np.float32(bound) for bound in (box.low, box.high))
        inner = (
            np.where(low < box.low, np.nextafter(low, high), low),
            np.where(high > box.high, np.nextafter(high, low), high),
        )
        return action.astype(self.action).clip(*inner)


def routines_of(
    policy: Learner,
    learner: Learner | None,
    types: Interface,
    temperature: float,
    codes: Codes,
    ticks: bool,
    target: Target,
) -> dict[str, Routine]:
    """What the `policy` does and, if there is one, all that the `learner` does, by name.

    With `ticks`, it can also explore without changing its state, and so in the middle of an update.
    """
    observations, actions, hasher = policy.observations, policy.actions, Generator(0)
    trained, routine = learner or policy, partial(_routine, codes, target)

    def state(prefix: str = "") -> dict[str, Tensor]:
        mask = {f"{prefix}mask": zeros((1, actions.mask_width), bool)} if actions.mask_width else {}
        return {f"{prefix}obs": zeros((1, observations.width), types.obs), **mask}

    def deciding(decide: Callable[..., Tensor], **more: Tensor) -> Routine:
        def function(
            obs: Tensor, out: Tensor, mask: Tensor | None = None, memory: Tensor | None = None, **_: Tensor
        ) -> None:
            out.assign(types.outgoing(decide(obs.astype(observations.dtype), mask, memory)))

        return routine(function, **state(), **more, out=zeros((1, *actions.shape), types.action))

    own = {} if (memory := policy.new_streams(1).memory) is None else {"memory": memory}

    def reseed(seed: Tensor) -> None:
        hasher.state = seed[...]
        trained.algorithm.rng.state += hasher.bits()  # the hash of 0 is 0

    def observe(obs: Tensor, action: Tensor, next_obs: Tensor, **rest: Any) -> None:
        packed: Any = {"mask": None, "next_mask": None, **rest}
        packed |= {"obs": obs.astype(observations.dtype), "next_obs": next_obs.astype(observations.dtype)}
        step = Transitions(action=action.astype(actions.dtype), **packed)
        trained.observe(step, trained.stream)

    def explore(obs: Tensor, mask: Tensor | None, memory: Tensor | None) -> Tensor:
        action = trained.choose(obs, mask, memory)[0]
        if memory is not None:
            with no_grad():
                memory.assign(trained.perceive(trained.algorithm, obs, memory)[1])
        return action

    def update() -> None:
        check(~counts_disagree(trained), "its counts don't agree", RuntimeError)
        when(trained.due() > 0, partial(trained.improve, logging=False))

    if temperature:
        rng = Generator(0)
        found = {
            "policy": deciding(partial(policy.best_action, temperature=temperature, rng=rng), seed=rng.state, **own)
        }
    else:
        found = {"policy": deciding(policy.best_action, **own)}
    if learner is None:
        return found
    step = {**state(), "action": zeros((1, *actions.shape), types.action), "reward": zeros(1), **state("next_")}
    found |= {"explore": deciding(explore, seed=trained.algorithm.rng.state, **own)} if ticks else {}
    rounds = trained.experience.minibatches if isinstance(trained.experience, Rollout) else 100
    return found | {
        "reseed": routine(reseed, seed=zeros((), np.uint64)),
        "act": deciding(lambda obs, mask, _: trained.choose(obs, mask, trained.stream.memory)[0]),
        "observe": routine(observe, **step, terminated=zeros(1, bool), truncated=zeros(1, bool)),
        "due": routine(lambda out: out.assign(trained.due().clip(0, 2**31 - 1)) is None, out=zeros((), np.int32)),
        "update": routine(update, rounds),
        "best": deciding(trained.best_action, **own),
    }


def _routine(
    codes: Codes, target: Target, function: Callable[..., Any], rounds: int = 100, /, **buffers: Tensor
) -> Routine:
    tracer = Program(function, (), **buffers).traced.tracer
    for node in tracer.graph.body.walk():
        if "error" in node.params:
            node.params["error"] = codes.number(*tracer.graph.errors[node.params["error"] - 1])
    program, names = lower(tracer.graph, target), {id(tensor): name for name, tensor in buffers.items()}
    sources = (item.buffers if isinstance(item, Call) else [item.operand.source] for item in walk(program.body))
    used = {source.slot for group in sources for source in group if isinstance(source, Buffer)}
    slots = {slot: tensor for slot, tensor in enumerate(tracer.tensors) if tensor is not None}
    parameters = {slot: (names[id(x)], x.dtype) for slot, x in slots.items() if id(x) in names}
    tensors = {slot: x for slot, x in slots.items() if slot in used and slot not in parameters}
    written = {variable.slot for variable in tracer.written} & tensors.keys()
    return Routine(program, parameters, tensors, written, estimate(tracer.graph, program, written, rounds))
