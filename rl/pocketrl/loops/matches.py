"""Self-play in a game that owns its loop: each match is one episode for each seat."""

from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from pocketautograd import when, zeros
from pocketrl.experience.transitions import counter
from pocketrl.loops.episodes import Episode
from pocketrl.loops.game import Game
from pocketrl.loops.pool import Pool


class Matches:
    """Holds an agent's `pool`, once it has played a game of several seats. Any number of matches may be open."""

    def __init__(self, game: Game) -> None:
        self.game, self._returns = game, zeros(2, np.float64)
        self._seats, self._hero, self.rival = counter(), counter(), counter()
        self.pool: Pool | None = None

    def opened_pool(self) -> Pool:
        """The pool, which may be new."""
        if self.pool is None:
            self.pool = pool = Pool(self.game.learner)
            score = partial(pool.score, self._hero, self.rival, self._returns)
            self.game.programs.add(deal=partial(self._deal, pool), score=score, rival=partial(self._play, pool))
        return self.pool

    def is_cooperative(self) -> bool:
        """Whether the seats are known not to be opponents."""
        told = self.game.learner.settings.competitive
        return self.pool is not None and self.pool.rivalry.data.item() < 0 if told is None else not told

    def rating(self) -> float | None:
        """The policy's Elo rating, once it has played against its pool."""
        return self.pool.rating.data.item() if self.pool is not None and self.pool.rated.data else None

    def start(self, seats: int) -> list[Episode]:
        """An episode for each seat. Once all have ended, their returns decide the match."""
        self.opened_pool()
        self._seats.data[...] = seats
        self.game.programs["deal"]()
        hero, rival, returns = self._hero.data.item(), self.rival.data.item(), dict[int, float]()

        def finish(seat: int, total: float) -> None:
            returns[seat] = total
            if len(returns) == seats:
                self._hero.data[...], self.rival.data[...] = hero, rival
                self._returns.data[...] = returns.pop(max(hero, 0)), fmean(returns.values())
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
