"""The `pocketrl` command."""

import io
import os
import sys
from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status: 0, 1 for a failure, 2 for a mistake, 130 if interrupted."""
    # Imported here, since a sweep's workers load this package too, and parse nothing.
    from pocketrl.cli.app import app_for
    from pocketrl.cli.failures import explain, short_warnings
    from pocketrl.signals import as_interrupts

    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed, or there is no console
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with as_interrupts(), short_warnings():
            status: int = app_for(words)(words)
            sys.stdout.flush()
            return status
    except (Exception, KeyboardInterrupt) as error:
        return explain(error)
