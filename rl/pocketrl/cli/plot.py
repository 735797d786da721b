"""`pocketrl plot`."""

import os
import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pocketrl.cli.outputs import claim, saving
from pocketrl.errors import UsageError

SEED = re.compile(r"[-_. ]?seed[-_= ]?\d+", re.IGNORECASE)


def plot(
    *runs: Path,
    out: Annotated[Path | None, Parameter(metavar="PATH")] = None,
    figure: Annotated[list[str] | None, Parameter(metavar="NAME", json_list=False)] = None,
) -> None:
    """Draw and compare the logs that `pocketrl train --csv` wrote.

    Parameters
    ----------
    runs
        CSV files. Those whose names differ only in a seed, as ppo-seed0.csv and ppo-seed1.csv do, are averaged.
    out
        A .png, .svg, .pdf or .jpg file. By default runs.png, or a new name if that is taken.
    figure
        A column to draw, such as mean_return. Repeatable. By default, all.
    """
    from pocketrl.loops import plots

    if not runs:
        raise UsageError("Name the logs to draw, as in: pocketrl plot ppo.csv dqn.csv --out runs.png")
    # Windows' shells leave patterns to the program.
    files = [x for run in runs for x in (sorted(run.parent.glob(run.name)) if "*" in run.name else ()) or [run]]
    files = list(dict.fromkeys(Path(os.path.abspath(file)) for file in files))
    folder, groups = os.path.commonpath([file.parent for file in files]), dict[str, list[Path]]()
    for file in files:
        name = SEED.sub("", file.relative_to(folder).as_posix().removesuffix(file.suffix)).strip("/-_")
        groups.setdefault(name, []).append(file)
    with saving(picture := out or claim("runs", ".png")):
        plots.plot(groups, picture, figure)
    print(f"Drew {picture}")
