"""An export as one JavaScript module with the WebAssembly inside, and its TypeScript types."""

import base64
import json
import re
from itertools import accumulate
from operator import getitem
from pathlib import Path
from typing import Any

from gymnasium import spaces

from pocketrl.export.filling import filled
from pocketrl.export.source import Source
from pocketrl.export.toolchain import built
from pocketrl.spaces.leaves import Leaf, is_text
from pocketrl.spaces.observations import Observations

SIMD = "-msimd128"
SPARE_STACK = 2**16  # bytes

_ARRAYS = {"float32": "Float32Array", "float64": "Float64Array", "int32": "Int32Array"}


def web_files(source: Source, file: Path, prefix: str) -> dict[Path, bytes]:
    """The module `file`, and its types beside it. Its C names are its own, so the `prefix` plays no part."""
    text, header = source.texts("brain", header_is_prefix=False)
    names, stack = re.findall(r"BRAIN_API [\w *]+?(brain_\w+)\(", header), 2 * source.footprint.stack + SPARE_STACK
    flags = ["-mexec-model=reactor", f"-Wl,-z,stack-size={stack // 16 * 16}", *(f"-Wl,--export={x}" for x in names)]
    code = built(text, "brain.wasm", "wasm32-wasi", [*flags, SIMD])
    policy = source.policy
    sizes = {
        "observation": _layout(policy.observations),
        "action": [_action(leaf, policy.actions.space) for leaf in policy.actions.leaves],
        "mask": policy.actions.mask_width,
        "memory": source.memory_bytes,
        "state": source.footprint.state,
        "character": source.character_bytes + 8,
    }
    arrays = {name: _ARRAYS[getattr(source.types, name).name] for name in ("obs", "action")}
    module = filled("web.mjs", source, "brain", sizes=json.dumps(sizes), code=base64.b64encode(code).decode(), **arrays)
    kinds = {"obs": _type(policy.observations.space, True), "action": _type(policy.actions.space, False)}
    types = file.with_suffix(".d.mts" if file.suffix.lower() == ".mjs" else ".d.ts")
    return {file: module.encode(), types: filled("web.d.mts", source, "brain", **kinds).encode()}


def _action(leaf: Leaf, space: Any) -> dict[str, Any]:
    tuples = [isinstance(outer, spaces.Tuple) for outer in accumulate(leaf.path, getitem, initial=space)]
    return {"path": leaf.path, "tuples": tuples, "shape": leaf.shape, "start": leaf.start, "stop": leaf.stop}


def _layout(observations: Observations) -> list[dict[str, Any]]:
    items = {path: _layout(item) for path, item in observations.items.items()}
    return [{"path": x.path, "start": x.start, "stop": x.stop, "item": items.get(x.path)} for x in observations.leaves]


def _type(space: Any, given: bool) -> str:
    """In TypeScript, of a value that is `given` to the module or else returned by it."""
    if isinstance(space, spaces.Dict):
        fields = [f"{json.dumps(str(k))}{'?' * is_text(x)}: {_type(x, given)}" for k, x in space.spaces.items()]
        return f"{{ {'; '.join(fields)} }}"
    if isinstance(space, spaces.Tuple):
        return f"[{', '.join(_type(x, given) for x in space.spaces)}]"
    if isinstance(space, spaces.Sequence):
        return f"ReadonlyArray<{_type(space.feature_space, given)}>"
    if is_text(space):
        return "string"
    return "Numbers" if given and space.shape else "number" + "[]" * len(space.shape)
