"""Each observation predicted by a refit that never saw it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.analysis.performance import (
    AUC,
    BRIER,
    GINI,
    INTERCEPT,
    KS,
    LOG_LOSS,
    MEASURES,
    SLOPE,
    calibration_intercept,
    calibration_slope,
)
from oddsmith.analysis.ranking import auc_and_ks, rank
from oddsmith.analysis.refitting import Part, Refitter
from oddsmith.analysis.resample_log import Log
from oddsmith.analysis.scores import Scores, scored
from oddsmith.batch import Floats
from oddsmith.design.rows import Rows, joined
from oddsmith.model.resampling import Resamples, observations
from oddsmith.model.scoring import Scorer
from oddsmith.progress import track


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


def cross_validated(refitter: Refitter, log: Log) -> Floats:
    """The AUC is the mean of the folds'; the other measures pool their predictions."""
    count, scorers = log.resamples.count, {}
    for number in track(range(count), "Cross-validating", count):
        if (model := log.refit(refitter, number)) is not None:
            scorers[number] = Scorer(model)
    found = np.full(len(MEASURES), np.nan)
    with refitter.parts.map(partial(_held_out, log.resamples, scorers)).cached() as held:
        total, n, unscored = held.fold(lambda part: part.sums).T
        for each in unscored:
            log.left_out(each)
        aucs = [_auc(Scores.of(held.map(partial(_fold, at)))) for at in range(len(scorers))]
        (found[AUC],) = log.mean(np.array(aucs)[:, np.newaxis], ["AUC"])
        found[GINI] = 2 * found[AUC] - 1
        pooled = Scores.of(held.map(partial(_pooled, np.zeros(len(n)))))
        found[[BRIER, LOG_LOSS]] = pooled.totals.mean_losses
        if pooled.totals.both_outcomes:
            found[INTERCEPT] = calibration_intercept(pooled).estimate
            # A fold with more events leaves its refit a lower intercept. Pooled as they are, the
            # predictions of a weak model would seem to run against the outcome.
            centred = replace(pooled, rows=held.map(partial(_pooled, total / n)))
            ranking = rank(centred)
            found[KS] = auc_and_ks(ranking.yes, ranking.no)[1]
            slope = calibration_slope(centred, ranking)
            found[SLOPE] = slope.estimate
            log.remarks += slope.notes
    return found


def _held_out(folds: Resamples, scorers: dict[int, Scorer], part: Part) -> _HeldOut:
    everyone, held, sums = np.add(*observations(part.rows))[0], [], []
    for number, scorer in scorers.items():
        log_odds, counts = part.log_odds(scorer), folds.testing(part.rows, [number])
        known = ~np.isnan(log_odds)
        held.append(scored(part.rows, log_odds, counts))
        lost = np.add(*counts)[0, ~known].sum()
        sums.append([log_odds[known] @ everyone[known], everyone[known].sum(), lost])
    return _HeldOut(held, np.array(sums))


def _fold(at: int, part: _HeldOut) -> Rows:
    return part.folds[at]


def _pooled(centres: Floats, part: _HeldOut) -> Rows:
    pairs = zip(part.folds, centres, strict=True)
    return joined([replace(rows, values=(rows.values[0] - centre,)) for rows, centre in pairs])


def _auc(scores: Scores) -> float:
    if not scores.totals.both_outcomes:
        return np.nan
    ranking = rank(scores)
    return float(auc_and_ks(ranking.yes, ranking.no)[0])
