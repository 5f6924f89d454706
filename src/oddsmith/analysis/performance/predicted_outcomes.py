"""Predicted log odds beside the outcomes that they predict: what performance is measured on.

They are `Rows` whose one value is the log odds, so the ordinary fit and sandwich work on them.
With a many-level outcome they have a value for each level, and no events.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.analysis.batched_fits import STD_ERROR_TOLERANCE, batched_mle
from oddsmith.core.batch import Floats, Mask
from oddsmith.core.lazy import lazy
from oddsmith.core.stream import Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.design.clusters import cluster_keys
from oddsmith.design.design import Design, Factor, Role
from oddsmith.design.model_frame import RowCounts, Rows
from oddsmith.design.plan import Plan
from oddsmith.design.prepare import PreparedData
from oddsmith.design.special import SpecialColumns
from oddsmith.design.survey import SurveyDesign
from oddsmith.families.binary.family import Binary
from oddsmith.formula.terms import Terms
from oddsmith.formula.tree import Name
from oddsmith.inference.covariance import Covariance, CovarianceKind
from oddsmith.inference.sandwich import sandwich
from oddsmith.model.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.model.resampling import ResampleCounts
from oddsmith.optimize.newton import OptimizeResult

LOG_ODDS = Name("log odds")
_SATURATED_LOG_ODDS = 36.0  # Log odds beyond this are a probability of 0 or 1, to within rounding.


class CalibrationFit(NamedTuple):
    coefficients: Floats
    covariance: Covariance
    firth: bool  # Whether the predictions separate the outcomes.


@dataclass(frozen=True)
class OutcomeTotals:
    n_rows: int
    n: float  # Observations.
    events: float
    yes: float  # Weighted, as are the rest.
    no: float
    clusters: frozenset[object]  # Up to two of them: enough to tell one from many.

    def __add__(self, other: "OutcomeTotals") -> "OutcomeTotals":
        return OutcomeTotals(
            self.n_rows + other.n_rows,
            self.n + other.n,
            self.events + other.events,
            self.yes + other.yes,
            self.no + other.no,
            self.clusters if len(self.clusters) > 1 else self.clusters | other.clusters,
        )

    @property
    def weight(self) -> float:
        return self.yes + self.no

    @property
    def both_outcomes(self) -> bool:
        return 0 < self.events < self.n


@dataclass(frozen=True)
class PredictedOutcomes:
    """Each row has one outcome. Intervals allow for the weights and cluster that `special` name."""

    rows: Stream[Rows]
    totals: OutcomeTotals
    special: SpecialColumns
    small_sample: bool = True
    survey: SurveyDesign | None = None

    @staticmethod
    def of(rows: Stream[Rows]) -> "PredictedOutcomes":
        """For estimates without intervals."""
        return PredictedOutcomes(rows, rows.fold(outcome_totals), SpecialColumns())

    @property
    def independent(self) -> bool:
        return not self.special.given

    @lazy
    def mean_losses(self) -> Floats:
        """The mean squared error and log loss; and below them, the means of their squares."""
        return self.rows.fold(_summed_losses) / (self.totals.weight or np.nan)

    def calibration_fit(self, knots: tuple[float, ...] = ()) -> CalibrationFit:
        """The outcome regressed on the log odds: a line, or a spline with these knots."""
        return self._fit(self._curve(knots))

    def intercept_fit(self) -> CalibrationFit:
        """Calibration in the large: an intercept alone, with the log odds as an offset."""
        options = replace(self.special, offset=LOG_ODDS.name)
        # One extreme prediction would spoil the start, and capping it changes nothing near 0.
        for cap in (2 * _SATURATED_LOG_ODDS, np.inf):
            fit = self._fit(self._prepared(self.rows.map(partial(_as_offset, cap)), (), options))
            if abs(fit.coefficients[0]) < _SATURATED_LOG_ODDS:
                break
        return fit

    def calibration_design(self, knots: tuple[float, ...], log_odds: Floats) -> Floats:
        """The design matrix of `calibration_fit` at other log odds, (n, k)."""
        return self._curve(knots).builder.matrix([log_odds], len(log_odds)).to_dense()

    def _fit(self, prepared: PreparedData) -> CalibrationFit:
        if self.independent:
            # On large data, starting from perfect calibration takes half the time of a new fit.
            perfect = np.eye(1, prepared.design.n_columns, 1)
            optimum = batched_mle(lambda _: prepared.blocks, perfect, STD_ERROR_TOLERANCE)
            if optimum.converged[0]:
                covariance = Covariance(CovarianceKind.MODEL, optimum.inverse_information[0])
                return CalibrationFit(optimum.coefficients[0], covariance, firth=False)
        model = MaximumLikelihood("auto").estimate(prepared, False).model
        return CalibrationFit(model.coefficients, model.covariance, model.method != "ml")

    def _curve(self, knots: tuple[float, ...]) -> PreparedData:
        factor = Factor(LOG_ODDS, Role.SPLINE if knots else Role.NUMBER, knots=knots)
        return self._prepared(self.rows, (factor,), self.special)

    def covariance(self, influence: Callable[[Rows], Floats], count: int) -> Covariance:
        """The sandwich for `count` statistics with this influence function, (count, n)."""
        zeros, identity = np.zeros((1, count)), np.eye(count)[np.newaxis]
        at_zero = OptimizeResult(zeros, np.zeros(1), zeros, identity, np.ones(1, bool))
        prepared = self._prepared(self.rows, (), self.special)
        scale = prepared.design.weight_scale
        scaled = sandwich(Binary(), prepared, partial(_influence_block, influence, scale), at_zero)
        return replace(scaled, matrix=scaled.matrix / scale**2)

    def joint_covariance(self, influence: Callable[[Rows], Floats], count: int) -> Covariance:
        """As `covariance`, for rows with several values or a many-level outcome."""
        influences = replace(self, rows=self.rows.map(partial(_as_influence, influence)))
        return influences.covariance(lambda rows: np.array(rows.values), count)

    def _prepared(
        self, rows: Stream[Rows], factors: tuple[Factor, ...], options: SpecialColumns
    ) -> PreparedData:
        totals = self.totals
        terms = Terms((LOG_ODDS,) * len(factors), ((0,),) * len(factors), intercept=True)
        plan = Plan(None, terms, {}, options, small_sample=self.small_sample, survey=self.survey)
        design = Design(plan, factors, totals.n / totals.weight)
        tally = RowCounts(totals.n_rows, n=totals.n, events=totals.events, weight=totals.weight)
        return PreparedData(design, tally, rows, totals.n_rows)


def prediction_rows(rows: Rows, log_odds: Floats, counts: ResampleCounts | None = None) -> Rows:
    """The rows that have log odds, with those in place of their values, and one outcome each.

    `counts` are of one resample, to take in place of the rows' own.
    """
    # Copies, so that a cache counts their bytes.
    values = tuple(map(np.array, log_odds)) if log_odds.ndim > 1 else (log_odds,)
    levels = rows.response_labels
    rows = Rows(
        values,
        (None,) * len(values),
        rows.response,
        rows.totals,
        rows.special,
        response_labels=levels,
    )
    rows = rows.with_special("offset", None)
    if counts is not None:
        rows = counts.rows(rows)
    if np.isnan(rows.values[0].min(initial=0)):
        rows = rows.take(np.flatnonzero(~np.isnan(rows.values[0])))
    if rows.totals is None or levels is not None:
        return rows
    others = rows.totals - rows.response
    (yes,), (no,) = (rows.response > 0).nonzero(), (others > 0).nonzero()
    return replace(
        rows.take(np.concatenate([yes, no])),
        response=np.concatenate([rows.response[yes], np.zeros(len(no))]),
        totals=np.concatenate([rows.response[yes], others[no]]),
    )


def outcome_totals(rows: Rows) -> OutcomeTotals:
    clusters: list[object] = []
    if rows.cluster is not None:
        clusters = cluster_keys(rows.special)[0][:2].tolist()
    if rows.response_labels is None:
        yes, no, events = (float(each.sum()) for each in (*rows.weighted_outcomes(), rows.response))
    else:
        yes, no, events = 0.0, float(rows.case_weights().sum()), 0.0
    n = len(rows) if rows.totals is None else float(rows.totals.sum())
    return OutcomeTotals(len(rows), n, events, yes, no, frozenset(clusters))


def level_counts(rows: Stream[Rows]) -> dict[str, float]:
    """The observations at each level of a many-level outcome."""

    def counts(part: Rows) -> tuple[tuple[str, ...], Floats]:
        levels = part.response_labels or ()
        return levels, np.bincount(part.response, part.totals, len(levels)).astype(np.float64)

    levels, sums = rows.fold(counts, lambda a, b: (a[0], a[1] + b[1]))
    return dict(zip(levels, sums.tolist(), strict=True))


def level_log_losses(rows: Rows) -> Floats:
    """Minus the log probability of each row's own level."""
    own = np.array(rows.values)[rows.response, np.arange(len(rows))]
    return np.asarray(np.logaddexp(0, -own))


def _summed_losses(rows: Rows) -> Floats:
    each = losses(rows.values[0], rows.response > 0)
    weighted = each if rows.single else each * np.add(*rows.weighted_outcomes())
    return np.array([weighted.sum(axis=1), np.vecdot(weighted, each)])


def losses(log_odds: Floats, event: Mask | bool) -> Floats:
    """The squared error and the log loss of each prediction, in a new first axis."""
    wrong_way = log_odds * (1.0 - 2.0 * event)
    odds = np.exp(np.minimum(wrong_way, 2 * _SATURATED_LOG_ODDS))
    both = np.empty((2, *wrong_way.shape))
    np.square(odds / (1 + odds), out=both[0])
    np.maximum(np.log1p(odds), wrong_way, out=both[1])
    return both


def _as_influence(influence: Callable[[Rows], Floats], rows: Rows) -> Rows:
    values, no_events = tuple(influence(rows)), np.zeros(len(rows), bool)
    return Rows(values, (None,) * len(values), no_events, rows.totals, rows.special)


def _as_offset(cap: float, rows: Rows) -> Rows:
    return replace(rows, values=(), labels=()).with_special(
        "offset", rows.values[0].clip(-cap, cap)
    )


def _influence_block(
    influence: Callable[[Rows], Floats], scale: float, rows: Rows
) -> BinomialBlock:
    """At coefficients of 0 a row's score is half its column, with the sign of its outcome."""
    return BinomialBlock(
        influence(rows) * (4.0 * (rows.response > 0) - 2.0), *rows.weighted_outcomes(scale)
    )
