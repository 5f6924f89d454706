"""How well a model will do on new rows, from repeating its whole fit on resamples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from operator import add
from typing import Any, NamedTuple

import numpy as np

from oddsmith.analysis.performance.discrimination import (
    auc_and_ks,
    rank_outcomes,
    rank_outcomes_each,
)
from oddsmith.analysis.performance.metrics import (
    AUC,
    BRIER,
    CALIBRATION_INTERCEPT,
    CALIBRATION_SLOPE,
    GINI,
    KS,
    LOG_LOSS,
    MEASURE_LABELS,
    MEASURES,
    calibration_intercept,
    calibration_slope,
    clip_to_range,
    is_calibrated_in_sample,
    measure_performance,
    measures_table,
)
from oddsmith.analysis.performance.predicted_outcomes import (
    OutcomeTotals,
    PredictedOutcomes,
    outcome_totals,
    prediction_rows,
)
from oddsmith.analysis.validation.batched_bootstrap import BatchedBootstrap
from oddsmith.analysis.validation.refit import (
    FOLDS_PER_BATCH,
    RefitChunk,
    Refitter,
    ResampleLog,
    RowRefitter,
    has_fixed_terms,
    row_refitter,
    source_refitter,
)
from oddsmith.core.batch import Floats
from oddsmith.core.progress import track
from oddsmith.core.stream import Stream, add_elementwise
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.core.threads import run_in_order
from oddsmith.design.model_frame import Rows, concatenate_rows
from oddsmith.design.special import SpecialColumns
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.prediction import Predictor
from oddsmith.model.resampling import (
    ResampleCounts,
    Resamples,
    draw_bootstrap,
    full_sample_counts,
    stratified_folds,
)

# Each observation predicted by a refit that never saw it.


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


# How well a model will do on new rows, from repeating its whole fit on resamples.

_MUCH_OPTIMISM = 0.1  # In the AUC.


class ValidationResult(NamedTuple):
    table: TableData
    warnings: list[str]


def validate(fit: Fit, bootstrap: int | None, folds: int, seed: int) -> ValidationResult:
    if bootstrap is None:
        run = partial(_by_folds, fit, folds, seed)
    else:
        run = partial(_by_bootstrap, fit, bootstrap, seed)
    with (row_refitter if has_fixed_terms(fit.model) else source_refitter)(fit) as refitter:
        return run(refitter)


def _by_folds(fit: Fit, folds: int, seed: int, refitter: Refitter) -> ValidationResult:
    log = ResampleLog("fold", stratified_folds(refitter.rows, folds, seed))
    count = log.resamples.count
    corrected = cross_validated_performance(refitter, log)
    how = [
        f"Corrected by stratified {count}-fold cross-validation, with seed {seed}. The AUC is the "
        "mean of the folds'."
    ]
    if count < folds:
        how.append(f"There are {count} folds, not {folds}, so that each holds both outcomes.")
    return _validation_result(fit, _apparent(fit.model, refitter), corrected, how, log)


def _by_bootstrap(fit: Fit, count: int, seed: int, refitter: Refitter) -> ValidationResult:
    """Efron's optimism (1983): each refit on its own resample, less the same on all the rows."""
    log = ResampleLog("resample", draw_bootstrap(refitter.rows, count, seed))
    alone = partial(_optimism, refitter, log, fit.model.statistics.n)
    found = (
        each if np.isfinite(each).all() else alone(number)
        for number, each in enumerate(_in_batches(fit, refitter, log.resamples))
    )
    optimisms = [each for each in track(found, "Bootstrapping", count) if each is not None]
    optimism = log.mean(np.array(optimisms), list(MEASURE_LABELS.values()))
    how = [f"Corrected for the mean optimism of {count:,} bootstrap resamples, with seed {seed}."]
    if optimism[AUC] > _MUCH_OPTIMISM:
        how.append(
            "The bootstrap corrects too little where a model overfits this much. Compare with "
            "cross-validation, the default."
        )
    apparent = _apparent(fit.model, refitter)
    return _validation_result(fit, apparent, clip_to_range(apparent - optimism), how, log)


def _in_batches(fit: Fit, refitter: Refitter, resamples: Resamples) -> Iterator[Floats]:
    """Each resample's optimism, or NaN where it takes a fit of its own."""
    batched = (
        BatchedBootstrap.of(fit.estimate, refitter.prepared)
        if isinstance(refitter, RowRefitter)
        else None
    )
    if batched is None:
        return iter(np.full((resamples.count, len(MEASURES)), np.nan))
    numbers, step = range(resamples.count), batched.batch_size
    tasks = (
        partial(batched.optimism, resamples, numbers[at : at + step]) for at in numbers[::step]
    )
    return chain.from_iterable(run_in_order(tasks))


def _optimism(refitter: Refitter, log: ResampleLog, n: float, number: int) -> Floats | None:
    if (model := log.refit(refitter, number)) is None:
        return None
    both = partial(_train_and_test, Predictor(model), log.resamples, number)
    with refitter.parts.map(both).cached() as parts:
        own = PredictedOutcomes.of(parts.map(lambda part: part.own))
        everyone = PredictedOutcomes.of(parts.map(lambda part: part.everyone))
        log.left_out(n - everyone.totals.n)
        calibrated = is_calibrated_in_sample(model)
        return (
            measure_performance(own, calibrated=calibrated).estimates
            - measure_performance(everyone).estimates
        )


class _TrainAndTest(NamedTuple):
    own: Rows
    everyone: Rows

    @property
    def owned_bytes(self) -> int:
        return self.own.owned_bytes + self.everyone.owned_bytes


def _train_and_test(
    scorer: Predictor, resamples: Resamples, number: int, part: RefitChunk
) -> _TrainAndTest:
    rows, log_odds = part.rows, part.log_odds(scorer)
    return _TrainAndTest(
        prediction_rows(rows, log_odds, resamples.training(rows, [number])),
        prediction_rows(rows, log_odds),
    )


def _apparent(model: FittedModel, refitter: Refitter) -> Floats:
    scorer = Predictor(model, refitter.builder)
    with refitter.parts.map(
        lambda part: prediction_rows(part.rows, part.log_odds(scorer))
    ).cached() as rows:
        return measure_performance(
            PredictedOutcomes.of(rows), calibrated=is_calibrated_in_sample(model)
        ).estimates


def _validation_result(
    fit: Fit, apparent: Floats, corrected: Floats, how: list[str], log: ResampleLog
) -> ValidationResult:
    if (cluster := fit.model.design.plan.special.cluster) is not None:
        how.append(f"Each cluster in {cluster!r} was kept whole.")
    table = measures_table(
        "Validation",
        MEASURE_LABELS,
        {"apparent": apparent, "corrected": corrected},
        [DisplayColumn(name.title(), name, Format.NUMBER) for name in ("apparent", "corrected")],
        how + log.notes,
    )
    return ValidationResult(table, log.warnings)
