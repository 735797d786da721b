"""Independent copies of a Gymnasium environment. If they are slow, some move to processes of their own.

A running environment can't be sent. So a new process plays the same seeds and actions while training goes on, and
takes over once it has caught up, provided that it got the same results and that there was a core for it.
"""

import math
import os
import pickle
import sys
import threading
import warnings
from contextlib import suppress
from copy import deepcopy
from functools import partial
from itertools import pairwise
from operator import add
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from gymnasium import wrappers
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import CloudpickleWrapper, batch_space

from pocketautograd import threads
from pocketautograd.dtypes import Array
from pocketenvs.nesting import over
from pocketrl.loops.race import Race
from pocketrl.loops.shares import Answer, Remote, Share, clocks, packed, unpacked

LEAST_SECONDS = 0.25  # spent in the environments before a process is worth its start
LEAST_SHARE = 75e-6  # seconds of each step for each process
MOST_LOGGED = 50_000  # steps; if they haven't moved by then, they stay
PATIENCE = 300e-6  # seconds that a process may spin for a message
SLOWER, LOST_SECONDS = 1.25, 0.1  # they return once steps of so many times their old length have cost that much more
NEAR = 32  # steps behind, from which training waits for a process
CROWDED = 0.45  # the rise in the shares of time that both processes wait, beyond which they lack a core

_FORGETFUL = tuple(f"gymnasium.envs.{name}" for name in ("mujoco", "classic_control", "toy_text", "box2d.lunar_lander"))
_PLAIN = wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker


def is_independent(env: Any) -> bool:
    """Whether copies of `env` are known to share nothing with each other or with the program around them."""
    return (_is_stock(env) or env.metadata.get("independent") is True) and not env.has_wrapper_attr("action_masks")


def _is_stock(env: Any) -> bool:
    while type(env) in _PLAIN:
        env = env.env
    return env is env.unwrapped and type(env).__module__.startswith("gymnasium.") and env.render_mode is None


class Copies(VectorEnv[Any, Any, Any]):
    """`envs` as a vector environment, whose info holds only masks."""

    def __init__(self, envs: list[Any]) -> None:
        self.num_envs, self.metadata, self._envs = len(envs), {"autoreset_mode": AutoresetMode.NEXT_STEP}, envs
        self.single_observation_space, self.single_action_space = envs[0].observation_space, envs[0].action_space
        self.observation_space = batch_space(self.single_observation_space, len(envs))
        self.action_space = batch_space(self.single_action_space, len(envs))
        self.followers: list[_Follower] = []
        self._pristine, self._local = list[bytes](), Share(envs)
        self._log: list[Any] | None = None
        self._pace = self._lost = 0.0  # seconds: of a step before they moved, and lost since
        self._at_once = Race(True)  # or else in turns, with no spinning: on busy cores they then share one
        if Path(sys.executable or "").name.lower().startswith("python"):  # not in a frozen game or a host program
            with suppress(Exception):
                self._pristine = [pickle.dumps(CloudpickleWrapper(env)) for env in envs]

    @property
    def moved(self) -> bool:
        """Whether other processes are stepping some of them."""
        return bool(self.followers) and self._log is None

    @property
    def stranded(self) -> bool:
        """Whether this is a fork, whose parent has the processes. It must `reset`."""
        return self.moved and self.followers[0].remote.owner != os.getpid()

    def call(self, name: str, *args: Any) -> list[Any]:
        """A method's results, from the copies in this process."""
        return [getattr(env, name)(*args) for env in self._local.envs]

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if self.moved and all(follower.remote.recovered() for follower in self.followers):
            for follower in self.followers:
                follower.remote.send(("reset", seed + follower.rows.start, 0))
            obs, *_, info = self._joined([self._local.reset(seed), *(x.remote.receive() for x in self.followers)])
            return obs, info
        if self.moved:
            warnings.warn(
                "Some environments' processes are lost, so those go on as they were before they moved.", stacklevel=1
            )
        self._dismiss()
        self._local, self._seed, self._spent, self._review = Share(self._envs), seed, np.zeros(2), LEAST_SECONDS
        self._log = [] if self._pristine else None
        obs, *_, info = self._joined([self._local.reset(seed)])
        return obs, info

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        if self._log is not None:
            return self._joined([self._logged_step(actions, self._log)])
        if not self.followers:
            return self._joined([self._local.step(actions)])
        space, seen = self.single_action_space, self.single_observation_space
        began, patience = perf_counter(), PATIENCE * self._at_once.way
        own = partial(self._local.step, _rows(space, actions, slice(len(self._local.envs))))
        answers = [] if patience else [own()]
        for follower in self.followers:
            follower.remote.send(("packed_step", over(space, packed, _rows(space, actions, follower.rows)), patience))
        answers = answers or [own()]
        for follower in self.followers:
            obs, figures, masks = follower.remote.receive(patience)
            answers.append((over(seen, unpacked, obs), figures, masks))
        self._at_once.count(seconds := perf_counter() - began)
        self._lost = max(self._lost + min(seconds - self._pace * SLOWER, LOST_SECONDS / 8), 0)
        if self._lost > LOST_SECONDS:
            self._take_back([answer[0] for answer in answers[1:]])
        return self._joined(answers)

    def close_extras(self, **options: Any) -> None:
        self._dismiss()
        for env in self._envs:
            env.close()

    def _dismiss(self) -> None:
        self._log = None
        while self.followers:
            self.followers.pop().remote.close()

    def _joined(self, answers: list[Answer]) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        obs, figures, masks = answers[0]
        if len(answers) > 1:
            obs = over(self.single_observation_space, _join, *(answer[0] for answer in answers))
            for _, more_figures, more_masks in answers[1:]:
                figures, masks = list(map(add, figures, more_figures, strict=True)), masks + more_masks
        info: dict[str, Any] = {}
        for index, mask in enumerate(masks):
            if mask is not None:
                self._add_info(info, {"action_mask": mask}, index)
        rewards, terminated, truncated = np.array(figures)
        return obs, rewards, terminated, truncated, info

    def _logged_step(self, actions: Any, log: list[Any]) -> Answer:
        kept, began = deepcopy(actions), clocks()
        answer = self._local.step(actions)
        self._spent += clocks() - began
        log.append(kept)
        if self.followers:
            if not any(follower.catching_up.is_alive() for follower in self.followers):
                self._hand_over(answer[0], log)
        elif len(log) >= MOST_LOGGED:
            self._log = None
        elif self._spent[0] >= self._review:
            self._recruit(log)
        return answer

    def _recruit(self, log: list[Any]) -> None:
        n, worth = self.num_envs, int(self._spent[0] / len(log) / LEAST_SHARE)
        self._review, self._before, self._log = (
            self._review + LEAST_SECONDS,
            self._spent.copy(),
            log if worth > 1 else None,
        )
        with threads() as allowed:
            count = math.ceil(n / math.ceil(n / max(min(allowed, worth), 1)))  # more wouldn't shorten the longest share
        try:
            for rows in (slice(*ends) for ends in pairwise(n * i // count for i in range(1, count + 1))):
                self.followers.append(_Follower(self._pristine, rows, self._seed, log, self.single_action_space))
        except OSError:
            self._dismiss()

    def _hand_over(self, obs: Any, log: list[Any]) -> None:
        ours, usual, agreed = _waiting(self._spent - self._before), _waiting(self._before), False
        with suppress(Exception):
            for follower in self.followers:
                follower.replay(log)
            agreed = all(
                data_equivalence(
                    x.result(), (_rows(self.single_observation_space, obs, x.rows), self._local.totals[x.rows]), True
                )
                and ours + _waiting(x.spent) - 2 * usual < CROWDED
                for x in self.followers
            )
        if not agreed:
            return self._dismiss()
        kept, ended, self._log = self.followers[0].rows.start, self._local.ended, None
        self._local = Share(self._envs[:kept])
        self._local.ended, self._pace, self._lost = ended[:kept], self._spent[0] / len(log), 0.0

    def _take_back(self, observations: list[Any]) -> None:
        """The cores have become busy. A copy can return if nothing but its random state outlasts an episode."""
        self._lost = 0
        if not all(_is_stock(env) and type(env.unwrapped).__module__.startswith(_FORGETFUL) for env in self._envs):
            return
        for follower in self.followers:
            follower.remote.send(("episodes", None, 0))
        episodes, ended = [follower.remote.receive() for follower in self.followers], [*self._local.ended]
        if any(None in each for each in episodes):
            return
        for follower, each, obs in zip(self.followers, episodes, observations, strict=True):
            if not data_equivalence((share := Share(self._envs[follower.rows])).retrace(each), obs, True):
                return
            ended += share.ended
        self._dismiss()
        self._local = Share(self._envs)
        self._local.ended = ended


class _Follower:
    """A process that plays `log` in the copies at `rows`, as the log grows, until it is near the end."""

    def __init__(self, pristine: list[bytes], rows: slice, seed: int, log: list[Any], space: Any) -> None:
        self.remote, self.rows, self.spent, self._space, self._played = Remote(), rows, np.zeros(2), space, 0
        self.catching_up = threading.Thread(
            target=self._catch_up, args=(pristine[rows], seed + rows.start, log), daemon=True
        )
        self.catching_up.start()

    def _catch_up(self, pristine: list[bytes], seed: int, log: list[Any]) -> None:
        with suppress(Exception):
            self.remote.receive()
            for message in (pristine, ("reset", seed, 0)):
                self.remote.send(message)
                self.remote.receive()
            while len(log) - self._played > NEAR:
                self.replay(log[:-1])  # so that the last replay has a step to show
                self.result()
            return
        self.remote.close()

    def replay(self, log: list[Any]) -> None:
        if self.remote.owner != os.getpid():
            raise ProcessLookupError
        self.remote.send(("replay", [_rows(self._space, actions, self.rows) for actions in log[self._played :]], 0))
        self._played = len(log)

    def result(self) -> tuple[Any, list[float]]:
        obs, totals, spent = self.remote.receive()
        self.spent += spent
        return obs, totals


def _waiting(spent: Array) -> float:
    return float(1 - spent[1] / spent[0])


def _rows(space: Any, batch: Any, rows: slice) -> Any:
    return over(space, lambda _, part: part[rows], batch)


def _join(_: Any, *parts: Any) -> Any:
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else sum(parts, ())
