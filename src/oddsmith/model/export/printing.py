"""An expression as text, in any language that says how it writes each part."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from oddsmith.errors import OddsmithError
from oddsmith.model.export.tree import (
    CaseWhen,
    ColumnRef,
    Expression,
    InList,
    Lookup,
    NaryOperation,
    Operation,
)

_MAX_CHARACTERS = 100_000_000

Pairs = Sequence[tuple[str, str]]


class Language(ABC):
    """Whatever it writes can stand anywhere, with no more parentheses."""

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
