"""The expressions that every language can print. As in SQL, null goes through every operation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

# A number is a float; an int is a whole number too large for one. None is null.
Constant: TypeAlias = float | int | bool | str | None
Expression: TypeAlias = (
    "Constant | ColumnRef | Operation | NaryOperation | CaseWhen | Lookup | InList"
)

_LONGEST_RUN = 32  # Databases parse a + b + c as a tree, and limit its depth.


@dataclass(frozen=True, eq=False)
class ColumnRef:
    """A column's value as it is stored, whatever its type."""

    name: str


@dataclass(frozen=True, eq=False)
class Operation:
    form: str  # A key of each language's `forms`.
    parts: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class NaryOperation:
    operator: str  # "+", "*", "and" or "or"
    parts: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class CaseWhen:
    """The result of the first test that is true."""

    branches: Sequence[tuple[Expression, Expression]]
    otherwise: Expression = None


@dataclass(frozen=True, eq=False)
class Lookup:
    """Null where the subject is not in the table."""

    subject: Expression
    table: Mapping[Constant, Expression]


@dataclass(frozen=True, eq=False)
class InList:
    subject: Expression
    items: Sequence[Constant]


def apply(form: str, *parts: Expression) -> Operation:
    return Operation(form, parts)


def combine(operator: str, parts: Iterable[Expression]) -> Expression:
    run = tuple(parts)
    if len(run) > _LONGEST_RUN:
        starts = range(0, len(run), _LONGEST_RUN)
        return combine(operator, (combine(operator, run[at : at + _LONGEST_RUN]) for at in starts))
    if not run:
        return {"+": 0.0, "*": 1.0, "and": True, "or": False}[operator]
    return run[0] if len(run) == 1 else NaryOperation(operator, run)


def multiply(*parts: Expression) -> Expression:
    return combine("*", parts)


def when(test: Expression, result: Expression, otherwise: Expression = None) -> CaseWhen:
    return CaseWhen([(test, result)], otherwise)


def lookup_expression(
    subject: Expression,
    table: Mapping[Constant, Expression],
    otherwise: Expression = None,
    missing: Expression = None,
) -> Expression:
    """The subject's entry in the table; `otherwise` if it has none, and `missing` if it is null."""
    table = {key: value for key, value in table.items() if value != otherwise}
    if table and otherwise is None and missing is None:
        return Lookup(subject, table)
    if table and otherwise is False and missing is None and all(table.values()):
        return InList(subject, list(table))
    known = {key: value for key, value in table.items() if value is not None}
    listed = [(InList(subject, list(table)), Lookup(subject, known) if known else None)]
    if missing is None and otherwise is None:
        return None
    return CaseWhen([(apply("is null", subject), missing), *(listed if table else [])], otherwise)
