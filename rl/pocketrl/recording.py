"""`Recording`: play that an agent can imitate."""

from collections.abc import Iterator
from os import PathLike
from typing import Any, Self

import numpy as np
from gymnasium import Space

from pocketautograd import Tensor
from pocketautograd.dtypes import Array
from pocketrl.errors import UsageError, brief
from pocketrl.experience.demonstrations import places
from pocketrl.experience.transitions import Transitions
from pocketrl.experience.validation import Validator
from pocketrl.files import checkpoint, container, minari, spaces
from pocketrl.loops.display import counted
from pocketrl.loops.game import finite_reward, same_array
from pocketrl.loops.staging import Staging, flags, require_next_mask
from pocketrl.settings import Settings
from pocketrl.spaces.actions import actions_of
from pocketrl.spaces.observations import Observations

CHUNK = 2**20  # numbers of observations that are unpacked at a time


class Recording:
    """One player's steps, episode after episode. `len` counts them. A Sequence may hold up to `max_items`."""

    def __init__(self, observation_space: Space[Any], action_space: Space[Any], *, max_items: int = 32) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.max_items = Settings.of({"max_items": max_items}).max_items
        self._observations = observations = Observations(observation_space, True, self.max_items)
        self._actions = actions = actions_of(action_space)
        self._validator, self._staging = Validator(observations, actions), Staging(1, observations, actions)
        self._steps = self._seen = 0  # rows in use, of the columns and of the frames
        self._reached: tuple[Any, Array] | None = None  # by an open episode: the game's own object, and a packed copy
        masks = ("mask", "next_mask") if actions.mask_width else ()
        self._columns: dict[str, Array] = {
            "action": np.zeros((0, *actions.shape), actions.dtype),
            "reward": np.zeros(0, np.float32),
            **{name: np.zeros(0, bool) for name in ("terminated", "truncated")},
            **{name: np.zeros((0, actions.mask_width), bool) for name in masks},
        }
        self._frames: dict[str, Array] = {
            f"obs.{place}": np.zeros(
                (0, leaf.stop - leaf.start), np.uint8 if leaf.space.dtype in (np.uint8, bool) else observations.dtype
            )
            for place, leaf in enumerate(observations.leaves)
        }

    def add(
        self,
        obs: Any,
        action: Any,
        reward: float,
        next_obs: Any,
        *,
        terminated: bool = False,
        truncated: bool = False,
        mask: Any = None,
        next_mask: Any = None,
    ) -> None:
        """Copy in one step, as `agent.observe` takes it. Bad input changes nothing.

        If `obs` isn't the last step's `next_obs`, that episode counts as truncated, and another starts.
        """
        staged, start, outcome = self._staging, self._staging.start, self._staging.outcome
        try:
            start.write_obs(obs)
            staged.stage_outcome(finite_reward(reward), next_obs, next_mask, ending := flags(terminated, truncated))
            if isinstance(obs, np.ndarray | dict | list) and same_array(obs, next_obs):
                if self._reached is None or not same_array(obs, self._reached[0]):
                    raise UsageError("obs and next_obs are one object; pass a copy of obs from before the move")
                start.obs_rows[...] = self._reached[1]
            require_next_mask(mask, next_mask, ending[0])
            start.write_mask(mask)
            self._actions.write(staged.action_rows, action)
            taken, ended = (staged.action, staged.reward), (staged.terminated, staged.truncated)
            self._append(Transitions(start.obs, start.mask, *taken, outcome.obs, outcome.mask, *ended))
        except UsageError as error:
            raise staged.blame(error, self._steps + 1) from None
        self._reached = None if True in ending else (next_obs, outcome.obs_rows.copy())

    def extend(self, other: Recording) -> None:
        """Add the episodes of another recording with the same spaces."""
        for chunk in list(other.chunks(self._observations, self.action_space)):
            self._append(chunk)

    def __len__(self) -> int:
        return self._steps

    @property
    def episodes(self) -> int:
        """How many it holds, an unfinished one included."""
        return self._seen - self._steps

    @property
    def returns(self) -> Array:
        """The sum of each episode's rewards."""
        episode = places(self._ended()) - np.arange(self._steps)
        return np.bincount(episode, self._columns["reward"][: self._steps])

    def save(self, path: str | PathLike[str]) -> None:
        """Write one safetensors file, atomically."""
        arrays = {name: column[: self._steps] for name, column in self._columns.items()}
        arrays |= {name: frames[: self._seen] for name, frames in self._frames.items()}
        header = {"max_items": self.max_items, **spaces.dump_both(self.observation_space, self.action_space, arrays)}
        container.write(path, container.RECORDING, header, arrays)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """The recording saved in `path`. Loading runs no code, and checks every step as `add` does."""
        with container.opened(path, container.RECORDING) as (_, header, arrays), checkpoint.loading(path):
            recording = cls(*spaces.parse_both(header, arrays), max_items=header["max_items"])
            recording._adopt({name: array for name, array in arrays.items() if not name.startswith("space.")})
        return recording

    @classmethod
    def from_minari(cls, dataset: Any) -> Self:
        """The episodes of a `MinariDataset`, or of the local one with this id. It needs `pocketrl[minari]`."""
        data = minari.dataset(dataset)
        recording = cls(data.observation_space, data.action_space)
        try:
            for episode in minari.episodes(data, recording._observations, recording._actions):
                recording._append(episode)
        except UsageError as error:
            raise UsageError(f"In episode {recording.episodes + 1:,} of the dataset, {error}") from None
        return recording

    def chunks(self, observations: Observations, action_space: Space[Any]) -> Iterator[Transitions]:
        """Runs of its steps, packed for these spaces. An unfinished episode ends as truncated."""
        if not observations.fits(self.observation_space):
            ours, theirs = brief(self.observation_space), brief(observations.space)
            raise UsageError(f"The recording's observations are {ours}, not {theirs}.")
        if not self._actions.fits(action_space):
            raise UsageError(f"The recording's actions are {brief(self.action_space)}, not {brief(action_space)}.")
        ended, size, dtype = self._ended(), CHUNK // observations.width + 1, actions_of(action_space).dtype
        columns = self._columns | {"truncated": ended & ~self._columns["terminated"][: self._steps]}
        where = places(ended)
        for first in range(0, self._steps, size):
            rows = slice(first, min(first + size, self._steps))
            found: dict[str, Any] = {name: Tensor(column[rows]) for name, column in columns.items()}
            for name, at in (("obs", where[rows]), ("next_obs", where[rows] + 1)):
                found[name] = Tensor(observations.repacked(self._packed(at), self._observations))
            yield Transitions(**{"mask": None, "next_mask": None, **found, "action": found["action"].astype(dtype)})

    def _packed(self, at: Any) -> Array:
        return np.hstack([frames[at] for frames in self._frames.values()], dtype=self._observations.dtype)

    def _ended(self) -> Array:
        ended: Array = self._columns["terminated"][: self._steps] | self._columns["truncated"][: self._steps]
        ended[-1:] = True
        return ended

    def _append(self, run: Transitions) -> None:
        """Store consecutive steps, once all of them are known to be sound."""
        self._validator.check_step(run)
        obs, next_obs, last = run.obs.data, run.next_obs.data, self._steps - 1
        for leaf, frames in zip(self._observations.leaves, self._frames.values(), strict=True):
            parts = (side[:, leaf.start : leaf.stop] for side in (obs, next_obs) if frames.dtype == np.uint8)
            if any((part != part.clip(0, 255).round()).any() for part in parts):
                raise UsageError(f"obs{leaf.name} is outside its space, which has whole numbers from 0 to 255")
        unfinished = last >= 0 and not (self._columns["terminated"][last] or self._columns["truncated"][last])
        goes_on = unfinished and np.array_equal(self._packed([self._seen - 1]), obs[:1])
        at = self._seen - goes_on + places(run.terminated.data | run.truncated.data)
        steps, seen = self._steps + len(obs), int(at[-1]) + 2
        _make_room(self._columns, steps)
        _make_room(self._frames, seen)
        if unfinished and not goes_on:
            self._columns["truncated"][last] = True
        for name, column in self._columns.items():
            column[self._steps : steps] = getattr(run, name).data
        for leaf, frames in zip(self._observations.leaves, self._frames.values(), strict=True):
            frames[at], frames[at + 1] = obs[:, leaf.start : leaf.stop], next_obs[:, leaf.start : leaf.stop]
        self._steps, self._seen, self._reached = steps, seen, None

    def _adopt(self, arrays: dict[str, Array]) -> None:
        """Take a file's arrays for its own. Raises ValueError if they can't be true."""
        if odd := sorted(arrays.keys() ^ {*self._columns, *self._frames}):
            raise ValueError(f"{odd[0]!r} is {'not part of a recording' if odd[0] in arrays else 'missing'}")

        def take(table: dict[str, Array], rows: int) -> int:
            for name, empty in table.items():
                array, shape = arrays[name], (rows, *empty.shape[1:])
                if (array.shape, array.dtype) != (shape, empty.dtype):
                    raise ValueError(f"{name!r} is {array.dtype} {array.shape}, not {empty.dtype} {shape}")
                table[name] = array.view(np.uint8) != 0 if array.dtype == bool else array.copy()
            return rows

        self._steps = take(self._columns, len(arrays["reward"]))
        self._seen = take(self._frames, self._steps + int(self._ended().sum()))
        for chunk in self.chunks(self._observations, self.action_space):
            self._validator.check_step(chunk)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_staging": None, "_reached": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy needs buffers of its own, since the writers hold views of them."""
        vars(self).update(state, _staging=Staging(1, state["_observations"], state["_actions"]))

    def __repr__(self) -> str:
        return f"Recording({self._steps:,} steps in {counted(self.episodes, 'episode')})"


def _make_room(table: dict[str, Array], rows: int) -> None:
    for name, array in table.items():
        if len(array) < rows:
            table[name] = np.zeros((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
            table[name][: len(array)] = array
