"""Arithmetic that is null wherever it has no finite value, and that no database refuses."""

from collections.abc import Sequence
from math import log

from oddsmith.model.export.tree import CaseWhen, Expression, apply, combine, multiply, when

_EXP_RANGE = (-700.0, 709.78)  # PostgreSQL raises an error on underflow as well as on overflow.
_BASES = {"log2": 2.0, "log10": 10.0}


def arithmetic(operands: Sequence[Expression], operators: Sequence[str]) -> Expression:
    """Operators of one precedence, from left to right."""
    run = [operands[0]]
    for operator, operand in zip(operators, operands[1:], strict=True):
        if operator == "^":
            run = [_power(multiply(*run), operand)]
        elif operator == "/":
            divisor = operand if isinstance(operand, float) else apply("null if", operand, 0.0)
            run = [apply("/", multiply(*run), divisor)]
        else:
            run.append(apply("negative", operand) if operator == "-" else operand)
    return combine("+" if operators[0] in "+-" else "*", run)


def _power(base: Expression, exponent: Expression) -> Expression:
    power = apply("power", base, exponent)
    if isinstance(exponent, float) and exponent >= 0 and exponent.is_integer():
        return power
    whole = apply("==", exponent, apply("round", exponent))
    return CaseWhen(
        [
            (apply(">", base, 0.0), power),
            (apply("<", base, 0.0), when(whole, power)),
            (apply(">=", exponent, 0.0), power),
        ]
    )


def function_of(name: str, x: Expression) -> Expression:
    if name == "abs":
        return apply("abs", x)
    if name == "sqrt":
        return apply("sqrt", when(apply(">=", x, 0.0), x))
    if name == "exp":
        low, high = _EXP_RANGE
        return CaseWhen([(apply("<", x, low), 0.0), (apply("<=", x, high), apply("exp", x))])
    natural = apply("ln", when(apply(">", x, 0.0), x))
    if name == "log":
        return natural
    # Some databases make log10(1000) a hair under 3, which a condition would notice.
    ratio = apply("/", natural, log(_BASES[name]))
    whole = apply("round", ratio)
    return when(apply("==", apply("power", _BASES[name], whole), x), whole, ratio)


def spline_pieces(x: Expression, knots: Sequence[float]) -> list[Expression]:
    """The columns of `design.splines.spline_columns`."""
    before_last, last = knots[-2:]
    span = last - knots[0]

    def cube(knot: float) -> Expression:
        reach = (last - knot) / span
        beyond = multiply(3 * reach**2, combine("+", [x, -last]))
        inside = apply("power", apply("/", combine("+", [x, -knot]), span), 3.0)
        return CaseWhen(
            [(apply("<=", x, knot), 0.0), (apply("<=", x, last), multiply(span, inside))],
            combine("+", [reach**3 * span, beyond]),
        )

    tail = cube(before_last)
    return [
        x,
        *(
            combine("+", [cube(knot), multiply((knot - last) / (last - before_last), tail)])
            for knot in knots[:-2]
        ),
    ]
