"""TD3 (Fujimoto, van Hoof and Meger, 2018), as an algorithm of your own.

python td3.py
pocketrl train pendulum --agent td3:TD3 --policy-delay 3 --out td3.safetensors
pocketrl export td3.safetensors --agent td3:TD3 --out brain.c --learner
"""

from dataclasses import dataclass

import pocketrl
from pocketautograd import concatenate, minimum, nn, no_grad, when
from pocketrl.algorithms import Gaussian, OffPolicy, ReplaySettings


@dataclass(frozen=True)
class TD3Settings(ReplaySettings):
    batch_size: int = 128
    tau: float = 0.02
    policy_delay: int = 2
    explore_noise: float = 0.2  # actions run from -1 to 1
    target_noise: float = 0.2
    noise_clip: float = 0.5


class TD3Algorithm(OffPolicy):
    Settings = TD3Settings
    accepts = ("Box",)
    default_steps = 20_000

    def build(self):
        size = self.actions.outputs
        self.network = self.make_network(self.inputs, size, output_gain=0.1)
        self.critics = [self.make_network(self.inputs + size, 1) for _ in range(2)]
        self.target_actor, self.target_critics = self.make_target(self.network), self.make_target(self.critics)
        self.actor_optimizer = self.make_optimizer(self.network.parameters())
        self.critic_optimizer = self.make_optimizer(p for critic in self.critics for p in critic.parameters())

    def distribution(self, obs, mask):
        return Gaussian(self.network(obs).tanh(), self.settings.explore_noise)

    def q(self, critic, obs, action):
        return critic(concatenate([obs, action], axis=1)).squeeze(1)

    def update(self, batch):
        settings = self.settings
        with no_grad():
            noise = self.rng.normal(batch.action.shape, std=settings.target_noise)
            action = self.target_actor(batch.next_obs).tanh() + noise.clip(-settings.noise_clip, settings.noise_clip)
            following = minimum(*(self.q(critic, batch.next_obs, action.clip(-1, 1)) for critic in self.target_critics))
            target = batch.reward + batch.discount * following
        loss = sum(nn.mse(self.q(critic, batch.obs, batch.action), target) for critic in self.critics)
        self.gradient_step(loss, self.critic_optimizer)

        def update_actor():
            value = self.q(self.critics[0], batch.obs, self.network(batch.obs).tanh())
            self.gradient_step(-value.mean(), self.actor_optimizer)
            self.sync_targets(settings.tau)

        when(self.updates % settings.policy_delay == 0, update_actor)
        return loss


class TD3(pocketrl.Agent):
    algorithm = TD3Algorithm


if __name__ == "__main__":
    agent = TD3.for_env("pendulum")
    agent.train(progress=True)
    print(agent.evaluate())
