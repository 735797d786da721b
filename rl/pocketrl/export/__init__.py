"""Ship an agent to where there is no Python: its own traced functions, printed as C or ONNX."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pocketrl.agent import Agent
    from pocketrl.export.writing import Export


def export(
    agent: Agent,
    path: str | PathLike[str],
    to: str | None = None,
    learner: bool = False,
    *,
    prefix: str | None = None,
    mask: bool = False,
    ram: int | None = None,
    **settings: Any,
) -> Export:
    """Write `agent`'s policy to `path`, as C with a header beside it or as ONNX: by `to`, or else by the suffix.

    With `learner`, the C goes on learning. `settings`, such as `buffer_size` and `batch_size`, change the exported
    learner alone; `ram` is the most bytes that it may take, and picks the largest replay that fits.
    C names start with `prefix`, by default the file's stem. With `mask`, an ONNX model takes a second input.
    Print the result for the files written and the memory they need.
    """
    from pocketrl.export.writing import write  # here, so that the command's --help doesn't wait for NumPy

    with agent.lock:
        return write(agent, path, to, learner, prefix, mask, ram, settings)
