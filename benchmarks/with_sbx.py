"""The work, done by SBX, which is Stable-Baselines3 on JAX. Runs in the peers' virtual environment."""

from sbx import SAC
from work import HOPPER, seconds, serve


def hopper():
    options = {"learning_rate": HOPPER["lr"], "batch_size": HOPPER["batch"], "learning_starts": HOPPER["warmup"]}
    options |= {"tau": HOPPER["tau"], "policy_kwargs": {"net_arch": [HOPPER["width"]] * 2}}
    model, steps = SAC("MlpPolicy", HOPPER["world"], seed=0, **options), HOPPER["steps"] // 3
    model.learn(HOPPER["warmup"] + 100)
    return {"step": seconds(lambda: model.learn(steps, reset_num_timesteps=False)) / steps}


if __name__ == "__main__":
    serve({"hopper": hopper})
