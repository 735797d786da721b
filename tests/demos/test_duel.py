import pygame
import pytest
from PIL import Image

import pocketrl
from pocketdemos.duel import main, play
from pocketdemos.duel.habits import read_habits
from pocketdemos.duel.opponent import fight, newcomer, recall
from pocketdemos.duel.players import HABITS, parry_rate, scripted, sparred
from pocketdemos.duel.rules import Duel

UP, RIGHT, DOWN = pygame.K_UP, pygame.K_RIGHT, pygame.K_DOWN


@pytest.mark.parametrize("seed", range(3))
def test_it_does_best_against_the_player_that_it_learned_from(seed):
    trained = {habit: sparred(newcomer(seed), scripted(habit, seed), 600) for habit in HABITS}
    for habit, own in trained.items():
        rate, others = (
            parry_rate(own, habit),
            [parry_rate(agent, habit) for agent in trained.values() if agent is not own],
        )
        assert rate > 0.7  # the player's whims allow 0.8
        assert rate > max(others) + 0.15
        assert rate > sum(parry_rate(newcomer(fresh), habit, 100) for fresh in range(5)) / 5 + 0.2


def test_it_follows_a_player_who_changes():
    agent = sparred(newcomer(0), scripted("sweeps down", 0), 1000)
    assert parry_rate(agent, "sweeps up") < 0.2
    assert parry_rate(sparred(agent, scripted("sweeps up", 0), 400), "sweeps up") > 0.7


def test_it_cannot_see_the_strike_that_it_guards_against():
    agent, duel, player, parries = newcomer(0), Duel(), scripted("favours low", 0, whim=1), 0
    for _ in range(2000):
        fight(agent, duel, player(duel.situation))
        parries += duel.parries[-1]
    assert parries / 2000 == pytest.approx(1 / 3, abs=0.035)
    assert read_habits(agent).notes == []


@pytest.mark.parametrize(
    ("habit", "notes"),
    [
        ("favours low", {"You favour low"}),
        ("sweeps down", {"After high, you go middle", "After middle, you go low", "After low, you go high"}),
    ],
)
def test_it_says_what_it_has_picked_up(habit, notes):
    assert read_habits(newcomer(0)).notes == []
    assert {text for text, _ in read_habits(sparred(newcomer(0), scripted(habit, 0), 200)).notes} == notes


def test_hits_and_parries_move_the_fight_until_someone_falls():
    duel = Duel()
    for _ in range(8):
        duel.exchange(0, 1)
    assert (duel.over, duel.wins, duel.streak) == (True, 1, 8)
    for _ in range(4):
        duel.exchange(2, 2)
    assert (duel.position, duel.wins, duel.losses) == (-8, 1, 1)


@pytest.fixture
def game(monkeypatch, tmp_path):
    """Play the given keys in the real loop, close the window, and return how many strikes are remembered."""
    memory, compile_agent = tmp_path / "data" / "duel.safetensors", pocketrl.DQN.compile
    monkeypatch.setattr(play, "has_display", lambda: True)
    monkeypatch.setattr(play, "default_memory", lambda: memory)

    def run(*keys, **options):
        def compile_and_type(agent):
            compile_agent(agent)
            for key in keys:
                pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))

        monkeypatch.setattr(pocketrl.DQN, "compile", compile_and_type)
        main(seed=0, **{"seconds": 0.01} | options)
        return recall(memory).steps // 3

    run.memory = memory
    return run


def test_it_remembers_the_player_until_told_to_forget(game):
    assert game(UP, pygame.K_x, pygame.K_TAB, DOWN) == 2
    assert game(RIGHT, pygame.K_ESCAPE, UP, seconds=None) == 3
    assert game(pygame.K_f, UP) == 4
    assert game(pygame.K_f, pygame.K_f, UP) == 1
    assert game(forget=True) == 0
    assert not pygame.display.get_init()


def test_strikes_wait_while_someone_falls(game):
    assert 4 <= game(*[UP] * 100) < 100


def test_a_damaged_memory_is_reported_and_can_be_replaced(game):
    game(UP)
    game.memory.write_bytes(game.memory.read_bytes()[:100])
    with pytest.raises(ValueError, match="--forget starts afresh"):
        game()
    assert game(UP, forget=True) == 1


def test_another_agents_file_is_never_overwritten(game, tmp_path):
    other = tmp_path / "cartpole.safetensors"
    pocketrl.DQN.for_env("cartpole").save(other)
    before = other.read_bytes()
    with pytest.raises(ValueError, match="another game"):
        game(memory=other, forget=True)
    assert other.read_bytes() == before


def test_with_no_display_it_can_only_record(tmp_path):
    memory = tmp_path / "duel.safetensors"
    with pytest.raises(ValueError, match="--record"):
        main(memory=memory)
    main(memory=memory, record=tmp_path / "duel.gif", seconds=0.5)
    with Image.open(tmp_path / "duel.gif") as film:
        assert film.n_frames == 6
    assert not memory.exists()
