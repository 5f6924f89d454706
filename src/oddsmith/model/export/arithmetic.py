"""Arithmetic and comparisons that give the same result in every database.

Where an operation has no finite value the result is null, and no database raises an error.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import log

import numpy as np

from oddsmith.io.text.value_parsing import MAX_EXACT_INTEGER
from oddsmith.model.export.expression import (
    CaseWhen,
    ColumnRef,
    Constant,
    Expression,
    InList,
    apply,
    combine,
    multiply,
    when,
)

TableSearch = Callable[[Expression, dict[Constant, Expression]], Expression]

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


def spline_basis(x: Expression, knots: Sequence[float]) -> list[Expression]:
    """The restricted cubic spline's basis, as in `design.learning.splines.spline_columns`."""
    before_last, last = knots[-2:]
    span = last - knots[0]

    def cube(knot: float) -> Expression:
        fraction = (last - knot) / span
        beyond = multiply(3 * fraction**2, combine("+", [x, -last]))
        inside = apply("power", apply("/", combine("+", [x, -knot]), span), 3.0)
        return CaseWhen(
            [(apply("<=", x, knot), 0.0), (apply("<=", x, last), multiply(span, inside))],
            combine("+", [fraction**3 * span, beyond]),
        )

    tail = cube(before_last)
    return [
        x,
        *(
            combine("+", [cube(knot), multiply((knot - last) / (last - before_last), tail)])
            for knot in knots[:-2]
        ),
    ]


@dataclass(frozen=True)
class NumericOperand:
    """A number that is compared at its column's precision: float32, double or long integer."""

    number: Expression  # In double precision.
    cell: ColumnRef | None  # The column, if the number is one with nothing applied.

    def compared(self, operator: str, other: "NumericOperand") -> Expression:
        exact = apply(operator, self.number, other.number)
        is_float32 = [apply("is float32", each.cell) for each in (self, other) if each.cell]
        float32 = apply(operator, apply("float32", self.number), apply("float32", other.number))
        return when(combine("or", is_float32), float32, exact) if is_float32 else exact

    def aligned_with(self, constant: float) -> tuple[Expression, Expression]:
        """The number and a constant, at one precision."""
        if self._needs_exact_integer([constant]):
            return apply("exact integer", self.cell), int(constant)
        exact = float(constant)
        if self.cell is None or _as_float32(exact) == exact:
            return self.number, exact
        return self.number, when(apply("is float32", self.cell), _as_float32(exact), exact)

    def search(self, table: Mapping[float, Expression], search: TableSearch) -> Expression:
        """`search` of the number in the table, whose keys are brought to its precision."""
        if self._needs_exact_integer(table):
            return search(
                apply("exact integer", self.cell), {int(key): table[key] for key in table}
            )
        exact: dict[Constant, Expression] = {float(key): table[key] for key in table}
        # Of the keys that one float32 could stand for, the shortest wins.
        longest_first = sorted(table, key=lambda key: -len(repr(key)))
        float32: dict[Constant, Expression] = {
            _as_float32(key): table[key] for key in longest_first
        }
        found = search(self.number, exact)
        if self.cell is None or float32 == exact:
            return found
        return when(apply("is float32", self.cell), search(self.number, float32), found)

    def among(self, numbers: Iterable[float]) -> Expression:
        return self.search(dict.fromkeys(numbers, True), lambda x, table: InList(x, list(table)))

    def _needs_exact_integer(self, numbers: Collection[float]) -> bool:
        """Whether a column meets whole numbers that floats cannot tell from their neighbours."""
        whole = all(isinstance(each, int) for each in numbers)
        return (
            self.cell is not None
            and whole
            and any(abs(each) >= MAX_EXACT_INTEGER for each in numbers)
        )


def _as_float32(number: float) -> float:
    return float(np.float32(number)) if abs(number) < float(np.finfo(np.float32).max) else number
