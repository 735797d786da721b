"""The text files that go with an export, from the patterns in `patterns/`."""

import re
from importlib.resources import files
from typing import Any

from pocketrl.export.source import Source
from pocketrl.export.text import with_prefix


def filled(pattern: str, source: Source, prefix: str, **values: Any) -> str:
    """The pattern with each `@name@` replaced. A line that ends in `//? name` stays only if that is so of the export,
    and likewise the lines between `//? name {` and `//? }`.
    """
    facts = {"learner": source.learner is not None, "memory": bool(source.policy.memory.width)}
    facts |= {f"no {name}": not fact for name, fact in facts.items()}
    text = files("pocketrl.export").joinpath("patterns", pattern).read_text("utf-8")
    text = re.sub(r"(?ms)^ *//\? ([\w ]+) \{\n(.*?)^ *//\? \}\n", lambda x: x[2] * facts[x[1]], text)
    text = re.sub(r"(?m)^(.*) //\? ([\w ]+)\n", lambda x: f"{x[1]}\n" * facts[x[2]], text)
    return re.sub(r"@(\w+)@", lambda x: str(values[x[1]]), with_prefix(text, prefix))
