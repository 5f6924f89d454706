"""An expression as text, in any language that says how it writes each part."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from oddsmith.errors import OddsmithError
from oddsmith.model.export.tree import Among, Cell, Choice, Expression, Joined, Lookup, Operation

_MOST_CHARACTERS = 100_000_000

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
                if len(done[node]) > _MOST_CHARACTERS:
                    raise OddsmithError(
                        f"Written out, this model would pass the limit of {_MOST_CHARACTERS:,} "
                        "characters. Nest fewer functions, or leave out aliased terms."
                    )
            return done[node]

        def written(node: Cell | Operation | Joined | Choice | Lookup | Among) -> str:
            match node:
                case Cell(name):
                    return self.cell(name)
                case Operation(form, parts):
                    return self.forms[form].format(*map(write, parts))
                case Joined(operator, parts):
                    return self.joined(operator, [write(part) for part in parts])
                case Choice(branches, otherwise):
                    return self.choice(
                        [(write(a), write(b)) for a, b in branches], write(otherwise)
                    )
                case Lookup(subject, table):
                    pairs = [(write(key), write(entry)) for key, entry in table.items()]
                    return self.lookup(write(subject), pairs)
                case Among(subject, items):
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
