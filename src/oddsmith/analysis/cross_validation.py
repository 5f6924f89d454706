"""Each observation predicted by a refit that never saw it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from oddsmith.analysis.performance import (
    AUC,
    BRIER,
    CALIBRATION_INTERCEPT,
    CALIBRATION_SLOPE,
    GINI,
    KS,
    LOG_LOSS,
    MEASURES,
    calibration_intercept,
    calibration_slope,
)
from oddsmith.analysis.ranking import auc_and_ks, rank_outcomes, rank_outcomes_each
from oddsmith.analysis.refitting import FOLDS_PER_BATCH, RefitChunk, Refitter
from oddsmith.analysis.resample_log import ResampleLog
from oddsmith.analysis.scores import (
    OutcomeTotals,
    PredictedOutcomes,
    outcome_totals,
    prediction_rows,
)
from oddsmith.batch import Floats
from oddsmith.design.rows import Rows, concatenate_rows
from oddsmith.design.special import SpecialColumns
from oddsmith.model.resampling import ResampleCounts, Resamples, full_sample_counts
from oddsmith.model.scoring import Predictor
from oddsmith.progress import track
from oddsmith.sources.stream import Stream, add_elementwise


@dataclass(frozen=True)
class _HeldOut:
    """A part's predictions by fold; and for each fold's refit, three sums.

    They are of its log odds for all the observations that it can score, of those observations,
    and of the held-out ones that it cannot.
    """

    folds: list[Rows]
    sums: Floats

    @property
    def owned_bytes(self) -> int:
        return sum(each.owned_bytes for each in self.folds)


def cross_validated_performance(refitter: Refitter, log: ResampleLog) -> Floats:
    """The AUC is the mean of the folds'; the other measures pool their predictions."""
    count, scorers = log.resamples.count, {}
    together = refitter.refit_batch(log.resamples)
    for number in track(range(count), "Cross-validating", count):
        if (model := together.get(number) or log.refit(refitter, number)) is not None:
            scorers[number] = Predictor(model, refitter.builder)
    found = np.full(len(MEASURES), np.nan)
    with refitter.parts.map(partial(_held_out, log.resamples, scorers)).cached() as held:
        sums, *totals = held.fold(_sums_and_totals, add_elementwise)
        total, n, unscored = sums.T
        for each in unscored:
            log.left_out(each)
        (found[AUC],) = log.mean(_aucs(held, totals)[:, np.newaxis], ["AUC"])
        found[GINI] = 2 * found[AUC] - 1
        pooled = PredictedOutcomes(
            held.map(partial(_pooled, np.zeros(len(n)))), reduce(add, totals), SpecialColumns()
        )
        found[[BRIER, LOG_LOSS]] = pooled.mean_losses[0]
        if pooled.totals.both_outcomes:
            found[CALIBRATION_INTERCEPT] = calibration_intercept(pooled).estimate
            # A fold with more events leaves its refit a lower intercept. Pooled as they are, the
            # predictions of a weak model would seem to run against the outcome.
            centres = total / n - total.sum() / n.sum()
            centred = replace(pooled, rows=held.map(partial(_pooled, centres)))
            ranking = rank_outcomes(centred)
            found[KS] = auc_and_ks(ranking.yes, ranking.no)[1]
            slope = calibration_slope(centred, ranking)
            found[CALIBRATION_SLOPE] = slope.estimate
            log.remarks += slope.notes
    return found


def _held_out(folds: Resamples, scorers: dict[int, Predictor], part: RefitChunk) -> _HeldOut:
    everyone, held, sums = np.add(*full_sample_counts(part.rows))[0], [], []
    for scorer, counts in zip(
        scorers.values(), _tests(folds, list(scorers), part.rows), strict=True
    ):
        log_odds = part.log_odds(scorer)
        known = ~np.isnan(log_odds)
        held.append(prediction_rows(part.rows, log_odds, counts))
        if known.all():
            sums.append([np.dot(log_odds, everyone), everyone.sum(), 0])
        else:
            lost = np.add(*counts)[0, ~known].sum()
            sums.append([np.dot(log_odds[known], everyone[known]), everyone[known].sum(), lost])
    return _HeldOut(held, np.array(sums))


def _sums_and_totals(part: _HeldOut) -> tuple[Any, ...]:
    return part.sums, *map(outcome_totals, part.folds)


def _tests(folds: Resamples, numbers: list[int], rows: Rows) -> Iterator[ResampleCounts]:
    """One dealing of the rows serves several folds."""
    for first in range(0, len(numbers), FOLDS_PER_BATCH):
        for yes, no in zip(
            *folds.testing(rows, numbers[first : first + FOLDS_PER_BATCH]), strict=True
        ):
            yield ResampleCounts(yes[np.newaxis], no[np.newaxis])


def _pooled(centres: Floats, part: _HeldOut) -> Rows:
    pairs = zip(part.folds, centres, strict=True)
    return concatenate_rows(
        [replace(rows, values=(rows.values[0] - centre,)) for rows, centre in pairs]
    )


def _aucs(held: Stream[_HeldOut], totals: list[OutcomeTotals]) -> Floats:
    aucs = np.full(len(totals), np.nan)
    mixed = [at for at, each in enumerate(totals) if each.both_outcomes]
    for first in range(0, len(mixed), FOLDS_PER_BATCH):
        some = mixed[first : first + FOLDS_PER_BATCH]
        rankings = rank_outcomes_each(
            held.map(partial(_folds, some)), [totals[at].n_rows for at in some]
        )
        aucs[some] = [auc_and_ks(each.yes, each.no)[0] for each in rankings]
    return aucs


def _folds(some: list[int], part: _HeldOut) -> list[Rows]:
    return [part.folds[at] for at in some]
