"""Tune a robot arm's controller by backpropagating through its simulation: `python examples/robot_arm.py`.

There is no network. The parameters are four gains: a gravity feedforward and P, I and D.
"""

import numpy as np

from pocketautograd import Tensor, no_grad, optim, stack

MASS, LENGTH, GRAVITY = 2.0, 0.5, 9.81  # kg and m of a uniform rod that turns about one end; m/s²
INERTIA, WEIGHT = MASS * LENGTH**2 / 3, MASS * GRAVITY * LENGTH / 2  # kg m²; N m when level
FRICTION, MAX_TORQUE, MOTOR_LAG = 0.1, 15.0, 0.04  # N m s; N m; s
DT, STEPS = 0.02, 75  # s, for 1.5 s in all

GAINS = {"feedforward": 1.0, "P": 8.0, "I": 4.0, "D": 0.3}  # a poor first guess
MOVES = [(-45, 30), (0, 70), (60, -10), (20, -40), (-20, 0)]  # degrees above level: from, to
UNSEEN_MOVE = (-10, 45)


def simulate(gains, moves):
    """The arm's angle [STEPS, moves], in radians, as it makes each move from rest."""
    feedforward, p, i, d = gains
    angle, target = Tensor(np.radians(moves).T)
    speed, integral, torque = 0.0, 0.0, WEIGHT * angle.cos()
    angles = []
    for _ in range(STEPS):
        error, level = target - angle, angle.cos()
        integral = integral + error * DT
        command = feedforward * level + p * error + i * integral - d * speed
        torque = torque + (command.clip(-MAX_TORQUE, MAX_TORQUE) - torque) * (DT / MOTOR_LAG)
        speed = speed + (torque - WEIGHT * level - FRICTION * speed) * (DT / INERTIA)
        angle = angle + speed * DT
        angles.append(angle)
    return stack(angles)


def tune(iterations=80):
    """Descend on the gains' logarithms, which keeps them positive and makes every step a relative one."""
    logs = Tensor(np.log(list(GAINS.values())), requires_grad=True)
    optimizer = optim.Adam([logs], lr=0.15, betas=(0.7, 0.8))
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, iterations)
    targets, times = np.radians(MOVES)[:, 1], np.arange(1, STEPS + 1)[:, None] * DT
    for iteration in range(iterations):
        loss = ((simulate(logs.exp(), MOVES) - targets).abs() * times).mean()  # the later an error, the worse
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if iteration % 20 == 0:
            print(f"iteration {iteration:2}  loss {loss.item():.4f}")
    return logs.exp().tolist()


def step_response(gains):
    """Degrees [STEPS] on a move that tuning never saw."""
    with no_grad():
        return np.degrees(simulate(gains, [UNSEEN_MOVE]).numpy()[:, 0])


def describe(title, gains):
    angles, (start, target) = step_response(gains), UNSEEN_MOVE
    print(f"\n{title}: " + ", ".join(f"{name} {gain:.3g}" for name, gain in zip(GAINS, gains, strict=True)))
    for level in range(target + 20, start - 1, -5):
        marks = ["*" if abs(angle - level) <= 2.5 else "-" if level == target else " " for angle in angles]
        print(f"{level:4}° |{''.join(marks)}".rstrip())
    print(f"      0 s{'':{STEPS - 7}}{STEPS * DT} s")
    unsettled = np.flatnonzero(abs(angles - target) > 0.02 * (target - start))[-1] + 1
    settling = f"settles within 2% in {unsettled * DT:.2f} s" if unsettled < STEPS else "never settles"
    print(f"overshoot {max(angles.max() - target, 0):.1f}°, final error {abs(angles[-1] - target):.1f}°, {settling}")


def main():
    gains = tune()
    describe("Before", list(GAINS.values()))
    describe("After", gains)
    print(f"\nHolding the arm level takes {WEIGHT:.2f} N m; the feedforward found is {gains[0]:.2f}.")


if __name__ == "__main__":
    main()
