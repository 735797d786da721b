"""Sizes beyond which a request is refused before anything is allocated."""

from pocketrl.errors import SettingError

INPUTS = 2**22  # numbers in an observation, and in its one-hot encoding
ACTIONS = 2**20  # outputs that an action needs
NESTING = 16  # levels of Tuple and Dict spaces
LEAVES = 1024  # spaces inside one observation space
LAYERS = 64
PARAMETERS = 50_000_000  # in one network
ACTIVATIONS = 2**28  # rows of a batch times the units of a network
MEMORY_BYTES = 16 * 2**30  # stored experience
DEFAULT_MEMORY_BYTES = 256 * 2**20
STREAMS = 2**16  # environments stepped together


def require(size: int, limit: int, what: str, advice: str) -> None:
    """Refuse a `size` above `limit`. `what` has a `{}` where the size goes."""
    if size > limit:
        raise SettingError(f"{what.format(f'{size:,}')}, and the limit is {limit:,}; {advice}")
