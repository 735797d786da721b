"""Turn typed arithmetic into a graph of `Value`s. The text is parsed, never run as Python."""

import ast
import difflib
import math
import operator
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping

from pocketautograd.value import Constant, Value

MAX_CHARACTERS = 1000
MAX_OPERATIONS = 200

CONSTANTS = {"pi": math.pi, "e": math.e}
FUNCTIONS: dict[str, Callable[[Value], Value]] = {
    name: getattr(Value, name)
    for name in ("abs", "cos", "exp", "leaky_relu", "log", "relu", "sigmoid", "sin", "sqrt", "tan", "tanh")
}
_OPERATORS: dict[type, Callable[..., Value]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: lambda value: value,
}
_AS_TYPESET = str.maketrans({"^": "**", "×": "*", "·": "*", "÷": "/", "−": "-", "²": "**2", "³": "**3"})


class Expression:
    """A checked formula. `names` lists its variables in order of appearance. Bad text raises `ValueError`."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"the expression has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
        self.text = " ".join(text.translate(_AS_TYPESET).split())
        self.names: list[str] = []
        self._tree = _parse(self.text)
        self._check(self._tree)

    def evaluate(self, inputs: Mapping[str, float]) -> tuple[Value, dict[str, Value]]:
        """The result, and the labelled `Value` of each input that it uses."""
        for name in self.names:
            if name not in inputs and name not in CONSTANTS:
                hint = _nearest(name, [given for given in inputs if given not in self.names])
                raise ValueError(f"{_quote(name)} has no value; add {name[:40]}=1, say.{hint}")
        variables = {name: Value(inputs[name], label=name) for name in self.names if name in inputs}
        return _build(self._tree, variables), variables

    def _check(self, node: ast.expr) -> None:
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                if abs(number) > 1e308:
                    raise ValueError(f"the number {self._source(node)} is too large")
            case ast.Name(id=name) if name in FUNCTIONS:
                raise ValueError(f"{name} is a function; write {name}(x)")
            case ast.Name(id=name):
                if name not in self.names:
                    self.names.append(name)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                self._check(left)
                self._check(right)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                self._check(operand)
            case ast.Call(func=ast.Name(id=name)) if name not in FUNCTIONS:
                hint = _nearest(name, FUNCTIONS) or f" The functions are {', '.join(FUNCTIONS)}."
                raise ValueError(f"unknown function {_quote(name)}.{hint}")
            case ast.Call(func=ast.Name(), args=[argument], keywords=[]):
                self._check(argument)
            case ast.Call(func=ast.Name(id=name)):
                raise ValueError(f"{name} takes one argument, unlike in {self._source(node)}")
            case _:
                raise ValueError(f"can't use {self._source(node)}; write numbers, names, + - * / ** and functions")

    def _source(self, node: ast.expr) -> str:
        return _quote(ast.get_source_segment(self.text, node) or self.text)


def parse_inputs(assignments: Iterable[str]) -> dict[str, float]:
    """Read `NAME=NUMBER` pairs."""
    inputs: dict[str, float] = {}
    for assignment in assignments:
        name, equals, number = assignment.partition("=")
        name = unicodedata.normalize("NFKC", name.strip())  # as Python's parser does to the expression's names
        if not equals or not name.isidentifier():
            raise ValueError(f"expected NAME=NUMBER, got {_quote(assignment)}; put the whole expression in quotes")
        if name in inputs:
            raise ValueError(f"{_quote(name)} is given twice")
        try:
            inputs[name] = float(number.replace("−", "-"))
        except ValueError:
            inputs[name] = math.nan
        if not math.isfinite(inputs[name]):
            raise ValueError(f"{_quote(name)} needs a finite number such as 2.5, not {_quote(number)}")
    return inputs


def _parse(text: str) -> ast.expr:
    if not text:
        raise ValueError("the expression is empty; try (w*x + b - 10)**2")
    if "#" in text:
        raise ValueError(f"can't use '#' in {_quote(text)}")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, mode="eval").body
    except RecursionError, MemoryError:
        raise ValueError("the expression is nested too deeply") from None
    except (SyntaxError, ValueError) as error:
        reason = getattr(error, "msg", str(error)).split(". ")[0]
        if reason.startswith(("invalid syntax", "invalid decimal")):
            reason = "an operator or operand is missing (write 2*x, not 2x)"
        raise ValueError(f"can't read {_quote(text)}: {reason}") from None
    operations = sum(isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call) for node in ast.walk(tree))
    if operations > MAX_OPERATIONS:
        raise ValueError(f"the expression has {operations} operations; the limit is {MAX_OPERATIONS}")
    return tree


def _build(node: ast.expr, variables: Mapping[str, Value]) -> Value:
    match node:
        case ast.Constant(value=int() | float() as number):
            return Constant(number)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return Constant(-number)
        case ast.Name(id=name):
            return variables[name] if name in variables else Constant(CONSTANTS[name])
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_build(left, variables), _build(right, variables))
        case ast.UnaryOp(op=sign, operand=operand):
            return _OPERATORS[type(sign)](_build(operand, variables))
        case ast.Call(func=ast.Name(id=name), args=[argument]):
            return FUNCTIONS[name](_build(argument, variables))
    raise AssertionError(f"{ast.dump(node)} passed the check")


def _nearest(word: str, choices: Iterable[str]) -> str:
    matches = difflib.get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def _quote(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:37] + "...")
