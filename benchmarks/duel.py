"""How well the duel's opponent learns each scripted player: `python benchmarks/duel.py` prints a Markdown table."""

from statistics import mean

from pocketdemos.duel.opponent import newcomer
from pocketdemos.duel.players import HABITS, parry_rate, scripted, sparred

SEEDS, STRIKES = range(10), (0, 50, 100, 2000)


def trained(habit, strikes):
    return [sparred(newcomer(seed), scripted(habit, seed), strikes) for seed in SEEDS]


def score(agents, habit):
    return mean(parry_rate(agent, habit, seed=1000 + agent.seed) for agent in agents)


def main():
    opponents = {(habit, strikes): trained(habit, strikes) for habit in HABITS for strikes in STRIKES}
    print("| Player | Untrained | After 50 strikes | 100 | 2,000 | 2,000 of another's: mean | best |")
    print("|---" * 7 + "|")
    for habit in HABITS:
        own = [score(opponents[habit, strikes], habit) for strikes in STRIKES]
        others = [score(opponents[other, STRIKES[-1]], habit) for other in HABITS if other != habit]
        print(f"| {habit} | " + " | ".join(f"{rate:.0%}" for rate in (*own, mean(others), max(others))) + " |")


if __name__ == "__main__":
    main()
