"""Imports that may fail for a reason the user can fix: an optional extra, or a module of their own."""

from importlib import import_module
from types import ModuleType
from typing import Any

from pocketrl.errors import UsageError, unknown


def extra(module: str, name: str) -> ModuleType:
    """Import `module`, which comes with the extra `name`."""
    return _module(module, f"This needs {module}, which is optional: pip install 'pocketrl[{name}]'")


def users_module(reference: str) -> tuple[ModuleType, str]:
    """For `module:name`, the module, imported, and the name."""
    module, _, name = reference.partition(":")
    if not name or not all(part.isidentifier() for part in module.split(".")):
        raise UsageError(f"{reference!r} should read module:Name, as in my_game:MyEnv for the file my_game.py.")
    return _module(module, f"There is no module {module!r} to take {name!r} from."), name


def users_callable(reference: str) -> Any:
    """The class or function that `module:name` names."""
    module, name = users_module(reference)
    if not callable(found := getattr(module, name, None)):
        if hasattr(module, name):
            raise UsageError(f"{reference} is a {type(found).__name__}; name a class, or a function that makes one.")
        public = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise unknown(f"{module.__name__} member", name, public)
    return found


def _module(name: str, complaint: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the module is there, and something that it imports isn't
        raise UsageError(complaint) from None
