"""Numbers compared as their columns store them: as float32, or with more digits than a float."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from oddsmith.model.export.tree import ColumnRef, Constant, Expression, InList, apply, combine, when
from oddsmith.sources.text import MAX_EXACT_INTEGER

TableSearch = Callable[[Expression, dict[Constant, Expression]], Expression]


@dataclass(frozen=True)
class NumericOperand:
    number: Expression  # In double precision.
    cell: ColumnRef | None  # Where the number is a column's, just as it is stored.

    def compared(self, operator: str, other: "NumericOperand") -> Expression:
        exact = apply(operator, self.number, other.number)
        singles = [apply("is single", each.cell) for each in (self, other) if each.cell]
        narrow = apply(operator, apply("single", self.number), apply("single", other.number))
        return when(combine("or", singles), narrow, exact) if singles else exact

    def beside(self, limit: float) -> tuple[Expression, Expression]:
        """The number and a constant, at one precision."""
        if self._needs_digits([limit]):
            return apply("digits", self.cell), int(limit)
        exact = float(limit)
        if self.cell is None or _as_float32(exact) == exact:
            return self.number, exact
        return self.number, when(apply("is single", self.cell), _as_float32(exact), exact)

    def search(self, table: Mapping[float, Expression], search: TableSearch) -> Expression:
        """`search` of the number in the table, whose keys are brought to its precision."""
        if self._needs_digits(table):
            return search(apply("digits", self.cell), {int(key): table[key] for key in table})
        exact: dict[Constant, Expression] = {float(key): table[key] for key in table}
        # Of the keys that one float32 could stand for, it is named by the shortest.
        longest_first = sorted(table, key=lambda key: -len(repr(key)))
        narrow: dict[Constant, Expression] = {_as_float32(key): table[key] for key in longest_first}
        found = search(self.number, exact)
        if self.cell is None or narrow == exact:
            return found
        return when(apply("is single", self.cell), search(self.number, narrow), found)

    def among(self, numbers: Iterable[float]) -> Expression:
        return self.search(dict.fromkeys(numbers, True), lambda x, table: InList(x, list(table)))

    def _needs_digits(self, numbers: Collection[float]) -> bool:
        """Whether a column meets whole numbers that floats cannot tell from their neighbours."""
        whole = all(isinstance(each, int) for each in numbers)
        return (
            self.cell is not None
            and whole
            and any(abs(each) >= MAX_EXACT_INTEGER for each in numbers)
        )


def _as_float32(number: float) -> float:
    return float(np.float32(number)) if abs(number) < float(np.finfo(np.float32).max) else number
