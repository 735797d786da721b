"""Compares a simulator, step by step, with the Python game that it was rewritten from.

The two draw different random numbers. So each step of the world starts from the game's own state, and is run on many
copies: a number that they agree on must be the game's, and one that chance moves must have the game's in its range.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NoReturn

import numpy as np

from pocketautograd import Generator, Tensor
from pocketautograd.tree import map_leaves
from pocketenvs.arguments import nearest
from pocketenvs.errors import SimulatorError
from pocketenvs.nesting import listed, over, parts
from pocketenvs.originals import seen, table_for
from pocketenvs.outcomes import Outcomes, Results, copies, difference
from pocketenvs.random_actions import RandomActions
from pocketenvs.simulator import Simulator, State
from pocketenvs.tables import Turn

_PARTS = ("reset", "state", "observation", "mask", "turn", "reward", "terminated", "truncated")
_HOLDS = (0.0, 0.9, 0.5, 0.97)  # by episode, the chance to repeat an action: one held down reaches the walls


class Comparison:
    """Plays one world beside one game. `state` is one copy's, as arrays."""

    def __init__(
        self,
        world: Simulator,
        game: Any,
        state_of: Callable[[Any], Mapping[str, Any]] | None,
        policy: Callable[[Any, Any], Any] | None,
        tolerance: float,
        ignore: Collection[str],
    ) -> None:
        self.world, self.game, self.state_of, self.policy, self.tolerance = world, game, state_of, policy, tolerance
        self.table, self.actions = table_for(world, game), RandomActions(world.action_space)
        self.rng, self.random = Generator(0), np.random.default_rng(0)
        self.state: Results = {name: x.numpy()[0] for name, x in world.reset(self.rng, 1).items()}
        self.dtypes = {name: x.dtype for name, x in self.state.items()}  # `state` keeps the game's own precision
        self.views = [_part("observation", *path) for path, _ in parts(world.observation_space)]
        self.ignore = {ignore} if isinstance(ignore, str) else set(ignore)
        known = [*_PARTS, *self.views, *(_part("state", name) for name in self.state)]
        if name := min(self.ignore - set(known), default=""):
            raise ValueError(f"There is no part {name!r} to ignore, only {', '.join(known)}.{nearest(name, known)}")
        self.episode = self.length = 0
        self.moment, self.before = "", self.state  # the latest step, for messages

    def run(self, steps: int) -> None:
        """Raise a SimulatorError at the first difference in `steps` steps."""
        while steps > 0:
            self._play(steps)
            steps, self.episode = steps - max(self.length, 1), self.episode + 1

    def _play(self, steps: int) -> None:
        turns, self.length = self.table.reset(self.episode), 0
        self.moment = f"after reset(seed={self.episode})"
        latest = Outcomes(lambda n: _named(self.world.reset(self.rng, n)))
        self._follow(latest, compare="reset" not in self.ignore)
        unpaid: list[list[Outcomes]] = [[] for _ in range(self.world.seats)]  # the steps since each seat was told
        playing, held, chosen = set(range(self.world.seats)), dict[int, Any](), dict[int, Any]()
        while turns:
            shown, actions = Outcomes(self._show), {}
            playing -= {turn.seat for turn in turns if not turn.moving}
            for turn in turns:
                if self.length and (turn.moving or not playing):
                    self._compare_ending(turn, latest, shown)
                self._compare_reward(turn, unpaid[turn.seat])
                obs, mask = self._compare_view(turn, shown)
                if turn.moving:
                    actions[turn.seat] = held[turn.seat] = self._choose(obs, mask, held.get(turn.seat))
            if actions and self.length == steps:
                return
            turns, chosen = self.table.step(map_leaves(lambda x: x.copy(), actions)), chosen | actions
            # Seats that move at once in the world may be asked one after another in the game.
            if actions and ("turn" in shown.first or playing <= chosen.keys()):
                latest, chosen = self._step(chosen, "turn" in shown.first), {}
                for since in unpaid:
                    since.append(latest)

    # The world

    def _copies(self, n: int, state: Results) -> State:
        return {name: copies(value, n, self.dtypes[name], self.random) for name, value in state.items()}

    def _show(self, n: int) -> Results:
        world, space = self.world, self.world.observation_space
        obs = over(space, lambda part, x: x.astype(part.dtype), world.observe(self._copies(n, self.state), self.rng))
        results = dict(zip(self.views, listed(space, obs), strict=True))
        results |= {name: getattr(world, name)(self._copies(n, self.state)) for name in ("mask", "turn", "truncated")}
        return {name: x.numpy() for name, x in results.items() if x is not None}

    def _step(self, chosen: dict[int, Any], takes_turns: bool) -> Outcomes:
        self.before = before = self.state
        action = next(iter(chosen.values()))
        if self.world.seats > 1 and not takes_turns:  # a seat that has left the game may do anything
            every = (chosen.get(seat, action) for seat in range(self.world.seats))
            action = over(self.world.action_space, lambda _, *each: np.array(each), *every)

        def run(n: int) -> Results:
            given = map_leaves(lambda x: Tensor(np.broadcast_to(x, (n, *x.shape))), action)
            state, reward, terminated = self.world.step(self._copies(n, before), given, self.rng)
            rewards = reward.numpy().astype(np.float64).reshape(n, -1)
            return _named(state) | {"reward": rewards, "terminated": terminated.numpy()}

        self.length += 1
        mover = f" of seat {next(iter(chosen))}" if takes_turns else ""
        self.moment = (
            f"at step {self.length} from reset(seed={self.episode}), "
            f"after the action {map_leaves(lambda x: x.tolist(), action)}{mover}"
        )
        self._follow(outcomes := Outcomes(run), compare=True)
        return outcomes

    def _follow(self, outcomes: Outcomes, compare: bool) -> None:
        """Take the game's state for the world's. What `state_of` leaves out stays as the world made it."""
        state = {name: outcomes.first[_part("state", name)].astype(dtype) for name, dtype in self.dtypes.items()}
        for name, value in (self.state_of(self.game) if self.state_of else {}).items():
            if name not in state:
                raise SimulatorError(f"state_of returned {name!r}, but the state has {sorted(state)}.")
            if np.shape(value) != state[name].shape:
                raise SimulatorError(
                    f"state_of returned {name!r} with shape {np.shape(value)}; one copy's is {state[name].shape}."
                )
            if compare:
                self._require(_part("state", name), outcomes.of(_part("state", name)), value)
            state[name] = np.array(value)
        self.state = state

    # What a seat is told

    def _compare_ending(self, turn: Turn, latest: Outcomes, shown: Outcomes) -> None:
        self._require("terminated", latest.of("terminated"), turn.terminated)
        if not turn.terminated:  # a time limit on the last step changes nothing
            late = self.world.max_steps is not None and self.length >= self.world.max_steps
            self._require("truncated", [np.array([late or shown.first.get("truncated", False)])], turn.truncated)

    def _compare_reward(self, turn: Turn, unpaid: list[Outcomes]) -> None:
        steps = zip(*(outcomes.of("reward") for outcomes in unpaid), strict=True)
        totals = (np.sum(batches, axis=0)[:, turn.seat] for batches in steps)
        self._require(
            "reward", totals if unpaid else [np.zeros(1)], np.reshape(turn.reward, ()).astype(float), turn.seat
        )
        unpaid.clear()

    def _compare_view(self, turn: Turn, shown: Outcomes) -> tuple[Any, np.ndarray | None]:
        """Returns the game's observation, and the actions that are legal in both."""
        obs, mask = seen(self.world, turn)

        def of_seat(name: str) -> Iterable[np.ndarray]:
            return (batch[:, turn.seat] if self.world.seats > 1 else batch for batch in shown.of(name))

        if turn.moving and "turn" in shown.first:
            self._require("turn", shown.of("turn"), turn.seat)
        if obs is not None and "observation" not in self.ignore:
            try:
                values = listed(self.world.observation_space, obs)
            except LookupError, TypeError:
                self._fail(f"the game's observation {obs!r} lacks the parts of {self.world.observation_space}")
            for name, value in zip(self.views, values, strict=True):
                self._require(name, of_seat(name), value, turn.seat)
        if not turn.moving or (mask is None and "mask" not in shown.first):
            return obs, None
        everything = np.ones(self.actions.counts.sum(), bool)
        ours = next(iter(of_seat("mask")))[0] if "mask" in shown.first else everything
        self._require("mask", [ours[None]], mask := everything if mask is None else mask, turn.seat)
        return obs, ours & mask

    def _choose(self, obs: Any, mask: np.ndarray | None, held: Any) -> Any:
        space = self.world.action_space
        if self.policy is not None:
            return over(space, lambda part, x: np.array(x, part.dtype)[()], self.policy(obs, mask))
        repeats = held is not None and self.random.random() < _HOLDS[self.episode % len(_HOLDS)]
        if repeats and (mask is None or self.actions.allows(mask, held)):
            return held
        action = self.actions.draw(None if mask is None else Tensor(mask[None]), self.rng, ())
        return map_leaves(lambda x: x.numpy()[()], action)

    def _require(self, name: str, batches: Iterable[np.ndarray], value: Any, seat: int | None = None) -> None:
        if self.ignore.isdisjoint((name, name.partition("[")[0])):
            whose = f"seat {seat}'s " if seat is not None and self.world.seats > 1 else ""
            if (words := difference(whose + name, batches, value, self.tolerance)) is not None:
                self._fail(words)

    def _fail(self, words: str) -> NoReturn:
        message = f"{type(self.world).__name__} differs from the game {self.moment}: {words}."
        if self.state_of is None:
            message += " If the game has chance, pass state_of=, so that the world can follow it."
        if self.length:
            with np.printoptions(threshold=64, linewidth=120):
                message += "\nThe state before that step:" + "".join(f"\n{k} = {x!s}" for k, x in self.before.items())
        raise SimulatorError(message)


def _part(whole: str, *keys: Any) -> str:
    """As messages and `ignore` name it, such as state['coin']."""
    return whole + "".join(f"[{key!r}]" for key in keys)


def _named(state: State) -> Results:
    return {_part("state", name): value.numpy() for name, value in state.items()}
