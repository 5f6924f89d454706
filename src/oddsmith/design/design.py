"""What is learned from the data once, and the coefficients that follow from it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from oddsmith.core.batch import Array
from oddsmith.core.errors import OddsmithError
from oddsmith.core.lazy import lazy
from oddsmith.design.plan import Plan, term_text
from oddsmith.formula.levels import level_key, normalize_numeric_label
from oddsmith.formula.tree import Call, Node, quoted_name, strip_parentheses, unparse

INTERCEPT = "Intercept"
MAX_COEFFICIENTS = 10_000
PERCENTILES = (10, 25, 50, 75, 90)


class Role(StrEnum):
    NUMBER = "number"
    ZERO_ONE = "0/1 number"  # Counted and tabled like a condition, but any number can be scored.
    CONDITION = "condition"
    CATEGORY = "category"
    SPLINE = "spline"


@dataclass(frozen=True)
class Factor:
    """`n` and `events` go by level: false then true for a condition. A number has a `mean`."""

    node: Node
    role: Role
    levels: tuple[str, ...] = ()
    reference: int = 0
    knots: tuple[float, ...] = ()
    mean: float = 0.0
    n: tuple[float, ...] = ()
    events: tuple[float, ...] = ()
    # Inside an interaction: `n` and `events` among the rows with every partner at its reference.
    stratum_n: tuple[float, ...] = ()
    stratum_events: tuple[float, ...] = ()
    # In a spline, or a column with several terms: the column's `PERCENTILES` and its SD.
    percentiles: tuple[float, ...] = ()
    sd: float = 0.0
    # With a many-level outcome, in place of `events`: for each level, the count of each outcome.
    outcome_n: tuple[tuple[float, ...], ...] = ()
    stratum_outcome_n: tuple[tuple[float, ...], ...] = ()  # In place of the two stratum counts.

    @property
    def name(self) -> str:
        return factor_name(self.node)

    @property
    def discrete(self) -> bool:
        return self.role not in (Role.NUMBER, Role.SPLINE)

    @property
    def n_levels(self) -> int:
        """How many values a discrete factor takes."""
        return len(self.levels) or 2

    @property
    def level_order(self) -> list[int]:
        """A discrete factor's levels, with the reference first."""
        return sorted(range(self.n_levels), key=lambda level: level != self.reference)

    def level_indices(self, labels: Sequence[str]) -> Array:
        """Where each label stands among the levels: -1 if it is not one."""
        known = self._by_key
        found = [known.get(level_key(label)) for label in labels]
        pairs = zip(labels, found, strict=True)
        return np.array(
            [known.get(normalize_numeric_label(x), -1) if at is None else at for x, at in pairs],
            np.intp,
        )

    @lazy
    def _by_key(self) -> dict[str, int]:
        return {level_key(level): at for at, level in enumerate(self.levels)}


def factor_name(node: Node) -> str:
    """`race` for `C(race)`, `age` for `bins(age, [40])`, `spline(age)` for `spline(age, 4)`."""
    if isinstance(node, Call) and node.function in ("C", "bins", "groups", "spline"):
        inner = unparse(strip_parentheses(node.arguments[0]))
        return f"spline({inner})" if node.function == "spline" else inner
    return unparse(node)


class Term(NamedTuple):
    """A product of factors. Each has `parts`: the levels or spline pieces that get a column."""

    name: str
    factors: tuple[int, ...]
    parts: tuple[Sequence[int], ...]
    columns: range

    def combinations(self) -> list[tuple[int, ...]]:
        """The part of each factor in each column. The first factor varies fastest, as in R."""
        return [each[::-1] for each in product(*self.parts[::-1])]


@dataclass(frozen=True, eq=False)
class Design:
    """The factors as the data showed them, from which the design matrix's columns follow."""

    plan: Plan
    factors: tuple[Factor, ...]
    weight_scale: float = 1.0  # Brings the sampling weights to mean 1.
    response: Factor | None = None  # A many-level outcome, as a category. None if binary.

    @property
    def intercept(self) -> bool:
        return self.plan.terms.intercept and self.plan.special.matched is None

    @property
    def has_baseline(self) -> bool:
        """Whether levels are compared with a reference. Each matched set has its own intercept."""
        return self.plan.terms.intercept or self.plan.special.matched is not None

    @lazy
    def terms(self) -> tuple[Term, ...]:
        terms, start = [], int(self.intercept)
        names = [factor.name for factor in self.factors]
        spanned = self.has_baseline
        earlier: set[frozenset[int]] = set()
        for factors in self.plan.terms.terms:
            parts = []
            for at in factors:
                factor, every_level = self.factors[at], False
                if factor.role is Role.CATEGORY:
                    # R's rule: leave out the reference only where an earlier term stands for it.
                    rest = frozenset(factors) - {at}
                    covered = not rest or rest in earlier or any(rest <= each for each in earlier)
                    every_level, spanned = not (covered and spanned), True
                parts.append(_parts(factor, every_level))
            columns = range(start, start := start + prod(map(len, parts)))
            terms.append(
                Term(":".join([names[at] for at in factors]), factors, tuple(parts), columns)
            )
            earlier.add(frozenset(factors))
        if start > MAX_COEFFICIENTS:
            widest = max(terms, key=lambda term: term.columns.stop - term.columns.start)
            raise OddsmithError(
                f"The model has {start:,} coefficients; the limit is {MAX_COEFFICIENTS:,}. The "
                f"largest term is {widest.name}. Group its levels, or leave out interactions."
            )
        return tuple(terms)

    @lazy
    def names(self) -> tuple[str, ...]:
        """The names of the design matrix's columns."""
        names = [INTERCEPT] if self.intercept else []
        for term in self.terms:
            factors = [self.factors[at] for at in term.factors]
            if len(factors) == 1 and factors[0].role not in (Role.CATEGORY, Role.SPLINE):
                names.append(term.name)
            else:
                names += (":".join(map(part_name, factors, parts)) for parts in term.combinations())
        if len(set(names)) < len(names):
            raise OddsmithError(
                f"Two coefficients would both be named {Counter(names).most_common(1)[0][0]!r}. "
                "Take one of their terms out, or rename a column."
            )
        return tuple(names)

    @lazy
    def column_index(self) -> dict[str, int]:
        """Each column's position, by its name."""
        return {name: at for at, name in enumerate(self.names)}

    @lazy
    def interactions(self) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if len(term.factors) > 1)

    @property
    def n_columns(self) -> int:
        return len(self.names)

    @property
    def right_side(self) -> str:
        """The terms written out, in a form that parses back to them."""
        texts = [term_text(factor.node) for factor in self.factors]
        terms = " + ".join(":".join(texts[at] for at in term) for term in self.plan.terms.terms)
        group = self.plan.special.group
        random = "" if group is None else f" + (1 | {quoted_name(group)})"
        return (terms or "1") + random + ("" if self.has_baseline else " - 1")

    @property
    def formula(self) -> str:
        outcome = self.plan.outcome
        return f"{term_text(outcome.node) if outcome else 'event'} ~ {self.right_side}"


def _parts(factor: Factor, every_level: bool) -> Sequence[int]:
    if factor.role is Role.CATEGORY:
        # A lone level keeps its column, so that it is reported as aliased and does not vanish.
        keep_all = every_level or factor.n_levels == 1
        return [at for at in range(factor.n_levels) if keep_all or at != factor.reference]
    return range(len(factor.knots) - 1) if factor.role is Role.SPLINE else (1,)


def part_name(factor: Factor, part: int) -> str:
    if factor.role is Role.CATEGORY:
        return f"{factor.name}[{factor.levels[part]}]"
    return f"{factor.name}[{part + 1}]" if factor.role is Role.SPLINE else factor.name
