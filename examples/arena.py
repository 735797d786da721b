"""A real-time duel in plain pygame, whose enemy learns by self-play.

`python examples/arena.py` trains for a minute or two, and then you play: WASD moves, the mouse aims and fires, and
1, 2 and 3 choose the enemy's level. Positions are complex numbers, in an arena of radius 1.
"""

import cmath
import random

import numpy as np
from gymnasium import spaces

from pocketrl import PPO

TICKS_PER_SECOND, TIME_LIMIT, LIVES = 15, 200, 3
SIZE, SPEED, BULLET_SPEED, RELOAD = 0.09, 0.045, 0.13, 6
WIDEST_AIM = 0.5  # radians either side of the enemy
MOVES = [0, 1, 1j, -1, -1j]  # stand, advance, sidestep, retreat, sidestep

OBSERVATIONS = spaces.Dict(
    fighters=spaces.Box(-2, 2, (12,)), bullets=spaces.Sequence(spaces.Box(-2, 2, (4,)), stack=True)
)
ACTIONS = spaces.Dict(move=spaces.Discrete(5), aim=spaces.Box(-1, 1, (1,)), fire=spaces.Discrete(2))


class Fighter:
    def __init__(self, place):
        self.place, self.velocity, self.lives, self.reload = place, 0j, LIVES, RELOAD
        self.bullets = []  # the place and the velocity of each


class Arena:
    """Whoever has more lives at the end wins."""

    def __init__(self, rng):
        place = cmath.rect(rng.uniform(0.4, 0.8), rng.uniform(0, 2 * cmath.pi))
        self.fighters, self.ticks = [Fighter(place), Fighter(-place)], 0

    @property
    def over(self):
        return self.ticks >= TIME_LIMIT or any(fighter.lives <= 0 for fighter in self.fighters)

    def facing(self, seat):
        """The direction to the enemy. A seat sees and acts relative to it, so that both seats play the same game."""
        return cmath.rect(1, cmath.phase(self.fighters[1 - seat].place - self.fighters[seat].place))

    def view(self, seat):
        me, enemy, facing = self.fighters[seat], self.fighters[1 - seat], self.facing(seat)
        vectors = [me.place / facing, me.velocity / SPEED / facing, enemy.velocity / SPEED / facing]
        numbers = [abs(enemy.place - me.place), me.reload / RELOAD, enemy.reload / RELOAD]
        numbers += [me.lives / LIVES, enemy.lives / LIVES, self.ticks / TIME_LIMIT]
        bullets = [((place - me.place) / facing, speed / BULLET_SPEED / facing) for place, speed in enemy.bullets]
        return {
            "fighters": np.array([x for z in vectors for x in (z.real, z.imag)] + numbers, np.float32),
            "bullets": np.array(bullets, np.complex64).reshape(-1, 2).view(np.float32),
        }

    def controls(self, seat, action):
        """An action as a heading, and a direction to fire in or 0."""
        facing = self.facing(seat)
        return MOVES[action["move"]] * facing, cmath.rect(action["fire"], WIDEST_AIM * action["aim"][0]) * facing

    def step(self, controls):
        """Advance by one tick, and return the hits that each fighter has landed."""
        hits, self.ticks = [0, 0], self.ticks + 1
        for me, (heading, shot) in zip(self.fighters, controls, strict=True):
            me.velocity += 0.5 * (heading * SPEED - me.velocity)
            me.place += me.velocity
            me.place /= max(abs(me.place) / (1 - SIZE), 1)
            me.reload = max(me.reload - 1, 0)
            if shot and not me.reload:
                me.bullets.append((me.place, shot * BULLET_SPEED))
                me.reload = RELOAD
        for seat, (me, enemy) in enumerate((self.fighters, self.fighters[::-1])):
            moved = [(place + speed, speed) for place, speed in me.bullets]
            missed = [bullet for bullet in moved if abs(bullet[0] - enemy.place) > SIZE]
            me.bullets, hits[seat] = [bullet for bullet in missed if abs(bullet[0]) < 1], len(moved) - len(missed)
            enemy.lives -= hits[seat]
        return hits


def new_agent(seed=0):
    """One tick's move matters little, so it gets less of a bonus for varying its moves than a board game does."""
    return PPO(OBSERVATIONS, ACTIONS, seed=seed, max_items=4, choice_entropy=0.03, pool_share=0.5, lr_halflife=200_000)


def self_play(agent, steps, rng):
    """Whole matches, until the agent has taken `steps` in all."""
    while agent.steps < steps:
        arena, seats = Arena(rng), agent.match(2)
        while not arena.over:
            hits = arena.step([arena.controls(seat, life.act(arena.view(seat))) for seat, life in enumerate(seats)])
            if hits[0] != hits[1]:
                seats[0].reward(hits[0] - hits[1])
                seats[1].reward(hits[1] - hits[0])
        for life in seats:
            life.end()


def bot(arena, seat, rng):
    """A scripted fighter: it circles, keeps its distance, now and then turns about, and leads its shots."""
    me, enemy, facing = arena.fighters[seat], arena.fighters[1 - seat], arena.facing(seat)
    distance, side = abs(enemy.place - me.place), 1j if (me.velocity / facing).imag > 0 else -1j
    heading = side * (-1 if rng.random() < 0.1 else 1) + 2 * (distance - 0.8)
    target = enemy.place + enemy.velocity * distance / BULLET_SPEED * rng.random()
    return heading / abs(heading) * facing, cmath.rect(1, cmath.phase(target - me.place))


def score_against_bot(agent, games=200, seed=0):
    """1 for each win and a half for each draw, as a share of the games."""
    rng, points = random.Random(seed), 0
    for _ in range(games):
        arena = Arena(rng)
        while not arena.over:
            arena.step([arena.controls(0, agent.policy(arena.view(0))), bot(arena, 1, rng)])
        points += (np.sign(arena.fighters[0].lives - arena.fighters[1].lives) + 1) / 2
    return points / games


def play(levels):
    import pygame

    def pixel(place):
        return 320 + 300 * place.real, 340 + 300 * place.imag

    pygame.init()
    screen, clock, font = pygame.display.set_mode((640, 660)), pygame.time.Clock(), pygame.font.Font(None, 28)
    arena, level = Arena(random), 0
    while not pygame.event.get(pygame.QUIT):
        pygame.event.clear()
        keys, (x, y) = pygame.key.get_pressed(), pygame.mouse.get_pos()
        level = next((i for i in range(len(levels)) if keys[pygame.K_1 + i]), level)
        heading = complex(keys[pygame.K_d] - keys[pygame.K_a], keys[pygame.K_s] - keys[pygame.K_w])
        aim = cmath.phase(complex(x, y) - complex(*pixel(arena.fighters[0].place)))
        yours = heading / max(abs(heading), 1), cmath.rect(pygame.mouse.get_pressed()[0], aim)
        arena.step([yours, arena.controls(1, levels[level].policy(arena.view(1)))])

        screen.fill((13, 16, 23))
        pygame.draw.circle(screen, (29, 35, 49), pixel(0j), 300)
        for fighter, colour in zip(arena.fighters, ("springgreen", "salmon"), strict=True):
            pygame.draw.circle(screen, colour, pixel(fighter.place), 300 * SIZE)
            for place, _ in fighter.bullets:
                pygame.draw.circle(screen, colour, pixel(place), 4)
        you, enemy = (fighter.lives for fighter in arena.fighters)
        text = f"You {you} : {enemy} Enemy     level {level + 1}, rated {levels[level].rating:.0f}"
        screen.blit(font.render(text, True, "white"), (20, 10))
        pygame.display.flip()
        clock.tick(1 if arena.over else TICKS_PER_SECOND)
        arena = Arena(random) if arena.over else arena
    pygame.quit()


if __name__ == "__main__":
    learner = new_agent()
    for mark in range(100_000, 1_000_001, 100_000):
        self_play(learner, mark, random)
        print(f"{mark:9,} steps: rated {learner.rating:.0f}, scores {score_against_bot(learner):.2f} against the bot")
    play(learner.levels(3))
