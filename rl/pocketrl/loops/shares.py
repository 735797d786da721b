"""Some copies of a Gymnasium environment, stepped in this process or in one of their own."""

import math
import os
import pickle
import select
import subprocess
import sys
import traceback
import weakref
from contextlib import suppress
from operator import add, or_
from time import perf_counter, thread_time
from typing import IO, Any

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper, batch_space, iterate

from pocketautograd.dtypes import Array
from pocketenvs.nesting import over
from pocketrl.errors import UsageError, brief
from pocketrl.loops.staging import reward_of

LONGEST_EPISODE = 2000  # steps that are kept for playing again

type Answer = tuple[Any, list[list[Any]], list[Any]]  # observations; rewards and both endings; masks or Nones

_START = "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import pocketrl.loops.shares as s; s.serve()"


class Share:
    """Copies that are stepped in turn. The step after an ending only resets."""

    def __init__(self, envs: list[Any]) -> None:
        self.envs, self.ended, self.totals = envs, [False] * len(envs), [0.0] * len(envs)
        self._episodes: list[tuple[Any, list[Any]] | None] = [None] * len(envs)  # its random state, and its actions
        self._space, self._actions = envs[0].observation_space, batch_space(envs[0].action_space, len(envs))

    def reset(self, seed: int) -> Answer:
        """Start again, from consecutive seeds."""
        self.totals, self._episodes = [0.0] * len(self.envs), [None] * len(self.envs)
        return self._answer([_started(env, seed + i) for i, env in enumerate(self.envs)])

    def step(self, actions: Any) -> Answer:
        """Apply a batch of actions."""
        each = zip(self.envs, iterate(self._actions, actions), self.ended, strict=True)
        return self._answer([_started(env, None) if ended else env.step(action) for env, action, ended in each])

    def packed_step(self, actions: Any) -> Answer:
        """`step`, from and to `packed` batches. It keeps what `episodes` needs."""
        for i, (env, ended, episode) in enumerate(zip(self.envs, self.ended, self._episodes, strict=True)):
            if ended and isinstance(env.np_random, np.random.Generator):
                self._episodes[i] = env.np_random.bit_generator.state, []
            elif episode is not None and len(episode[1]) < LONGEST_EPISODE:
                episode[1].append(actions)
            else:
                self._episodes[i] = None
        obs, figures, masks = self.step(over(self._actions, unpacked, actions))
        return over(self._space, packed, obs), figures, masks

    def episodes(self, _: None) -> list[tuple[Any, list[Any]] | None]:
        """How each copy's present episode began, and the `packed` batches of actions since; or None if unknown."""
        return self._episodes

    def retrace(self, episodes: list[Any]) -> Any:
        """Play another `Share`'s `episodes` again, and return the observations."""
        found = []
        for i, (env, (state, batches)) in enumerate(zip(self.envs, episodes, strict=True)):
            env.np_random.bit_generator.state = state
            result = _started(env, None)
            for batch in batches:
                result = env.step(list(iterate(self._actions, over(self._actions, unpacked, batch)))[i])
            found.append(result)
        return self._answer(found)[0]

    def replay(self, log: list[Any]) -> tuple[Any, list[float], Array]:
        """`step` through `log`. Returns the last observations, the rewards' `totals`, and the `clocks` it took."""
        began = clocks()
        for actions in log:
            obs = self.step(actions)[0]
        return obs, self.totals, clocks() - began

    def _answer(self, results: list[Any]) -> Answer:
        obs, rewards, terminated, truncated, infos = zip(*results, strict=True)
        figures: list[list[Any]] = [[*map(reward_of, rewards)], [*map(bool, terminated)], [*map(bool, truncated)]]
        self.ended = [*map(or_, *figures[1:], strict=True)]
        self.totals = [*map(add, self.totals, figures[0], strict=True)]
        return over(self._space, _batch, *obs), figures, [info.get("action_mask") for info in infos]


def _batch(space: Any, *values: Any) -> Any:
    if space.shape is None:
        return values
    with suppress(ValueError):
        batch = np.array(values)
        if batch.dtype.kind in "biuf" and batch.size == len(values) * math.prod(space.shape):
            return batch.reshape(len(values), 1) if batch.ndim == 1 and space.shape == (1,) else batch
    odd = next((x for x in values if not isinstance(x, np.ndarray) or x.shape != space.shape), values)
    raise UsageError(f"the observation doesn't fit its space, whose shape is {space.shape}: {brief(odd)}")


def packed(space: Any, batch: Any) -> Any:
    """A batch of an innermost space's values, in built-in types, which pickle several times faster than an array."""
    return batch if space.shape is None else (batch.shape, batch.dtype.str, bytearray(batch.tobytes()))


def unpacked(space: Any, batch: Any) -> Any:
    """The reverse of `packed`."""
    return batch if space.shape is None else np.ndarray(*batch)


def clocks() -> Array:
    """Seconds that have passed, and seconds that this thread has run."""
    return np.array([perf_counter(), thread_time()])


def _started(env: Any, seed: int | None) -> tuple[Any, ...]:
    obs, info = env.reset(seed=seed)
    return obs, 0.0, False, False, info


class Remote:
    """A process that is sent pickled environments, and then calls of their `Share`.

    A call is a name, an argument, and the seconds to spin for the next.
    """

    def __init__(self) -> None:
        apart: dict[str, Any] = {"start_new_session": True}  # Ctrl-C is this process's to handle
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.CREATE_NO_WINDOW}
        single = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=single | os.environ,
            **apart,
        )
        self.owner, self._owed, self._torn = os.getpid(), 0, False
        self.close = weakref.finalize(self, _end, self._process, self.owner)
        self.send(sys.path)

    def send(self, message: Any) -> None:
        """If the process has died, `receive` says so."""
        with suppress(OSError):
            self._torn = True
            _write(self._process.stdin, message)
            self._owed, self._torn = self._owed + 1, False

    def receive(self, patience: float = 0) -> Any:
        """The result of the oldest call that has yet to give one, or its exception."""
        if isinstance(result := self._answer(patience), _Failure):
            raise result.error()
        return result

    def recovered(self) -> bool:
        """Drop the results that an interruption left unread, and say whether it can be used again."""
        with suppress(RuntimeError):
            while self.owner == os.getpid() and not self._torn and self._process.poll() is None:
                if not self._owed:
                    return True
                self._answer(0)
        return False

    def _answer(self, patience: float) -> Any:
        try:
            _await(self._process.stdout, patience)
            self._torn = True
            result = pickle.load(self._process.stdout)
            self._owed, self._torn = self._owed - 1, False
        except EOFError, pickle.UnpicklingError:
            raise RuntimeError(f"A process that steps environments ended with code {self._process.wait()}.") from None
        return result


class _Failure:
    """An exception on its way to the other process. Its constructor isn't called again, since it may take anything."""

    def __init__(self, error: BaseException) -> None:
        self._text = "In the process that steps this environment:\n" + "".join(traceback.format_exception(error))
        self._parts = pickle.dumps(CloudpickleWrapper((RuntimeError, (repr(error),), {})))  # type: ignore[arg-type]
        with suppress(Exception):
            self._parts = pickle.dumps(CloudpickleWrapper((type(error), error.args, vars(error))))  # type: ignore[arg-type]

    def error(self) -> BaseException:
        kind, args, attributes = pickle.loads(self._parts).fn
        error: BaseException = kind.__new__(kind, *args)
        next(base for base in kind.__mro__ if base.__module__ == "builtins").__init__(error, *args)
        vars(error).update(attributes)
        error.add_note(self._text)
        return error


def _end(process: Any, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)  # for the environments' `close`
        process.kill()
        process.wait()
        process.stdout.close()


def _write(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message, 5))
    pipe.flush()


def _await(pipe: Any, patience: float) -> None:
    if sys.platform != "win32":
        (poll := select.poll()).register(pipe, select.POLLIN)
        deadline = perf_counter() + patience
        while not poll.poll(0) and perf_counter() < deadline:
            os.sched_yield()
    pipe.peek(1)


def serve() -> None:
    """The life of a `Remote` process, which ends when its input does."""
    orders, answers, envs = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), list[Any]()
    patience = 0.0
    os.dup2(2, 1)  # what an environment prints is no answer
    with suppress(Exception):
        _write(answers, None)
        share = Share(envs := [pickle.loads(pickled).fn for pickled in pickle.load(orders)])
        _write(answers, None)
        while True:
            _await(orders, patience)
            name, argument, patience = pickle.load(orders)
            try:
                result = getattr(share, name)(argument)
            except BaseException as error:
                result = _Failure(error)
            _write(answers, result)
    for env in envs:
        env.close()
    os._exit(0)
