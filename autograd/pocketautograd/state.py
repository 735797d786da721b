"""Named tensors that can be saved and restored: the part that modules, optimisers and schedules share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pocketautograd.modes import no_grad
from pocketautograd.tensor import Tensor


class Stateful:
    """Something whose whole changing state is a set of named tensors."""

    def state_dict(self) -> dict[str, Tensor]:
        """The live tensors by name. They change as training goes on; `copy.deepcopy` the dict for a snapshot."""
        raise NotImplementedError

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Copy tensors or arrays into this object's own tensors. If a name or shape is wrong, nothing changes."""
        own, owner = self.state_dict(), type(self).__name__
        missing, unexpected = sorted(own.keys() - state.keys()), sorted(state.keys() - own.keys())
        if missing or unexpected:
            raise ValueError(f"the state doesn't fit this {owner}: missing {missing}, unexpected {unexpected}")
        values = {
            name: value if isinstance(value, Tensor) else Tensor(np.array(value)) for name, value in state.items()
        }
        for name, tensor in own.items():
            if values[name].shape != tensor.shape:
                raise ValueError(f"{name!r} has shape {values[name].shape}, but this {owner} needs {tensor.shape}")
        with no_grad():
            for name, tensor in own.items():
                tensor.assign(values[name].astype(tensor.dtype))
