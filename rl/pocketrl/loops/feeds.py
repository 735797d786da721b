"""Steps a Gymnasium `Env` or `VectorEnv` as given, and packs what it answers into staging tensors."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from pocketautograd import Tensor, where, zeros
from pocketautograd.dtypes import Array
from pocketrl.errors import UsageError
from pocketrl.loops.staging import Staging, View, flags, reward_of
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.observations import Observations

Info = dict[str, Any]

_RESET = ("obs", "info")
_STEP = ("obs", "reward", "terminated", "truncated", "info")


class Feed(Staging):
    """After `step`: `outcome` is what each action led to, and where `restarted` is set, `start` is the first state
    of a new episode. Rows that aren't `valid` hold no transition. The next actions are read from `action`.
    """

    def __init__(self, env: Any, n: int, observations: Observations, actions: Actions) -> None:
        super().__init__(n, observations, actions, batched=isinstance(env, VectorEnv))
        self.env, self.n = env, n
        self.restarted, self.valid = zeros(n, bool), zeros(n, bool)
        self._restarted, self._valid = self.restarted.data, self.valid.data
        self._ask_mask: Callable[[], Any] | None = None
        self._takes_masks, self._attributes = bool(actions.mask_width), vars(env.unwrapped)

    def reset(self, seed: int) -> None:
        """Start an episode in every environment."""
        obs, info = self._answer(self.env.reset(seed=seed), "reset", _RESET)
        self._ask_mask = _mask_method(self.env) if self._takes_masks else None  # which `reset` may have made
        self._show(self.start, obs, info)
        self._valid[...], self._restarted[...], self.terminations[...] = False, True, False
        self.rewards[...] = 0
        self.outcome.obs_rows[...], self.outcome.mask_rows[...] = self.start.obs_rows, True

    def step(self) -> tuple[int, list[tuple[int, float, int, Info]]]:
        """Apply `action`. Return the transitions made, and (index, return, length, info) of each episode that ended."""
        raise NotImplementedError

    def so_far(self, index: int) -> tuple[float, int, Info]:
        """The return, length and latest info of an episode that is still running."""
        raise NotImplementedError

    def current(self) -> tuple[Tensor, Tensor | None]:
        """The observations and masks to act on, in tensor code. A first state stands in for a terminal one."""
        fresh = (self.restarted | self.terminated).unsqueeze(1)
        obs = where(fresh, self.start.obs, self.outcome.obs)
        return obs, None if self.outcome.mask is None else where(fresh, self.start.mask, self.outcome.mask)

    def _answer(self, answer: Any, method: str, form: tuple[str, ...]) -> Any:
        """What `reset` or `step` returned, once it has Gymnasium's form."""
        if isinstance(answer, (tuple, list)) and len(answer) == len(form):
            if isinstance(answer[-1], dict):
                return answer
            if isinstance(answer[-1], list) and isinstance(self.env, VectorEnv):  # from DictInfoToList
                merged = reduce(
                    lambda info, i: self.env._add_info(info, answer[-1][i], i), range(self.n), dict[str, Any]()
                )
                return *answer[:-1], merged
        raise UsageError(f"the environment's {method}() must return ({', '.join(form)}), with info a dict")

    def _show(self, view: View, obs: Any, info: Info) -> None:
        view.write_obs(obs)
        if self._takes_masks:
            if (mask := info.get("action_mask")) is None:
                mask = self._ask_mask() if self._ask_mask else self._attributes.get("action_masks")
            view.write_mask(mask)


class SingleFeed(Feed):
    """One `Env`."""

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._return, self._length, self._special = 0.0, 0, True

    def step(self) -> tuple[int, list[tuple[int, float, int, Info]]]:
        obs, reward, terminated, truncated, info = self._answer(self.env.step(self.read_action()), "step", _STEP)
        self.rewards[0] = reward = reward if type(reward) is float else reward_of(reward)
        self._show(self.outcome, obs, info)
        self._info = info
        self._return += reward
        self._length += 1
        if self._special:  # most steps change none of the flags
            self._valid[0], self._restarted[0], self.terminations[0], self.truncations[0] = True, False, False, False
            self._special = False
        if not (terminated or truncated):
            return 1, []
        (self.terminations[0], self.truncations[0]), self._restarted[0] = flags(terminated, truncated), True
        ended = (0, self._return, self._length, dict(info))
        self._return, self._length, self._special = 0.0, 0, True
        self._show(self.start, *self._answer(self.env.reset(), "reset", _RESET))
        return 1, [ended]

    def so_far(self, index: int) -> tuple[float, int, Info]:
        return self._return, self._length, dict(self._info)


class VectorFeed(Feed):
    """A `VectorEnv`, in any autoreset mode."""

    def __init__(self, env: Any, n: int, observations: Observations, actions: Actions) -> None:
        super().__init__(env, n, observations, actions)
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self._final = View(1, observations, actions)

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._returns, self._lengths, self._done = np.zeros(self.n), np.zeros(self.n, int), np.zeros(self.n, bool)

    def step(self) -> tuple[int, list[tuple[int, float, int, Info]]]:
        obs, reward, terminated, truncated, info = self._answer(self.env.step(self.read_action()), "step", _STEP)
        self._show(self.outcome, obs, info)
        self._info = info
        # In NEXT_STEP mode, the step after an ending only resets.
        valid = ~self._done if self._mode is AutoresetMode.NEXT_STEP else np.ones(self.n, bool)
        self._done = np.logical_or(terminated, truncated)
        self.rewards[:], self.terminations[:], self.truncations[:] = reward, terminated, truncated
        self._valid[:], self._restarted[:] = valid, False
        self._returns += reward * valid
        self._lengths += valid
        ended = []
        if indexes := self._done.nonzero()[0].tolist():
            final_info = info.get("final_info", {}) if self._mode is AutoresetMode.SAME_STEP else info
            ended = [(i, self._returns.item(i), self._lengths.item(i), _one_info(final_info, i)) for i in indexes]
            self._returns[indexes] = self._lengths[indexes] = 0
            if self._mode is AutoresetMode.SAME_STEP:
                self._split(info, ended)
            elif self._mode is AutoresetMode.DISABLED:
                first = self.env.reset(options={"reset_mask": self._done.copy()})
                self._show(self.start, *self._answer(first, "reset", _RESET))
                self._restarted[:] = self._done
        return int(np.count_nonzero(valid)), ended

    def so_far(self, index: int) -> tuple[float, int, Info]:
        return self._returns.item(index), self._lengths.item(index), _one_info(self._info, index)

    def _split(self, info: Info, ended: list[tuple[int, float, int, Info]]) -> None:
        """In SAME_STEP mode the answer is already the next episode's, and the true outcome is in `info`."""
        self.start.obs_rows[:], self.start.mask_rows[:] = self.outcome.obs_rows, self.outcome.mask_rows
        self._restarted[:] = self._done
        for i, _, _, final_info in ended:
            self._final.write_obs(info["final_obs"][i])
            self._final.write_mask(final_info.get("action_mask") if self._takes_masks else None)
            self.outcome.obs_rows[i], self.outcome.mask_rows[i] = self._final.obs_rows[0], self._final.mask_rows[0]

    def _show(self, view: View, obs: Any, info: Info) -> None:
        view.write_obs(obs)
        if not self._takes_masks:
            return
        if (masks := info.get("action_mask")) is None and self._ask_mask:
            masks = self._ask_mask()
        if (
            isinstance(masks, np.ndarray)
            and masks.shape == view.mask_rows.shape
            and np.all(info.get("_action_mask", True))
        ):
            view.write_mask(masks)
        elif masks is None:
            view.write_mask(None)
        elif isinstance(masks, dict):
            view.write_mask(np.array([self._row(_one_info(masks, index)) for index in range(self.n)]))
        else:
            given = np.broadcast_to(info.get("_action_mask", True), self.n)
            view.write_mask(
                np.array([self._row(mask if has else None) for mask, has in zip(masks, given, strict=True)])
            )

    def _row(self, mask: Any) -> Array:
        self._final.write_mask(mask)
        row: Array = self._final.mask_rows[0].copy()
        return row


def feed_of(env: Any, observations: Observations, actions: Actions) -> Feed:
    """The feed for a Gymnasium `Env` or `VectorEnv`."""
    if isinstance(env, VectorEnv):
        return VectorFeed(env, env.num_envs, observations, actions)
    return SingleFeed(env, 1, observations, actions)


def _mask_method(env: Any) -> Callable[[], Any] | None:
    """What asks for the environment's `action_masks`, a method or an attribute, if it has one."""
    if isinstance(env, gymnasium.Env):
        read = partial(env.get_wrapper_attr, "action_masks") if env.has_wrapper_attr("action_masks") else None
    elif owners := [layer for layer in (env, env.unwrapped) if hasattr(layer, "action_masks")]:
        read = partial(getattr, owners[0], "action_masks")
    else:
        each = hasattr(env.unwrapped, "call") and all(env.unwrapped.call("has_wrapper_attr", "action_masks"))
        return partial(env.unwrapped.call, "action_masks") if each else None
    return read() if read is not None and callable(read()) else read


def _one_info(info: Info, index: int) -> Info:
    """One environment's share of a vector's info, in which `_key` says who has a `key`."""
    return {
        key: _one_info(value, index) if isinstance(value, dict) else value[index]
        for key, value in info.items()
        if not str(key).startswith("_") and _has(info, key, index)
    }


def _has(info: Info, key: str, index: int) -> bool:
    if f"_{key}" in info:
        return bool(info[f"_{key}"][index])
    return isinstance(info[key], dict) or (isinstance(info[key], np.ndarray) and info[key].shape[:1] > (index,))
