"""The `pocketrl` command."""

import io
import sys
from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status: 0, 1 for a failure, 2 for a mistake, 130 if interrupted."""
    # Imported here, since a sweep's workers and `train(progress=True)` load this package too, and parse nothing.
    from pocketrl.cli.app import app_for
    from pocketrl.cli.failures import explain, short_warnings, signals_interrupt

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with signals_interrupt(), short_warnings():
            status: int = app_for(words[0] if words else "--help")(words)
            sys.stdout.flush()
            return status
    except (Exception, KeyboardInterrupt) as error:
        return explain(error)
