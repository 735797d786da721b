"""The weights behind `policy`: averaged, held through a slump, and let go in the end."""

import pytest

from pocketautograd import Tensor, nn
from pocketrl.keeper import TRIAL_EPISODES, Brain, Keeper


class Story:
    """A brain of one weight, whose training is told rather than run."""

    def __init__(self):
        self.brain = Brain(nn.Linear(1, 1, bias=False), 1)
        self.keeper = Keeper(self.brain, 1)

    def trial(self, weight, score, steps, spread=0.0):
        self.brain.network.weight.assign(weight)
        self.keeper.follow(Tensor(0))  # the average of one update is that update
        for episode in range(TRIAL_EPISODES):
            self.keeper.score(Tensor(score + spread * (-1) ** episode), Tensor(steps))
        self.keeper.follow(Tensor(0))
        return round(self.keeper.shipped.network.weight.item(), 5)


def test_a_collapse_is_ridden_out_and_a_recovery_is_taken():
    story = Story()
    assert story.trial(1, 500.0, 10_000) == 1
    assert story.trial(2, 20.0, 11_000) == 1
    assert story.trial(3, 500.0, 12_000) == 3


def test_a_drop_within_the_noise_is_no_slump():
    story = Story()
    story.trial(1, 100.0, 10_000, spread=30)
    assert story.trial(2, 95.0, 11_000, spread=30) == 2


def test_the_best_expires_as_the_world_may_have_changed():
    story = Story()
    story.trial(1, 500.0, 10_000)
    assert story.trial(2, 20.0, 14_000) == 1
    assert story.trial(3, 20.0, 20_000) == 3


def test_an_agent_is_lost_only_after_long_doing_little_better_than_at_first():
    story = Story()
    story.trial(1, 0.0, 1000)
    story.trial(2, 100.0, 40_000)
    for score, steps, lost in [
        (10.0, 45_000, False),
        (50.0, 55_000, False),
        (10.0, 65_000, False),
        (10.0, 75_000, True),
    ]:
        assert story.trial(3, score, steps) == 2
        assert story.keeper.lost.item() == lost


def test_jitter_is_averaged_away():
    story = Story()
    for update in range(1000):
        story.brain.network.weight.assign(5 + (-1) ** update)
        story.keeper.follow(Tensor(update))
    assert story.keeper.shipped.network.weight.item() == pytest.approx(5, abs=0.05)


def test_scores_from_another_world_are_forgotten(tiny, eager):
    agent = tiny.small("dqn", warmup=1000)
    agent.train(tiny.Still(pay=5.0), steps=200)
    assert agent.keeper.best_score.mean.item() == 25
    agent.train(tiny.Still(pay=1.0), steps=45)
    assert (agent.keeper.best_score.mean.item(), agent.keeper.slump.item()) == (5, False)
