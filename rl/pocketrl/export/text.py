"""Users' text, made safe to stand in C. In generated text `$p` and `$P` stand for the prefix until the very end."""

import re
import unicodedata

from pocketrl.errors import UsageError

_NAME = "[A-Za-z][A-Za-z0-9_]*"
_LONGEST = 200  # characters of quoted text


def identifier(text: str) -> str:
    """A C name like `text`. Accents go, other letters become their code points, and the rest become `_`."""
    plain = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    spelled = "".join(f"u{ord(char):x}" if char.isalnum() and not char.isascii() else char for char in plain)
    name = "_".join(re.findall("[A-Za-z0-9]+", spelled))
    return name if re.fullmatch(_NAME, name) else f"agent_{name}".rstrip("_")


def checked_prefix(prefix: str) -> str:
    """`prefix`, if names can start with it."""
    if not re.fullmatch(_NAME, prefix):
        raise UsageError(f"The prefix {prefix!r} isn't a C name; try {identifier(prefix)!r}.")
    return prefix


def escaped(text: object) -> str:
    """`text` on one short line, with octal escapes for all that could end or alter a C string or comment."""
    line = " ".join(str(text).split())
    data = (line if len(line) <= _LONGEST else f"{line[:_LONGEST]}...").encode(errors="backslashreplace")
    return "".join(chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\*?$' else f"\\{byte:03o}" for byte in data)


def with_prefix(text: str, prefix: str) -> str:
    """Generated text with its names filled in."""
    return text.replace("$p", prefix).replace("$P", prefix.upper())
