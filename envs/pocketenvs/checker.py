"""Finds the mistakes in a `Simulator` that would otherwise give wrong results in silence."""

import random
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from pocketautograd import Generator, Tensor, jit
from pocketautograd.compiler.frontend.trace import Tracer
from pocketautograd.tree import flatten, tensors_of
from pocketenvs.errors import SimulatorError
from pocketenvs.nesting import listed, parts
from pocketenvs.random_actions import RandomActions
from pocketenvs.runner import Runner, seat_axis
from pocketenvs.simulator import Simulator, State

__all__ = ["SimulatorError", "check_randomness", "check_simulator"]

COPIES = 5
SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
ADVICE = "Compiled code would repeat one value for ever: draw from `rng`, and keep what changes in the state."


def check_simulator(
    simulator: Simulator,
    steps: int | None = None,
    *,
    against: Any = None,
    state_of: Callable[[Any], Mapping[str, Any]] | None = None,
    policy: Callable[[Any, Any], Any] | None = None,
    tolerance: float = 1e-4,
    ignore: Collection[str] = (),
) -> None:
    """Play random steps, eagerly and compiled, and raise a SimulatorError at the first fault.

    Checks the spaces, every result's shape and dtype, that observations lie in their space and rewards are finite, that
    a live state has a legal action, that all randomness comes from `rng`, and that compiled code agrees with eager.

    `against` is the game that the simulator was rewritten from: a Gymnasium Env, or for seats a PettingZoo environment.
    Both then get the same actions, random or from `policy(obs, mask)`, and must agree within `tolerance`, but for the
    parts named in `ignore`. `state_of(game)` returns the game's state as one copy's of the simulator, or some of its
    names; a game without chance needs none. `steps` is 50 by default, and 1,000 against a game.
    """
    if against is None and (state_of or policy or ignore):
        raise TypeError("state_of, policy and ignore belong to a comparison; pass the game as against=.")
    check_randomness(simulator)
    _check_play(simulator, 50 if steps is None or against is not None else steps)
    if against is not None:
        from pocketenvs.comparison import Comparison  # only those who compare wait for it

        Comparison(simulator, against, state_of, policy, tolerance, ignore).run(1000 if steps is None else steps)


def _check_play(simulator: Simulator, steps: int) -> None:
    eager, compiled = Runner(simulator, COPIES), Runner(simulator, COPIES)

    def play(runner: Runner, action: Any) -> dict[str, Tensor]:
        step = runner.step(action)
        return {**tensors_of({"observation": step.obs}), "reward": step.reward, "terminated": step.terminated}

    play_compiled = jit(lambda action: play(compiled, action))
    rng = Generator(1)
    actions = RandomActions(simulator.action_space)
    _check_values(simulator, listed(simulator.observation_space, eager.obs), np.zeros(1), "at reset")
    for number in range(1, steps + 1):
        mask = _of_movers(simulator, eager.mask, simulator.turn(eager.values()))
        if mask is not None and not actions.playable(mask):
            raise SimulatorError(
                f"{_name(simulator, 'mask')} leaves a live state with no legal action at step {number}."
            )
        action = actions.draw(mask, rng, eager.action_axes)
        compiled.load_state_dict(eager.state_dict())  # Rounding errors must not add up from step to step.
        expected = play(eager, action)
        seen = [x for name, x in expected.items() if name.startswith("observation")]
        _check_values(simulator, seen, expected["reward"].numpy(), f"at step {number}")
        try:
            got = play_compiled(action)
        except Exception as error:
            raise SimulatorError(f"{type(simulator).__name__} runs eagerly, but not compiled: {error}") from error
        for name, value in (expected | eager.state).items():
            if not np.allclose(value.numpy(), (got | compiled.state)[name].numpy(), 1e-3, 1e-4, equal_nan=True):
                raise SimulatorError(
                    f"{type(simulator).__name__} gives another {name!r} compiled than eagerly, at step {number}. "
                    "Python runs only once when compiling: keep what changes in the state, not in attributes."
                )


def check_randomness(simulator: Simulator) -> None:
    """The quick part of `check_simulator`, which compiles nothing: one step's shapes, and no hidden randomness."""
    _check_spaces(simulator)
    state = _repeatable(simulator, "reset", lambda rng: simulator.reset(rng, COPIES))
    _check_named(simulator, "reset", state)
    seats, turn = seat_axis(simulator), _repeatable(simulator, "turn", lambda _: simulator.turn(dict(state)))
    if turn is not None:
        _check_tensor(simulator, "turn", "the seat", turn, ())
    obs = _repeatable(simulator, "observe", lambda rng: simulator.observe(dict(state), rng))
    try:
        seen = listed(simulator.observation_space, obs)
    except LookupError, TypeError:
        raise SimulatorError(
            f"{_name(simulator, 'observe')} must return the parts of {simulator.observation_space}."
        ) from None
    for (path, space), part in zip(parts(simulator.observation_space), seen, strict=True):
        _check_tensor(simulator, "observe", f"the observation{list(path) or ''}", part, seats + space.shape)
    mask = _repeatable(simulator, "mask", lambda _: simulator.mask(dict(state)))
    actions = RandomActions(simulator.action_space)
    if mask is not None:
        if not actions.counts.any():
            raise SimulatorError(f"A mask needs Discrete actions, not {simulator.action_space}.")
        _check_tensor(simulator, "mask", "the mask", mask, (*seats, int(actions.counts.sum())), flags=True)
    if (mask := _of_movers(simulator, mask, turn)) is not None and not actions.playable(mask):
        raise SimulatorError(f"{_name(simulator, 'mask')} leaves a first state with no legal action.")

    action = actions.draw(mask, Generator(1), (COPIES, *seats) if turn is None else (COPIES,))
    result = _repeatable(
        simulator, "step", lambda rng: simulator.step({k: v[:] for k, v in state.items()}, action, rng)
    )
    if not isinstance(result, tuple) or len(result) != 3:
        raise SimulatorError(f"{_name(simulator, 'step')} must return (state, reward, terminated).")
    after, reward, terminated = result
    _check_named(simulator, "step", after)
    _check_same_layout(simulator, state, after)
    _check_tensor(simulator, "step", "the reward", reward, seats)
    _check_tensor(simulator, "step", "terminated", terminated, (), flags=True)
    _check_named(simulator, "info", _repeatable(simulator, "info", lambda _: simulator.info(dict(after))))
    truncated = _repeatable(simulator, "truncated", lambda _: simulator.truncated(dict(after)))
    if truncated is not None:
        _check_tensor(simulator, "truncated", "its result", truncated, (), flags=True)


def _of_movers(simulator: Simulator, mask: Tensor | None, turn: Tensor | None) -> Tensor | None:
    """A row of `mask` for each seat that acts."""
    if turn is not None and (turn.dtype.kind not in "iu" or not np.isin(turn, range(simulator.seats)).all()):
        raise SimulatorError(
            f"{_name(simulator, 'turn')} returned {turn.numpy()}, but seats are the integers "
            f"from 0 to {simulator.seats - 1}."
        )
    if mask is None or mask.ndim == 2:
        return mask
    return mask.reshape(-1, mask.shape[-1]) if turn is None else mask[np.arange(COPIES), turn]


def _repeatable(simulator: Simulator, method: str, call: Callable[[Generator], Any]) -> Any:
    """Call a method twice with the same random numbers, and return its result if nothing else went into it."""
    sources = _other_generators(simulator)
    first, second = call(Generator(0)), call(Generator(0))
    for source, state in _other_generators(simulator).items():
        if state != sources.get(source):
            raise SimulatorError(f"{_name(simulator, method)} draws random numbers from {source}. {ADVICE}")
    if _contents(first) != _contents(second):
        raise SimulatorError(
            f"{_name(simulator, method)} gave two results for the same arguments, so it uses randomness (np.random, "
            f"say), a clock or a counter of its own. {ADVICE}"
        )
    if any(isinstance(leaf, np.ndarray | np.generic) for leaf in _leaves(first)):
        _name_the_refusal(simulator, method, call)
    return first


def _name_the_refusal(simulator: Simulator, method: str, call: Callable[[Generator], Any]) -> None:
    """An array may come from a NumPy function that has no tensor form. Tracing finds the line."""
    rng = Generator(0)
    try:
        with Tracer().active():
            call(rng)
    except TypeError as error:
        raise SimulatorError(f"{_name(simulator, method)} returned an array, not a Tensor: {error}") from error


def _other_generators(simulator: Simulator) -> dict[str, object]:
    """The states of the usual generators: a draw shows here even when it doesn't change the result."""
    legacy: Any = np.random.get_state()
    states: dict[str, object] = {
        "np.random": (legacy[1].tobytes(), *legacy[2:]),
        "the random module": random.getstate(),
    }
    module_names = getattr(type(simulator).step, "__globals__", {})
    for name, value in [*module_names.items(), *((f"self.{key}", value) for key, value in vars(simulator).items())]:
        if isinstance(value, np.random.Generator):
            states[name] = repr(value.bit_generator.state)
        elif isinstance(value, np.random.RandomState):
            states[name] = repr(value.get_state())
        elif type(value) is random.Random:
            states[name] = value.getstate()
    return states


def _leaves(result: Any) -> list[Any]:
    flatten(result, leaves := list[Any](), [])
    return leaves


def _contents(result: Any) -> list[bytes]:
    return [leaf.numpy().tobytes() for leaf in _leaves(result) if isinstance(leaf, Tensor)]


def _check_spaces(simulator: Simulator) -> None:
    if not isinstance(simulator, Simulator):
        raise SimulatorError(f"Expected an instance of a Simulator, not {simulator!r}.")
    for attribute in ("observation_space", "action_space"):
        space = getattr(simulator, attribute, None)
        if not all(isinstance(part, SPACES) for _, part in parts(space)):
            raise SimulatorError(
                f"{_name(simulator, attribute)} must be a Box, Discrete, MultiDiscrete or MultiBinary, "
                f"or a Dict or Tuple of them, not {space!r}."
            )
    if not isinstance(simulator.seats, int | np.integer) or simulator.seats < 1:
        raise SimulatorError(f"{_name(simulator, 'seats')} must be a positive int, not {simulator.seats!r}.")
    limit = simulator.max_steps
    if limit is not None and (not isinstance(limit, int | np.integer) or limit < 1):
        raise SimulatorError(f"{_name(simulator, 'max_steps')} must be a positive int or None, not {limit!r}.")


def _check_tensor(
    simulator: Simulator, method: str, what: str, value: object, shape: tuple[int, ...] | None, flags: bool = False
) -> None:
    """`shape` is one copy's; None allows any."""
    source = _name(simulator, method)
    if not isinstance(value, Tensor):
        raise SimulatorError(f"{source} must return {what} as a Tensor, not as {type(value).__name__}.")
    if value.shape[:1] != (COPIES,) or (shape is not None and value.shape[1:] != shape):
        wanted = f"({COPIES}, ...)" if shape is None else (COPIES, *shape)
        raise SimulatorError(
            f"{source} returned {what} with shape {value.shape}; for {COPIES} copies it must be {wanted}."
        )
    if flags and value.dtype != np.bool_:
        raise SimulatorError(f"{source} must return {what} as bool, not {value.dtype}.")


def _check_named(simulator: Simulator, method: str, tensors: object) -> None:
    if not isinstance(tensors, dict):
        raise SimulatorError(f"{_name(simulator, method)} must return a dict of tensors, not {type(tensors).__name__}.")
    for name, value in tensors.items():
        _check_tensor(simulator, method, repr(name), value, None)


def _check_same_layout(simulator: Simulator, first: State, after: State) -> None:
    source = _name(simulator, "step")
    if first.keys() != after.keys():
        raise SimulatorError(f"{source} returned the state {sorted(after)}, but reset returned {sorted(first)}.")
    for name, value in after.items():
        if value.shape != first[name].shape or not np.can_cast(value.dtype, first[name].dtype, "same_kind"):
            raise SimulatorError(
                f"{source} returned {name!r} as {value.dtype} {value.shape}, "
                f"but reset made it {first[name].dtype} {first[name].shape}."
            )


def _check_values(simulator: Simulator, obs: list[Tensor], reward: np.ndarray, when: str) -> None:
    for (_, space), part in zip(parts(simulator.observation_space), obs, strict=True):
        for row in part.numpy().reshape(-1, *space.shape):
            if not np.isfinite(row).all() or not space.contains(row):
                raise SimulatorError(f"{_name(simulator, 'observe')} returned {row} {when}, which is not in {space}.")
    if not np.isfinite(reward).all():
        raise SimulatorError(f"{_name(simulator, 'step')} returned the rewards {reward} {when}; they must be finite.")


def _name(simulator: Simulator, attribute: str) -> str:
    return f"{type(simulator).__name__}.{attribute}"
