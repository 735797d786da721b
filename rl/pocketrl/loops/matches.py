"""Self-play in a game that owns its loop: each match is one episode for each seat."""

from functools import partial
from typing import Any

import numpy as np

from pocketautograd import when, zeros
from pocketrl import limits
from pocketrl.experience.transitions import counter
from pocketrl.loops.episodes import Episode
from pocketrl.loops.game import Game
from pocketrl.loops.pool import Pool

MOST_SEATS = 1024


class Matches:
    """Holds an agent's `pool`, once it has played a game of several seats. Any number of matches may be open."""

    def __init__(self, game: Game) -> None:
        self.game, self._returns = game, zeros(MOST_SEATS, np.float64)
        self._seats, self._hero, self.rival, self._moves = (counter() for _ in range(4))
        self.pool: Pool | None = None

    def opened_pool(self) -> Pool:
        """The pool, which may be new."""
        if self.pool is None:
            self.pool = pool = Pool(self.game.learner)
            score = partial(pool.score, self._hero, self.rival, self._returns, self._moves)
            self.game.programs.add(deal=partial(self._deal, pool), score=score, rival=partial(self._play, pool))
        return self.pool

    def is_cooperative(self) -> bool:
        """Whether the seats are known not to be opponents."""
        told = self.game.learner.settings.competitive
        return self.pool is not None and self.pool.rivalry.verdict.data.item() < 0 if told is None else not told

    def rating(self) -> float | None:
        """The policy's Elo rating, once it has played against its pool."""
        rated = self.pool is not None and self.pool.rated.data and not self.is_cooperative()
        return self.pool.rating.data.item() if self.pool is not None and rated else None

    def start(self, seats: int) -> list[Episode]:
        """An episode for each seat. Once all have ended, their returns decide the match."""
        limits.require(seats, MOST_SEATS, "The game has {} seats", "use fewer")
        self.opened_pool()
        self._seats.data[...] = seats
        self.game.programs["deal"]()
        hero, rival, ended = self._hero.data.item(), self.rival.data.item(), dict[int, tuple[float, int]]()

        def finish(seat: int, total: float, moves: int) -> None:
            ended[seat] = total, moves
            if len(ended) == seats:
                returns, lengths = zip(*map(ended.__getitem__, range(seats)), strict=True)
                self._hero.data[...], self.rival.data[...], self._moves.data[...] = hero, rival, sum(lengths)
                self._returns.data[:seats], self._returns.data[seats:] = returns, np.nan
                self.game.programs["score"]()

        lives = [Episode(self.game) if hero in (seat, -1) else Rival(self, rival) for seat in range(seats)]
        for seat, life in enumerate(lives):
            life.on_end = partial(finish, seat)
        return lives

    def _deal(self, pool: Pool) -> None:
        self._hero.assign(pool.deal(self._seats))
        when(self._hero >= 0, lambda: self.rival.assign(pool.draw()))

    def _play(self, pool: Pool) -> None:
        game = self.game
        action, remembered = pool.play(self.rival, game.start.obs, game.start.mask, game.life.memory)
        game.action.assign(action)
        if game.life.memory is not None:
            game.life.memory.assign(remembered)


class Rival(Episode):
    """A seat that a snapshot plays. It teaches the agent nothing."""

    learns = False

    def __init__(self, matches: Matches, slot: int) -> None:
        super().__init__(matches.game)
        self._rival, self._slot = matches.rival.data, slot

    def act(self, obs: Any, mask: Any = None) -> Any:
        with self._lock:
            self._rival[...] = self._slot
            return self._perform("rival", obs, mask)
