"""`pocketrl import`."""

from pathlib import Path

from pocketrl.cli.options import Network, OwnAgent, load_agent
from pocketrl.cli.outputs import destination, save
from pocketrl.cli.start import command_line, own_code


def import_state(
    state: Path, /, *, into: Path, out: str | None = None, network: Network = None, agent: OwnAgent = None
) -> None:
    """Turn what a device has learned back into a saved agent.

    Parameters
    ----------
    state
        The bytes of its stored state. Any that follow them, as in a page of flash, are ignored.
    into
        The saved agent that its learner was exported from. It stays as it is.
    out
        The file to save to, or a folder. By default, a new file named after STATE.
    """
    file, original = destination(out, state.stem, ".safetensors", [state, into]), load_agent(into, network, agent)
    save(learned := original.imported(state), file())
    print(f"Imported an agent of {learned.steps:,} steps. Saved to {file()}\n")
    print(f"  Score it:  {command_line('eval', file(), *own_code(learned.env_name, network, agent))}")
