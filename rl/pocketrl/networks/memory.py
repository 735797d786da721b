"""What one character remembers of its episode: its last frames, a GRU's state, or both."""

import numpy as np

from pocketautograd import Tensor, full, nn, where
from pocketrl.networks.encoders import Encoder
from pocketrl.spaces.leaves import joined


class Memory:
    """The layout of a memory [n, width]: a 1 once there are frames, the earlier frames, then the GRU's state.

    It is all zeros as an episode starts, when the first observation stands in for the frames before it.
    """

    def __init__(self, frames: int, frame_width: int, state_width: int) -> None:
        self._frames, self._frame, self._state = frames, frame_width, state_width
        self._past = 0 if frames == 1 else 1 + (frames - 1) * frame_width
        self.width = self._past + state_width

    def stacked(self, memory: Tensor, obs: Tensor) -> Tensor:
        """The last frames [n, frames × width], of which `obs` is the newest."""
        if not self._past:
            return obs
        earlier = memory[:, 1 : self._past].reshape(len(obs), self._frames - 1, -1)
        return joined([where(memory[:, :1, None] != 0, earlier, obs.unsqueeze(1)).reshape(len(obs), -1), obs])

    def following(self, stacked: Tensor, next_obs: Tensor) -> Tensor:
        """The frames one step after `stacked`."""
        return joined([stacked[:, self._frame :], next_obs]) if self._past else next_obs

    def state(self, memory: Tensor) -> Tensor | None:
        """The GRU's state [n, units], if there is one."""
        return memory[:, self._past :].astype(np.float32) if self._state else None

    def after(self, stacked: Tensor, state: Tensor | None) -> Tensor:
        """The memory once those frames have been seen, and have led the GRU to `state`."""
        frames = [full((len(stacked), 1), 1, stacked.dtype), stacked[:, self._frame :]] if self._past else []
        return joined([*frames, *([] if state is None else [state.astype(stacked.dtype)])])


class Recurrent(nn.Module):
    """Turns features into the present ones beside a GRU's state, `outputs` in all. The actor and the critic share it.

    Its units start out forgetting at rates from 1 step to `span` steps (Tallec and Ollivier, 2018).
    """

    def __init__(self, inputs: int, units: int, span: int, encoder: Encoder | None, rng: np.random.Generator) -> None:
        self.encoder, self.embedding = encoder, None
        if encoder is not None:
            self.embedding, inputs = nn.Linear(encoder.outputs, units, seed=rng), units
        self.gru, self.units, self.outputs = nn.GRU(inputs, units, seed=rng), units, inputs + units
        self.gru.bias_hh_l0.data[units : 2 * units] += rng.uniform(0, np.log(max(span, 1)), units)  # type: ignore[attr-defined]

    def forward(self, features: Tensor, state: Tensor, restart: Tensor | None = None) -> Tensor:
        """For one step; or with `restart` [time, n], for sequences laid out as rows, each with its stored `state`."""
        if self.encoder is not None and self.embedding is not None:
            features = self.embedding(self.encoder(features)).relu()
        shape = (1, len(features)) if restart is None else restart.shape
        first = state if restart is None else state.reshape(*shape, -1)
        return joined(
            [features, self.gru.run(features.reshape(*shape, -1), first, 0, restart).reshape(len(features), -1)]
        )
