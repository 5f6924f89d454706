"""Cross-validation: each observation is predicted by a refit that never saw it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from oddsmith.analysis.performance.discrimination import (
    auc_and_ks,
    rank_outcomes,
    rank_outcomes_each,
)
from oddsmith.analysis.performance.evaluation_data import predicted_outcomes
from oddsmith.analysis.performance.level_measures import LevelMeasures
from oddsmith.analysis.performance.metrics import (
    Estimated,
    MeasureEstimate,
    Measures,
    Performance,
    binary_measures,
    calibration_intercept,
    calibration_slope,
    measure_array,
)
from oddsmith.analysis.performance.predicted_outcomes import (
    OutcomeTotals,
    PredictedOutcomes,
    outcome_totals,
    prediction_rows,
)
from oddsmith.analysis.validation.batched_refits import FOLDS_PER_BATCH, BatchedRefits
from oddsmith.analysis.validation.refit import (
    RefitChunk,
    Refitter,
    ResampleLog,
)
from oddsmith.core.batch import Floats
from oddsmith.core.progress import track
from oddsmith.core.stream import Stream, add_elementwise
from oddsmith.design.model_frame import Rows, concatenate_rows
from oddsmith.design.plan import Plan
from oddsmith.model.prediction import Predictor
from oddsmith.model.resampling import (
    ResampleCounts,
    Resamples,
    full_sample_counts,
)


@dataclass(frozen=True)
class _HeldOut:
    """A chunk's held-out predictions, by fold."""

    folds: list[Rows]
    # By fold: the number of observations that its refit can score, the number of held-out ones
    # that it cannot, and the former's summed log odds (of each level, where there are many).
    sums: Floats

    @property
    def owned_bytes(self) -> int:
        return sum(each.owned_bytes for each in self.folds)


def cross_validated_performance(
    measures: Measures,
    plan: Plan,
    refitter: Refitter,
    batched: BatchedRefits | None,
    log: ResampleLog,
) -> Estimated:
    """The AUC is the mean of the folds'; the other measures pool their predictions."""
    count, predictors = log.resamples.count, {}
    solved = {} if batched is None else batched.fold_models(log.resamples)
    for number in track(range(count), "Cross-validating", count):
        if (model := solved.get(number) or log.refit(refitter, number)) is not None:
            predictors[number] = refitter.predictor(model)
    with refitter.parts.map(partial(_predict_folds, log.resamples, predictors)).cached() as held:
        sums, *totals = held.fold(_sums_and_totals, add_elementwise)
        n, unscored, total = np.split(sums, [1, 2], axis=1)
        for (each,) in unscored:
            log.left_out(each)
        rows = held.map(partial(_pooled, np.zeros_like(total)))
        pooled = predicted_outcomes(plan, rows, reduce(add, totals))
        # A fold with more events leaves its refit a lower intercept. Unless they are centred, the
        # pooled predictions of a weak model would seem to run against the outcome.
        with np.errstate(invalid="ignore"):
            centres = total / n - total.sum(axis=0) / n.sum()
        centred = replace(pooled, rows=held.map(partial(_pooled, centres)))
        if isinstance(measures, LevelMeasures):
            folds = (PredictedOutcomes.of(held.map(partial(_fold, at))) for at in range(len(n)))
            by_fold = np.array([measures.discrimination(each) for each in folds])
            found = measures.with_errors(pooled, centred)
            averaged = measures.discrimination_labels
            found.estimates[np.isin(measures.labels, averaged)] = log.mean(by_fold, averaged)
            return _allowing_for_refits(measures, found)
        (auc,) = log.mean(_aucs(held, totals)[:, np.newaxis], ["AUC"])
        ranking, intercept, slope = None, MeasureEstimate(), MeasureEstimate()
        pooled_auc = ks = np.nan
        if pooled.totals.both_outcomes:
            ranking = rank_outcomes(centred)
            pooled_auc, ks = map(float, auc_and_ks(ranking.yes, ranking.no))
            intercept, slope = calibration_intercept(pooled), calibration_slope(centred, ranking)
        log.remarks += slope.notes
        losses = pooled.mean_losses[0]
        estimates = measure_array(losses, pooled_auc, ks, intercept.estimate, slope.estimate)
        found = binary_measures(pooled, Performance(estimates, intercept, slope, ranking), centred)
        found.estimates[:2] = auc, 2 * auc - 1
        return _allowing_for_refits(measures, found)


def _allowing_for_refits(measures: Measures, found: Estimated) -> Estimated:
    """Widen errors that take the held-out predictions as independent, which they are not.

    Each pair of rows counts twice, once with either in the refit. For a linear score with signal
    s = |b|^2 and noise v = p / n, the error's variance is (s + 2v) / n where the plain one is
    (s + v) / n. The calibration slope estimates s / (s + v), so the ratio is 2 - slope.
    """
    names = np.array(measures.names)
    slope = np.nan_to_num(found.estimates[names == "calibration_slope"]).clip(0, 1).mean()
    factors = np.where(names == "calibration_intercept", 1, np.sqrt(2 - slope))
    return found._replace(std_errors=found.std_errors * factors)


def _predict_folds(
    folds: Resamples, predictors: dict[int, Predictor], part: RefitChunk
) -> _HeldOut:
    totals, held_out, sums = np.add(*full_sample_counts(part.rows))[0], [], []
    for predictor, counts in zip(
        predictors.values(), _test_counts(folds, list(predictors), part.rows), strict=True
    ):
        log_odds = part.log_odds(predictor)
        held_out.append(prediction_rows(part.rows, log_odds, counts))
        log_odds = np.atleast_2d(log_odds)
        if (known := ~np.isnan(log_odds[0])).all():
            sums.append([totals.sum(), 0, *np.dot(log_odds, totals)])
        else:
            lost = np.add(*counts)[0, ~known].sum()
            sums.append([totals[known].sum(), lost, *np.dot(log_odds[:, known], totals[known])])
    return _HeldOut(held_out, np.array(sums))


def _test_counts(folds: Resamples, numbers: list[int], rows: Rows) -> Iterator[ResampleCounts]:
    """Each fold's held-out counts. One assignment of the rows serves several folds."""
    for first in range(0, len(numbers), FOLDS_PER_BATCH):
        for yes, no in zip(
            *folds.testing(rows, numbers[first : first + FOLDS_PER_BATCH]), strict=True
        ):
            yield ResampleCounts(yes[np.newaxis], no[np.newaxis])


def _pooled(centres: Floats, part: _HeldOut) -> Rows:
    pairs = zip(part.folds, centres, strict=True)
    return concatenate_rows(
        [
            replace(rows, values=tuple(map(np.subtract, rows.values, centre)))
            for rows, centre in pairs
        ]
    )


def _aucs(held_out: Stream[_HeldOut], totals: list[OutcomeTotals]) -> Floats:
    aucs = np.full(len(totals), np.nan)
    mixed = [at for at, each in enumerate(totals) if each.both_outcomes]
    for first in range(0, len(mixed), FOLDS_PER_BATCH):
        some = mixed[first : first + FOLDS_PER_BATCH]
        rankings = rank_outcomes_each(
            held_out.map(partial(_folds, some)), [totals[at].n_rows for at in some]
        )
        aucs[some] = [auc_and_ks(each.yes, each.no)[0] for each in rankings]
    return aucs


def _fold(at: int, part: _HeldOut) -> Rows:
    return part.folds[at]


def _folds(some: list[int], part: _HeldOut) -> list[Rows]:
    return [part.folds[at] for at in some]


def _sums_and_totals(part: _HeldOut) -> tuple[Any, ...]:
    return part.sums, *map(outcome_totals, part.folds)
