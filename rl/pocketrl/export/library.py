"""An export as a shared library for a game engine, with its header and a C# binding."""

import json
import re
import struct
import sys
from pathlib import Path

from pocketrl.errors import UsageError, unknown
from pocketrl.export.filling import filled
from pocketrl.export.source import Source
from pocketrl.export.toolchain import built

# Each system's name for a library, and the processors that it is built for.
SYSTEMS = {
    "windows": ("{}.dll", ["x86_64-windows-gnu"]),
    "macos": ("lib{}.dylib", ["x86_64-macos.11.0", "aarch64-macos.11.0"]),
    "linux": ("lib{}.so", ["x86_64-linux-gnu.2.17"]),
}
SUFFIXES = {Path(pattern).suffix: system for system, (pattern, _) in SYSTEMS.items()}

_TYPES = {"float32": "float", "float64": "double", "int32": "int"}
_TAKEN = {
    "Policy",
    "Learner",
    "Memory",
    "Character",
    "Check",
    "Sized",
    "Library",
    "Cdecl",
    "System",
    "Buffer",
    "Marshal",
    "Array",
}
_PAGE_BITS = 14


def library_file(path: Path, target: str | None, stem: str) -> Path:
    """`path` if it names a library, or else the file for `target` (by default, this system) in that folder."""
    if target is not None and (target := str(target).lower()) not in SYSTEMS:
        raise unknown("target", target, SYSTEMS)
    if (named := SUFFIXES.get(path.suffix.lower())) is None:
        return path / SYSTEMS[target or {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")][0].format(
            stem
        )
    if target not in (None, named):
        raise UsageError(f"{path} is named as a library for {named}, but the target is {target}.")
    return path


def library_stem(file: Path) -> str:
    """The name by which a program asks for it."""
    return file.stem if file.suffix.lower() == ".dll" else file.stem.removeprefix("lib") or file.stem


def library_files(source: Source, file: Path, prefix: str) -> dict[Path, bytes]:
    """The library `file`, and beside it the header and the binding."""
    (text, header), system = source.texts(prefix, header_is_prefix=False), SUFFIXES[file.suffix.lower()]
    naming = ["-install_name", f"@rpath/{file.name}"] * (system == "macos")
    images = [built(text, file.name, target, ["-shared", *naming]) for target in SYSTEMS[system][1]]
    policy = source.policy
    name = "".join(word[:1].upper() + word[1:] for word in re.split("_+", prefix))
    name += "Agent" * (name in _TAKEN)
    values = {kind: _TYPES[getattr(source.types, kind).name] for kind in ("obs", "action")}
    sizes = {"obs_size": policy.observations.width, "action_size": policy.actions.leaves[-1].stop}
    sizes |= {"mask_size": policy.actions.mask_width, "state_size": source.footprint.state}
    sizes |= {"memory_size": source.memory_bytes}
    sizes |= {"character_size": source.character_bytes}
    library = json.dumps(library_stem(file))
    binding = filled("Binding.cs", source, prefix, name=name, library=library, **values, **sizes)
    return {
        file: images[0] if len(images) == 1 else _universal(images),
        file.with_name(f"{library_stem(file)}.h"): header.encode(),
        file.with_name(f"{name}.cs"): binding.encode(),
    }


def _universal(images: list[bytes]) -> bytes:
    """One Mach-O file for several processors."""
    head, body = struct.pack(">2I", 0xCAFEBABE, len(images)), b""
    for image in images:
        body += bytes(-len(body) % 2**_PAGE_BITS)
        head += struct.pack(
            ">5I", *struct.unpack_from("<2I", image, 4), 2**_PAGE_BITS + len(body), len(image), _PAGE_BITS
        )
        body += image
    return head.ljust(2**_PAGE_BITS, b"\0") + body
