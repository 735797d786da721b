"""A search for settings by Optuna's TPE.

Trial n is proposed from the scores of the trials up to n − `parallel`, whichever others have ended. So the search
depends on neither the number of workers nor their speed, and a resumed one retraces its steps from the journal.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import optuna

from pocketrl.sweep.space import Choice, Range, Space
from pocketrl.sweep.trials import Sweep, Trial

RANDOM_TRIALS = 6


def search(sweep: Sweep, space: Space, seeds: Sequence[int], trials: int, parallel: int) -> Iterator[Trial]:
    """Try `trials` choices from `space`, each on all `seeds`, and yield them in order."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seeds[0] % 2**32, n_startup_trials=RANDOM_TRIALS)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    running: deque[tuple[optuna.Trial, Callable[[], Trial]]] = deque()
    for number in range(trials):
        while len(running) < min(parallel, trials - number):
            proposal = study.ask()
            settings = {name: _suggest(proposal, name, space[name]) for name in sorted(space)}
            running.append((proposal, sweep.start(settings, seeds)))
        proposal, wait = running.popleft()
        trial = wait()
        study.tell(proposal, merit(trial))
        yield trial


def merit(trial: Trial) -> float:
    """The mean score. Settings that fail on any seed rank last, rather than being judged by the survivors."""
    return -math.inf if trial.failures else sum(trial.scores) / len(trial.scores)


def _suggest(proposal: optuna.Trial, name: str, values: Range | Choice) -> Any:
    if isinstance(values, Choice):
        return values.values[proposal.suggest_categorical(name, range(len(values.values)))]
    if isinstance(values.low, int) and isinstance(values.high, int):
        return proposal.suggest_int(name, values.low, values.high, step=int(values.step or 1), log=values.log)
    value = proposal.suggest_float(name, values.low, values.high, step=values.step, log=values.log)
    digits = 12 if values.step else 3 + math.ceil(math.log10(1 + abs(value) / (values.high - values.low)))
    return min(max(float(f"{value:.{digits}g}"), values.low), values.high)  # Short enough to read and to type.
