"""`Agent`: what a user calls. The learning itself is in `learner.py` and in each algorithm's own file."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from importlib import import_module
from os import PathLike
from typing import Any, Self, TypeAlias

import numpy as np
from gymnasium import Space

from pocketautograd import nn, no_grad
from pocketautograd.dtypes import Array
from pocketenvs import Runner
from pocketrl import environments, presets
from pocketrl.errors import Renamed, SettingError
from pocketrl.files import atomic, snapshot
from pocketrl.files import checkpoint as files
from pocketrl.learner import RECENT_EPISODES, Learner
from pocketrl.loops import reporters
from pocketrl.loops.attachment import Attachment, Parked, attach, require_fit, resolve
from pocketrl.loops.evaluation import Evaluation, evaluate
from pocketrl.loops.feeds import View
from pocketrl.loops.game import Episode, Game
from pocketrl.loops.history import History, Progress
from pocketrl.loops.program import forget_programs
from pocketrl.loops.training import Callback, Run, amount
from pocketrl.memory.transitions import Streams
from pocketrl.networks import Factory
from pocketrl.settings import FIXED, SETTINGS, TRACED, Settings
from pocketrl.state import counter

Path: TypeAlias = str | PathLike[str]


class Agent(Learner):
    """An agent for these Gymnasium spaces. `settings` are the fields of its settings dataclass.

    `network` is a factory, `(inputs, outputs, seed) -> nn.Module`, in place of the MLP. With `seed=None` the
    operating system picks one. Calls on one agent from several threads take turns.
    """

    learn = Renamed("train(env, steps=...)")
    predict = Renamed("policy(obs)")
    load = Renamed("pocketrl.load(path)")
    learning_rate = Renamed("settings.lr, changed by configure(lr=...)")
    num_timesteps = Renamed("steps")

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        *,
        seed: int | None = 0,
        network: Factory | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(observation_space, action_space, SETTINGS[self.name].of(settings), seed, network)
        self.stream = Streams(1, self.observations.width)  # that of `observe`
        self.overshoot = counter()
        self.lock = threading.RLock()
        self.game = Game(self)
        self.history = History()
        self.env_name: str | None = None
        self.env_args: dict[str, Any] = {}
        self.trusts_env_name = True
        self.attachment: Attachment | None = None
        self.parked: Parked | None = None

    @classmethod
    def for_env(cls, env: Any, *, env_args: Mapping[str, Any] | None = None, **options: Any) -> Self:
        """An agent for an environment or its name. A bundled world brings its preset, which `options` override."""
        task = environments.inspect(env, env_args)
        preset = presets.preset(cls.name, task.name, task.args)
        agent = cls(task.observation_space, task.action_space, **{**preset.settings, **options})
        agent.env_name, agent.env_args = task.name, task.args
        return agent

    # The library owns the loop

    def train(
        self,
        env: Any = None,
        steps: int | None = None,
        *,
        env_args: Mapping[str, Any] | None = None,
        seconds: float | None = None,
        target_return: float | None = None,
        callback: Callback | Iterable[Callback] | None = None,
        every: int = 1000,
        progress: bool = False,
        checkpoint: Path | None = None,
        checkpoint_seconds: float = 60,
        csv: Path | None = None,
        tensorboard: Path | None = None,
    ) -> History:
        """Train in a Gymnasium Env or VectorEnv, a Simulator or the name of one; by default, the agent's own.

        It stops after `steps` more transitions, after `seconds`, or once the last 20 episodes average
        `target_return`; with none of them, after the preset's steps. Each `callback` gets a `Progress` once per
        `every` steps and at the end, and returns True to stop. The file `checkpoint` is written every
        `checkpoint_seconds`, and at the end, even after Ctrl-C or an error. Another call goes on where this stopped.
        """
        callbacks = [callback] if callable(callback) else list(callback or ())
        attachment = attach(self, env, env_args)
        if steps is None and seconds is None and target_return is None:
            steps = presets.default_steps(self)
        run = Run(steps, seconds, target_return, every)
        save = None if checkpoint is None else partial(self.save, atomic.writable(checkpoint))
        with ExitStack() as logs:
            if csv is not None:
                callbacks.append(logs.enter_context(reporters.csv_log(csv)))
            if tensorboard is not None:
                callbacks.append(logs.enter_context(reporters.tensorboard_log(tensorboard)))
            if save is not None:
                pause = amount("checkpoint_seconds", checkpoint_seconds, whole=False)
                callbacks.append(reporters.periodically(pause, lambda _: save()))
            if progress:
                callbacks.append(logs.enter_context(reporters.on_screen(self, steps, seconds)))
            attachment.loop.prepare()
            return run(self, attachment, callbacks, save)

    def evaluate(
        self,
        env: Any = None,
        episodes: int = 100,
        *,
        env_args: Mapping[str, Any] | None = None,
        seed: int | None = None,
        max_steps: int | None = None,
    ) -> Evaluation:
        """Run `policy` on fresh episodes. One is stopped after `max_steps`: by default 10,000, or its time limit."""
        episodes = amount("episodes", episodes, 1)
        max_steps = None if max_steps is None else amount("max_steps", max_steps, 1)
        seed = self.derived_seed("evaluation") if seed is None else amount("seed", seed)
        env, args = resolve(self, env, env_args)
        with ExitStack() as made:
            if isinstance(env, str):
                made.callback(environments.close, env := environments.make(env, args))
            require_fit(self, env, environments.task_of(env))
            if self.attachment is not None:
                self.attachment.disturb(env)
            return evaluate(self, env, episodes, seed, max_steps)

    # The game owns the loop

    def policy(self, obs: Any, *, mask: Any = None) -> Any:
        """The best known action for one observation, with no exploration. In `mask`, true means legal."""
        game = self.game
        with self.lock:
            return game.decide(game.best, obs, mask)

    def act(self, obs: Any, *, mask: Any = None) -> Any:
        """An action to learn from: as `policy`, but by the latest weights, and exploring."""
        game = self.game
        with self.lock:
            return game.decide(game.explore, obs, mask)

    def scores(self, obs: Any, *, mask: Any = None) -> Array:
        """What `policy` chooses by, one per action: DQN's Q-values (-inf where illegal), or else probabilities."""
        with self.lock:
            self.game.decide(self.game.rate, obs, mask)
            return np.array(self.game.scores.data[0])

    def observe(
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
        """Record one transition and, with `auto_update`, learn if that is due. Bad input changes nothing."""
        with self.lock:
            self.game.observe(obs, action, reward, next_obs, (terminated, truncated), mask, next_mask)

    def episode(self) -> Episode:
        """Open an episode for one character or seat."""
        return Episode(self)

    def update(self, budget_ms: float | None = None) -> int:
        """Do the updates that are due, as far as they fit in `budget_ms` but at least one. Returns how many."""
        seconds = math.inf if budget_ms is None else amount("budget_ms", budget_ms, whole=False) / 1000
        with self.lock:
            return self.game.update(seconds) if seconds else 0

    def compile(self, env: Any = None) -> None:
        """Compile now what a game's loop calls or, given `env`, what `train` runs there. Nothing is learned."""
        if env is None:
            self.game.compile()
        else:
            attach(self, env, None).loop.prepare()

    # Looking inside

    @property
    def steps(self) -> int:
        """Transitions seen, over all environments."""
        return int(self.clock.data)

    @property
    def updates(self) -> int:
        """Minibatches learned from."""
        return int(self.update_count.data)

    @property
    def episodes(self) -> int:
        """Training episodes finished."""
        return int(self.episode_count.data)

    @property
    def runner(self) -> Runner | None:
        """The copies of the Simulator that the agent is training in, if it is one."""
        return getattr(self.attachment and self.attachment.loop, "runner", None)

    def progress(self) -> Progress:
        """Where learning stands."""
        episodes, updates, epsilon = self.episodes, self.updates, self.exploration()
        mean_return = float(self.recent_returns.data.sum()) / min(episodes, RECENT_EPISODES) if episodes else None
        loss = float(self.recent_loss.data) if updates else None
        epsilon_now = None if epsilon is None else float(epsilon)
        return Progress(self, self.steps, episodes, updates, mean_return, loss, epsilon_now, self.history)

    def batch_scores(self, observations: Any) -> Array:
        """`scores` [n, actions] for n observations, batched as a vector environment batches them."""
        with self.lock:
            return self.action_scores(self.observations.pack(observations), None).numpy()

    def values(self, observations: Any) -> Array:
        """The discounted return [n] that the agent expects from each of n observations."""
        with self.lock:
            return self.state_values(self.observations.pack(observations), None).numpy()

    def activations(self, obs: Any) -> list[Array]:
        """For one observation: the policy network's input, each hidden layer's output, and the network's own."""
        view, network = View(1, self.observations, self.actions), self.kept.network
        view.write_obs(obs)
        with self.lock, no_grad():
            features = self.features(view.obs, self.kept)
            layers = network.activations(features) if isinstance(network, nn.MLP) else [network(features)]
        return [layer.numpy()[0] for layer in (features, *layers)]

    # Changing and keeping

    def configure(self, **changes: Any) -> None:
        """Change settings. Rates and schedules take effect at once; sizes and switches compile again.

        A new `buffer_size`, `prioritized` or rollout size starts an empty memory. The networks' form can't change.
        """
        old = self.settings
        new = type(old).of(asdict(old) | changes)
        changed = {name: kind for name, kind in old.kinds().items() if getattr(old, name) != getattr(new, name)}
        if fixed := [name for name, kind in changed.items() if kind == FIXED]:
            raise SettingError(f"{fixed[0]} can't change once an agent is made; make a new one.")
        with self.lock:
            if TRACED in changed.values():
                self.reshape(new, new.n_envs if "n_envs" in changed else self.stream_count)
            self.settings = new
            self.dial.turn(new)

    def rebuilt(self, **changes: Any) -> Self:
        """A copy with other settings and all that has been learned, but an empty memory."""
        twin = self.__deepcopy__({})
        twin.configure(**changes)
        twin.reshape(twin.settings, twin.settings.n_envs, empty=True)
        return twin

    def reshape(self, settings: Settings, streams: int, *, empty: bool = False) -> None:
        """As `Learner.reshape`, and have every loop compiled afresh."""
        super().reshape(settings, streams, empty=empty)
        forget_programs(self.game)
        if self.attachment is not None:
            forget_programs(self.attachment.loop)

    def save(self, path: Path, policy_only: bool = False) -> None:
        """Write one safetensors file, atomically: all that resuming needs or, with `policy_only`, just the policy."""
        with self.lock:
            files.write(path, snapshot.take(self, policy_only))

    def export(self, path: Path, to: str | None = None, learner: bool = False, **options: Any) -> Any:
        """Write the policy as C or ONNX (by default, by the suffix) or, with `learner`, the whole learner as C."""
        return import_module("pocketrl.export").export(self, path, to=to, learner=learner, **options)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        rebuild, arguments = self.__reduce__()
        with self.lock:
            return rebuild(*arguments)  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        with self.lock:
            return snapshot.restore, (snapshot.take(self), self.factory, type(self), self.trusts_env_name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "epsilon":
            raise AttributeError("epsilon follows a schedule; fix it with configure(epsilon_end=..., explore_steps=0)")
        if name in SETTINGS[self.name].__dataclass_fields__:
            raise AttributeError(f"{name} is a setting; change it with configure({name}={value!r})")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.observation_space}, {self.action_space}, steps={self.steps})"
