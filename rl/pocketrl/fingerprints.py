"""Compares values of any type by what they hold."""

import json
import pickle
from contextlib import suppress
from typing import Any


def is_plain(value: Any) -> bool:
    """Whether `value` can be stored as JSON."""
    with suppress(TypeError, ValueError):
        return bool(json.dumps(value))
    return False


def fingerprint(value: Any) -> str | bytes | int:
    """What changes when `value` is edited. For a handle or a closure, whose contents can't be had, it is the `id`."""
    with suppress(TypeError, ValueError):
        return json.dumps(value, sort_keys=True)
    with suppress(Exception):
        return pickle.dumps(value)  # only as a way to compare
    return id(value)


def fingerprints(values: dict[str, Any]) -> dict[str, str | bytes | int]:
    """The `fingerprint` of each value."""
    return {key: fingerprint(value) for key, value in values.items()}
