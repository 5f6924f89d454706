"""Each term's contribution to the linear predictor, as an expression."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.design.design import Factor, Role, Term
from oddsmith.formula.levels import level_key
from oddsmith.formula.tree import Call, Name
from oddsmith.model.export.arithmetic import spline_basis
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


def linear_predictor(model: FittedModel, weights: Floats) -> Expression:
    """x'weights + offset, for one weight to each column of the design."""
    intercept = weights[: int(model.design.intercept)].tolist()
    return combine("+", [*intercept, *term_expressions(model, weights)])


def term_expressions(model: FittedModel, weights: Floats) -> list[Expression]:
    """Each term's columns times their `weights`, then any offset; null where there is no score."""
    design = model.design
    compiler = _TermCompiler(model)
    undetermined = _estimability_checks(model, compiler)
    parts = []
    for at, term in enumerate(design.terms):
        part = compiler.of_term(term, weights, checked=True)
        tests = undetermined.get(at, [])
        if category := model.seen_levels.get(design.factors[term.factors[0]].name):
            known = dict.fromkeys(map(level_key, category.levels), True)
            tests = [*tests, apply("not", compiler.nodes.by_level(category.node, known, False))]
        parts.append(when(combine("or", tests), None, part) if tests else part)
    offset = design.plan.special.offset
    return parts if offset is None else [*parts, compiler.nodes.number(Name(offset))]


def _estimability_checks(
    model: FittedModel, compiler: "_TermCompiler"
) -> dict[int, list[Expression]]:
    """For each term, tests that a row is not orthogonal to an aliased column's null vector."""
    design, aliases = model.design, model.aliases
    starts = [term.columns.start for term in design.terms]
    tests: dict[int, list[Expression]] = defaultdict(list)
    empty_cells: dict[int, Floats] = defaultdict(lambda: np.zeros(design.n_columns))
    for column, vector, tolerance in zip(
        aliases.columns, aliases.null_vectors, aliases.tolerances, strict=True
    ):
        owner, used = bisect_right(starts, column) - 1, np.flatnonzero(vector)
        factors = [design.factors[at] for at in design.terms[owner].factors]
        if len(used) == 1 and tolerance == 0 and not any(factor.knots for factor in factors):
            # A row is in just one of these columns, so one test serves a table's empty cells.
            empty_cells[owner][column] = 1
            continue
        terms = sorted({bisect_right(starts, at) - 1 for at in used})
        parts = [
            float(vector[0]) if at < 0 else compiler.of_term(design.terms[at], vector)
            for at in terms
        ]
        tests[owner].append(apply(">", apply("abs", combine("+", parts)), float(tolerance)))
    for owner, vector in empty_cells.items():
        tests[owner].append(apply("!=", compiler.of_term(design.terms[owner], vector), 0.0))
    return tests


class _TermCompiler:
    def __init__(self, model: FittedModel) -> None:
        self._design = model.design
        self.nodes = ExpressionCompiler(model)

    def of_term(self, term: Term, weights: Floats, *, checked: bool = False) -> Expression:
        """Unless `checked`, columns of no weight are left out, and an unseen level counts as 0."""
        factors = [self._design.factors[at] for at in term.factors]
        categorical = [at for at, factor in enumerate(factors) if factor.role is Role.CATEGORY]
        numeric = [at for at in range(len(factors)) if at not in categorical]
        by_basis: dict[tuple[int, ...], _Cells] = defaultdict(dict)
        for parts, weight in zip(term.combinations(), weights[term.columns].tolist(), strict=True):
            if weight or checked:
                basis, levels = (tuple(parts[at] for at in each) for each in (numeric, categorical))
                by_basis[basis][levels] = weight
        numbers = [self._basis(factors[at]) for at in numeric]
        categories = [factors[at] for at in categorical]
        return combine(
            "+",
            (
                multiply(
                    self._weight(categories, cells, checked),
                    *(each[column] for each, column in zip(numbers, basis, strict=True)),
                )
                for basis, cells in by_basis.items()
            ),
        )

    def _basis(self, factor: Factor) -> dict[int, Expression]:
        node = factor.node
        if factor.role is Role.SPLINE and isinstance(node, Call):
            x = self.nodes.number(node.arguments[0])
            return dict(enumerate(spline_basis(x, factor.knots)))
        if factor.role is Role.ZERO_ONE and isinstance(node, Name):
            return {
                1: self.nodes.without_codes(node.name, number_or_boolean_of(ColumnRef(node.name)))
            }
        return {1: self.nodes.number(node)}

    def _weight(self, categories: Sequence[Factor], cells: _Cells, checked: bool) -> Expression:
        def by_level(factor: Factor, entries: dict[int, float], others: float) -> Expression:
            listed = range(factor.n_levels) if checked else entries
            table = {level_key(factor.levels[at]): entries.get(at, others) for at in listed}
            return self.nodes.by_level(factor.node, table, None if checked else others)

        if not categories:
            return cells[()]
        if len(categories) == 1:
            return by_level(categories[0], {at: weight for (at,), weight in cells.items()}, 0.0)
        # Number the combinations in mixed radix. One with a level that has no column is negative.
        place_values: list[dict[int, float]] = []
        stride = 1.0
        for levels in zip(*cells, strict=True):
            place_values.append(
                {at: rank * stride for rank, at in enumerate(dict.fromkeys(levels))}
            )
            stride *= len(place_values[-1])
        pairs = zip(categories, place_values, strict=True)
        number = combine("+", (by_level(factor, places, -stride) for factor, places in pairs))
        table: dict[Constant, Expression] = {
            sum(map(dict.__getitem__, place_values, levels)): weight
            for levels, weight in cells.items()
        }
        return lookup_expression(number, table, 0.0)
