"""Follow a tutorial as its reader would. The tests and the script that draws the tutorials' pictures both use this.

A code block after "Save this as `NAME`:" is a file. A `console` block holds commands, each followed by its output, in
which `...` stands for the rest of a line or, alone, for any lines. After `<!-- within 10% -->`, the numbers in a block
may differ by that much.
"""

import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

BLOCK = re.compile(
    r"(?:[Ss]ave\sthis\sas\s`(?P<name>[^`]+)`:\n\n|<!-- within (?P<percent>\d+)% -->\n)?"
    r"^```(?P<language>\w*)\n(?P<text>.*?)^```",
    re.MULTILINE | re.DOTALL,
)
NUMBER = r"(-?\d[\d,]*(?:\.\d+)?)"
PROGRAMS = {"python": [sys.executable], "pocketrl": [sys.executable, "-m", "pocketrl"]}


@dataclass(frozen=True)
class Command:
    """A command line, and the output that the tutorial shows for it."""

    line: str
    shown: str
    tolerance: float

    def run(self, folder):
        """Run it in `folder`, and return all that it prints."""
        program, *arguments = shlex.split(self.line)
        words = [*PROGRAMS.get(program, [program]), *arguments]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(words, cwd=folder, encoding="utf-8", timeout=600, **options)
        assert done.returncode == 0, f"{self.line}\n{done.stdout}"
        return done.stdout

    def agrees_with(self, output):
        """Whether `output` has the words that the tutorial shows, and numbers within the tolerance."""
        if not (match := re.fullmatch("".join(map(_pattern, self.shown.splitlines())), output)):
            return False
        pairs = zip(map(_number, re.findall(NUMBER, self.shown)), map(_number, match.groups()), strict=True)
        return all(abs(got - shown) <= self.tolerance * abs(shown) for shown, got in pairs)


def _pattern(line):
    if line == "...":
        return r"(?:.*\n)*"
    words = re.split(NUMBER, line.removesuffix("..."))[::2]
    return NUMBER.join(map(re.escape, words)) + (r".*\n" if line.endswith("...") else r" *\n")


def _number(text):
    return float(text.replace(",", ""))


def follow(name, folder):
    """Write the tutorial's files into `folder`, and yield its commands, in the order of the page."""
    for block in BLOCK.finditer(Path(__file__).with_name(f"{name}.md").read_text(encoding="utf-8")):
        if block["name"]:
            (folder / block["name"]).write_text(block["text"], encoding="utf-8")
            continue
        assert block["language"] == "console", f"neither a file nor a command:\n{block[0]}"
        for entry in re.split(r"^\$ ", block["text"].replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            line, _, shown = entry.partition("\n")
            yield Command(line, shown, int(block["percent"] or 0) / 100)
