"""Makes a learner whose policy runs in integers, and says whether it is good enough to ship."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from pocketautograd import Tensor, nn, no_grad
from pocketautograd.dtypes import Array
from pocketautograd.tree import substituted, tensors_of, walk
from pocketrl.algorithms.base import Algorithm
from pocketrl.errors import UsageError
from pocketrl.experience.states import States
from pocketrl.export.integers import IntegerMLP
from pocketrl.learner import Learner

EPISODES = 100
LEAST_STATES = 100
MOST_ROWS = 8192  # that one layer is calibrated on
MOST_LOSS = 0.05  # of the return, beyond what chance explains
LEAST_AGREEMENT = 0.9  # where there is no environment to play in
ALIKE = 0.05  # of a Box's half-width: actions this near count as the same


@no_grad()
def quantized(learner: Learner, states: States, play: Callable[[Learner], Array] | None) -> tuple[Learner, str]:
    """A stand-in for `learner`, and a report. `play` gives a learner's returns, on the same episodes each time."""
    if len(states.features) < LEAST_STATES:
        raise UsageError(
            "Rounding to int8 needs states to calibrate on, and this agent has stored too few. "
            "Name an environment to play in, with --env (in Python, env=)."
        )
    exact, calibration, trial = learner.policy(), states.rows(slice(0, None, 2)), states.rows(slice(1, None, 2))
    parts = _parts(exact.network)
    seen: dict[int, list[Array]] = {id(part): [] for part in parts}
    _with(exact, {id(part): _Witness(part, seen[id(part)]) for part in parts}).distribution(*calibration)
    stand_ins = {id(part): _rounded(part, np.concatenate(seen[id(part)])) for part in parts if seen[id(part)]}
    if not stand_ins:
        raise UsageError("--int8 rounds nn.MLP and nn.Linear layers, and this network calls none.")
    rounded, twin = _with(exact, stand_ins), copy.copy(learner)
    vars(twin)["policy"] = lambda: rounded

    ours, theirs = (side.distribution(*trial).mode().numpy() for side in (rounded, exact))
    agreement = float((abs(ours - theirs) <= ALIKE).reshape(len(ours), -1).all(axis=1).mean())
    report = f"It takes the float policy's action in {agreement:.1%} of {len(ours):,} states that it wasn't fitted to."
    ruined = agreement < LEAST_AGREEMENT
    if play is not None:
        before, after = play(learner), play(twin)
        report += f" Its mean return over {len(after)} episodes is {after.mean():.4g}, against {before.mean():.4g}."
        chance = 2 * (after - before).std() / len(after) ** 0.5
        ruined = before.mean() - after.mean() > MOST_LOSS * abs(before.mean()) + chance
    if ruined:
        advice = "" if play else ", or name an environment with --env, to judge it by its return"
        raise UsageError(f"Nothing was exported, since rounding ruins this policy. {report} Leave --int8 out{advice}.")
    done = _weights([part for part in parts if id(part) in stand_ins]) / _weights([exact.network, exact.core])
    return twin, report + f" {1 - done:.0%} of its weights are in other layers, and stay floats." * (done < 0.995)


def _weights(modules: list[Any]) -> int:
    return sum(x.size for x in tensors_of(modules).values())


class _Witness(nn.Module):
    def __init__(self, part: nn.Module, inputs: list[Array]) -> None:
        self._part, self._inputs = part, inputs

    def forward(self, x: Tensor) -> Any:
        self._inputs.append(x.numpy().reshape(-1, x.shape[-1]))
        return self._part(x)


def _parts(network: nn.Module) -> list[nn.Module]:
    """Its MLPs, and its other linear layers."""
    found: dict[str, nn.Module] = {}
    for name, part in walk({"network": network}):
        if type(part) in (nn.MLP, nn.Linear) and not any(name.startswith(f"{outer}.") for outer in found):
            found[name] = part
    return list(found.values())


def _with(policy: Algorithm, stand_ins: dict[int, Any]) -> Algorithm:
    view = copy.copy(policy)
    view.network = substituted(policy.network, stand_ins)
    return view


def _rounded(part: Any, x: Array) -> IntegerMLP:
    x = x[:: -(-len(x) // MOST_ROWS)]
    if isinstance(part, nn.Linear):
        return IntegerMLP([part], [], Tensor.relu, x)
    return IntegerMLP(part.layers, part.norms, part.activation, x)
