"""Crude odds ratios: each main effect fitted alone, on the model's own rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import log

import numpy as np

from oddsmith.analysis.batched_fits import (
    STD_ERROR_TOLERANCE,
    UnivariableBlock,
    batched_mle,
    batched_newton,
)
from oddsmith.analysis.fitted_rows import refit
from oddsmith.analysis.parameters import parameters_of
from oddsmith.analysis.tables.odds_ratios import CrudeEstimates
from oddsmith.analysis.term_groups import fitted_curves
from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.progress import track
from oddsmith.core.stream import SingleChunk
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Design, Role, Term
from oddsmith.design.learning.reference_values import reference_stratum
from oddsmith.design.model_frame import RowCounts, Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.design.variables import ContinuousEffect, by_sole_column, interacting_factors
from oddsmith.families.conditional.family import NoInformationError
from oddsmith.families.family import FIRTH_METHODS
from oddsmith.model.intervals import default_interval, profile_intervals, wald_coefficient_intervals
from oddsmith.model.model import FittedModel

_PILOT_TOLERANCE = 0.1  # In standard errors: the pilot fit is only a starting point.
_COUNT_COLUMNS = {"counts", "trials"}  # Special columns that leave equal rows exchangeable.


@dataclass(frozen=True)
class _Variable:
    """The main effects that one crude fit holds, and the factors that they interact with."""

    factors: tuple[int, ...]
    terms: list[Term]
    partners: tuple[int, ...]


def crude_fits(
    model: FittedModel, prepared: PreparedData, interval: str | None, level: float
) -> CrudeEstimates:
    """With the model's offset, method and kind of covariance."""
    design, curves, size = model.design, fitted_curves(model), len(model.layout)
    variables = _variables(design, curves)
    estimates, matrix = np.full(size, np.nan), np.zeros((size, size))
    for term, slope, variance in _batched_slopes(model, prepared, variables, interval):
        at = model.layout.where(term=term.name)
        estimates[at], matrix[at, at] = slope, variance
    df = np.full(size, model.covariance.df)
    each_df = df if model.covariance.clusters and np.isfinite(df).all() else None
    covariance = replace(model.covariance, matrix=matrix, root=None, parameter_df=each_df)
    crude = replace(model, coefficients=estimates, covariance=covariance)
    intervals, separated, failures = wald_coefficient_intervals(crude, level), [], []
    terms = {term.factors for variable in variables for term in variable.terms}
    curve_fits: dict[ContinuousEffect, FittedModel] = {}
    rest = [
        x for x in variables if np.isnan(estimates[parameters_of(model, x.terms[0].columns)[0]])
    ]
    for variable in track(rest, "Fitting each term alone", len(rest)):
        if (data := _single_term_data(prepared, variable)) is None:
            terms -= {term.factors for term in variable.terms}
            continue
        try:
            alone = refit(model, data)
        except NoInformationError:
            continue  # It shows as aliased.
        except OddsmithError as error:
            terms -= {term.factors for term in variable.terms}
            names = join_words(term.name for term in variable.terms)
            failures.append(f"There is no crude odds ratio for {names}. {error}")
            continue
        if (interval or default_interval(alone.model)) == "profile":
            own = profile_intervals(alone, data, level, all_terms=interval is not None)
        else:
            own = wald_coefficient_intervals(alone.model, level)
        for term in variable.terms:
            to, at = (each.layout.where(term=term.name) for each in (model, alone.model))
            estimates[to] = alone.model.coefficients[at]
            matrix[np.ix_(to, to)] = alone.model.covariance.matrix[np.ix_(at, at)]
            if (own_df := alone.model.covariance.parameter_df) is not None:
                df[to] = own_df[at]
            for name in ("lower", "upper", "p"):
                getattr(intervals, name)[to] = getattr(own, name)[at]
        curve_fits |= {x: alone.model for x in curves if x.factors[0] in variable.factors}
        if alone.model.statistics.separation:
            separated += [term.name for term in variable.terms]
    notes = _notes(model, variables, interval, separated)
    return CrudeEstimates((crude, intervals), frozenset(terms), (*notes, *failures), curve_fits)


def _notes(
    model: FittedModel, variables: list[_Variable], interval: str | None, separated: list[str]
) -> Iterator[str]:
    beside = "with an intercept" if model.design.plan.special.matched is None else "within the sets"
    beside = beside if model.random_effects is None else "with the random intercept"
    yield f"Crude odds ratios are from univariable models {beside}, on the same observations."
    if any(len(each.terms) > 1 for each in variables):
        yield "The terms of one variable are fitted together."
    if any(each.partners for each in variables):
        yield "Within an interaction, crude and adjusted odds ratios refer to the same stratum."
    firth_asked = model.statistics.requested_method in FIRTH_METHODS
    if interval is None and not firth_asked and default_interval(model) == "profile":
        yield "Where a crude fit is not separated, its interval and p-value are Wald's."
    if separated:
        how = f"{interval or 'profile'} intervals"
        if model.covariance.sandwich:
            how = f"no intervals, as {model.covariance.label} are not valid there"
        yield (
            f"The crude fit is separated for {join_words(separated)}, so it has Firth's estimates, "
            f"with {how}."
        )


def _variables(design: Design, curves: list[ContinuousEffect]) -> list[_Variable]:
    """Each main effect with any others of its column: a curve's, or several thresholds."""
    shared = [*by_sole_column(design).values(), *(curve.factors for curve in curves)]
    together = {at: factors for factors in shared for at in factors}
    members: dict[tuple[int, ...], list[Term]] = {}
    for term in design.terms:
        # With no intercept, a category that has every level gives odds and not their ratios.
        gives_odds = len(term.columns) == len(design.factors[term.factors[0]].levels)
        if len(term.factors) == 1 and (design.has_baseline or not gives_odds):
            members.setdefault(together.get(term.factors[0], term.factors), []).append(term)
    return [_Variable(own, each, interacting_factors(design, own)) for own, each in members.items()]


def _batched_slopes(
    model: FittedModel, prepared: PreparedData, variables: list[_Variable], interval: str | None
) -> Iterator[tuple[Term, float, float]]:
    """For large data: every plain continuous term's slope and variance, in the same passes.

    A term that is left out here, or has NaN, gets the general fit.
    """
    design, tally = model.design, prepared.row_counts
    terms = [
        each.terms[0]
        for each in variables
        if len(each.factors) == 1
        and not each.partners
        and design.factors[each.factors[0]].role is Role.NUMBER
        and not np.isnan(model.coefficients[model.layout.where(term=each.terms[0].name)]).any()
    ]
    ordinary = (
        model.statistics.requested_method not in FIRTH_METHODS and not model.covariance.sandwich
    )
    only_counts = design.plan.special.given.keys() <= _COUNT_COLUMNS
    if not (terms and ordinary and only_counts) or interval == "profile" or design.response:
        return
    data = prepared.with_terms(term.factors for term in terms)
    means = np.array([[design.factors[term.factors[0]].mean] for term in terms])

    def centred(fits: Array | slice, block: BinomialBlock) -> BinomialBlock:
        columns = block.dense[1:][fits] - means[fits]
        return UnivariableBlock(columns, block.yes, block.no, single=block.single)

    start = np.tile([log(tally.events / (tally.n - tally.events)), 0], (len(terms), 1))
    if (sample := data.pilot_sample) is not None:
        pilot = batched_newton(lambda x: SingleChunk(centred(x, sample)), start, _PILOT_TOLERANCE)
        start[pilot.converged] = pilot.coefficients[pilot.converged]
    fits = batched_mle(lambda x: data.blocks.map(partial(centred, x)), start, STD_ERROR_TOLERANCE)
    yield from zip(terms, fits.coefficients[:, 1], fits.inverse_information[:, 1, 1], strict=True)


def _single_term_data(prepared: PreparedData, variable: _Variable) -> PreparedData | None:
    """The variable's terms, in its stratum; None if that has too little to fit.

    A continuous partner has no stratum, so its terms stay in the fit.
    """
    design, term = prepared.design, variable.terms[0]
    levels = tuple(at for at in variable.partners if design.factors[at].discrete)
    kept, terms = (
        {*variable.factors, *variable.partners} - set(levels),
        [x.factors for x in variable.terms],
    )
    terms += [x.factors for x in design.terms if kept >= set(x.factors) and x not in variable.terms]
    own, factor = prepared.with_terms(terms), design.factors[term.factors[0]]
    if levels:
        return _in_stratum(own, levels)
    # A condition or a category needs only its counts, unless the rows differ in more.
    if (
        len(terms) > 1
        or not factor.events
        or not design.plan.special.given.keys() <= _COUNT_COLUMNS
    ):
        return own
    seen = np.flatnonzero(factor.n)
    values = [np.zeros(len(seen), np.intp)] * len(design.factors)
    values[term.factors[0]] = seen
    labels = tuple(each.levels or None for each in design.factors)
    events, n = np.array([factor.events, factor.n], np.float64)[:, seen]
    return replace(own, rows=SingleChunk(Rows(tuple(values), labels, events, n)), n_rows=len(seen))


def _in_stratum(prepared: PreparedData, factors: tuple[int, ...]) -> PreparedData | None:
    rows = prepared.rows.map(partial(_stratum_rows, prepared.design, factors))
    response = prepared.design.response
    size, n, *counts = rows.fold(_totals).tolist()
    if min(counts) <= 0:
        return None
    events = 0 if response else counts[1]
    tally = RowCounts(rows=int(size), n=n, events=events, weight=n)
    return replace(prepared, rows=rows, row_counts=tally, n_rows=int(size))


def _stratum_rows(design: Design, factors: tuple[int, ...], rows: Rows) -> Rows:
    return rows.take(reference_stratum(design, factors, rows))


def _totals(rows: Rows) -> Floats:
    """The rows, the observations, and the observations with each outcome."""
    n = len(rows) if rows.totals is None else rows.totals.sum()
    if rows.response_labels is None:
        counts = np.array([n - rows.response.sum(), rows.response.sum()])
    else:
        counts = np.bincount(rows.response, rows.totals, len(rows.response_labels))
    return np.array([len(rows), n, *counts], np.float64)
