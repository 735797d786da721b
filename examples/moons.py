"""Tell two interleaved half-moons apart with a network of single numbers: `python examples/moons.py`."""

import math
import random

from pocketautograd.scalar import MLP, SGD, hinge

STEPS, BATCH = 200, 16


def moons(count, rng):
    """Noisy points, each with the label of its moon, -1 or +1."""
    samples = []
    for _ in range(count):
        angle, label = rng.uniform(0, math.pi), rng.choice([-1, 1])
        x, y = label * (0.5 - math.cos(angle)), label * (0.25 - math.sin(angle))
        samples.append(([rng.gauss(x, 0.1), rng.gauss(y, 0.1)], label))
    return samples


def accuracy(model, samples):
    return sum((model(point) > 0) == (label > 0) for point, label in samples) / len(samples)


def train(samples, rng):
    model = MLP(2, [8, 8, 1], "tanh", seed=rng.randrange(2**32))
    optimizer = SGD(model.parameters(), momentum=0.9)
    for step in range(STEPS):
        points, labels = zip(*rng.sample(samples, BATCH), strict=True)
        loss = hinge([model(point) for point in points], labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.lr = 0.1 * (1 - step / STEPS)
        optimizer.step()
        if step % 40 == 0:
            print(f"step {step:3}  loss {loss.data:.3f}")
    return model


def picture(model, samples, columns=60, rows=18):
    """The samples as o and x, over dots where the network says x."""
    grid = [
        ["." if model([4 * (c + 0.5) / columns - 2, 1.2 - 2.4 * (r + 0.5) / rows]) > 0 else " " for c in range(columns)]
        for r in range(rows)
    ]
    for (x, y), label in samples:
        if abs(x) < 2 and abs(y) < 1.2:
            grid[int((1.2 - y) / 2.4 * rows)][int((x + 2) / 4 * columns)] = "x" if label > 0 else "o"
    return "\n".join("".join(row) for row in grid)


def main(seed=0):
    rng = random.Random(seed)
    samples, fresh = moons(200, rng), moons(200, rng)
    model = train(samples, rng)
    print(picture(model, fresh))
    print(f"accuracy on fresh points: {accuracy(model, fresh):.1%}")


if __name__ == "__main__":
    main()
