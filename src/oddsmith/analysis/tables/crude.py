"""Crude odds ratios: each main effect on its own."""

from dataclasses import dataclass, replace
from functools import partial
from math import log

import numpy as np

from oddsmith.analysis.batched_fits import (
    STD_ERROR_TOLERANCE,
    BlocksForFits,
    UnivariableBlock,
    batched_mle,
    batched_newton,
)
from oddsmith.analysis.tables.odds_ratios import CrudeEstimates
from oddsmith.analysis.term_groups import fitted_curves
from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import join_words
from oddsmith.core.progress import track
from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Design, Role, Term
from oddsmith.design.learning.reference_values import reference_stratum
from oddsmith.design.model_frame import RowCounts, Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.design.variables import ContinuousEffect, by_sole_column, interacting_factors
from oddsmith.model.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.model.intervals import default_interval, profile_intervals, wald_coefficient_intervals
from oddsmith.model.model import FittedModel

_COUNTING = {"counts", "trials"}  # The options under which equal rows are just counts.


@dataclass(frozen=True)
class _CrudeAccumulator:
    """The crude estimates so far, each in the place of the model's own coefficient."""

    coefficients: Floats
    cov: Floats

    def take_in(self, term: Term, coefficients: Floats, cov: Floats) -> None:
        own = slice(term.columns.start, term.columns.stop)
        self.coefficients[own], self.cov[own, own] = coefficients, cov

    def lacks(self, term: Term) -> bool:
        return bool(np.isnan(self.coefficients[term.columns.start]))


@dataclass(frozen=True)
class _Unit:
    """The main effects that one crude fit holds, and the factors that they interact with."""

    factors: tuple[int, ...]
    terms: list[Term]
    partners: tuple[int, ...]


def crude_fits(
    model: FittedModel, prepared: PreparedData, interval: str | None, level: float
) -> CrudeEstimates:
    """Each main effect on its own, on the same rows, with the same offset and kind of errors."""
    design, evidence = model.design, model.statistics
    # Firth's method carries over where it was chosen, not where separation forced it.
    method = model.method if evidence.asked in ("firth", "flic") else "auto"
    # With no intercept, a category that has every level gives odds, which no ratio belongs beside.
    alone = [
        term
        for term in design.terms
        if len(term.factors) == 1
        and (design.intercept or len(term.columns) != len(design.factors[term.factors[0]].levels))
    ]
    curves = fitted_curves(model)
    units = _units(design, curves, alone)
    found = _CrudeAccumulator(
        np.full(design.n_columns, np.nan), np.zeros((design.n_columns, design.n_columns))
    )
    ordinary = method == "auto" and interval != "profile" and not model.covariance.sandwich
    if ordinary and design.plan.special.given.keys() <= _COUNTING:
        simple = [x.terms[0] for x in units if len(x.factors) == 1 and not x.partners]
        _fit_from_counts(design, simple, found)
        _fit_continuous_terms(model, prepared, simple, found)
    covariance = replace(model.covariance, matrix=found.cov, root=None)
    crude = replace(model, coefficients=found.coefficients, covariance=covariance)
    limits, separated = wald_coefficient_intervals(crude, level), []
    whole: dict[ContinuousEffect, FittedModel] = {}
    rest = [unit for unit in units if found.lacks(unit.terms[0])]
    for unit in track(rest, "Fitting each term alone", len(rest)):
        if (own := _single_term_data(prepared, unit)) is None:
            alone = [term for term in alone if term not in unit.terms]
            continue
        fitted = MaximumLikelihood(method).estimate(own, model.covariance.sandwich)
        if (interval or default_interval(fitted.model)) == "profile":
            its = profile_intervals(fitted, own, level, all_terms=interval is not None)
        else:
            its = wald_coefficient_intervals(fitted.model, level)
        for term, same in zip(unit.terms, own.design.terms, strict=False):
            at = slice(same.columns.start, same.columns.stop)
            found.take_in(
                term, fitted.model.coefficients[at], fitted.model.covariance.matrix[at, at]
            )
            for name in ("lower", "upper", "p"):
                getattr(limits, name)[term.columns] = getattr(its, name)[at]
        whole |= {curve: fitted.model for curve in curves if curve.factors[0] in unit.factors}
        if fitted.model.statistics.separation:
            separated += [term.name for term in unit.terms]
    notes = ["Crude odds ratios come from each term alone with an intercept, on the same rows."]
    if any(len(unit.terms) > 1 for unit in units):
        notes.append("The terms of one variable are fitted together.")
    if any(unit.partners for unit in units):
        notes.append("Inside an interaction, a crude odds ratio holds where the adjusted one does.")
    if interval is None and method == "auto" and default_interval(model) == "profile":
        notes.append("Where a crude fit is not separated, its interval and p-value are Wald's.")
    if separated:
        how = (
            "no intervals, for sandwich errors fail there"
            if model.covariance.sandwich
            else f"{interval or 'profile'} intervals"
        )
        notes.append(
            f"The crude fit is separated for {join_words(separated)}, so it has Firth's estimates, "
            f"with {how}."
        )
    return CrudeEstimates(
        (crude, limits), frozenset(term.factors for term in alone), tuple(notes), whole
    )


def _units(design: Design, curves: list[ContinuousEffect], terms: list[Term]) -> list[_Unit]:
    """Each term with any others of its column: a curve's, or several thresholds."""
    shared = [*by_sole_column(design).values(), *(curve.factors for curve in curves)]
    together = {at: factors for factors in shared for at in factors}
    members: dict[tuple[int, ...], list[Term]] = {}
    for term in terms:
        members.setdefault(together.get(term.factors[0], term.factors), []).append(term)
    return [_Unit(own, each, interacting_factors(design, own)) for own, each in members.items()]


def _fit_from_counts(design: Design, terms: list[Term], found: _CrudeAccumulator) -> None:
    """Where every level has both outcomes, the fit is their log odds, with Woolf's errors."""
    for term in terms:
        factor = design.factors[term.factors[0]]
        yes, no = np.array(factor.events), np.subtract(factor.n, factor.events)
        levels, base = list(term.parts[0]), factor.reference
        if len(yes) > 1 and yes.all() and no.all():
            log_odds, variances = np.log(yes / no), 1 / yes + 1 / no
            cov = np.diag(variances[levels]) + variances[base]
            found.take_in(term, log_odds[levels] - log_odds[base], cov)


def _fit_continuous_terms(
    model: FittedModel, prepared: PreparedData, terms: list[Term], found: _CrudeAccumulator
) -> None:
    """All the plain numbers in the same passes, each less its mean."""
    factors, tally = model.design.factors, prepared.tally
    terms = [
        term
        for term in terms
        if factors[term.factors[0]].role is Role.NUMBER
        and not np.isnan(model.coefficients[term.columns.start])
    ]
    if not terms:
        return
    numbers = prepared.with_terms(term.factors for term in terms)
    means = np.array([[factors[term.factors[0]].mean] for term in terms])
    start = np.tile([log(tally.events / (tally.n - tally.events)), 0], (len(terms), 1))
    if numbers.pilot_sample is not None:
        near = batched_newton(
            _univariable_blocks(SingleChunk(numbers.pilot_sample), means), start, 0.1
        )
        start[near.converged] = near.coefficients[near.converged]
    peak = batched_mle(_univariable_blocks(numbers.blocks, means), start, STD_ERROR_TOLERANCE)
    for term, coefficients, inverse in zip(
        terms, peak.coefficients, peak.inverse_information, strict=True
    ):
        found.take_in(term, coefficients[1:], inverse[1:, 1:])


def _univariable_blocks(blocks: Stream[BinomialBlock], means: Floats) -> BlocksForFits:
    def of(fits: Array | slice, block: BinomialBlock) -> BinomialBlock:
        return UnivariableBlock(
            block.dense[1:][fits] - means[fits], block.yes, block.no, single=block.single
        )

    return lambda fits: blocks.map(partial(of, fits))


def _single_term_data(prepared: PreparedData, unit: _Unit) -> PreparedData | None:
    """The unit's terms first, in its stratum; None if that has too little to fit.

    A continuous partner has no stratum, so its terms stay in the fit.
    """
    design, term = prepared.design, unit.terms[0]
    levels = tuple(at for at in unit.partners if design.factors[at].discrete)
    kept, terms = {*unit.factors, *unit.partners} - set(levels), [x.factors for x in unit.terms]
    terms += [x.factors for x in design.terms if kept >= set(x.factors) and x not in unit.terms]
    own, factor = prepared.with_terms(terms), design.factors[term.factors[0]]
    if levels:
        return _in_stratum(own, levels)
    # A condition or a category needs only its counts, unless the rows differ in more.
    if len(terms) > 1 or not factor.n or not design.plan.special.given.keys() <= _COUNTING:
        return own
    seen = np.flatnonzero(factor.n)
    values = [np.zeros(len(seen), np.intp)] * len(design.factors)
    values[term.factors[0]] = seen
    labels = tuple(each.levels or None for each in design.factors)
    events, n = np.array([factor.events, factor.n], np.float64)[:, seen]
    return replace(own, rows=SingleChunk(Rows(tuple(values), labels, events, n)), n_rows=len(seen))


def _in_stratum(prepared: PreparedData, factors: tuple[int, ...]) -> PreparedData | None:
    rows = prepared.rows.map(partial(_stratum_rows, prepared.design, factors))
    size, n, events = rows.fold(_totals).tolist()
    if not 0 < events < n:
        return None
    tally = RowCounts(rows=int(size), n=n, events=events, weight=n)
    return replace(prepared, rows=rows, tally=tally, n_rows=int(size))


def _stratum_rows(design: Design, factors: tuple[int, ...], rows: Rows) -> Rows:
    return rows.take(reference_stratum(design, factors, rows))


def _totals(rows: Rows) -> Floats:
    n = len(rows) if rows.totals is None else rows.totals.sum()
    return np.array([len(rows), n, rows.response.sum()], np.float64)
