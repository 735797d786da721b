"""An export as an Arduino library, with a sketch."""

from pathlib import Path

from pocketrl.export.filling import filled
from pocketrl.export.source import Source


def arduino_files(source: Source, folder: Path, prefix: str) -> dict[Path, bytes]:
    """The library `folder`. A sketch that is there already may have been filled in, and stays."""
    text, header = source.texts(prefix, header_is_prefix=True)
    name = "Learn" if source.learner else "Act"
    found = {
        folder / "library.properties": filled("library.properties", source, prefix),
        folder / "src" / f"{prefix}.c": text,
        folder / "src" / f"{prefix}.h": header,
    }
    if not (sketch := folder / "examples" / name / f"{name}.ino").exists():
        found[sketch] = filled("sketch.ino", source, prefix, memory="&memory, " if source.policy.memory.width else "")
    return {path: contents.encode() for path, contents in found.items()}
