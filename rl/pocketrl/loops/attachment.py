"""A learner's tie to its environment, which lasts from one call of `train` to the next."""

import json
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Literal, NamedTuple

import gymnasium
from gymnasium.vector import SyncVectorEnv, VectorEnv

from pocketautograd.dtypes import Array
from pocketenvs import Runner, Simulator, check_randomness, describe, world_name
from pocketenvs.tables import has_seats
from pocketrl import environments
from pocketrl.algorithms.base import derived_seed
from pocketrl.environments import Task
from pocketrl.errors import UsageError, brief
from pocketrl.fingerprints import fingerprints, is_plain
from pocketrl.learner import Learner
from pocketrl.loops.copies import Copies, is_independent
from pocketrl.loops.episodes import Performance
from pocketrl.loops.matches import Matches
from pocketrl.loops.self_play import SelfPlayLoop
from pocketrl.loops.simulated import SimulatedLoop
from pocketrl.loops.stepped import SteppedLoop
from pocketrl.loops.tables import TableLoop
from pocketrl.loops.training import Loop
from pocketrl.loops.versus import Player, Versus

RUNNER_STREAM = 1  # of random numbers; the algorithm's own is 0


class SavedEpisodes(NamedTuple):
    """Episodes that were under way, for whichever loop next runs in a world whose description starts with `world`."""

    world: str
    arrays: dict[str, Array]


class Attachment:
    """The environment that an agent was made for or last trained in: `given` as an object, or known by `name`."""

    def __init__(self, matches: Matches) -> None:
        self._matches, self._learner = matches, matches.game.learner
        self.given: Any = None
        self.name: str | None = None
        self.args: dict[str, Any] = {}
        self.seats = 1
        self.trusted = True  # a name that was found in a file is never imported
        self.loop: Loop | None = None
        self.saved: SavedEpisodes | None = None
        self.training = False
        self._env: Any = None  # what `loop` runs in
        self._request: tuple[Any, Any, int] = None, None, 0  # what it was made from
        self.lender: Callable[[], Attachment | None] = lambda: None  # of the agent that this is a copy of

    def identity(self) -> tuple[str | None, dict[str, Any]]:
        """The name and arguments that make the environment again. Those of a bundled world follow its edits."""
        return self._described() or (self.name, self.args)

    def _described(self) -> tuple[str, dict[str, Any]] | None:
        return describe(self.loop.runner.simulator if isinstance(self.loop, SimulatedLoop) else self.given)

    def follow(self, other: Attachment) -> None:
        """Take `other`'s environment for its own, and borrow any that is open there."""
        (self.name, self.args), self.given, self.trusted = other.identity(), other.given, other.trusted
        self.lender = weakref.ref(other)

    def is_simulated(self) -> bool:
        """Whether its own environment is a Simulator, or one of Gymnasium's."""
        if (given := self.given) is not None:
            return not isinstance(given, VectorEnv) and environments.is_simulation(given)
        entry = gymnasium.registry.get(self.name or "")
        return bool(world_name(self.name or "")) or str(entry and entry.entry_point).startswith("gymnasium.")

    def recipe(self) -> dict[str, Any] | None:
        """`identity` for a file, if plain data makes the same environment again."""
        name, args = self.identity()
        if name is None or not is_plain(args) or environments.is_adjusted(self.given, name, args):
            return None
        return {"name": name, "args": args}

    @contextmanager
    def playing(self, *, training: bool) -> Iterator[None]:
        """While an environment runs, a change in its arguments is its own doing, and no reason to make it again."""
        same, before = fingerprints(self.args) == self._request[1], self.training
        self.training = before or training
        try:
            yield
        finally:
            self.training = before
            if same:
                self._request = self._request[0], fingerprints(self.args), self._request[2]

    def resolve(self, env: Any, env_args: Mapping[str, Any] | None) -> tuple[Any, dict[str, Any]]:
        """The environment meant, and its arguments: the agent's own, where the call leaves them out."""
        if env is None and self.given is not None and not env_args:
            return self.given, {}
        if env is not None and not isinstance(env, str):
            if env_args:
                raise UsageError(
                    f"env_args go with an environment's name, and this {type(env).__name__} is already made."
                )
            return env, {}
        name, args = self.identity()
        if env is None and name is None:
            raise UsageError("This agent has no named environment of its own; pass one.")
        if env is None and ":" in str(name) and not self.trusted:
            raise UsageError(
                f"This agent was trained on {name!r}, and a name found in a file is never imported; "
                "if you trust it, pass it as the environment."
            )
        own = env is None or _short(env) == _short(name)
        return env or name, (args if own else {}) | dict(env_args or {})

    def attach(self, env: Any, env_args: Mapping[str, Any] | None) -> Loop:
        """The loop for `env`. In the same world as before, the same episodes go on."""
        source, args = self.resolve(env, env_args)
        learner, named = self._learner, isinstance(source, str)
        with learner.lock:
            if self.loop is None or not self._serves(source, args) or self._request[2] != learner.settings.n_envs:
                if not named:
                    require_fit(learner, source)
                self.close()
                self._open(source, args)
            assert self.loop is not None
            self.name, self.args = self.identity()
            if len(self.loop.streams.last) != learner.streams:
                learner.resize(len(self.loop.streams.last))
            return self.loop

    @contextmanager
    def lend(
        self,
        env: Any,
        env_args: Mapping[str, Any] | None,
        opponent: Callable[[], Player] | Literal["random"] | None = None,
        opening: int = 0,
    ) -> Iterator[Any]:
        """An environment to evaluate in. One that is made from a name may be a rig that opens only once.

        So the open one is used, or closed first, unless it is known to be a simulation or training is under way.
        A game's other seats go to `opponent`: by default, to random play, or to the policy itself if they cooperate.
        """
        source, args = self.resolve(env, env_args)
        holder, made = self if self.loop else self.lender() or self, None
        if isinstance(source, str):
            sole = isinstance(holder._request[0], str) and not environments.is_simulation(holder._env)
            if not sole or holder.training:
                with suppress(*[Exception] * (sole and holder._serves(source, args))):
                    made = environments.make(source, args)
            elif not holder._serves(source, args):
                holder.close()
                made = environments.make(source, args)
            source = holder._env if made is None else made
        try:
            require_fit(self._learner, source)
            if has_seats(game := source.simulator if isinstance(source, Runner) else source):
                source = Versus(
                    self._learner, game, None if opponent == "random" else opponent or self._partner(), opening
                )
            elif opponent is not None or opening:
                raise UsageError("An opponent or an opening needs a game of several seats, and this has one player.")
            with holder.playing(training=False):
                yield source
        finally:
            environments.close(made)

    def _partner(self) -> Callable[[], Player] | None:
        cooperative = self._matches.is_cooperative()
        return (lambda: Performance(self._matches.game, 0).act) if cooperative else None

    def running(self) -> SavedEpisodes | None:
        """The running episodes. Those of a Gymnasium environment can't be had, and start afresh."""
        if not isinstance(loop := self.loop, SimulatedLoop):
            return self.saved if loop is None else None
        described = describe(loop.runner.simulator)
        own = None if described else f"{type(loop.runner.simulator).__qualname__} {loop.checksum()}"
        arrays = {} if loop.broken else {name: tensor.numpy() for name, tensor in loop.state_dict().items()}
        return SavedEpisodes(own or json.dumps(described, sort_keys=True), arrays)

    def close(self) -> None:
        """Put the running episodes aside, and close the environment if it was made here."""
        (self.name, self.args), self.saved = self.identity(), self.running()
        loop, env, source = self.loop, self._env, self._request[0]
        self.loop, self._env, self._request = None, None, (None, None, 0)
        if isinstance(loop, SteppedLoop | TableLoop):
            loop.release()
        if isinstance(source, str):
            environments.close(env)

    def _serves(self, source: Any, args: dict[str, Any]) -> bool:
        made_from, made_with, _ = self._request
        if not isinstance(source, str) or not isinstance(made_from, str):
            return source is made_from
        return _short(source) == _short(made_from) and (
            fingerprints(args) == made_with or (bool(self._described()) and args == self.identity()[1])
        )

    def _open(self, source: Any, args: dict[str, Any]) -> None:
        learner, named, copies = self._learner, isinstance(source, str), self._learner.settings.n_envs
        env: Any = environments.make(source, args) if named else source
        try:
            task = require_fit(learner, env, source if named else None, args)
        except UsageError:
            environments.close(env if named else None)
            raise
        if named and copies > 1 and isinstance(env, gymnasium.Env):
            independent, make = is_independent(env), partial(environments.make_gym, source, args)
            env.close()
            env = Copies([make() for _ in range(copies)]) if independent else SyncVectorEnv([make] * copies, copy=False)
        runner = env
        if isinstance(env, Simulator):
            if describe(env) is None:
                check_randomness(env)
            runner = Runner(env, copies, derived_seed(learner.seed, "training", learner.steps), RUNNER_STREAM)
        if not isinstance(runner, Runner):
            self.loop = TableLoop(self._matches, env) if has_seats(env) else SteppedLoop(learner, env)
        elif has_seats(runner.simulator):
            self.loop = SelfPlayLoop(learner, runner, self._matches.opened_pool())
        else:
            self.loop = SimulatedLoop(learner, runner)
        self._env, self._request, self.given = env, (source, fingerprints(args), copies), None if named else source
        self.name, self.args, self.trusted, saved, self.saved = task.name, task.args, True, self.saved, None
        self.seats = task.seats
        now = self.running() if saved is not None and isinstance(env, Simulator) else None
        if (
            saved
            and now
            and now.world.startswith(saved.world)
            and _layout(saved).items() <= _layout(now).items()
            and saved.arrays
        ):
            self.loop.load_state_dict(now.arrays | saved.arrays)  # type: ignore[union-attr]
        else:
            learner.overshoot.assign(0)


def require_fit(learner: Learner, env: Any, name: str | None = None, args: Mapping[str, Any] | None = None) -> Task:
    """The task of `env`, unless its spaces aren't the learner's."""
    task = environments.task_of(env, name, args)
    if not learner.observations.fits(task.observation_space):
        if isinstance(env, VectorEnv) and learner.observations.fits(env.observation_space):
            raise UsageError(
                "The agent was made with the batched spaces of a vector environment; "
                "make it with env.single_observation_space and env.single_action_space."
            )
        ours, theirs = brief(learner.observations.space), brief(task.observation_space)
        raise UsageError(f"The agent observes {ours}, but this environment {theirs}.")
    if not learner.actions.fits(task.action_space):
        ours, theirs = brief(learner.actions.space), brief(task.action_space)
        advice = " Make it with env.single_action_space." if isinstance(env, VectorEnv) else ""
        raise UsageError(f"The agent acts in {ours}, but this environment in {theirs}.{advice}")
    return task


def _short(name: str | None) -> str | None:
    return name and (world_name(name) or name)


def _layout(episodes: SavedEpisodes) -> dict[str, Any]:
    return {name: (array.shape, array.dtype) for name, array in episodes.arrays.items()}
