"""The error codes of exported C: a few that every build shares, then one for each check on the caller's input."""

from pocketrl.errors import Diverged

SHARED = {
    "NULL": "a pointer that is needed is NULL",
    "FOREIGN": "the state is of another build or agent, or was never initialised",
    "DAMAGED": "the state is damaged",
    "DIVERGED": "learning produced a NaN or an infinity; restore a stored state, or start again",
    "NEXT_MASK": "a step that has a mask and isn't terminated needs a next_mask too",
}
FIRST_REJECTION = 16


class Codes:
    """Numbers the errors of all the routines of one file."""

    def __init__(self) -> None:
        self.messages = dict(enumerate(["no error", *SHARED.values()]))
        self._rejections: dict[str, int] = {}

    def number(self, error: type[Exception], message: str) -> int:
        """The code that stands for raising `error(message)`."""
        # Input is checked before it is used, so a wild index or a broken invariant has come out of the state.
        if name := {IndexError: "DAMAGED", RuntimeError: "DAMAGED", Diverged: "DIVERGED"}.get(error):
            return list(SHARED).index(name) + 1
        code = self._rejections.setdefault(message, FIRST_REJECTION + len(self._rejections))
        self.messages[code] = message
        return code
