"""Check an export's options, write its files, and say what was written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pocketautograd.compiler.target import AUTOVECTOR, SCALAR
from pocketrl import limits
from pocketrl.errors import UsageError, unknown
from pocketrl.export.arduino import arduino_files
from pocketrl.export.codes import SHARED
from pocketrl.export.instructions import Instructions
from pocketrl.export.layout import MAX_CONSTANTS, Field
from pocketrl.export.library import SUFFIXES, library_file, library_files, library_stem
from pocketrl.export.routines import Interface
from pocketrl.export.sizing import bytes_of, fitted
from pocketrl.export.source import Source
from pocketrl.export.templates import SIGNATURE
from pocketrl.export.text import checked_prefix, identifier
from pocketrl.export.web import web_files
from pocketrl.files.atomic import replace, writable
from pocketrl.imports import extra
from pocketrl.learner import Learner
from pocketrl.validation import number

FORMATS = {"c": (".c",), "onnx": (".onnx",), "web": (".mjs", ".js"), "library": tuple(SUFFIXES), "arduino": ()}

# What shows a binary file to be an export's: one of its messages, or ONNX's field `producer_name`.
_MARKS = dict.fromkeys(SUFFIXES, SHARED["NEXT_MASK"]) | {".onnx": "\x12\x08pocketrl"}

SLOW_RATE = 32e6  # instructions a second, at 48 MHz
SLOW_SECONDS = 0.02  # a usual control period


@dataclass(frozen=True)
class Export:
    """The files of an export and, unless it is ONNX, what its C needs on a Cortex-M.

    `state` is the exact size of a learner's struct, and `fields` are its arrays. `flash`, `stack` and the
    `instructions` of each function are estimates. `remarks` are printed with it.
    """

    paths: tuple[Path, ...]
    contents: str
    prefix: str = ""
    flash: int = 0
    state: int = 0
    stack: int = 0
    fields: Mapping[str, Field] = field(default_factory=dict, repr=False)
    instructions: Mapping[str, Instructions] = field(default_factory=dict, repr=False)
    remarks: tuple[str, ...] = ()

    @property
    def ram(self) -> int:
        """The state and the deepest stack together."""
        return self.state + self.stack

    def __str__(self) -> str:
        return "\n".join([f"Wrote {_listed(list(map(str, self.paths)))}: {self.contents}.", *self.remarks])


def export(
    original: Learner,
    title: tuple[str, str | None],
    path: str | PathLike[str],
    to: str | None,
    learner: bool,
    rounding: Callable[[], tuple[Learner, str]] | None,
    *,
    prefix: str | None = None,
    mask: bool = False,
    temperature: float = 0,
    doubles: bool = False,
    ram: int | str | None = None,
    target: str | None = None,
    **settings: Any,
) -> Export:
    """See `Agent.export`. `title` names the algorithm and the environment, and `rounding` gives an int8 policy."""
    file, temperature = Path(path).expanduser(), number("temperature", temperature)
    to = _format(file, to)
    extras = {"learner": learner, "prefix": prefix, "temperature": temperature, "--int8 policy": rounding}
    if to == "onnx" and (asked := [name for name, value in extras.items() if value]):
        raise UsageError(f"An ONNX model gives the best action and the scores alone; for a {asked[0]}, export to C.")
    if not learner and (given := [*settings, *["ram"] * (ram is not None)]):
        raise UsageError(f"{given[0]} applies only to a learner; add --learner (in Python, learner=True).")
    if learner and rounding:
        raise UsageError("--int8 is for a policy; a learner needs its floats.")
    if target is not None and to != "library":
        raise UsageError("--target applies only to --to library.")
    if learner and (shown := original.algorithm.demonstrations) is not None and shown.in_use:
        count = sum(tensor.size for tensor in shown.state_dict().values())
        advice = "export from a policy-only file, which has none"
        limits.require(count, MAX_CONSTANTS // 2, "The learner's demonstrations hold {} numbers", advice)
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
    prefix = None if prefix is None else checked_prefix(prefix)
    file = library_file(file, target, prefix or "brain") if to == "library" else file
    prefix = prefix or identifier(
        library_stem(file) if to == "library" else file.resolve().name if to == "arduino" else file.stem
    )
    policy, report = rounding() if rounding else (original, "")
    if to == "arduino" and learner and hasattr(original.settings, "queue_size"):
        settings.setdefault("queue_size", 1)  # the sketch has a queue of its own
    small = to in ("c", "arduino")
    source_of = partial(
        Source, policy, title, types, temperature, to == "arduino" and learner, SCALAR if small else AUTOVECTOR
    )
    source = (
        fitted(original, source_of, None if ram is None else bytes_of(ram), settings)
        if learner
        else source_of(None, {})
    )
    contents = ("a policy" if to == "web" else f"{prefix}_policy") + " in integers" * bool(rounding)
    if source.learner is not None:
        table, dropped = source.learner.experience, original.settings.keep_best > source.learner.settings.keep_best
        sizes = f"holds {table.capacity:,} transitions and learns from {table.batch_size:,} at a time"
        contents += f", and a {title[0]} learner that {sizes}{', with no averaged weights' * dropped}"
        if (shown := source.learner.algorithm.demonstrations) is not None:
            contents += f", and keeps {shown.capacity:,} recorded steps as constants"
    files = _FILES[to](source, file, prefix)
    _write(files)
    remarks = [report] * bool(report) + (_needs(source, prefix, bool(rounding)) if small else [])
    fields = source.struct.fields if source.struct is not None else {}
    return Export((*files,), contents + note, prefix, *source.footprint, fields, source.instructions, (*remarks,))


def _format(file: Path, to: str | None) -> str:
    if to is not None and (to := str(to).lower()) not in FORMATS:
        raise unknown("format", to, FORMATS)
    named = next((name for name, suffixes in FORMATS.items() if file.suffix.lower() in suffixes), None)
    if named is None and to in ("library", "arduino"):
        return to
    if named is None or to not in (None, named):
        if to == "arduino":
            raise UsageError(f"An Arduino library is a folder, and {str(file)!r} is named as a file.")
        allowed = FORMATS[to] if to else [suffixes[0] for suffixes in FORMATS.values() if suffixes]
        raise UsageError(f"The file's name must end in {' or '.join(allowed)}, and {str(file)!r} doesn't.")
    return named


def _c_files(source: Source, file: Path, prefix: str) -> dict[Path, bytes]:
    text, header = source.texts(prefix, header_is_prefix=file.stem == prefix)
    return {file: text.encode(), file.with_suffix(".h"): header.encode()}


_FILES: dict[str, Callable[[Source, Path, str], dict[Path, bytes]]] = {
    "c": _c_files,
    "web": web_files,
    "library": library_files,
    "arduino": arduino_files,
}


def _write(files: dict[Path, bytes]) -> None:
    for target in files:
        old = target.read_bytes() if writable(target).exists() else b""
        if old.strip() and _MARKS.get(target.suffix.lower(), SIGNATURE).encode() not in old:
            raise UsageError(f"{target} exists and isn't from an export; choose another name, or remove it.")
    for target, contents in files.items():
        replace(target, contents)


def _needs(source: Source, prefix: str, rounded: bool) -> list[str]:
    flash, state, _ = footprint = source.footprint
    parts = f"{state:,} bytes of {prefix}_state, and the stack" if state else "all on the stack"
    lines = [f"Flash: about {flash / 1024:,.1f} KB", f"RAM:   about {footprint.ram / 1024:,.1f} KB ({parts})"]
    calls = {name: x for name, x in source.instructions.items() if name in ("policy", "act", "observe", "update")}
    lines += ["Instructions in a call, roughly:", *(f"  {prefix}_{name + ':':9}{x}" for name, x in calls.items())]
    if (seconds := max(x.soft for x in calls.values()) / SLOW_RATE) > SLOW_SECONDS:
        advice = " Keep it out of the control loop, as the sketch of --to arduino does." if state else ""
        advice = advice or (" Try a smaller network." if rounded else " Try --int8.")
        lines.append(f"On a 48 MHz board with no FPU, the longest takes about {seconds:.2g} s.{advice}")
    return lines


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _write_onnx(learner: Learner, name: str, types: Interface, file: Path, mask: bool, note: str) -> Export:
    extra("onnx", "onnx")
    from pocketrl.export.model import policy_model

    model = policy_model(learner, name, types, masked=mask)
    _write({file: model.SerializeToString()})
    inputs, outputs = (" and ".join(value.name for value in side) for side in (model.graph.input, model.graph.output))
    unmasked = ". It may choose any action; --mask adds an input for the legal ones"
    return Export(
        (file,), f"from {inputs} to {outputs}{note}{unmasked if learner.actions.mask_width and not mask else ''}"
    )
