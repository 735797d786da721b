"""A learner's policy as an ONNX model."""

from typing import Any

from onnx import ModelProto

from pocketautograd import Tensor
from pocketautograd.compiler.backends.onnx import Unprintable, print_onnx
from pocketrl.errors import UsageError
from pocketrl.export.routines import Interface
from pocketrl.export.text import escaped
from pocketrl.learner import Learner


def policy_model(learner: Learner, name: str, types: Interface, *, masked: bool) -> ModelProto:
    """From `obs` [batch, width], and `mask` if `masked`, to `action` and, for discrete actions, their `scores`."""
    observations, actions = learner.observations, learner.actions

    def forward(obs: Tensor, memory: Tensor | None = None, mask: Tensor | None = None) -> dict[str, Tensor]:
        obs, policy = obs.astype(observations.dtype), learner.policy()
        features, remembered = learner.perceive(policy, obs, memory)
        action = actions.decode(policy.distribution(features, learner.legal(obs, mask)).mode())
        outputs = {"action": action if actions.box is None else types.outgoing(action)}
        outputs |= {"scores": learner.scores(obs, mask, memory)} if actions.mask_width else {}
        return outputs if remembered is None else outputs | {"next_memory": remembered}

    inputs: dict[str, Any] = {"obs": ((observations.width,), types.obs)}
    if learner.memory.width:
        inputs["memory"] = ((learner.memory.width,), observations.dtype)
    if masked:
        if not actions.mask_width:
            raise UsageError(f"Actions of {actions.space} have no mask; export without one.")
        inputs["mask"] = ((actions.mask_width,), bool)
    try:
        model = print_onnx(forward, inputs)
    except Unprintable as error:
        raise UsageError(f"In this network, {error}; change it, or export to C.") from None
    model.producer_name = "pocketrl"
    model.doc_string = escaped(f"{name} policy from {observations.space} to {actions.space}")
    return model
