"""Covariate patterns: those that occur in a fit's rows, and those that are logically possible."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from typing import TypeVar

import numpy as np

from oddsmith.core.batch import Array, Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import Stream, grouped_merge
from oddsmith.design.aggregation import sums_by_pattern
from oddsmith.design.design import Design, Factor, Role
from oddsmith.design.model_frame import Rows
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.levels import literal_days, literal_label, lookup_by_code
from oddsmith.formula.tree import (
    Boolean,
    Node,
    Number,
    Text,
    children,
    columns_in,
    is_call,
    is_condition,
    strip_parentheses,
    walk,
)
from oddsmith.formula.type_check import kind_of
from oddsmith.model.fitted import Fit

T = TypeVar("T")

MAX_PATTERNS = 2_000_000
_MAX_PROBES = 500_000  # With more probe values, every combination of levels is taken as possible.

_Sums = list[tuple[list[Array], list[Floats]]]


@dataclass(frozen=True)
class CovariatePatterns:
    """`levels` has an array for each of the design's discrete factors. Counts are weighted."""

    levels: list[Array]
    yes: Floats
    no: Floats
    expected: Floats  # The events that the model predicts.
    unweighted: tuple[Floats, ...] = ()  # `yes` and `no` again, if there are sampling weights.

    def __len__(self) -> int:
        return len(self.yes)


def discrete_factors(design: Design) -> list[int]:
    return [at for at, factor in enumerate(design.factors) if factor.discrete]


def has_continuous_terms(design: Design) -> bool:
    """Whether rows of one pattern can differ in their prediction."""
    return design.plan.special.offset is not None or not all(
        each.discrete for each in design.factors
    )


def at_means(design: Design, levels: list[Array], rows: int) -> list[Array]:
    """Every factor's values in these patterns, with each number at its mean."""
    given = dict(zip(discrete_factors(design), levels, strict=True))
    return [
        given.get(at, np.broadcast_to(factor.mean, rows))
        for at, factor in enumerate(design.factors)
    ]


def observed_patterns(fit: Fit) -> CovariatePatterns:
    design = fit.model.design
    factors = discrete_factors(design)
    sizes = [design.factors[at].n_levels for at in factors]
    with fit.predictions(factors) as rows:
        summed = partial(_pattern_sums, design.weight_scale, sizes)
        levels, (yes, no, expected, *unweighted) = sums_over_patterns(design, rows, summed)
    return CovariatePatterns(levels, yes, no, expected, tuple(unweighted))


def sums_over_patterns(
    design: Design, rows: Stream[Rows], summed: Callable[[Rows], _Sums]
) -> tuple[list[Array], list[Floats]]:
    """The patterns that occur, and the totals of the sums that each chunk gives for them."""
    sizes = [design.factors[at].n_levels for at in discrete_factors(design)]
    merge = grouped_merge(partial(_combined, sizes), lambda part: len(part[1][0]), 200_000)
    return _combined(sizes, rows.fold(summed, merge))


def _pattern_sums(weight_scale: float, sizes: list[int], rows: Rows) -> _Sums:
    p, codes = sigmoid(rows.values[0]), rows.values[1:]
    yes, no = rows.weighted_outcomes(weight_scale)
    amounts = [yes, no, (yes + no) * p]
    if rows.weights is not None:
        amounts += rows.with_special("weights", None).weighted_outcomes()
    return [sums_by_pattern(codes, sizes, len(rows), amounts)]


def _combined(sizes: list[int], parts: _Sums) -> tuple[list[Array], list[Floats]]:
    codes, sums = (
        [np.concatenate(each) for each in zip(*side, strict=True)]
        for side in zip(*parts, strict=True)
    )
    codes, sums = sums_by_pattern(codes, sizes, len(sums[0]), sums)
    if len(sums[0]) > MAX_PATTERNS:
        raise OddsmithError(
            f"The rows show more than {MAX_PATTERNS:,} patterns, the limit for an odds table. "
            "Use odds_ratios(), or fit fewer conditions and categories."
        )
    return codes, sums


def possible_patterns(design: Design, factors: Sequence[Factor]) -> Array:
    """The logically possible patterns, as rows of levels: no one is under 40 and over 65.

    The factors are evaluated at probe values on, between and beyond all their constants.
    """
    groups = connected_components(set(_operands(factor.node)) for factor in factors)
    patterns = np.zeros((1, len(factors)), np.intp)
    for operands, members in groups:
        feasible = _feasible_levels(design, list(operands), [factors[at] for at in members])
        before = len(patterns)
        patterns = np.repeat(patterns, len(feasible), axis=0)
        patterns[:, members] = np.tile(feasible, (before, 1))
    return patterns


def connected_components(keys: Iterable[set[T]]) -> list[tuple[set[T], list[int]]]:
    """Groups of the sets that share a key, directly or not: each one's keys and positions."""
    groups: list[tuple[set[T], list[int]]] = []
    for at, own in enumerate(keys):
        joined = [group for group in groups if group[0] & own]
        groups = [group for group in groups if not group[0] & own]
        members = [place for _, places in joined for place in places]
        groups.append((own.union(*(each for each, _ in joined)), [*members, at]))
    return groups


def _operands(node: Node) -> Iterator[Node]:
    """The columns, or the expressions of columns, whose values determine a factor."""
    node = strip_parentheses(node)
    if is_condition(node) or is_call(node, "C", "I", "bins", "groups", "missing"):
        for child in children(node):
            yield from _operands(child)
    elif columns_in(node):
        yield node


def _feasible_levels(design: Design, operands: list[Node], factors: list[Factor]) -> Array:
    if len(factors) > 1:
        probes = [_probe_values(kind_of(each, design.plan.kinds), factors) for each in operands]
        sizes = [len(each.values) for each in probes]
        if prod(sizes) <= _MAX_PROBES:
            grid = np.indices(sizes).reshape(len(sizes), -1)
            given = {
                node: each.take(at) for node, each, at in zip(operands, probes, grid, strict=True)
            }
            evaluator = _ProbeEvaluator(given, grid.shape[1])
            levels = np.array(
                [_levels(factor, evaluator.value(factor.node)) for factor in factors]
            ).T
            return np.unique(levels[(levels >= 0).all(axis=1)], axis=0)
    return np.array(list(product(*(range(factor.n_levels) for factor in factors))))


def _levels(factor: Factor, column: Column) -> Array:
    if factor.role is Role.CATEGORY:
        return lookup_by_code(factor.level_indices(column.labels), -1, column.values)
    known = (column.values == 0) | (column.values == 1)
    if column.missing_mask is not None:
        known &= ~column.missing_mask
    return np.where(known, column.values == 1, -1)


def _probe_values(kind: Kind, factors: list[Factor]) -> Column:
    """Values of every sort that the factors can tell apart. The last one is missing."""
    constants = [
        node
        for each in factors
        for node in walk(each.node)
        if isinstance(node, Number | Text | Boolean)
    ]
    levels = [level for factor in factors for level in factor.levels]
    labels: tuple[str, ...] = ()
    values: Array
    if kind is Kind.TEXT:
        labels = tuple(dict.fromkeys([*levels, *map(literal_label, constants), "\0 any other"]))
        values = np.append(np.arange(len(labels)), -1)
    elif kind is Kind.BOOLEAN:
        values = np.array([False, True, False])
    else:
        numbers = [float(node.value) for node in constants if isinstance(node, Number)]
        texts = levels + [node.value for node in constants if isinstance(node, Text)]
        points = np.unique([0.0, 1.0, *numbers, *_numbers_among(texts, kind)])
        between = (
            np.append(points, 2 * points[-1] + 1) / 2 + np.append(2 * points[0] - 1, points) / 2
        )
        values = np.concatenate([points, between, [np.nan]])
    return Column(kind, values, np.arange(len(values)) == len(values) - 1, labels)


def _numbers_among(texts: list[str], kind: Kind) -> Iterator[float]:
    for text in texts:
        try:
            number = literal_days(Text(text)) if kind is Kind.DATE else float(text)
        except ValueError:
            continue
        if np.isfinite(number):
            yield number


class _ProbeEvaluator(Evaluator):
    def __init__(self, given: dict[Node, Column], rows: int) -> None:
        super().__init__(Batch({}, rows))
        self._given = given

    def value(self, node: Node) -> Column:
        return self._value(node)

    def _value(self, node: Node) -> Column:
        return self._given.get(node) or super()._value(node)
