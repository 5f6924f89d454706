"""The patterns of conditions and categories that logic allows: no one is under 40 and over 65.

Whatever the factors compare or classify is given trial values on, between and beyond every
constant in them, and the patterns that come out are the possible ones.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from math import prod
from typing import TypeVar

import numpy as np

from oddsmith.batch import Array, Batch, Column, Kind
from oddsmith.design.design import Design, Factor, Role
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.kinds import kind_of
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

T = TypeVar("T")

_MAX_TRIALS = 500_000


def possible_patterns(design: Design, factors: Sequence[Factor]) -> Array:
    """One row for each pattern, holding each factor's level."""
    groups = connected_components(set(_subjects(factor.node)) for factor in factors)
    patterns = np.zeros((1, len(factors)), np.intp)
    for subjects, members in groups:
        allowed = _allowed(design, list(subjects), [factors[at] for at in members])
        before = len(patterns)
        patterns = np.repeat(patterns, len(allowed), axis=0)
        patterns[:, members] = np.tile(allowed, (before, 1))
    return patterns


def connected_components(keys: Iterable[set[T]]) -> list[tuple[set[T], list[int]]]:
    """Groups of the sets that share a key, directly or through others: their keys, and places."""
    groups: list[tuple[set[T], list[int]]] = []
    for at, own in enumerate(keys):
        joined = [group for group in groups if group[0] & own]
        groups = [group for group in groups if not group[0] & own]
        members = [place for _, places in joined for place in places]
        groups.append((own.union(*(each for each, _ in joined)), [*members, at]))
    return groups


def _subjects(node: Node) -> Iterator[Node]:
    """The columns, or the expressions of columns, whose values settle a factor."""
    node = strip_parentheses(node)
    if is_condition(node) or is_call(node, "C", "I", "bins", "groups", "missing"):
        for child in children(node):
            yield from _subjects(child)
    elif columns_in(node):
        yield node


def _allowed(design: Design, subjects: list[Node], factors: list[Factor]) -> Array:
    if len(factors) > 1:
        trials = [_trial_values(kind_of(each, design.plan.kinds), factors) for each in subjects]
        sizes = [len(each.values) for each in trials]
        if prod(sizes) <= _MAX_TRIALS:
            grid = np.indices(sizes).reshape(len(sizes), -1)
            given = {
                node: each.take(at) for node, each, at in zip(subjects, trials, grid, strict=True)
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
    return np.where(
        known if column.missing_mask is None else known & ~column.missing_mask,
        column.values == 1,
        -1,
    )


def _trial_values(kind: Kind, factors: list[Factor]) -> Column:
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
    elif kind is Kind.FLAG:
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
