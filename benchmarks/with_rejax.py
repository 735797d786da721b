"""The work, done by rejax. Runs in the peers' virtual environment."""

import time

import jax
import rejax
from work import GYMNASIUM_IDS, TRAINING, seconds, serve


def train(name, seed):
    row = TRAINING[name]
    options = {"agent_kwargs": {"activation": row["activation"]}}
    if row["agent"] == "ppo":
        options |= {"num_steps": row["rollout"], "num_epochs": row["epochs"], "ent_coef": 0.0}
        options["num_minibatches"] = row["envs"] * row["rollout"] // row["batch"]
    else:
        options |= {"batch_size": row["batch"], "fill_buffer": row["warmup"], "buffer_size": row["steps"]}
    if row["agent"] == "dqn":
        options |= {"ddqn": False, "target_update_freq": row["target_every"], "polyak": 0.0}
        options["exploration_fraction"] = row["explore_steps"] / row["steps"]
    if row["agent"] == "sac":
        options["polyak"] = 1 - row["tau"]
    algorithm = getattr(rejax, row["agent"].upper()).create(
        env=GYMNASIUM_IDS[row["world"]],
        total_timesteps=row["steps"],
        eval_freq=row["steps"],
        skip_initial_evaluation=True,
        num_envs=row["envs"],
        learning_rate=row["lr"],
        gamma=row["gamma"],
        **options,
    )
    key, start = jax.random.PRNGKey(int(seed)), time.perf_counter()
    run = jax.jit(algorithm.replace(eval_callback=lambda *_: ()).train).lower(key).compile()
    compiling, results = time.perf_counter() - start, []
    training = seconds(lambda: results.append(jax.block_until_ready(run(key))))
    _, returns = algorithm.eval_callback(algorithm, results[0][0], key)
    return {"compile": compiling, "step": training / row["steps"], "return": float(returns.mean())}


if __name__ == "__main__":
    serve({"train": train})
