"""One searched column: its fine bins, what falls in each, and sets of them as conditions."""

from dataclasses import dataclass, field

import numpy as np

from oddsmith.core.batch import Array, Column, Floats, Kind, Mask, date_label, number_label
from oddsmith.design.design import Factor, factor_name
from oddsmith.formula.ordered_scales import scales_in, with_scales
from oddsmith.formula.parser import parse_expression
from oddsmith.formula.tree import (
    Name,
    Node,
    columns_in,
    is_call,
    is_condition,
    quoted_text,
    unparse,
)
from oddsmith.search.candidates.rounding import date_parts, rounded_down, significant_digits


@dataclass(frozen=True, eq=False)
class Candidate:
    """Codes run over the ranges or the levels, then the special values; the last is missing.

    A number's code i holds `edges[i - 1] <= x < edges[i]`, so `x >= edges[i - 1]` is the codes
    from i on. Each edge is a round number. True and false count as the numbers 1 and 0.
    """

    node: Node
    kind: Kind  # NUMBER, FLAG or TEXT.
    edges: Floats = field(default_factory=lambda: np.empty(0))
    category: Factor | None = None  # For text: its levels, in the order that a fit gives them.
    special: tuple[float, ...] = ()
    values: Floats = field(default_factory=lambda: np.empty(0))  # Each range's median, nearly.
    one_value_per_bin: bool = True  # Each range holds one value.
    # By code. `yes` and `no` sum balanced weights (balance.py); `n` and `events` are unweighted.
    yes: Floats = field(default_factory=lambda: np.empty(0))
    no: Floats = field(default_factory=lambda: np.empty(0))
    n: Floats = field(default_factory=lambda: np.empty(0))
    events: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def observed(self) -> Floats:
        """(2, codes): the unweighted events and non-events."""
        return np.array([self.events, self.n - self.events])

    def observed_by(self, groups: Array, size: int) -> Floats:
        """(2, `size`): `observed`, summed over the group that each code is in."""
        return np.array([np.bincount(groups, each, size) for each in self.observed], np.float64)

    @property
    def name(self) -> str:
        return factor_name(self.node)

    @property
    def is_date(self) -> bool:
        """Whether its values are days, so that its conditions name dates."""
        return is_call(self.node, "days")

    @property
    def operand(self) -> Node:
        """What its conditions test."""
        return Name(*columns_in(self.node)) if self.is_date else self.node

    @property
    def operand_text(self) -> str:
        """`operand`, as a condition spells it."""
        text = unparse(self.operand, backticks=True)
        return f"({text})" if is_condition(self.operand) else text

    @property
    def digits(self) -> Array:
        """The significant digits of each edge, or the parts needed to name its date."""
        return date_parts(self.edges) if self.is_date else significant_digits(self.edges)

    @property
    def levels(self) -> tuple[str, ...]:
        return self.category.levels if self.category else ()

    @property
    def n_regular_codes(self) -> int:
        """How many ranges or levels there are."""
        return len(self.levels) or len(self.edges) + 1

    @property
    def n_codes(self) -> int:
        """How many codes there are. The missing code is counted even if no row has it."""
        return self.n_regular_codes + len(self.special) + 1

    @property
    def is_binary(self) -> bool:
        """Whether the values are just 0 and 1."""
        return len(self.values) == 2 and self.values.tolist() == [0, 1] and not self.is_date

    @property
    def has_missing(self) -> bool:
        return bool(self.n[-1])

    def codes(self, column: Column) -> Array:
        """Each row's code, in the narrowest unsigned type. An unseen level counts as missing."""
        values, last = column.values, self.n_codes - 1
        narrow = np.min_scalar_type(last)
        if self.category is not None:
            by_label = np.append(self.category.level_indices(column.labels), -1) % self.n_codes
            return np.asarray(by_label.astype(narrow).take(values))
        values = rounded_down(values)
        edges = self.edges.astype(np.float32 if values.dtype == np.float32 else np.float64)
        codes: Array = np.zeros(len(values), narrow)
        if len(edges) <= 32:
            for edge in edges:
                codes += values >= edge
        else:
            # Sorting the rows is some three times as fast as a binary search for each.
            whole = (
                values
                if column.missing_mask is None
                else np.where(column.missing_mask, edges[0], values)
            )
            order = np.argsort(whole)
            starts = np.searchsorted(whole.take(order), edges)
            sizes = np.diff(starts, prepend=0, append=len(values))
            codes[order] = np.arange(len(sizes), dtype=narrow).repeat(sizes)
        for code, value in enumerate(self.special, self.n_regular_codes):
            codes[column.values == int_if_whole(value)] = code
        if column.missing_mask is not None:
            codes[column.missing_mask] = last
        return codes

    def condition(self, holds: Mask) -> Node:
        """The condition that is true for just the codes where `holds`, and keeps every row.

        For a number these are the ranges from an edge up, or those below it, or none; with or
        without the missing values. Special values go with the range that they lie in.
        """
        within, missing = holds[: self.n_regular_codes], f"missing({self.operand_text})"
        if within.all() or not within.any():
            return self.parsed(missing if holds[-1] else f"not {missing}")
        if self.levels:
            chosen = [quoted_text(self.levels[at]) for at in np.flatnonzero(within)]
            test = f"in [{', '.join(chosen)}]" if len(chosen) > 1 else f"== {chosen[0]}"
        elif self.kind is Kind.BOOLEAN:
            test = "== true" if within[-1] else "== false"
        elif self.is_binary:
            test = "== 1" if within[-1] else "== 0"
        else:
            edge = self.edges.item(np.flatnonzero(within[1:] != within[:-1])[0])
            threshold = quoted_text(date_label(edge)) if self.is_date else number_label(edge)
            test = f"{'>=' if within[-1] else '<'} {threshold}"
        if self.has_missing:
            test += f" or {missing}" if holds[-1] else f" and not {missing}"
        return self.parsed(f"{self.operand_text} {test}")

    def parsed(self, condition: str) -> Node:
        """A condition on this candidate, which keeps any scale that the candidate has."""
        return with_scales(parse_expression(condition), scales_in([self.node]))


def int_if_whole(number: float) -> float:
    """A whole number as an int, which an integer column is compared with exactly."""
    return int(number) if number % 1 == 0 and abs(number) < 1e19 else number
