"""`Agent`: what a user calls. It holds a learner, and the loops that drive it."""

import math
import pathlib
import secrets
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from os import PathLike
from os.path import realpath
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, overload

from gymnasium import Space

import pocketautograd
from pocketautograd import Tensor, nn
from pocketautograd.dtypes import Array
from pocketenvs import Runner
from pocketrl import environments, presets
from pocketrl.algorithms.base import Algorithm, derived_seed
from pocketrl.errors import Renamed, UsageError, brief, plain
from pocketrl.files import atomic, checkpoint, snapshot
from pocketrl.learner import RECENT_EPISODES, Learner
from pocketrl.loops import reporters
from pocketrl.loops.attachment import Attachment, SavedEpisodes
from pocketrl.loops.batches import Batches
from pocketrl.loops.display import Meter, display
from pocketrl.loops.episodes import Episode, Performance
from pocketrl.loops.evaluation import Evaluation, evaluate
from pocketrl.loops.game import Game
from pocketrl.loops.history import History, Progress
from pocketrl.loops.imitation import Imitation, imitate
from pocketrl.loops.matches import Matches
from pocketrl.loops.self_play import SelfPlayLoop
from pocketrl.loops.tables import TableLoop
from pocketrl.loops.training import Callback, Run
from pocketrl.loops.versus import Player
from pocketrl.loops.video import film_in
from pocketrl.loops.visits import remembered, visited
from pocketrl.networks.factory import FORM, Factory
from pocketrl.recording import Recording
from pocketrl.settings import declared
from pocketrl.spaces.actions import actions_of
from pocketrl.spaces.observations import Observations
from pocketrl.validation import number

if TYPE_CHECKING:
    from pocketrl.export.writing import Export

type Path = str | PathLike[str]


class Agent:
    """An agent for these Gymnasium spaces. A subclass names its `algorithm`, whose settings are the keywords here.

    `network` is a factory, `(inputs, outputs, seed) -> nn.Module`, in place of the MLP. With `seed=None` the
    operating system picks one. Calls on one agent from several threads take turns.
    """

    algorithm: ClassVar[type[Algorithm]]
    name: ClassVar[str]  # in messages and file names
    reference: ClassVar[str]  # what a file calls the class

    learn = Renamed("train(env, steps=...)")
    predict = Renamed("policy(obs)")
    load = Renamed("pocketrl.load(path)")
    learning_rate = Renamed("settings.lr, changed by configure(lr=...)")
    num_timesteps = Renamed("steps")

    def __init_subclass__(cls) -> None:
        kind = getattr(cls, "algorithm", None)
        if not isinstance(kind, type) or not issubclass(kind, Algorithm):
            raise UsageError(f"{cls.__name__} needs `algorithm = ...`, a subclass of OffPolicy or OnPolicy.")
        if idle := [key for key in vars(cls) if callable(getattr(kind, key, None)) and not hasattr(Agent, key)]:
            raise UsageError(
                f"{cls.__name__}.{idle[0]} would never be called, since {idle[0]} belongs to the algorithm. Put it in "
                f"a subclass of pocketrl.algorithms.{kind.__name__}, and name that with `algorithm = ...`."
            )
        cls.name = getattr(cls, "name", cls.__name__.lower())
        cls.reference = cls.name if cls.__module__ == "pocketrl.agents" else f"{cls.__module__}:{cls.__name__}"

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        *,
        seed: int | None = 0,
        network: Factory | None = None,
        **settings: Any,
    ) -> None:
        given = self.algorithm.Settings.of(settings)
        seen = Observations(
            observation_space, network is None and ("channels" not in settings or bool(given.channels)), given.max_items
        )
        for name in seen.unread:
            warnings.warn(f"The agent can't read text, so it leaves obs{name} out.", stacklevel=1)
        defaults = self.algorithm.defaults(seen, actions_of(action_space), given)
        chosen = self.algorithm.Settings.of(_applicable(defaults, network) | settings)
        seed = secrets.randbits(32) if seed is None else seed
        self._hold(Learner(self.algorithm, observation_space, action_space, chosen, seed, network))
        self._learner.pin(settings)
        if self._learner.inner_mask.unusable:
            warnings.warn(
                f"obs['action_mask'] is no mask for {brief(action_space)}, so it forbids nothing; "
                f"give it {self._learner.actions.mask_width} flags, or nest it as the actions are.",
                stacklevel=2,
            )

    def _hold(self, learner: Learner) -> None:
        self._learner, self._lock = learner, learner.lock
        self._game, self._batches, self.history = Game(learner), Batches(learner), History()
        self._matches = Matches(self._game)
        self._attachment = Attachment(self._matches)
        self.observation_space, self.action_space = learner.observations.space, learner.actions.space

    @classmethod
    def for_env(cls, env: Any, *, env_args: Mapping[str, Any] | None = None, **options: Any) -> Self:
        """An agent for an environment or its name. A bundled world brings its preset, which `options` override."""
        task = environments.inspect(env, env_args)
        preset = presets.preset(cls.algorithm, task.name, task.args)
        kind, suited = cls.algorithm, {}
        if task.seats > 1:
            given = kind.Settings.of({name: x for name, x in options.items() if name in declared(kind.Settings)})
            suited = _applicable(kind.self_play_defaults(given), options.get("network"))
        agent = cls(task.observation_space, task.action_space, **{**suited, **preset.settings, **options})
        agent._attachment.name, agent._attachment.args, agent._attachment.given = task.name, task.args, task.given
        agent._attachment.seats = task.seats
        return agent

    def close(self) -> None:
        """Close the environments that pocketrl made. The agent stays usable, and opens them again if it must."""
        with self._lock:
            self._attachment.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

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
        checkpoint: Path | Callable[[], None] | None = None,
        checkpoint_seconds: float = 60,
        evaluate_every: int | None = None,
        evaluate_episodes: int = 20,
        csv: Path | None = None,
        tensorboard: Path | None = None,
        threads: int | None = None,
    ) -> History:
        """Train in a Gymnasium Env or VectorEnv, a Simulator or the name of one; by default, the agent's own.

        In a PettingZoo environment or a Simulator with seats, it learns by self-play.

        It stops after `steps` more transitions, after `seconds`, or once the last 20 episodes average
        `target_return`; with none of them, after the preset's steps. Each `callback` gets a `Progress` once per
        `every` steps and at the end, and returns True to stop. The file `checkpoint` is written (or the function
        called) every `checkpoint_seconds`, and at the end, even after Ctrl-C or an error. Another call goes on where
        this stopped. With `evaluate_every` steps, the history's `best` is the policy that scored highest.
        It uses as many cores as help, up to `threads`; the weights don't depend on that.
        """
        callbacks = [callback] if callable(callback) else list(callback or ())
        threads = None if threads is None else number("threads", threads, 1, whole=True)
        loop = self._attach(env, env_args)
        steps = self.default_steps if steps is None and seconds is None and target_return is None else steps
        if evaluate_every is not None:
            every = min(
                number("every", every, 1), evaluate_every := number("evaluate_every", evaluate_every, 1, whole=True)
            )
            score = partial(
                self.evaluate,
                episodes=number("evaluate_episodes", evaluate_episodes, 1, whole=True),
                seed=derived_seed(self.seed, "selection"),
            )
            callbacks.insert(0, reporters.selecting(evaluate_every, score, partial(self._copy, policy_only=True), loop))
        if csv is not None and isinstance(checkpoint, str | PathLike) and realpath(csv) == realpath(checkpoint):
            raise UsageError(f"The checkpoint would replace the metrics in {csv}; name two files.")
        run = Run(steps, seconds, target_return, every)
        save = (
            checkpoint
            if checkpoint is None or callable(checkpoint)
            else partial(self.save, atomic.writable(checkpoint))
        )
        with ExitStack() as logs:
            if save is not None:
                callbacks.append(reporters.periodically(number("checkpoint_seconds", checkpoint_seconds), save))
            if csv is not None:
                callbacks.append(logs.enter_context(reporters.csv_log(csv, self.algorithm.figures)))
            if tensorboard is not None:
                callbacks.append(logs.enter_context(reporters.tensorboard_log(tensorboard)))
            if progress and sys.stderr is not None:
                title = f"{self.name.upper()} on {self.env_name or 'your environment'}"
                callbacks.append(logs.enter_context(display(title, Meter(steps, seconds), sys.stderr, self.progress)))
            loop.prepare()
            self.history = run.history
            logs.enter_context(self._attachment.playing(training=True))
            logs.enter_context(pocketautograd.threads(threads))
            return run(self._learner, loop, self.progress, callbacks, save)

    def evaluate(
        self,
        env: Any = None,
        episodes: int = 100,
        *,
        env_args: Mapping[str, Any] | None = None,
        seed: int | None = None,
        max_steps: int | None = None,
        temperature: float = 0,
        opponent: Agent | Player | str | None = None,
        opening: int = 0,
        video: Path | None = None,
    ) -> Evaluation:
        """Run `policy` on fresh episodes. One is stopped after `max_steps`: by default 10,000, or its time limit.

        In a game, it takes each seat in turn, and `opponent` has the others: an agent, a function `(obs, mask)` or
        "random". By default that is random play or, where the seats cooperate, itself. Each seat's first `opening`
        moves are random: without that, two agents in a game with no chance would only repeat themselves.

        `video` names an .mp4, .webm or .gif file, for which it plays some further episodes.
        """
        episodes, temperature = number("episodes", episodes, 1, whole=True), number("temperature", temperature)
        max_steps = None if max_steps is None else number("max_steps", max_steps, 1, whole=True)
        seed = derived_seed(self.seed, "evaluation") if seed is None else number("seed", seed, whole=True)
        opening = number("opening", opening, whole=True)
        lend = partial(self._attachment.lend, opponent=self._players(opponent, temperature), opening=opening)

        def play(camera: Any, episode: int, most: int) -> None:
            evaluate(self._learner, camera, 1, seed + episode, min(most, max_steps or most), temperature)

        if video is not None:
            film_in(lend, *self._attachment.resolve(env, env_args), video, play)
        with lend(env, env_args) as lent:
            return evaluate(self._learner, lent, episodes, seed, max_steps, temperature)

    def _players(self, opponent: Any, temperature: float) -> Any:
        if isinstance(opponent, Agent):
            learner, theirs = self._learner, (opponent.observation_space, opponent.action_space)
            if not (learner.observations.fits(theirs[0]) and learner.actions.fits(theirs[1])):
                raise UsageError(
                    "The opponent is for another game: it observes {} and acts in {}.".format(*map(brief, theirs))
                )
            return lambda: opponent.episode(False, temperature).act
        if callable(opponent):
            return lambda: opponent
        if opponent is not None and opponent != "random":
            raise UsageError(f'An opponent is an agent, a function (obs, mask) or "random", not {brief(opponent)}.')
        return opponent

    def levels(self, count: int = 3) -> list[Self]:
        """Policies from its self-play, weakest first, with evenly spaced `rating`s. The last is the present one."""
        count = number("count", count, 1, whole=True)
        with self._lock:
            if self.rating is None:
                raise UsageError("Levels come from competitive self-play, and this agent has no rating from that yet.")
            header, arrays = self._snapshot(policy_only=True)
            levels = [*self._matches.opened_pool().levels(count), {}]
            return [self._twin(snapshot.Snapshot(header, arrays | level)) for level in levels]

    def imitate(self, recording: Recording, *, seconds: float | None = None) -> Imitation:
        """Learn to play as `recording` does, until its held-out episodes are predicted no better, or for `seconds`.

        Training goes on from there without forgetting it, and DQN and SAC keep the recording in their replay.
        """
        with self._lock:
            try:
                result = imitate(self._learner, recording, math.inf if seconds is None else number("seconds", seconds))
            finally:
                self._recompile()
            self._prefer(self.algorithm.imitation_defaults(self._learner.actions))
            return result

    # The game owns the loop

    def policy(self, obs: Any, mask: Any = None, temperature: float = 0) -> Any:
        """The best known action for one observation or, at `temperature` 1, one drawn from the learned distribution.

        In `mask`, true means legal. Training is not affected.
        """
        with self._lock:
            if temperature == 0:
                return self._game.policy("best", obs, mask)
            self._game.temperature.data[...] = number("temperature", temperature)
            return self._game.policy("sample", obs, mask)

    def batch_policy(self, observations: Any, masks: Any = None, temperature: float = 0) -> Any:
        """`policy` for many characters in one native call. Both come batched as a vector environment has them.

        `observations` may also be a list.
        """
        with self._lock:
            return self._batches.policy(observations, masks, temperature and number("temperature", temperature))

    def act(self, obs: Any, mask: Any = None) -> Any:
        """An action to learn from: as `policy`, but by the latest weights, and exploring."""
        with self._lock:
            return self._game.act(obs, mask)

    def scores(self, obs: Any, mask: Any = None) -> Array:
        """What `policy` chooses by, one per action: DQN's Q-values (-inf where illegal), or else probabilities."""
        with self._lock:
            return self._game.rated("rate", obs, mask)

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
        with self._lock:
            self._game.observe(obs, action, reward, next_obs, (terminated, truncated), mask, next_mask)

    @overload
    def episode(self, learn: Literal[False], temperature: float = 0) -> Performance: ...
    @overload
    def episode(self, learn: bool = True, temperature: float = 0) -> Episode: ...
    def episode(self, learn: bool = True, temperature: float = 0) -> Episode:
        """Open an episode for one character or seat. Without `learn`, it acts as `policy` does at `temperature`."""
        if learn and temperature:
            raise UsageError("An episode that learns explores in its own way; pass learn=False with a temperature.")
        return Episode(self._game) if learn else Performance(self._game, number("temperature", temperature))

    def match(self, seats: int = 2) -> list[Episode]:
        """Open an episode for each seat of one game of self-play. Some may be played by an earlier snapshot."""
        seats = number("seats", seats, 2, whole=True)
        with self._lock:
            if self._matches.pool is None:
                self._suit_self_play()
            return self._matches.start(seats)

    def update(self, budget_ms: float | None = None) -> int:
        """Do the updates that are due, as far as they fit in `budget_ms` but at least one. Returns how many."""
        seconds = math.inf if budget_ms is None else number("budget_ms", budget_ms) / 1000
        with self._lock:
            return self._game.update(seconds) if seconds else 0

    def compile(self, env: Any = None) -> None:
        """Compile now what a game's loop calls or, given `env`, what `train` runs there. Nothing is learned."""
        self._game.compile() if env is None else self._attach(env, None).prepare()

    # Looking inside

    steps = property(lambda self: self._learner.steps, doc="Transitions seen, over all environments.")
    episodes = property(lambda self: int(self._learner.episodes.data), doc="Training episodes finished.")
    seed = property(lambda self: self._learner.seed, doc="What all its random numbers follow from.")
    settings = property(lambda self: self._learner.settings, doc="Its settings, which `configure` changes.")
    rating = property(lambda self: self._matches.rating(), doc="From self-play: Elo points above random play, or None.")
    cooperates = property(lambda self: self._matches.is_cooperative(), doc="Whether its seats are on one side.")
    has_memory = property(lambda self: self._learner.memory.width > 0, doc="Whether it has frames or a GRU.")
    env_name = property(lambda self: self._attachment.name, doc="The name of its own environment, if that has one.")
    env_args = property(lambda self: self._attachment.args, doc="The arguments that go with `env_name`.")

    @property
    def updates(self) -> int:
        """Minibatches learned from."""
        self._lock.settle()
        return int(self._learner.algorithm.updates.data)

    @property
    def default_steps(self) -> int:
        """How long `train` runs when it is given no limit."""
        return presets.preset(self.algorithm, self.env_name, self.env_args, self._attachment.seats).steps

    @property
    def learner(self) -> Learner:
        """What it holds. `learner.algorithm` has the networks and the experience."""
        with self._lock:
            if not self._learner.edits.expected:
                self._learner.edits.expect()
                self._recompile()
        return self._learner

    @property
    def network(self) -> nn.Module:
        """The acting network as it is being trained. Changes to its weights, modes and attributes take effect."""
        return self.learner.algorithm.network

    def state(self) -> dict[str, Tensor]:
        """Every tensor that training changes, live, by its name in a file."""
        return self.learner.state_dict()

    @property
    def runner(self) -> Runner | None:
        """The copies of the Simulator that the agent is training in, if it is one."""
        return getattr(self._attachment.loop, "runner", None)

    def progress(self) -> Progress:
        """Where learning stands."""
        learner, episodes, updates = self._learner, self.episodes, self.updates
        mean_return = float(learner.recent_returns.data.sum()) / min(episodes, RECENT_EPISODES) if episodes else None
        loss, epsilon = float(learner.recent_loss.data) if updates else None, learner.algorithm.epsilon()
        share = None if epsilon is None else float(epsilon)
        figures = {
            name: x if math.isfinite(x := average.data.item()) else None for name, average in learner.figures.items()
        }
        counts = self.steps, episodes, updates
        return Progress(self, *counts, mean_return, loss, share, self.history, rating=self.rating, figures=figures)

    def batch_scores(self, observations: Any, masks: Any = None) -> Array:
        """`scores` [n, actions] for n observations: a list of them, or a batch as a vector environment gives it."""
        with self._lock:
            return self._batches.scores(observations, masks)

    def values(self, observations: Any, masks: Any = None) -> Array:
        """The discounted return [n] that the agent expects from each of n observations."""
        with self._lock:
            return self._batches.values(observations, masks)

    def activations(self, obs: Any) -> list[Array]:
        """For one observation: the policy network's input, each hidden layer's output, and the network's own."""
        with self._lock:
            return self._game.activations(obs, None)

    # Changing and keeping

    def configure(self, **changes: Any) -> None:
        """Change settings. Rates and schedules take effect at once; sizes and switches compile again.

        A new `buffer_size`, `prioritized` or rollout size starts an empty memory. The networks' form can't change.
        """
        with self._lock:
            if self._learner.configure(changes):
                self._recompile()
            self._learner.pin(changes)

    def explore_again(self) -> None:
        """Tell it that its world has changed: it explores as at first, and drops its experience and recordings."""
        with self._lock:
            self._learner.explore_again()

    def rebuilt(self, **changes: Any) -> Self:
        """A copy with other settings and all that has been learned, but an empty memory."""
        twin = self._copy()
        twin.configure(**changes)
        twin._learner.resize(twin.settings.n_envs, empty=True)
        return twin

    def save(self, path: Path, policy_only: bool = False) -> None:
        """Write one safetensors file, atomically: all that resuming needs or, with `policy_only`, just the policy."""
        with self._lock:
            saved, edits = self._snapshot(policy_only), self._learner.edits
            saved.header["attributes"] = kept = edits.storable(changes := saved.header["attributes"])
            checkpoint.write(path, saved)
        for name in changes.keys() - kept.keys():
            warnings.warn(f"{name} was set by hand and isn't plain data, so set it again after loading", stacklevel=2)

    def export(
        self,
        path: Path,
        to: str | None = None,
        learner: bool = False,
        *,
        int8: bool = False,
        env: Any = None,
        env_args: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Export:
        """Write the policy or, with `learner`, the whole learner: `to` c, onnx, web, library or arduino.

        By default, the suffix of `path` says which. `int8` rounds the policy, judged by episodes in `env`. The options
        are `prefix`, `mask`, `temperature`, `doubles`, `target` and `ram`, and settings of the exported learner.
        Print the result for the files written and what they need.
        """
        from pocketrl.export.writing import export

        if not int8 and (env is not None or env_args):
            raise UsageError("An export needs an environment only for --int8 (in Python, int8=True).")
        with self._lock:
            title, rounding = (self.name.upper(), self.env_name), partial(self._rounded, env, env_args)
            return export(self._learner, title, path, to, learner, rounding if int8 else None, **options)

    def imported(self, state: Path | bytes) -> Self:
        """A new agent with all that a device has learned: from its stored `state`, and the agent that was exported."""
        from pocketrl.export.stored import imported

        given = isinstance(state, bytes | bytearray | memoryview)
        data = bytes(state) if given else pathlib.Path(state).expanduser().read_bytes()  # type: ignore[arg-type]
        with self._lock, checkpoint.loading("the state" if given else state, own_code=False):  # type: ignore[arg-type]
            header, arrays = imported(data, self._learner)
            twin = self._restore(
                snapshot.Snapshot(header | {"env": None, "world": None}, arrays), self._learner.factory, True
            )
        twin._attachment.follow(self._attachment)
        return twin

    def _rounded(self, env: Any, env_args: Mapping[str, Any] | None) -> tuple[Learner, str]:
        """An environment that nobody named is played in only if it is known to be no real machine."""
        from pocketrl.export.quantization import EPISODES, quantized

        if env is None and not env_args and not self._attachment.is_simulated():
            return quantized(self._learner, remembered(self._learner), None)
        with self._attachment.lend(env, env_args) as lent:
            seed = derived_seed(self.seed, "rounding")
            states = visited(self._learner, lent, derived_seed(self.seed, "calibration"))
            return quantized(self._learner, states, lambda x: evaluate(x, lent, EPISODES, seed, None, 0).returns)

    def _attach(self, env: Any, env_args: Mapping[str, Any] | None) -> Any:
        with self._lock:
            experience, loop = self._learner.experience, self._attachment.attach(env, env_args)
            if self._learner.experience is not experience:
                self._recompile()
            if isinstance(loop, SelfPlayLoop | TableLoop):
                self._suit_self_play()
            return loop

    def _suit_self_play(self) -> None:
        """Its spaces didn't show that it would have opponents. Its networks keep their form."""
        self._prefer(self.algorithm.self_play_defaults(self.settings), *FORM, "activation")

    def _prefer(self, defaults: dict[str, Any], *fixed: str) -> None:
        """Take those of `defaults` that the user hasn't chosen otherwise."""
        if changes := {name: x for name, x in defaults.items() if name not in {*self._learner.chosen(), *fixed}}:
            self.configure(**changes)

    def _recompile(self) -> None:
        for owner in filter(None, (self._game, self._batches, self._attachment.loop)):
            owner.programs.clear()

    def _snapshot(self, policy_only: bool) -> snapshot.Snapshot:
        header, arrays = snapshot.take(self._learner, policy_only)
        env, running = self._attachment.recipe(), None if policy_only else self._attachment.running()
        header |= {"agent": self.reference, "env": env, "world": running and running.world}
        if self._matches.pool is not None:
            arrays |= self._matches.pool.arrays(policy_only)
        return snapshot.Snapshot(
            header, arrays | {f"loop.{k}": x for k, x in (running.arrays if running else {}).items()}
        )

    @classmethod
    def _restore(cls, saved: snapshot.Snapshot, network: Factory | None, trusted: bool) -> Self:
        """The agent of a snapshot. Only a `trusted` one may import the module that its environment's name names."""
        agent, (header, arrays) = object.__new__(cls), saved
        agent._hold(snapshot.restore(saved, cls.algorithm, network))
        if any(name.startswith("pool.") for name in arrays):
            agent._matches.opened_pool().load(arrays, header["policy_only"])
        attachment = agent._attachment
        if (env := header["env"]) is not None:
            attachment.name, attachment.args, attachment.trusted = plain(str(env["name"])), dict(env["args"]), trusted
        if header["world"] is not None:
            running = {name.removeprefix("loop."): array for name, array in arrays.items() if name.startswith("loop.")}
            attachment.saved = SavedEpisodes(str(header["world"]), running)
        return agent

    def _copy(self, *, policy_only: bool = False) -> Self:
        with self._lock:
            return self._twin(self._snapshot(policy_only))

    def _twin(self, saved: snapshot.Snapshot) -> Self:
        twin = self._restore(saved, self._learner.factory, self._attachment.trusted)
        twin._attachment.follow(self._attachment)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._copy()

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        with self._lock:
            return self._restore, (self._snapshot(False), self._learner.factory, self._attachment.trusted)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "epsilon":
            raise AttributeError("epsilon follows a schedule; fix it with configure(epsilon_end=..., explore_steps=0)")
        if name in declared(self.algorithm.Settings):
            raise AttributeError(f"{name} is a setting; change it with configure({name}={value!r})")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.observation_space}, {self.action_space}, steps={self.steps})"


def _applicable(defaults: dict[str, Any], network: Factory | None) -> dict[str, Any]:
    """Those about the standard networks don't go with a user's own."""
    return {name: value for name, value in defaults.items() if network is None or name not in FORM}
