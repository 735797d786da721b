"""Each elementwise operation as instructions that can't trap, with NumPy's results at the edges."""

import math
from collections.abc import Sequence

import numpy as np

from pocketautograd.compiler.codegen.code import Builder, Register
from pocketautograd.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType

_INT32 = np.dtype(np.int32)
_ROUNDER = 1.5 * 2**23  # adding it rounds a float32 to an integer, which then sits in the low bits
_LN2_HIGH = 355 / 512  # few bits, so that multiples of it are exact
_LN2_LOW = math.log(2) - _LN2_HIGH
# π/2 in three parts. The first two have 33 bits, so their multiples are exact for angles up to _REDUCIBLE.
_QUARTER_TURN = (6746518852 / 2**32, 4484108710 / 2**66, 2.0222662487959506e-21)
_REDUCIBLE = 1e6
# tanh(x) / x as a ratio of polynomials in x²: a minimax fit up to 9.1, where float32 reaches 1, within 2.4e-8
_TANH = (
    (1, 0.13377501, 0.003491292, 2.0534118e-05, 1.3242902e-08),
    (1, 0.46710822, 0.02586092, 0.00032784234, 7.73248e-07),
)


def compute(code: Builder, op: str, args: Sequence[Register], dtype: DType) -> Register:
    """`op(*args)`, whose result has `dtype`."""
    x, kind = args[0], args[0].dtype.kind
    match op:
        case "copy":
            return x
        case "cast":
            return _cast(code, x, dtype)
        case "where":
            return code.op("select", *args)
        case "add" | "maximum" if kind == "b":
            return code.op("or", *args)
        case "mul" | "minimum" if kind == "b":
            return code.op("and", *args)
        case "maximum" | "minimum":
            wins = code.op("lt", *(args[::-1] if op == "maximum" else args))
            return code.op("select", code.op("or", wins, code.op("ne", x, x)) if kind == "f" else wins, *args)
        case "relu":
            return x if kind == "u" else code.op("select", code.op("lt", x, 0), 0, x)
        case "neg" if kind != "f":
            return code.op("sub", 0, x)
        case "abs" if kind != "f":
            return x if kind == "u" else code.op("select", code.op("lt", x, 0), code.op("sub", 0, x), x)
        case "invert":
            return code.op("xor", x, (~dtype.type(0)).item())
        case "shl" | "shr":
            return _shift(code, op, *args)
        case "floordiv" | "mod":
            return (_divide_floats if kind == "f" else _divide_integers)(code, *args)[op == "mod"]
        case "sigmoid":
            low = 1 - math.log(np.finfo(dtype).max)  # fast math makes NaN of 1 / inf
            x = code.op("select", code.op("lt", x, low), low, x)
            return code.op("div", 1, code.op("add", compute(code, "exp", [code.op("neg", x)], dtype), 1))
        case "exp" | "tanh" | "log" | "log1p" if dtype == FLOAT32:  # inline, since a call to libm can't be vectorised
            return {"exp": _exp, "tanh": _tanh, "log": _log, "log1p": _log1p}[op](code, x)
        case "sin" | "cos" if code.vectors:  # a device's own library is smaller, and one lane is all that it needs
            return code.unless(code.op("lt", _REDUCIBLE, code.op("abs", x)), op, x, _sine(code, x, op == "cos"))
    return code.op(op, *args)


def _cast(code: Builder, x: Register, dtype: DType) -> Register:
    if dtype == BOOL:
        return code.op("ne", x, 0)
    if x.dtype.kind != "f" or dtype.kind == "f":
        return code.cast(x, dtype)
    if dtype == np.uint64:
        high = code.op("le", 2.0**63, x)
        low = code.cast(_cast(code, code.op("select", high, code.op("sub", x, 2.0**63), x), INT64), dtype)
        return code.op("select", high, code.op("xor", low, 2**63), low)
    # NaN and values out of range give the lowest integer, as NumPy's do on x86.
    wide = INT64 if dtype.itemsize == 8 or dtype == np.uint32 else _INT32
    bound = 2.0 ** (wide.itemsize * 8 - 1)
    safe = code.op("select", code.op("lt", code.op("abs", x), bound), x, -bound)
    return code.cast(code.cast(safe, wide), dtype)


def _shift(code: Builder, op: str, x: Register, count: Register) -> Register:
    bits = x.dtype.itemsize * 8
    if not count.name and 0 <= count.value < bits:
        return code.op(op, x, count)
    fits = code.op("eq", code.op("and", count, (~x.dtype.type(bits - 1)).item()), 0)
    shifted = code.op(op, x, code.op("select", fits, count, bits - 1))
    return shifted if op == "shr" and x.dtype.kind == "i" else code.op("select", fits, shifted, 0)


def _floored(code: Builder, quotient: Register, remainder: Register, b: Register) -> tuple[Register, Register]:
    """Turn a division that rounds toward zero into one that rounds down."""
    opposed = code.op("xor", code.op("lt", remainder, 0), code.op("lt", b, 0))
    off = code.op("and", code.op("ne", remainder, 0), opposed)
    return (
        code.op("select", off, code.op("sub", quotient, 1), quotient),
        code.op("select", off, code.op("add", remainder, b), remainder),
    )


def _divide_integers(code: Builder, a: Register, b: Register) -> tuple[Register, Register]:
    signed = a.dtype.kind == "i"
    if not b.name and b.value > 0:
        quotient, remainder = code.op("div", a, b), code.op("rem", a, b)
    else:  # the processor traps on a zero divisor, and on the lowest integer over -1
        zero = code.op("eq", b, 0)
        negates = code.op("eq", b, -1) if signed else zero
        divisor = code.op("select", code.op("or", zero, negates), 1, b)
        quotient = code.op("select", negates, code.op("sub", 0, a), code.op("div", a, divisor))
        quotient, remainder = code.op("select", zero, 0, quotient), code.op("rem", a, divisor)
    return _floored(code, quotient, remainder, b) if signed else (quotient, remainder)


def _divide_floats(code: Builder, a: Register, b: Register) -> tuple[Register, Register]:
    remainder = code.op("rem", a, b)
    quotient, remainder = _floored(code, code.op("div", code.op("sub", a, remainder), b), remainder, b)
    whole = code.op("floor", quotient)
    whole = code.op("select", code.op("lt", 0.5, code.op("sub", quotient, whole)), code.op("add", whole, 1), whole)
    return code.op("select", code.op("eq", b, 0), code.op("div", a, b), whole), remainder


def _polynomial(code: Builder, x: Register, coefficients: Sequence[float]) -> Register:
    total = code.literal(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = code.op("fma", total, x, coefficient)
    return total


def _clamp(code: Builder, x: Register, low: float, high: float) -> Register:
    x = code.op("select", code.op("lt", x, low), low, x)
    return code.op("select", code.op("lt", high, x), high, x)


def _power_of_two(code: Builder, n: Register) -> Register:
    """2**n, from the low nine bits of the int32 `n`."""
    return code.op("bitcast", code.op("add", code.op("shl", n, 23), 127 << 23), dtype=FLOAT32)


def _exp(code: Builder, x: Register) -> Register:
    x = _clamp(code, x, -105, 89)
    # Through the bits, since a C compiler under fast math would cancel adding and subtracting the rounder.
    shifted = code.op("bitcast", code.op("fma", x, 1 / math.log(2), _ROUNDER), dtype=_INT32)
    whole = code.cast(n := code.op("sub", shifted, np.float32(_ROUNDER).view(np.int32).item()), FLOAT32)
    r = code.op("fma", whole, -_LN2_LOW, code.op("fma", whole, -_LN2_HIGH, x))  # exp(x) = 2**whole * exp(r)
    series = _polynomial(code, r, [1 / math.factorial(k) for k in range(8)])
    half = code.op("shr", n, 1)  # two factors, so that overflow and underflow happen as they should
    return code.op(
        "mul", code.op("mul", series, _power_of_two(code, half)), _power_of_two(code, code.op("sub", n, half))
    )


def _tanh(code: Builder, x: Register) -> Register:
    square = code.op("mul", x, x)
    square = code.op("select", code.op("lt", square, 9.1**2), square, 9.1**2)
    above, below = (_polynomial(code, square, part) for part in _TANH)
    return _clamp(code, code.op("div", code.op("mul", x, above), below), -1, 1)


def _sine(code: Builder, x: Register, cosine: bool) -> Register:
    """Both functions come from the same two series, so a kernel that needs both pays for one."""
    rest, rounder = code.cast(x, FLOAT64), 1.5 * 2**52
    shifted = code.op("fma", rest, 2 / math.pi, rounder)
    quarters, count = code.op("sub", shifted, rounder), code.op("bitcast", shifted, dtype=INT64)
    for part in _QUARTER_TURN[: 2 if x.dtype == FLOAT32 else 3]:
        rest = code.op("fma", quarters, -part, rest)
    rest, whole = code.cast(rest, x.dtype), np.dtype(f"i{x.dtype.itemsize}")
    square, terms = code.op("mul", rest, rest), range(5 if x.dtype == FLOAT32 else 9)
    even, odd = (_polynomial(code, square, [(-1) ** k / math.factorial(2 * k + i) for k in terms]) for i in (0, 1))
    count = code.op("add", code.cast(count, whole), int(cosine))
    value = code.op("select", code.op("eq", code.op("and", count, 1), 0), code.op("mul", rest, odd), even)
    return code.op("select", code.op("eq", code.op("and", count, 2), 0), value, code.op("neg", value))


def _log(code: Builder, x: Register) -> Register:
    tiny = code.op("lt", x, 2.0**-126)
    bits = code.op("bitcast", code.op("select", tiny, code.op("mul", x, 2.0**23), x), dtype=_INT32)
    # x = 2**n * m with m between sqrt(1/2) and sqrt(2), and log(m) = 2 atanh((m - 1) / (m + 1))
    n = code.op("shr", code.op("sub", bits, np.float32(0.5**0.5).view(np.int32).item()), 23)
    m = code.op("bitcast", code.op("sub", bits, code.op("shl", n, 23)), dtype=FLOAT32)
    s = code.op("div", code.op("sub", m, 1), code.op("add", m, 1))
    series = code.op("mul", s, _polynomial(code, code.op("mul", s, s), [2 / k for k in (1, 3, 5, 7, 9)]))
    exponent = code.cast(code.op("select", tiny, code.op("sub", n, 23), n), FLOAT32)
    result = code.op("fma", exponent, math.log(2), series)
    result = code.op("select", code.op("lt", x, math.inf), result, x)
    result = code.op("select", code.op("lt", x, 0), math.nan, result)
    return code.op("select", code.op("eq", x, 0), -math.inf, result)


def _log1p(code: Builder, x: Register) -> Register:
    rounded = code.op("add", x, 1)
    # The first-order term puts back what the addition rounded away.
    lost = code.op("div", code.op("sub", x, code.op("sub", rounded, 1)), rounded)
    return code.op("add", _log(code, rounded), code.op("select", code.op("eq", lost, lost), lost, 0))
