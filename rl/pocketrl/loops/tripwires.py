"""Tells whether somebody else has used an environment between two stretches of training."""

from functools import partial
from typing import Any


class _Tripwire:
    """Stands in for an environment's `step` or `reset` until it is called or removed, and so tells whether it was."""

    def __init__(self, env: Any, name: str) -> None:
        self._env, self._name, self._own, self._method = env, name, vars(env).get(name), getattr(env, name)
        self.tripped = False
        setattr(env, name, self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.tripped = True
        self.remove()
        return self._method(*args, **kwargs)

    def remove(self) -> None:
        if vars(self._env).get(self._name) is self:
            delattr(self._env, self._name) if self._own is None else setattr(self._env, self._name, self._own)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (self._own,) if self._own else (getattr(type(self._env), self._name), self._env)


class Tripwires:
    """Guards the running episodes of some environments."""

    def __init__(self) -> None:
        self._wires: list[_Tripwire] = []

    def __bool__(self) -> bool:
        return bool(self._wires)

    def lay(self, *envs: Any) -> None:
        """Watch for a `step` or a `reset` of any of these."""
        self._wires = [_Tripwire(env, name) for env in envs for name in ("step", "reset")]

    def lift(self) -> bool:
        """Stop watching. Returns whether there are episodes that nobody else has stepped or reset."""
        wires, self._wires = self._wires, []
        for wire in wires:
            wire.remove()
        return bool(wires) and not any(wire.tripped for wire in wires)
