"""Serves a game that owns its loop: each call packs its arguments into buffers and makes one native call."""

import math
from collections import deque
from functools import partial
from hashlib import blake2b
from time import perf_counter
from typing import Any

import numpy as np

from pocketautograd import Setting, Tensor, loop, minimum, zeros
from pocketautograd.dtypes import Array
from pocketrl.errors import Diverged, UsageError
from pocketrl.experience.replay import Replay
from pocketrl.experience.transitions import Streams, Transitions, counter
from pocketrl.learner import Learner
from pocketrl.loops.programs import Programs
from pocketrl.loops.staging import Staging, at_step, flags, require_next_mask, reward_of

CALL_SECONDS = 0.02  # the longest native call, so that Ctrl-C gets its turn
CATCH_UP = 4  # replayed updates in one `observe`, at most, so that a backlog never stalls a frame
OPEN_DECISIONS = 1024  # that are remembered for `observe`
_UNSEEN = None, b"", b""


class Game(Staging):
    """The buffers and programs behind `policy`, `act`, `observe`, `update` and `Episode`."""

    def __init__(self, learner: Learner) -> None:
        super().__init__(1, learner.observations, learner.actions)
        self.learner, self.temperature = learner, Setting(1.0)
        self.scores = zeros((1, max(learner.actions.mask_width, 1)))
        self.life = learner.new_streams(1)  # of whichever Episode is speaking
        self.life_arrays = [x.data for name, x in self.life.state_dict().items() if name != "obs"]
        self._owed, self._allowed = counter(), counter()
        self._owed_now, self._update_seconds = self._owed.data, 0.0
        # What was decided on, in case the game has since changed its arrays in place: by `act`, and last by `policy`.
        self._acted: dict[int, tuple[Any, bytes, bytes]] = {}
        self._asked: tuple[Any, bytes, bytes] = _UNSEEN
        self._in_place = False  # whether the game has been seen to do that
        self.suffix = "_life" if learner.memory.width else ""  # of the programs by which an Episode acts
        acting: dict[str, Any] = {"explore": partial(self._explore, learner.stream.memory)}
        acting[f"explore{self.suffix}"] = partial(self._explore, self.life.memory)
        for suffix, memory in {"": None, self.suffix: self.life.memory}.items():
            acting[f"rate{suffix}"] = partial(self._rate, memory)
            acting[f"best{suffix}"] = partial(self._best, memory, None)
            acting[f"sample{suffix}"] = partial(self._best, memory, self.temperature)
        self._unfinished: deque[bytes] = deque(maxlen=OPEN_DECISIONS if learner.memory.width else 0)
        observing = {"observe": lambda: self._observe(learner.stream), "observe_life": self._observe_life}
        learning = {"improve": self._improve} | (observing if learner.edits.own_code else {})
        self.programs = Programs(learner, acting | observing, learning)

    def compile(self) -> None:
        """Compile now what a game calls."""
        own = ["explore_life"] if self.suffix else ["rate"] * (self.start.mask is not None)
        for name in ("explore", "observe", "observe_life", f"best{self.suffix}", "improve", *own):
            self.programs[name]

    def run(self, name: str, obs: Any, mask: Any) -> None:
        """Run one of the acting programs on one state."""
        start, program = self.start, self.programs[name]
        try:
            start.write_obs(obs)
            if mask is not None or start.masked:
                start.write_mask(mask)
            program()
        except (UsageError, Diverged) as error:
            raise self.blame(error, self.learner.steps + 1) from None

    def policy(self, name: str, obs: Any, mask: Any) -> Any:
        """The action that `best` or `sample` gives."""
        self.run(name, obs, mask)
        self._asked = obs, self.start.obs_rows.tobytes(), b"" if mask is None else self.start.mask_rows.tobytes()
        return self.read_action()

    def rated(self, name: str, obs: Any, mask: Any) -> Array:
        """The scores that `rate` gives."""
        self.run(name, obs, mask)
        return np.array(self.scores.data[0])

    def activations(self, obs: Any, memory: Tensor | None) -> list[Array]:
        """The policy network's input, and what each of its layers puts out."""
        self.start.write_obs(obs)
        self.learner.edits.follow()
        return [layer.numpy()[0] for layer in self.learner.activations(self.start.obs, memory)]

    def act(self, obs: Any, mask: Any) -> Any:
        """An action to learn from."""
        self.run("explore", obs, mask)
        acted, start = self._acted, self.start
        if len(acted) >= OPEN_DECISIONS:
            del acted[next(iter(acted))]
        acted[id(obs)] = obs, start.obs_rows.tobytes(), b"" if mask is None else start.mask_rows.tobytes()
        return self.read_action()

    def observe(
        self, obs: Any, action: Any, reward: Any, next_obs: Any, ending: Any, mask: Any, next_mask: Any
    ) -> None:
        """Record one transition of the agent's own stream."""
        start, program = self.start, self.programs["observe"]
        try:
            start.write_obs(obs)
            start.write_mask(mask)
            self.learner.actions.write(self.action_rows, action)
            self.stage_outcome(finite_reward(reward), next_obs, next_mask, ending := flags(*ending))
            if start.obs_rows.tobytes() == self.outcome.obs_rows.tobytes():
                self._recall(obs, next_obs)
            seen, _, legal = self._acted.get(id(obs), self._asked)
            if obs is seen and legal and mask is not None and (mask is next_mask or next_mask is None):
                start.mask_rows[...] = np.frombuffer(legal, bool)
            require_next_mask(mask, next_mask, ending[0])
            if self._unfinished.maxlen:
                self._require_one_character(True in ending)
            program()
        except UsageError as error:
            raise self.blame(error, self.learner.steps + 1) from None
        self._acted.pop(id(obs), None)
        reused = obs is next_obs or (type(obs) is np.ndarray and obs.base is not None)
        self._asked = (next_obs, self.outcome.obs_rows.tobytes(), b"") if reused and True not in ending else _UNSEEN
        self.learn_if_automatic()

    def _require_one_character(self, ended: bool) -> None:
        """Refuse a step that goes on from an earlier one than the last, since `observe` keeps only one memory."""
        left, here = self._unfinished, blake2b(self.start.obs_rows.data).digest()
        if left and left[-1] == here:
            left.pop()
        elif here in left:
            raise UsageError(
                "this agent has memory, and these steps seem to be of several characters; give each an agent.episode()"
            )
        left.clear() if ended else left.append(blake2b(self.outcome.obs_rows.data).digest())

    def _recall(self, obs: Any, next_obs: Any) -> None:
        """`obs` equals `next_obs`. If that is because it was changed in place, stage what it was before."""
        rows, key = self.start.obs_rows, id(obs)
        if key not in self._acted and type(obs) is np.ndarray and same_array(obs, next_obs):
            key = next((key for key, (seen, *_) in reversed(self._acted.items()) if same_array(obs, seen)), key)
        seen, numbers, legal = self._acted.pop(key, self._asked)
        if same_array(obs, seen):
            self._acted[id(obs)], self._in_place = (obs, numbers, legal), self._in_place or numbers != rows.tobytes()
            rows[...] = np.frombuffer(numbers, rows.dtype)
        elif self._in_place and not np.isscalar(obs) and same_array(obs, next_obs):
            raise UsageError("obs was changed in place before the agent saw it; pass a copy from before the move")

    def learn_if_automatic(self) -> None:
        """After a transition, do the updates that it made due."""
        if self._owed_now and self.learner.settings.auto_update:
            self.update(math.inf, CATCH_UP if isinstance(self.learner.experience, Replay) else math.inf)

    def update(self, seconds: float, most: float = math.inf) -> int:
        """Do due updates while they should fit in `seconds`, but at least one. Return how many."""
        improve, allowed = self.programs["improve"], self._allowed.data
        now, count = perf_counter(), 0
        deadline = now + seconds
        while True:
            span = min((deadline - now) / 2, CALL_SECONDS)
            allowed[...] = min(max(int(span / self._update_seconds), 1) if self._update_seconds else 1, most - count)
            try:
                improve()
            except Diverged as error:
                raise at_step(error, self.learner.steps, {}) from None
            start, now, done = now, perf_counter(), allowed.item()
            if done:
                count += done
                self._update_seconds = (now - start) / done
            if not self._owed_now or count >= most or now + 1.5 * self._update_seconds > deadline:
                return count

    def _best(self, memory: Tensor | None, temperature: Tensor | None) -> None:
        self.action.assign(self.learner.best_action(self.start.obs, self.start.mask, memory, temperature))

    def _explore(self, memory: Tensor | None) -> None:
        self.action.assign(self.learner.choose(self.start.obs, self.start.mask, memory)[0])

    def _rate(self, memory: Tensor | None) -> None:
        mask = self.learner.check_state(self.start.obs, self.start.mask)
        self.scores.assign(self.learner.scores(self.start.obs, mask, memory))

    def _observe_life(self) -> None:
        self.life.obs.assign(self.start.obs)
        self._observe(self.life)

    def _observe(self, stream: Streams) -> None:
        start, outcome, ending = self.start, self.outcome, (self.terminated, self.truncated)
        step = Transitions(start.obs, start.mask, self.action, self.reward, outcome.obs, outcome.mask, *ending)
        self.learner.observe(step, stream)
        self._owed.assign(self.learner.due())

    def _improve(self) -> None:
        self._allowed.assign(minimum(self._allowed, self.learner.due()))
        loop(self._allowed, lambda _: self.learner.improve())
        self._owed.assign(self.learner.due())


def same_array(one: Any, other: Any) -> bool:
    """Whether these are one object, or views of the same memory."""
    if type(one) is np.ndarray and type(other) is np.ndarray and one is not other:
        return np.may_share_memory(one, other) and one.__array_interface__ == other.__array_interface__
    return one is other


def finite_reward(reward: Any) -> float:
    """A reward as a float that float32 can hold."""
    if not abs(value := reward_of(reward)) < 3e38:
        raise UsageError(f"a reward must be finite, not {reward!r}")
    return value
