"""The test for trend: the model again, with a score in place of an ordered category."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.analysis.effects.subgroup_formula import named_factor
from oddsmith.analysis.fitted_rows import refit, used_batch, used_rows
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.linear_hypotheses import drop_columns_hypothesis, hypothesis_table
from oddsmith.analysis.parameters import parameters_of
from oddsmith.core.batch import Batch, Floats
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.table import TableData
from oddsmith.design.design import Design, Factor, Role
from oddsmith.design.learning.quantiles import WeightedValues, empirical_distribution
from oddsmith.design.model_frame import Rows
from oddsmith.design.outcome import as_label
from oddsmith.design.plan import all_numbers
from oddsmith.design.variables import interacting_factors
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.functions import keeps_missing, special_codes
from oddsmith.formula.tree import Call, Name, Node, strip_parentheses
from oddsmith.model.fitted import Fit


def ordered_factor(design: Design, name: object) -> int:
    factor = design.factors[at := named_factor(design, name)]
    if not factor.levels:
        raise OddsmithError(
            f"trend() takes a category, and {factor.name!r} is not one. Its own p-value in "
            "odds_ratios() or tests() already tests it."
        )
    if interacting_factors(design, (at,)) or not design.has_baseline:
        raise OddsmithError(
            f"{factor.name!r} has no single trend in a model with no intercept, or with an "
            "interaction of it. Fit it as a plain term."
        )
    return at


def level_scores(copies: Sequence[Fit], at: int, scores: object) -> Floats:
    design = copies[0].model.design
    factor = design.factors[at]
    if scores is None:
        if not _is_ordered(design, factor):
            raise OddsmithError(
                f"The levels of {factor.name!r} have no known order: "
                f"{join_words(map(repr, factor.levels), 12)}. Give each a score, as in "
                f"scores={{{factor.levels[0]!r}: 1, ...}}."
            )
        return np.arange(1.0, factor.n_levels + 1)
    if isinstance(scores, str) and scores == "median":
        if (number := _binned_number(factor)) is None:
            raise OddsmithError(
                f"scores='median' is for the ranges of quantiles() or bins(), with no level for "
                f"missing values or special codes. Give {factor.name!r} a list of scores."
            )
        return np.asarray(np.mean([_medians(fit, at, number) for fit in copies], axis=0))
    if isinstance(scores, Mapping):
        places = factor.level_indices([as_label(level) for level in scores]).tolist()
        by_place = dict(zip(places, scores.values(), strict=True))
        scores = [by_place.get(level) for level in range(factor.n_levels)] * (-1 not in places)
    if isinstance(scores, Iterable) and not isinstance(scores, str):
        with suppress(TypeError, ValueError):
            values = np.array(list(scores), np.float64)
            if values.shape == (factor.n_levels,) and np.isfinite(values).all() and np.ptp(values):
                return values
    raise OddsmithError(
        f"scores= takes 'median', or a number for each level of {factor.name!r}, not all equal. "
        f"The levels are {join_words(map(repr, factor.levels), 12)}."
    )


def _binned_number(factor: Factor) -> Node | None:
    """The number whose ranges the levels are, if every level is one."""
    node = factor.node
    if not isinstance(node, Call) or node.function != "bins":
        return None
    return None if keeps_missing(node) or special_codes(node) else node.arguments[0]


def _is_ordered(design: Design, factor: Factor) -> bool:
    node, levels = factor.node, list(factor.levels)
    if isinstance(node, Call) and node.function == "C":
        node = strip_parentheses(node.arguments[0])
    scale = design.plan.fields[node.name].scale if isinstance(node, Name) else {}
    numeric = all_numbers(levels) and levels == sorted(levels, key=float)
    return numeric or set(levels) <= set(scale) or _binned_number(factor) is not None


def _medians(fit: Fit, at: int, number: Node) -> list[float]:
    design = fit.model.design
    with fit.batches().map(partial(_with_number, design, at, number)).cached() as rows:
        parts = (rows.map(partial(_in_level, x)) for x in range(design.factors[at].n_levels))
        return [
            empirical_distribution(x, fit.row_counts.rows).quantiles([0.5]).item() for x in parts
        ]


def _with_number(design: Design, at: int, number: Node, batch: Batch) -> Rows:
    rows = used_rows(design, batch)
    values = Evaluator(used_batch(batch, rows)).value(number).floats()
    return replace(rows, values=(rows.values[at], values), labels=(rows.labels[at], None), sums=())


def _in_level(level: int, rows: Rows) -> WeightedValues:
    own = rows.take(np.flatnonzero(rows.values[0] == level))
    return own.values[1], own.totals


@contextmanager
def scored_fit(fit: Fit, at: int, scores: Floats) -> Iterator[Fit]:
    """The fit to the same rows, with the category's scores as a number."""
    with fit.open() as prepared:
        factors = list(prepared.design.factors)
        mean = float(np.average(scores, weights=factors[at].n))
        factors[at] = Factor(factors[at].node, Role.NUMBER, mean=mean)
        scored = replace(
            prepared,
            design=replace(prepared.design, factors=tuple(factors)),
            rows=prepared.rows.map(partial(_scored, at, scores)),
        )
        yield replace(fit, estimate=refit(fit.model, scored), cached_rows=scored)


def _scored(at: int, scores: Floats, rows: Rows) -> Rows:
    values, labels = list(rows.values), list(rows.labels)
    values[at], labels[at] = scores[values[at]], None
    return replace(rows, values=tuple(values), labels=tuple(labels), sums=())


def trend_table(scored: Fit, at: int, scores: Floats, medians: bool) -> TableData:
    model = scored.model
    term = next(each for each in model.design.terms if each.factors == (at,))
    name = DisplayLabels(model.design).of(term.name)
    listed = join_words((f"{score:.4g}" for score in scores), 12)
    method = (
        f"To test for a trend in {name}, its levels were scored {'by their medians, ' * medians}"
        f"{listed}, and the score was fitted as a continuous term."
    )
    if len(parameters_of(model, term.columns)) > 1:
        method += " One test covered all the levels of the outcome."
    hypothesis = drop_columns_hypothesis(model, term.columns)
    table = hypothesis_table("Test for trend", [term.name], scored, [hypothesis], method)
    return replace(table, methods=(method,))
