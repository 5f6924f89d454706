"""How well a model will do on new rows, from repeating its whole fit on resamples."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from oddsmith.analysis.batched_bootstrap import BatchedBootstrap
from oddsmith.analysis.cross_validation import cross_validated_performance
from oddsmith.analysis.performance import (
    AUC,
    MEASURE_LABELS,
    MEASURES,
    clip_to_range,
    is_calibrated_in_sample,
    measure_performance,
    measures_table,
)
from oddsmith.analysis.refitting import (
    RefitChunk,
    Refitter,
    RowRefitter,
    has_fixed_terms,
    row_refitter,
    source_refitter,
)
from oddsmith.analysis.resample_log import ResampleLog
from oddsmith.analysis.scores import PredictedOutcomes, prediction_rows
from oddsmith.batch import Floats
from oddsmith.design.rows import Rows
from oddsmith.model.fit import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.resampling import Resamples, draw_bootstrap, stratified_folds
from oddsmith.model.scoring import Predictor
from oddsmith.progress import track
from oddsmith.sources.threads import run_in_order
from oddsmith.table import DisplayColumn, Format, TableData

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
