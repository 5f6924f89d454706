"""An expression tree, and its printing in any language. As in SQL, null propagates."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from oddsmith.core.errors import OddsmithError

# A number is a float; an int is a whole number too large for one. None is null.
Constant: TypeAlias = float | int | bool | str | None
Expression: TypeAlias = (
    "Constant | ColumnRef | Operation | NaryOperation | CaseWhen | Lookup | InList"
)

Pairs = Sequence[tuple[str, str]]

_MAX_CHARACTERS = 100_000_000
_MAX_OPERANDS = 32  # Databases parse a + b + c as a tree, and limit its depth.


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
    if len(run) > _MAX_OPERANDS:
        starts = range(0, len(run), _MAX_OPERANDS)
        return combine(operator, (combine(operator, run[at : at + _MAX_OPERANDS]) for at in starts))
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


class Language(ABC):
    """Prints expressions. Each piece of its output is safe to nest without parentheses."""

    forms: Mapping[str, str]  # For each `Operation` and kind of constant, with {0} for a part.

    @abstractmethod
    def cell(self, name: str) -> str: ...

    @abstractmethod
    def text(self, value: str) -> str: ...

    @abstractmethod
    def number(self, value: float) -> str: ...

    @abstractmethod
    def joined(self, operator: str, parts: Sequence[str]) -> str: ...

    @abstractmethod
    def choice(self, branches: Pairs, otherwise: str) -> str: ...

    @abstractmethod
    def lookup(self, subject: str, table: Pairs) -> str: ...

    def write(self, expression: Expression) -> str:
        done: dict[Expression, str] = {}

        def write(node: Expression) -> str:
            if node is None or isinstance(node, float | int | str):
                return self._constant(node)
            if node not in done:
                done[node] = written(node)
                if len(done[node]) > _MAX_CHARACTERS:
                    raise OddsmithError(
                        f"Written out, this model would pass the limit of {_MAX_CHARACTERS:,} "
                        "characters. Nest fewer functions, or leave out aliased terms."
                    )
            return done[node]

        def written(
            node: ColumnRef | Operation | NaryOperation | CaseWhen | Lookup | InList,
        ) -> str:
            match node:
                case ColumnRef(name):
                    return self.cell(name)
                case Operation(form, parts):
                    return self.forms[form].format(*map(write, parts))
                case NaryOperation(operator, parts):
                    return self.joined(operator, [write(part) for part in parts])
                case CaseWhen(branches, otherwise):
                    return self.choice(
                        [(write(a), write(b)) for a, b in branches], write(otherwise)
                    )
                case Lookup(subject, table):
                    pairs = [(write(key), write(entry)) for key, entry in table.items()]
                    return self.lookup(write(subject), pairs)
                case InList(subject, items):
                    return self.forms["in"].format(write(subject), ", ".join(map(write, items)))

        return write(expression)

    def _constant(self, value: float | str | None) -> str:
        if value is None or isinstance(value, bool):
            return self.forms[str(value)]
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, int):
            return self.forms["long"].format(value)
        number = self.number(abs(float(value)))
        return f"(-{number})" if value < 0 else number
