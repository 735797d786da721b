"""`pocketrl grad`."""

import re
from typing import Annotated

from cyclopts import Parameter

from pocketrl.cli.options import Switch

EXAMPLE, EXAMPLE_INPUTS = "(w*x + b - 10)**2", {"x": 2.0, "w": 3.0, "b": 1.0}


def grad(
    expression: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *inputs: Annotated[str, Parameter(name="NAME=VALUE")],
    window: Switch = False,
    dot: Switch = False,
) -> None:
    """Differentiate an expression, and show every value and gradient on the way.

    Try: `pocketrl grad "(w*x + b - 10)**2" x=2 w=3 b=1`

    Parameters
    ----------
    expression
        Numbers, names, `+ - * / **`, pi, e, and abs, cos, exp, leaky_relu, log, relu, sigmoid, sin, sqrt, tan, tanh.
    inputs
        A number for each name.
    window
        Draw the graph: edit the expression, drag its inputs, step through the backward pass, and descend.
    dot
        Print the graph as Graphviz DOT.
    """
    from pocketautograd import print_graph
    from pocketautograd.printing import format_number
    from pocketdemos.playground.expression import Expression, parse_inputs
    from pocketdemos.playground.sheet import Sheet, with_defaults

    if expression is not None and re.fullmatch(r"--[a-z]{2}[\w=-]*", expression) and not inputs:
        raise ValueError(f"unknown option {expression}; the options are --window and --dot")
    if window and dot:
        raise ValueError("choose one of --window and --dot")
    if expression is None and not window:
        raise ValueError(f'give an expression, as in: pocketrl grad "{EXAMPLE}" x=2 w=3 b=1; or try --window')
    formula = Expression(EXAMPLE if expression is None else expression)
    values = EXAMPLE_INPUTS if expression is None else parse_inputs(inputs)
    sheet = Sheet(formula, with_defaults(formula, values) if window else values)
    if window:
        from pocketdemos.playground.window import show

        show(sheet)
        return
    print_graph(sheet.result, "dot" if dot else "text")
    if dot:
        return
    result = sheet.result.label
    print(f"\n{result} = {format_number(sheet.result.data)}")
    for name, variable in sheet.variables.items():
        print(f"d{result}/d{name} = {format_number(variable.grad)}")
    if unused := [name for name in values if name not in sheet.variables]:
        print(f"The expression doesn't use {', '.join(unused)}.")
    if trouble := sheet.trouble():
        print(trouble)
