"""The game's loop. All that it has to do with learning is in `opponent.py`."""

import math
from pathlib import Path

import pygame

from pocketdemos.duel.opponent import default_memory, fight, newcomer, recall
from pocketdemos.duel.players import scripted
from pocketdemos.duel.rules import Duel
from pocketdemos.duel.view import SIZE, View
from pocketdemos.recording import Recorder
from pocketdemos.screen import has_display, open_window, wants_to_quit, window_canvas
from pocketrl.agent import Agent
from pocketrl.files.atomic import writable

STRIKES = {pygame.K_UP: 0, pygame.K_RIGHT: 1, pygame.K_DOWN: 2, pygame.K_w: 0, pygame.K_d: 1, pygame.K_s: 2}


def play(agent: Agent, memory: Path, seconds: float = math.inf) -> Agent:
    """Run the game in the open window until it is closed. Returns the opponent, which is saved in `memory`."""
    duel = Duel()
    view = View(duel, agent)
    view.draw(window_canvas(SIZE))
    pygame.display.flip()
    agent.compile()
    clock = pygame.time.Clock()
    try:
        while seconds > 0:
            for event in pygame.event.get():
                key = event.key if event.type == pygame.KEYDOWN else None
                if wants_to_quit(event):
                    return agent
                if key in STRIKES and view.ready:
                    fight(agent, duel, STRIKES[key])
                    view.exchanged()
                    if duel.over:
                        agent.save(memory)
                elif key == pygame.K_TAB:
                    view.peeking = not view.peeking
                elif key == pygame.K_f and view.confirm_forgetting():
                    agent, duel = newcomer(agent.seed + 1), Duel()
                    view = View(duel, agent)
            elapsed = clock.tick(60) / 1000
            seconds -= elapsed
            view.advance(elapsed)
            view.draw(window_canvas(SIZE))
            pygame.display.flip()
        return agent
    finally:
        agent.save(memory)


def film(recorder: Recorder, seed: int, seconds: float) -> None:
    """Record a scripted player against a new opponent. It needs no display, and leaves the saved opponent alone."""
    agent, duel, player = newcomer(seed), Duel(), scripted("sweeps down", seed)
    view, surface = View(duel, agent, name="Scripted player"), pygame.Surface(SIZE)
    for frame in recorder.frames(seconds):
        if frame % 4 == 3 and view.ready:
            fight(agent, duel, player(duel.situation))
            view.exchanged()
        view.advance(1 / recorder.fps)
        view.draw(window_canvas(SIZE, surface))
        recorder.add(surface)
    recorder.save()


def main(
    *,
    seed: int | None = None,
    forget: bool = False,
    memory: Path | None = None,
    record: Path | None = None,
    seconds: float | None = None,
) -> None:
    """Play against the opponent kept in `memory`, or a new one from `seed` if there is none or it is to `forget`.

    With `record`, write a GIF of a scripted player's game instead.
    """
    if record is not None:
        film(recorder := Recorder(record), seed or 0, seconds or 30)
        print(f"Recorded a scripted player's duel in {record}{recorder.note}.")
        return
    if not has_display():
        raise ValueError("The duel is played in a window, and there is no display. --record duel.gif films a game.")
    path = writable(memory or default_memory())
    try:
        known = recall(path) if path.exists() and (memory is not None or not forget) else None
    except ValueError as error:
        raise ValueError(f"{error} {'Choose another --memory.' if memory else '--forget starts afresh.'}") from None
    with open_window("pocketrl duel", SIZE):
        agent = play(newcomer(seed) if forget or known is None else known, path, seconds or math.inf)
    print(f"The opponent has studied {agent.steps // 3:,} of your strikes. It is kept in {path}; --forget clears it.")
