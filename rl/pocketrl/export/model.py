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

    def forward(obs: Tensor, mask: Tensor | None = None) -> dict[str, Tensor]:
        obs, policy = obs.astype(observations.dtype), learner.policy()
        action = actions.decode(policy.distribution(policy.features(obs), learner.legal(obs, mask)).mode())
        return (
            {"action": action, "scores": learner.scores(obs, mask)}
            if actions.mask_width
            else {"action": types.outgoing(action)}
        )

    inputs: dict[str, Any] = {"obs": ((observations.width,), types.obs)}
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
