"""Check an export's options, write its files, and say what was written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pocketrl.errors import UsageError, unknown
from pocketrl.export.layout import Field
from pocketrl.export.routines import Interface
from pocketrl.export.sizing import bytes_of, fitted
from pocketrl.export.source import Source
from pocketrl.export.templates import SIGNATURE
from pocketrl.export.text import checked_prefix, identifier
from pocketrl.files.atomic import replace, writable
from pocketrl.imports import extra
from pocketrl.learner import Learner
from pocketrl.validation import number

FORMATS = ("c", "onnx")


@dataclass(frozen=True)
class Export:
    """The files of an export and, for C, the bytes that it needs on a Cortex-M4.

    `state` is the exact size of a learner's struct, and `fields` are its arrays. `flash` and `stack` are estimates.
    """

    paths: tuple[Path, ...]
    contents: str
    prefix: str = ""
    flash: int = 0
    state: int = 0
    stack: int = 0
    fields: Mapping[str, Field] = field(default_factory=dict, repr=False)

    @property
    def ram(self) -> int:
        """The state and the deepest stack together."""
        return self.state + self.stack

    def __str__(self) -> str:
        lines = [f"Wrote {' and '.join(map(str, self.paths))}: {self.contents}."]
        if self.flash:
            parts = f"{self.state:,} bytes of {self.prefix}_state, and the stack" if self.state else "all on the stack"
            lines += [f"Flash: about {self.flash / 1024:,.1f} KB", f"RAM:   about {self.ram / 1024:,.1f} KB ({parts})"]
        return "\n".join(lines)


def export(
    original: Learner,
    title: tuple[str, str | None],
    path: str | PathLike[str],
    to: str | None,
    learner: bool,
    *,
    prefix: str | None = None,
    mask: bool = False,
    temperature: float = 0,
    doubles: bool = False,
    ram: int | str | None = None,
    **settings: Any,
) -> Export:
    """See `Agent.export`. `title` is the name of the algorithm and that of the environment."""
    file, temperature = Path(path).expanduser(), number("temperature", temperature)
    to = _format(file, to)
    if to == "onnx" and (
        extras := [k for k, v in {"learner": learner, "prefix": prefix, "temperature": temperature}.items() if v]
    ):
        raise UsageError(f"An ONNX model gives the best action and the scores alone; for a {extras[0]}, export to C.")
    if not learner and (given := [*settings, *["ram"] * (ram is not None)]):
        raise UsageError(f"{given[0]} applies only to a learner; add --learner (in Python, learner=True).")
    original.edits.settle()
    original.edits.follow()
    for name, tensor in (original.state_dict() if learner else original.policy_state()).items():
        if not name.startswith("experience.") and not np.isfinite(tensor.data).all():
            raise UsageError(f"Nothing was exported, since {name!r} has a NaN or an infinity; try a lower lr.")
    types = Interface(original, doubles)
    wide = " and ".join(name for name in ("obs", "action") if getattr(types, name) == np.float64)
    note = f", with {wide} in doubles" * bool(wide)
    if to == "onnx":
        return _write_onnx(original, title[0], types, file, mask, note)
    prefix = identifier(file.stem) if prefix is None else checked_prefix(prefix)
    source_of = partial(Source, original, title, types, temperature)
    if not learner:
        return _write_c(source_of(None), file, prefix, f"{prefix}_policy{note}")
    source, sized = fitted(original, source_of, None if ram is None else bytes_of(ram), settings)
    sizes = f"holds {sized.experience.capacity:,} transitions and learns from {sized.experience.batch_size:,} at a time"
    return _write_c(source, file, prefix, f"{prefix}_policy, and a {title[0]} learner that {sizes}{note}")


def _format(file: Path, to: str | None) -> str:
    suffix = file.suffix.lower()[1:]
    if to is not None and str(to).lower() not in FORMATS:
        raise unknown("format", to, FORMATS)
    allowed = FORMATS if to is None else (to.lower(),)
    if suffix not in allowed:
        raise UsageError(f"The file's name must end in .{' or .'.join(allowed)}, and {str(file)!r} doesn't.")
    return suffix


def _write_c(source: Source, file: Path, prefix: str, contents: str) -> Export:
    header = file.with_suffix(".h")
    for target in (file, header):
        if writable(target).exists() and (old := target.read_bytes()).strip() and SIGNATURE.encode() not in old:
            raise UsageError(f"{target} exists and isn't from an export; choose another name, or remove it.")
    for target, text in zip((file, header), source.texts(prefix, header_is_prefix=file.stem == prefix), strict=True):
        replace(target, text.encode())
    fields = source.struct.fields if source.struct is not None else {}
    return Export((file, header), contents, prefix, *source.footprint, fields)


def _write_onnx(learner: Learner, name: str, types: Interface, file: Path, mask: bool, note: str) -> Export:
    extra("onnx", "onnx")
    from pocketrl.export.model import policy_model

    model = policy_model(learner, name, types, masked=mask)
    replace(file, model.SerializeToString())
    inputs, outputs = (" and ".join(value.name for value in side) for side in (model.graph.input, model.graph.output))
    unmasked = ". It may choose any action; --mask adds an input for the legal ones"
    return Export(
        (file,), f"from {inputs} to {outputs}{note}{unmasked if learner.actions.mask_width and not mask else ''}"
    )
