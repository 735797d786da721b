"""`pocketrl check`."""

import math
import shutil
import textwrap
from typing import Annotated

from cyclopts import Parameter

from pocketrl.cli.failures import FAILED
from pocketrl.cli.options import EnvArgs, env_arguments, env_flags, own_name
from pocketrl.cli.start import command_line
from pocketrl.errors import UsageError, brief, plain
from pocketrl.loops.display import counted, figure

SLOW_STEP = 1e-3  # seconds


def check(env: str, /, *, env_arg: EnvArgs = None, seconds: Annotated[float, Parameter(metavar="X")] = 3) -> int:
    """Play an environment at random, and say what would stop an agent from learning it. Exits with 0 if nothing would.

    Parameters
    ----------
    env
        A bundled world, a Gymnasium or PettingZoo id, or your own my_module:MyEnv.
    seconds
        About how long to play. It takes up to four times as long if it finds no reward or no ending.
    """
    if not 0 < seconds < math.inf:
        raise UsageError(f"--seconds must be above 0, not {seconds}.")

    import numpy as np

    from pocketrl.agents import make_agent
    from pocketrl.diagnosis import diagnose

    with make_agent(own_name(env), env_args=env_arguments(env_arg)) as agent:
        with agent._attachment.lend(None, None, None) as lent:
            report = diagnose(agent.learner, lent, seconds)
        steps = agent.default_steps

    rows = {"observation": brief(agent.observation_space), "action": brief(agent.action_space)}
    if report.returns:
        spread = f"from {figure(min(report.returns))} to {figure(max(report.returns))}"
        rows["random return"] = f"{figure(float(np.mean(report.returns)))} ({spread}), which an agent must beat"
    if cost := report.step_seconds:
        rows["a step takes"] = f"{figure(float(f'{cost * 1e6:.2g}'))} microseconds, from Python"
    print(f"Played {env} at random: {counted(report.steps, 'step')}, {counted(report.episodes, 'episode')}.")
    for label, text in rows.items():
        print(plain(f"  {label:14} {text}"))
    for serious, text in sorted(report.findings, key=lambda finding: not finding.serious):
        label, width = "Problem: " if serious else "Note: ", min(shutil.get_terminal_size().columns - 1, 100)
        print("\n" + textwrap.fill(plain(text), width, initial_indent=label, subsequent_indent="  "))
    problems = sum(finding.serious for finding in report.findings)
    print(f"\n{counted(problems, 'problem')} to mend first. Then:" if problems else "\nNo problem found. To train:")
    print(" ", command_line("train", env, *env_flags(env_arg), "--agent", agent.name, "--steps", steps))
    if cost > SLOW_STEP:
        print(f"The environment alone will take {counted(math.ceil(cost * steps / 60), 'minute')} for those steps.")
    return FAILED if problems else 0
