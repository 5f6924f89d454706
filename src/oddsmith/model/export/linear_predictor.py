"""What each of a model's terms adds to its log odds, as an expression."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.design.design import Factor, Role, Term
from oddsmith.formula.levels import level_key
from oddsmith.formula.tree import Call, Name
from oddsmith.model.export.arithmetic import spline_pieces
from oddsmith.model.export.casts import number_or_boolean_of
from oddsmith.model.export.expression import (
    ColumnRef,
    Constant,
    Expression,
    apply,
    combine,
    lookup_expression,
    multiply,
    when,
)
from oddsmith.model.export.translate import ExpressionCompiler
from oddsmith.model.model import FittedModel

_Cells = dict[tuple[int, ...], float]  # A weight for each combination of the categories' levels.


def term_expressions(model: FittedModel, weights: Floats) -> list[Expression]:
    """Each term's columns times their `weights`, then any offset; null where there is no score."""
    design = model.design
    products = _Products(model)
    undetermined = _estimability_checks(model, products)
    parts = []
    for at, term in enumerate(design.terms):
        part = products.of_term(term, weights, checked=True)
        tests = undetermined.get(at, [])
        if category := model.seen_levels.get(design.factors[term.factors[0]].name):
            known = dict.fromkeys(map(level_key, category.levels), True)
            tests = [*tests, apply("not", products.values.by_level(category.node, known, False))]
        parts.append(when(combine("or", tests), None, part) if tests else part)
    offset = design.plan.special.offset
    return parts if offset is None else [*parts, products.values.number(Name(offset))]


def _estimability_checks(model: FittedModel, products: "_Products") -> dict[int, list[Expression]]:
    """For each term, the tests of whether a row breaks what one of its aliased columns repeated."""
    design, aliases = model.design, model.aliases
    starts = [term.columns.start for term in design.terms]
    tests: dict[int, list[Expression]] = defaultdict(list)
    never_seen: dict[int, Floats] = defaultdict(lambda: np.zeros(design.n_columns))
    for column, vector, slack in zip(
        aliases.columns, aliases.null_vectors, aliases.tolerances, strict=True
    ):
        owner, used = bisect_right(starts, column) - 1, np.flatnonzero(vector)
        factors = [design.factors[at] for at in design.terms[owner].factors]
        if len(used) == 1 and slack == 0 and not any(factor.knots for factor in factors):
            # A row is in just one of these columns, so one test serves a table's empty cells.
            never_seen[owner][column] = 1
            continue
        terms = sorted({bisect_right(starts, at) - 1 for at in used})
        parts = [
            float(vector[0]) if at < 0 else products.of_term(design.terms[at], vector)
            for at in terms
        ]
        tests[owner].append(apply(">", apply("abs", combine("+", parts)), float(slack)))
    for owner, vector in never_seen.items():
        tests[owner].append(apply("!=", products.of_term(design.terms[owner], vector), 0.0))
    return tests


class _Products:
    def __init__(self, model: FittedModel) -> None:
        self._design = model.design
        self.values = ExpressionCompiler(model)

    def of_term(self, term: Term, weights: Floats, *, checked: bool = False) -> Expression:
        """Unless `checked`, columns of no weight are left out, and an unseen level counts as 0."""
        factors = [self._design.factors[at] for at in term.factors]
        coded = [at for at, factor in enumerate(factors) if factor.role is Role.CATEGORY]
        plain = [at for at in range(len(factors)) if at not in coded]
        by_pieces: dict[tuple[int, ...], _Cells] = defaultdict(dict)
        for parts, weight in zip(term.combinations(), weights[term.columns].tolist(), strict=True):
            if weight or checked:
                pieces, levels = (tuple(parts[at] for at in each) for each in (plain, coded))
                by_pieces[pieces][levels] = weight
        numbers = [self._pieces(factors[at]) for at in plain]
        categories = [factors[at] for at in coded]
        return combine(
            "+",
            (
                multiply(
                    self._weight(categories, cells, checked),
                    *(each[piece] for each, piece in zip(numbers, pieces, strict=True)),
                )
                for pieces, cells in by_pieces.items()
            ),
        )

    def _pieces(self, factor: Factor) -> dict[int, Expression]:
        node = factor.node
        if factor.role is Role.SPLINE and isinstance(node, Call):
            x = self.values.number(node.arguments[0])
            return dict(enumerate(spline_pieces(x, factor.knots)))
        if factor.role is Role.ZERO_ONE and isinstance(node, Name):
            return {
                1: self.values.without_codes(node.name, number_or_boolean_of(ColumnRef(node.name)))
            }
        return {1: self.values.number(node)}

    def _weight(self, categories: Sequence[Factor], cells: _Cells, checked: bool) -> Expression:
        def by_level(factor: Factor, entries: dict[int, float], others: float) -> Expression:
            listed = range(factor.n_levels) if checked else entries
            table = {level_key(factor.levels[at]): entries.get(at, others) for at in listed}
            return self.values.by_level(factor.node, table, None if checked else others)

        if not categories:
            return cells[()]
        if len(categories) == 1:
            return by_level(categories[0], {at: weight for (at,), weight in cells.items()}, 0.0)
        # Each combination of levels gets a number. One with a level of no column is below 0.
        shares: list[dict[int, float]] = []
        stride = 1.0
        for levels in zip(*cells, strict=True):
            shares.append({at: rank * stride for rank, at in enumerate(dict.fromkeys(levels))})
            stride *= len(shares[-1])
        pairs = zip(categories, shares, strict=True)
        number = combine("+", (by_level(factor, share, -stride) for factor, share in pairs))
        table: dict[Constant, Expression] = {
            sum(map(dict.__getitem__, shares, levels)): weight for levels, weight in cells.items()
        }
        return lookup_expression(number, table, 0.0)
