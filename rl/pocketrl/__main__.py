"""`python -m pocketrl` is the `pocketrl` command."""

import sys

from pocketrl.cli import main

if __name__ == "__main__":
    sys.exit(main())
