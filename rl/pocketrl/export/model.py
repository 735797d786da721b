"""An agent's policy as an ONNX model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pocketautograd import Tensor
from pocketautograd.compiler.backends.onnx import Unprintable, print_onnx
from pocketrl.errors import UsageError
from pocketrl.export.text import escaped

if TYPE_CHECKING:
    from onnx import ModelProto

    from pocketrl.agent import Agent


def policy_model(agent: Agent, *, masked: bool) -> ModelProto:
    """From `obs` [batch, width], and `mask` if `masked`, to `action` and, for discrete actions, their `scores`."""

    def forward(obs: Tensor, mask: Tensor | None = None) -> dict[str, Tensor]:
        scores = {"scores": agent.action_scores(obs, mask)} if agent.actions.mask_width else {}
        return {"action": agent.best_action(obs, mask), **scores}

    inputs: dict[str, Any] = {"obs": ((agent.observations.width,), np.float32)}
    if masked:
        if not agent.actions.mask_width:
            raise UsageError(f"Actions of {agent.actions.space} have no mask; export without one.")
        inputs["mask"] = ((agent.actions.mask_width,), bool)
    try:
        model = print_onnx(forward, inputs)
    except Unprintable as error:
        raise UsageError(f"In this network, {error}; change it, or export to C.") from None
    model.producer_name = "pocketrl"
    model.doc_string = escaped(f"{agent.name.upper()} policy from {agent.observations.space} to {agent.actions.space}")
    return model
