"""An agent learning a world from random weights, with a game on show. The window and the terminal both present one."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pocketdemos import captions
from pocketdemos.curve import Curve
from pocketdemos.game import Game, Thought
from pocketdemos.keyboard import PERSON_RATES, Keyboard
from pocketenvs import CartPole, Pendulum, Simulator, SimulatorEnv, Snake
from pocketrl.agents import make_agent
from pocketrl.algorithms import ReplaySettings
from pocketrl.errors import Diverged
from pocketrl.recording import Recording

SECONDS = 20.0
"""The paced speed spreads a preset's steps over about this long."""

SETTLED = 0.15
"""Below this epsilon, the game on show makes no random moves."""

BLOWN_UP = "The weights blew up. Restart, and keep the learning rate lower."
TEACHING_SECONDS = 2.0  # at most, for learning from a person's moves

MEMORIES = {CartPole: 50_000, Pendulum: 10_000}
"""Length and gravity change under the agent unseen, so replay is kept short enough to turn over."""


class Speed(NamedTuple):
    """How fast things go, as multiples of the paced training and of the world's natural rate."""

    name: str
    training: float
    game: float


EVERY_MOVE, PACED, FAST, FLAT_OUT = SPEEDS = (
    Speed("Every move", 0, 1 / 3),
    Speed("Paced", 1, 1.25),
    Speed("Fast", 5, 3),
    Speed("Flat out", 1e6, 8),
)


class Lesson:
    """Building one compiles, which takes a moment. Then call `play` and `study` once a frame.

    Training is far faster than the eye, so it runs out of sight, and the game on show is played by the latest weights.
    At the speed `EVERY_MOVE`, the game on show is all the training there is.
    """

    def __init__(self, world: Simulator, agent: str | None = None, seed: int = 0, steps: int | None = None) -> None:
        self.world = world
        self.agent = make_agent(world, agent, seed=seed, keep_best=False)
        if type(world) in MEMORIES and isinstance(self.agent.settings, ReplaySettings):
            self.agent.configure(buffer_size=MEMORIES[type(world)])
        self.budget = steps or self.agent.default_steps
        self.game = Game(SimulatorEnv(world), seed)
        self.returns, self.losses, self.epsilons = Curve(), Curve(), Curve()
        self.marks: list[tuple[int, str]] = []
        self.speed = PACED
        self.person: Keyboard | None = None  # while one plays
        self._forget_moves()
        self.trouble = ""
        self._rng = np.random.default_rng(seed)
        self._stale = True
        self._owed, self._since = 0.0, 0
        self._pulse: deque[tuple[float, int]] = deque([(0.0, 0)], maxlen=40)
        self._compile()
        self._thought = Thought(self.agent, self.game.obs, None)
        self.game.move(self._thought.action)
        self.game = Game(self.game.env, seed)

    @property
    def thought(self) -> Thought:
        """The move that comes next."""
        if self._stale and not self.trouble:
            try:
                self._thought, self._stale = self._think(), False
            except Diverged:
                self.trouble = BLOWN_UP
        return self._thought

    @property
    def mean_return(self) -> float | None:
        """Of the latest training episodes."""
        means = self.returns.means()
        return float(means[-1, 1]) if len(means) else None

    @property
    def steps_per_second(self) -> float:
        """Over the last few frames."""
        (start, first), (end, last) = self._pulse[0], self._pulse[-1]
        return (last - first) / max(end - start, 1e-9)

    @property
    def measure(self) -> str:
        """What the curve of returns shows."""
        return "return: food eaten, less 1 for a crash" if isinstance(self.world, Snake) else "return per episode"

    def set_speed(self, speed: Speed) -> None:
        """Change the speed."""
        self.speed, self._stale = speed, True

    def set_person(self, person: Keyboard | None) -> None:
        """Hand the game on show to a person, or with None back to the agent."""
        self.person, self._stale = person, True

    def imitate(self) -> str:
        """Learn the person's `moves`, which compiles, and say what came of it."""
        moves, before = self.moves, self._missed / len(self.moves)
        self._forget_moves()
        try:
            after = self.agent.imitate(moves, seconds=TEACHING_SECONDS).error
        except Diverged:
            self.trouble = BLOWN_UP
            return BLOWN_UP
        self._compile()
        self.changed("your moves")
        errors = f"Its error on your play was {before:.0%}, and is now {after:.0%}."
        return f"It learned your {captions.moves(len(moves))}. {errors}"

    @property
    def exploration(self) -> float:
        """The agent's own measure of it: epsilon, the entropy bonus or the target entropy."""
        settings = vars(self.agent.settings)
        return float(settings.get("entropy", settings.get("target_entropy", self.progress.epsilon or 0)))

    def explore(self, amount: float) -> None:
        """Hold `exploration` at `amount` from now on."""
        settings = {"dqn": {"epsilon_end": amount, "explore_steps": 0}, "sac": {"target_entropy": amount}}
        settings["stream"] = {"entropy": amount}
        self.agent.configure(**settings.get(self.agent.name, {"entropy": amount, "explore_steps": 0}))
        self.progress = self.agent.progress()

    def play(self, seconds: float) -> None:
        """Advance the game on show by `seconds`."""
        rate = self.world.render_fps * self.speed.game
        moves = self.game.moves
        self.game.run(seconds, PERSON_RATES[type(self.world)] if self.person else rate, self._take_turn)
        if self.game.moves < moves:
            self._stale = True

    def study(self, seconds: float, allowance: float | None, stop: int = 2**53) -> None:
        """Train for what `seconds` of the show are worth, in at most `allowance` seconds, and up to step `stop`."""
        self._owed += self._pace() * self.speed.training * seconds
        steps = max(min(int(self._owed), stop - self.agent.steps), 0)
        self._owed %= 1
        if steps and not self.trouble:
            self._learn(lambda: self._train(steps, allowance))
        self._pulse.append((self._pulse[-1][0] + seconds, self.agent.steps))

    def step(self) -> None:
        """Make one move, and learn from that alone."""
        if self.game.ended:
            self.game.restart()
            self._stale = True
        else:
            self._take_turn(learn=True)
        self.game.settle()

    def changed(self, what: str = "", relearn: bool = False) -> None:
        """Take note that the world or the game was changed. `relearn` explores again, and starts the pace afresh."""
        self.game.refresh()
        self._stale = True
        if relearn:
            self.agent.explore_again()
            self._forget_moves()
            self._since = self.agent.steps - self.budget // 25  # The slowest third of the show is skipped this time.
        if what:
            recent = self.agent.steps * 0.97
            self.marks = [*(mark for mark in self.marks[-20:] if mark[0] < recent), (self.agent.steps, what)]

    def _pace(self) -> float:
        """Steps a second. They grow as time cubed, since an agent changes most in its first steps."""
        done = (self.agent.steps - self._since) / self.budget
        return self.budget / SECONDS * (3 * max(done, 0.0004) ** (2 / 3) if done < 1 else 1)

    def _train(self, steps: int, allowance: float | None) -> None:
        history = self.agent.train(self.world, steps, seconds=allowance, every=10**9, threads=1)
        self.returns.add(history.ends, history.returns)

    def _learn(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Diverged:
            self.trouble = BLOWN_UP
        self.progress = self.agent.progress()
        for curve, value in ((self.losses, self.progress.loss), (self.epsilons, self.progress.epsilon)):
            if value is not None:
                curve.add(self.agent.steps, value)

    def _think(self) -> Thought:
        agent, obs = self.agent, self.game.obs
        if self.person is not None:
            return Thought(agent, obs, None, reason="what it would do")
        if self.speed is EVERY_MOVE:
            return Thought(agent, obs, None, agent.act(obs))
        epsilon = self.progress.epsilon or 0
        if self._thought.scores is not None and epsilon > SETTLED and self._rng.random() < epsilon:
            return Thought(agent, obs, None, self._rng.integers(len(self._thought.scores)), "a random move")
        return Thought(agent, obs, None)

    def _take_turn(self, learn: bool = False) -> bool:
        game, obs = self.game, self.game.obs
        action = self.thought.action if self.person is None else self.person.move(game)
        if action is None or self.trouble:
            self._stale = True  # Training goes on while a person thinks.
            return False
        if self.person is not None:
            self._demonstrate(action)
            return True
        reward = game.move(action)
        self._stale = True
        if learn or self.speed is EVERY_MOVE:
            ending = {"terminated": game.terminated, "truncated": game.truncated}
            self._learn(lambda: self.agent.observe(obs, action, reward, game.obs, **ending))
            if game.ended:
                self.returns.add(self.agent.steps, game.total)
        return True

    def _demonstrate(self, action: Any) -> None:
        space: Any = self.world.action_space
        best = self.thought.best
        self._missed += best != action if np.isscalar(best) else np.mean(abs(best - action) / (space.high - space.low))
        self.game.demonstrate(action, self.moves)
        self._stale = True

    def _forget_moves(self) -> None:
        self.moves = Recording(self.world.observation_space, self.world.action_space)
        """A person's, that the agent has yet to learn."""
        self._missed = 0.0  # the agent's error on them, in all

    def _compile(self) -> None:
        """Run everything once, so that no frame has to wait for the compiler."""
        self.agent.network  # noqa: B018  # The window draws it, and an agent that hands it out compiles again.
        self.agent.compile(self.world)
        self.agent.compile()
        self.progress = self.agent.progress()
