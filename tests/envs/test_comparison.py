"""`check_simulator` against a Python game: true rewrites pass, and planted mistakes are named."""

import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from pocketautograd import arange, zeros
from pocketenvs import CartPole, ConnectFour, Pendulum, Simulator, SimulatorError, check_simulator, checker


@pytest.fixture(autouse=True)
def only_the_comparison(monkeypatch):
    monkeypatch.setattr(checker, "_check_play", lambda *_: None)


class MineGame(gymnasium.Env):
    """Walk a tunnel with 30 moves of fuel. Gold moves when it is taken, and one rest in 100 finds a gem."""

    observation_space = spaces.Dict(place=spaces.Discrete(7), gold=spaces.Box(-7, 7, (1,)))
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.fuel, self.gold = 3, 30, self.np_random.integers(7)
        return self.show()

    def step(self, action):
        self.place, self.fuel = min(max(self.place + action, 0), 6), self.fuel - abs(action)
        reward = (self.place == self.gold) + 5.0 * (action == 0 and self.np_random.random() < 0.01)
        self.gold = self.np_random.integers(7) if self.place == self.gold else self.gold
        obs, info = self.show()
        return obs, reward, self.fuel == 0, False, info

    def show(self):
        noisy = np.float32([self.gold - self.place + self.np_random.uniform(-0.1, 0.1)])
        return {"place": self.place, "gold": noisy}, {"action_mask": np.int8([self.place > 0, 1, 1])}


class Mine(Simulator):
    observation_space, action_space = MineGame.observation_space, MineGame.action_space

    def __init__(self, mistake=None):
        self.mistake = mistake

    def reset(self, rng, n):
        start = zeros(n, np.int64)
        fuel = start + (29 if self.mistake == "start" else 30)
        return {"place": start + 3, "fuel": fuel, "gold": rng.integers(7, n), "owed": zeros(n)}

    def step(self, state, action, rng):
        mistake, n = self.mistake, len(action)
        place = np.clip(state["place"] + action, 0, 5 if mistake == "bound" else 6)
        fuel, found = state["fuel"] - abs(action), place == state["gold"]
        reward = found + 5.0 * ((action == 0) & (rng.uniform(n) < 0.01))
        gold = np.where(found, rng.integers(6 if mistake == "spawn" else 7, n), state["gold"])
        after = {"place": place, "fuel": fuel, "gold": gold, "owed": reward}
        return after, state["owed"] if mistake == "late" else reward, fuel == (-1 if mistake == "ending" else 0)

    def observe(self, state, rng):
        offset = (state["gold"] - state["place"]) * (-1 if self.mistake == "sign" else 1)
        return {"place": state["place"], "gold": (offset + rng.uniform(len(offset), -0.1, 0.1))[:, None]}

    def mask(self, state):
        return (arange(3) > 0) | (state["place"][:, None] > (self.mistake == "mask"))


def check_mine(world, steps=400, **options):
    def state_of(game):
        return {name: getattr(game.unwrapped, name) for name in ("place", "fuel", "gold")}

    check_simulator(world, steps, **{"against": MineGame(), "state_of": state_of, **options})


def test_a_game_with_rare_chance_and_noise_passes():
    check_mine(Mine(), 200)
    game = gymnasium.wrappers.RecordEpisodeStatistics(MineGame())
    check_mine(Mine(), 300, against=game, policy=lambda obs, mask: 0)
    assert game.episode_returns >= 5  # it found a gem


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            "bound",
            r"at step \d+ from reset\(seed=\d\), after the action 1: state\['place'\] is 5 in the world, and 6 in",
        ),
        ("sign", r"observation\['gold'\]\[0\] is between -\S+ and -\S+ in the world, and \d"),
        ("late", r"reward is 0.0 in the world, and 1.0 in the game"),
        ("ending", r"terminated is False in the world, and True in the game.\nThe state before.*\n.*\nfuel = 1\n"),
        ("mask", r"mask\[0\] is False in the world, and True in the game"),
        ("start", r"after reset\(seed=0\): state\['fuel'\] is 29 in the world, and 30 in the game"),
        ("spawn", r"state\['gold'\] is between 0 and 5 in the world, and 6 in the game"),
    ],
)
def test_a_planted_mistake_is_named(mistake, message):
    with pytest.raises(SimulatorError, match=message):
        check_mine(Mine(mistake), None)


@pytest.mark.parametrize(("mistake", "part"), [("start", "reset"), ("sign", "observation['gold']"), ("mask", "mask")])
def test_a_part_can_be_ignored(mistake, part):
    check_mine(Mine(mistake), 60, ignore=[part])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": ["rewards"]}, "Did you mean 'reward'"),
        ({"state_of": lambda game: {"oil": 1}}, "'oil', but the state has"),
        ({"state_of": lambda game: {"fuel": [1]}}, r"shape \(1,\); one copy's is \(\)"),
        ({"state_of": None}, "pass state_of="),
    ],
)
def test_a_wrong_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        check_mine(Mine(), **options)


def test_a_game_of_another_kind_is_named():
    with pytest.raises(SimulatorError, match=r"action_space is Discrete\(2\), but the game's is Discrete\(3"):
        check_simulator(CartPole(), against=MineGame())
    with pytest.raises(SimulatorError, match="max_steps is 500, but the game's is 20"):
        check_simulator(CartPole(), against=gymnasium.make("CartPole-v1", max_episode_steps=20))
    with pytest.raises(TypeError, match="not 'CartPole-v1'"):
        check_simulator(CartPole(), against="CartPole-v1")
    with pytest.raises(TypeError, match="against="):
        check_simulator(CartPole(), state_of=vars)


@pytest.mark.parametrize(
    ("world", "name", "variables"),
    [(CartPole, "CartPole-v1", ["x", "speed", "angle", "spin"]), (Pendulum, "Pendulum-v1", ["angle", "spin"])],
)
def test_the_physics_are_gymnasiums(world, name, variables):
    def state_of(game):
        return dict(zip(variables, game.unwrapped.state, strict=True))

    check_simulator(world(), 220, against=gymnasium.make(name), state_of=state_of)
    with pytest.raises(SimulatorError, match=r"at step 1 .*state\['(speed|spin|angle)'\]"):
        check_simulator(world(length=0.55), against=gymnasium.make(name), state_of=state_of)


def test_the_benchmarks_arena_is_its_game():
    """Its bullets start equally far away, so rounding decides which are nearest."""
    arena = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "rewrite.py"))
    check_simulator(arena["Arena"](), 150, against=arena["ArenaGame"](), state_of=arena["state_of"])


class LosersWin(ConnectFour):
    def step(self, state, action, rng):
        state, reward, ended = super().step(state, action, rng)
        return state, -reward, ended


class SecondStarts(ConnectFour):
    def turn(self, state):
        return 1 - super().turn(state)


def test_connect_four_is_pettingzoos():
    game = pytest.importorskip("pettingzoo.classic.connect_four.connect_four").env
    check_simulator(ConnectFour(), 200, against=game())
    with pytest.raises(SimulatorError, match=r"of seat \d: seat \d's reward is -?1.0 in the world, and -?1.0 in"):
        check_simulator(LosersWin(), against=game())
    with pytest.raises(SimulatorError, match="turn is 1 in the world, and 0 in the game"):
        check_simulator(SecondStarts(), against=game())


class RockPaperScissors(Simulator):
    observation_space, action_space, seats, max_steps = spaces.Discrete(4), spaces.Discrete(3), 2, 5

    def reset(self, rng, n):
        return {"moves": zeros((n, 2), np.int64) + 3}

    def step(self, state, action, rng):
        return {"moves": action}, (action - np.flip(action, 1) + 1) % 3 - 1, zeros(len(action), bool)

    def observe(self, state, rng):
        return np.flip(state["moves"], 1)


@pytest.mark.parametrize("form", ["parallel", "in turns"])
def test_seats_that_move_at_once(form):
    conversions = pytest.importorskip("pettingzoo.utils.conversions")
    game = pytest.importorskip("pettingzoo.classic.rps.rps").parallel_env(max_cycles=5)
    game = game if form == "parallel" else conversions.parallel_to_aec(game)
    check_simulator(world := RockPaperScissors(), 30, against=game)
    world.max_steps = 6
    with pytest.raises(SimulatorError, match=r"step 5 .*action \[\d, \d\]: truncated is False in the world"):
        check_simulator(world, against=game)


def test_a_games_masks_may_be_an_attribute():
    game = gymnasium.make("CartPole-v1")
    game.unwrapped.action_masks = np.array([True, False])
    with pytest.raises(SimulatorError, match=r"mask\[1\] is True in the world"):
        check_simulator(CartPole(), against=game, ignore=["observation"])
