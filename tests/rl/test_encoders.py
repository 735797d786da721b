"""Images, boards, sets and text among the observations."""

import numpy as np
import pytest
from gymnasium import spaces

import pocketrl
from pocketrl import DQN, PPO, UsageError
from pocketrl.spaces.images import as_image

TWO = spaces.Discrete(2)
BULLETS = spaces.Dict(me=spaces.Box(-1, 1, (1,)), bullets=spaces.Sequence(spaces.Box(-1, 1, (2,))))


@pytest.mark.parametrize(
    ("space", "sides", "channels"),
    [
        (spaces.Box(0, 255, (48, 64, 3), np.uint8), (48, 64), 3),
        (spaces.Box(0, 255, (3, 48, 64), np.uint8), (48, 64), 3),
        (spaces.Box(0, 255, (4, 84, 84, 3), np.uint8), (84, 84), 12),
        (spaces.Box(0, 1, (10, 10, 12), bool), (10, 10), 12),
        (spaces.Box(0, 1, (20, 8, 8)), (8, 8), 20),
        (spaces.MultiBinary((6, 7)), (6, 7), 1),
        (spaces.Box(-1, 1, (30, 4)), None, None),
        (spaces.Box(0, 1, (12, 6, 7)), (6, 7), 12),
        (spaces.Box(0, 1, (6, 7, 12)), (6, 7), 12),
        (spaces.Box(0, np.inf, (48, 64)), (48, 64), 1),
        (spaces.Box(-np.inf, np.inf, (8, 8)), None, None),
        (spaces.Box(-1000, 1000, (4, 5, 5)), None, None),
        (spaces.Box(0, np.tile(np.arange(1, 7, dtype=np.float32), (6, 1))), None, None),
    ],
)
def test_images_are_told_from_tables(space, sides, channels):
    image = as_image(space)
    assert (image and (image.sides, image.pixel.shape[0])) == (sides and (sides, channels))


def test_channels_first_and_last_are_the_same_to_the_agent(eager):
    picture = np.random.default_rng(0).integers(0, 256, (18, 20, 3), np.uint8)
    last, first = (DQN(spaces.Box(0, 255, x.shape, np.uint8), TWO) for x in (picture, picture.transpose(2, 0, 1)))
    assert last.scores(picture).tolist() == first.scores(picture.transpose(2, 0, 1)).tolist()


@pytest.mark.parametrize("side", [7, 15, 42, 131])
def test_no_corner_is_out_of_sight(eager, side):
    agent, pictures = DQN(spaces.Box(0, 1, (side, side)), TWO), np.ones((5, side, side), np.float32)
    pictures[[1, 2, 3, 4], [0, 0, -1, -1], [0, -1, 0, -1]] = 0
    plain, *marked = agent.batch_scores(pictures)
    assert all((scores != plain).any() for scores in marked)


@pytest.mark.parametrize("agent_name", ["dqn", "ppo"])
def test_a_picture_is_learned_together_with_what_lies_beside_it(tiny, agent_name, tmp_path):
    space = spaces.Dict(eye=spaces.Box(0, 255, (16, 16, 2), np.uint8), flip=spaces.Box(0, 1), mission=spaces.Text(9))
    shown = [{"eye": np.zeros((16, 16, 2), np.uint8), "flip": np.float32([i // 2]), "mission": "go"} for i in range(4)]
    for i, obs in enumerate(shown):
        obs["eye"][3:6, 3:6, i % 2] = 200
    env = tiny.Bandit(space, TWO, shown, lambda i, action: float(action == i % 2 ^ i // 2))
    with pytest.warns(UserWarning, match=r"obs\['mission'\]") as notices:
        agent = tiny.small_for(agent_name, env, channels=(4,), lr=5e-3)
        agent.train(env, steps=3000)
        agent.save(tmp_path / "agent")
        loaded = pocketrl.load(tmp_path / "agent")
    assert len(notices) == 1
    assert agent.batch_policy(shown).tolist() == [0, 1, 1, 0]
    assert tiny.differences(agent, loaded) == []


def test_a_set_has_no_order_and_a_stated_length(eager):
    agent, bullets = PPO(BULLETS, TWO, max_items=3), np.float32([[0.1, 0.2], [-0.5, 0.9], [0.7, 0]])
    seen = [{"me": [0.3], "bullets": tuple(each)} for each in (bullets, bullets[::-1], bullets[:2], ())]
    forward, backward, fewer, none = agent.values(seen)
    assert forward == pytest.approx(backward, abs=1e-6) and len({forward, fewer, none}) == 3
    assert agent.values(seen[2:3]) == pytest.approx(fewer, abs=1e-6)
    with pytest.raises(UsageError, match="4 items, and max_items is 3"):
        agent.policy({"me": [0], "bullets": [[0, 0]] * 4})
    with pytest.raises(UsageError, match=r"\['bullets'\] number 0 of item 1 is nan"):
        agent.policy({"me": [0], "bullets": [[0, 0], [np.nan, 0]]})


def test_whether_a_bullet_is_near_is_learned(tiny):
    rng = np.random.default_rng(0)
    shown = [
        {"me": np.float32([rng.choice([-0.6, 0.6])]), "bullets": tuple(rng.choice([-0.6, 0.6], (rng.integers(4), 2)))}
        for _ in range(200)
    ]
    danger = [int(any(x * obs["me"][0] > 0 for x, _ in obs["bullets"])) for obs in shown]
    env = tiny.Bandit(BULLETS, TWO, shown[:150], lambda i, action: float(action == danger[i]))
    agent = tiny.small_for("dqn", env, max_items=4, lr=3e-3)
    agent.train(env, steps=3000)
    assert agent.batch_policy(shown[150:]).tolist() == danger[150:]
