"""One character's episode in a game that owns its loop."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pocketautograd.dtypes import Array
from pocketrl.errors import UsageError
from pocketrl.loops.game import Game, finite_reward
from pocketrl.loops.staging import at_step


class Episode:
    """The life of one character, or one game of one seat. Any number may be open on one agent.

    A transition runs from one of its decisions to its next, with all the rewards that arrived in between.
    """

    learns = True

    def __init__(self, game: Game) -> None:
        self._game, self._lock = game, game.learner.lock
        self._decision: tuple[Array, Array | None, Array] | None = None
        self._reward, self._stream = 0.0, [np.zeros_like(array) for array in game.life_arrays]
        self.ended, self.total, self.moves = False, 0.0, 0  # whether it is over, all its rewards, and its decisions
        self.on_end: Callable[[float, int], None] | None = None  # is told the last two

    def act(self, obs: Any, mask: Any = None) -> Any:
        """Complete this character's previous transition, and choose its next action, with exploration."""
        game = self._game
        with self._lock:
            self._complete(obs, mask, (False, False))
            if game.life.memory is not None:
                self._enter()
            game.run(f"explore{game.suffix}", obs, mask)
            legal = None if mask is None else game.start.mask_rows[0].copy()
            self._decision = game.start.obs_rows.copy(), legal, game.action_rows.copy()
            self.moves += 1
            return game.read_action()

    def reward(self, amount: float) -> None:
        """Add to the reward of the latest decision. Before the first there is none to credit, and it is dropped."""
        self._require_open()
        try:
            amount = finite_reward(amount)
        except UsageError as error:
            raise at_step(error, self._game.learner.steps + 1, {}) from None
        self._reward, self.total = self._reward + amount * (self._decision is not None), self.total + amount

    def end(self) -> None:
        """The episode is over, and nothing more can be earned: a death, a win or a loss."""
        with self._lock:
            self._complete(None, None, (True, False))

    def truncate(self, obs: Any, *, mask: Any = None) -> None:
        """The episode is cut short at `obs`, where it could have gone on: a time limit, or the player quitting."""
        with self._lock:
            self._complete(obs, mask, (False, True))

    def _complete(self, obs: Any, mask: Any, ending: tuple[bool, bool]) -> None:
        self._require_open()
        game, decided = self._game, self._decision is not None
        if self._decision is not None:
            game.start.obs_rows[...], earlier_mask, game.action_rows[...] = self._decision
            game.start.write_mask(earlier_mask)
            program = game.programs["observe_life"]
            self._enter()
            try:
                game.stage_outcome(self._reward, obs, mask, ending)
                program()
            except UsageError as error:
                raise game.blame(error, game.learner.steps + 1) from None
            self._decision, self._reward = None, 0.0
            self._leave()
        self.ended = any(ending)
        if self.ended and self.on_end is not None:
            self.on_end(self.total, self.moves)
        if decided:
            game.learn_if_automatic()

    def _perform(self, program: str, obs: Any, mask: Any) -> Any:
        """The action of a program that takes `obs` into this character's memory, and records nothing."""
        self._require_open()
        self._enter()
        self._game.run(program, obs, mask)
        self._leave()
        self.moves += 1
        return self._game.read_action()

    def _enter(self) -> None:
        """Put this character's place in its episode, and its memory, where the compiled code looks."""
        for shared, own in zip(self._game.life_arrays, self._stream, strict=True):
            shared[...] = own

    def _leave(self) -> None:
        self._stream = [shared.copy() for shared in self._game.life_arrays]

    def _require_open(self) -> None:
        if self.ended:
            raise UsageError("This episode has ended; start another with agent.episode().")


class Performance(Episode):
    """An episode that acts as `policy` does, with a memory of its own, and teaches the agent nothing."""

    learns = False

    def __init__(self, game: Game, temperature: float) -> None:
        super().__init__(game)
        self._temperature = temperature

    def act(self, obs: Any, mask: Any = None) -> Any:
        """The best action for this character, given all that it has seen."""
        game = self._game
        with self._lock:
            game.temperature.data[...] = self._temperature
            return self._perform(("sample" if self._temperature else "best") + game.suffix, obs, mask)

    def scores(self, obs: Any, mask: Any = None) -> Array:
        """As the agent's `scores`, for the observation that this character will act on next. Its memory stays."""
        with self._lock:
            self._enter()
            return self._game.rated(f"rate{self._game.suffix}", obs, mask)

    def activations(self, obs: Any) -> list[Array]:
        """As the agent's `activations`, for the observation that this character will act on next."""
        with self._lock:
            self._enter()
            return self._game.activations(obs, self._game.life.memory)
