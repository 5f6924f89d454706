"""Performance corrected for optimism, by repeating the model's fit on resamples."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from oddsmith.analysis.performance.level_measures import measures_of
from oddsmith.analysis.performance.metrics import Estimated, is_calibrated_in_sample
from oddsmith.analysis.performance.predicted_outcomes import (
    PredictedOutcomes,
    prediction_rows,
)
from oddsmith.analysis.validation.batched_refits import BatchedRefits
from oddsmith.analysis.validation.cross_validation import cross_validated_performance
from oddsmith.analysis.validation.refit import (
    RefitChunk,
    Refitter,
    ResampleLog,
    has_fixed_terms,
    row_refitter,
    source_refitter,
)
from oddsmith.core.batch import Floats
from oddsmith.core.progress import track
from oddsmith.core.table import DisplayColumn, Format, TableData, interval_heading
from oddsmith.core.threads import run_in_order
from oddsmith.design.model_frame import Rows
from oddsmith.inference.wald import wald_intervals
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.prediction import Predictor
from oddsmith.model.resampling import (
    Resamples,
    draw_bootstrap,
    stratified_folds,
)

_LARGE_AUC_OPTIMISM = 0.1
# On pure noise the bootstrap leaves a bias of about this share of its correction.
_BIAS_SHARE = 0.5


class ValidationResult(NamedTuple):
    apparent: Floats
    corrected: Estimated
    warnings: list[str]

    def table(self, model: FittedModel, level: float) -> TableData:
        measures, (corrected, errors, df, notes) = measures_of(model), self.corrected
        wald = wald_intervals(corrected, errors, df, level)
        limits = {"lower": measures.clip(wald.lower), "upper": measures.clip(wald.upper)}
        heading = interval_heading("Corrected", level)
        shown = [
            DisplayColumn("Apparent", "apparent", Format.NUMBER),
            DisplayColumn(heading, "corrected", Format.NUMBER, ("lower", "upper")),
        ]
        columns = {"apparent": self.apparent, "corrected": corrected, **limits}
        return measures.table("Validation", columns, shown, notes)


def validate(fit: Fit, bootstrap: int | None, folds: int, seed: int) -> ValidationResult:
    fixed, copies = has_fixed_terms(fit.model), bootstrap is not None
    with row_refitter(fit) if fixed else source_refitter(fit, bootstrap=copies) as refitter:
        if bootstrap is None:
            return validate_by_folds(fit, folds, seed, refitter)
        return _by_bootstrap(fit, bootstrap, seed, refitter)


def validate_by_folds(fit: Fit, folds: int, seed: int, refitter: Refitter) -> ValidationResult:
    log = ResampleLog("fold", stratified_folds(refitter.rows, folds, seed))
    count = log.resamples.count
    corrected = cross_validated_performance(
        measures_of(fit.model),
        fit.model.design.plan,
        refitter,
        BatchedRefits.of(fit.estimate, refitter.prepared),
        log,
    )
    averaged, outcomes = "The AUC is", "both outcomes"
    if fit.model.design.response is not None:
        averaged, outcomes = "Each AUC or C statistic is", "every level"
    notes = [
        f"Corrected by stratified {count}-fold cross-validation, with seed {seed}. {averaged} the "
        "mean of the folds'. Intervals are from the held-out predictions."
    ]
    if count < folds:
        notes.append(f"There are {count} folds, not {folds}, so that each holds {outcomes}.")
    return _validation_result(fit, _apparent(fit.model, refitter), corrected, notes, log)


def _by_bootstrap(fit: Fit, count: int, seed: int, refitter: Refitter) -> ValidationResult:
    """Efron's optimism (1983): each refit on its own resample, less the same on all the rows."""
    log = ResampleLog("resample", draw_bootstrap(refitter.rows, count, seed))
    alone = partial(_optimism, refitter, log, fit.model.statistics.n)
    found = (
        each if np.isfinite(each).all() else alone(number)
        for number, each in enumerate(_batched_optimism(fit, refitter, log.resamples))
    )
    optimisms = [each for each in track(found, "Bootstrapping", count) if each is not None]
    measures = measures_of(fit.model)
    optimism = log.mean(np.array(optimisms), measures.labels)
    # The optimism is the apparent figure's error, so its spread is that of the corrected figure.
    variance = np.ma.masked_invalid(optimisms).var(axis=0, ddof=1).filled(np.nan)
    variance += np.square(_BIAS_SHARE * optimism)
    # A weak model's slope stays too high by more than that, so an interval would often miss.
    variance[np.array(measures.names) == "calibration_slope"] = np.nan
    notes = [
        f"Corrected for the mean optimism of {count:,} bootstrap resamples, with seed {seed}. "
        "Intervals are from its standard deviation and its size. For the calibration slope's, use "
        "cross-validation."
    ]
    if optimism[0] > _LARGE_AUC_OPTIMISM:
        notes.append(
            "The bootstrap corrects too little where a model overfits this much. Compare with "
            "cross-validation, the default."
        )
    apparent = _apparent(fit.model, refitter)
    df = min(len(optimisms) - 1 or 1, fit.model.covariance.df)
    corrected = Estimated(measures.clip(apparent - optimism), np.sqrt(variance), df)
    return _validation_result(fit, apparent, corrected, notes, log)


def _batched_optimism(fit: Fit, refitter: Refitter, resamples: Resamples) -> Iterator[Floats]:
    """Each resample's optimism, or NaN where it takes a fit of its own."""
    batched = BatchedRefits.of(fit.estimate, refitter.prepared)
    if batched is None or batched.whole is None:
        return iter(np.full((resamples.count, 1), np.nan))
    numbers, step = range(resamples.count), batched.resamples_per_batch
    tasks = (
        partial(batched.optimism, resamples, numbers[at : at + step]) for at in numbers[::step]
    )
    return chain.from_iterable(run_in_order(tasks))


def _optimism(refitter: Refitter, log: ResampleLog, n: float, number: int) -> Floats | None:
    if (model := log.refit(refitter, number)) is None:
        return None
    both = partial(_train_and_test, refitter.predictor(model), log.resamples, number)
    with refitter.parts.map(both).cached() as parts:
        training = PredictedOutcomes.of(parts.map(lambda part: part.training))
        test = PredictedOutcomes.of(parts.map(lambda part: part.test))
        log.left_out(n - test.totals.n)
        measures, calibrated = measures_of(model), is_calibrated_in_sample(model)
        return measures.estimates(training, calibrated=calibrated) - measures.estimates(test)


class _TrainAndTest(NamedTuple):
    training: Rows
    test: Rows

    @property
    def owned_bytes(self) -> int:
        return self.training.owned_bytes + self.test.owned_bytes


def _train_and_test(
    predictor: Predictor, resamples: Resamples, number: int, part: RefitChunk
) -> _TrainAndTest:
    rows, log_odds = part.rows, part.log_odds(predictor)
    return _TrainAndTest(
        prediction_rows(rows, log_odds, resamples.training(rows, [number])),
        prediction_rows(rows, log_odds),
    )


def _apparent(model: FittedModel, refitter: Refitter) -> Floats:
    predictor, calibrated = refitter.predictor(model), is_calibrated_in_sample(model)
    predicted = refitter.parts.map(
        lambda part: prediction_rows(part.rows, part.log_odds(predictor))
    )
    with predicted.cached() as rows:
        return measures_of(model).estimates(PredictedOutcomes.of(rows), calibrated=calibrated)


def _validation_result(
    fit: Fit, apparent: Floats, corrected: Estimated, notes: list[str], log: ResampleLog
) -> ValidationResult:
    if (cluster := fit.model.design.plan.special.unit) is not None:
        notes.append(f"Each cluster in {cluster!r} was kept whole.")
    if fit.model.random_effects is not None:
        notes.append("Both columns are for new groups: no prediction uses a group's own intercept.")
    return ValidationResult(apparent, corrected._replace(notes=(*notes, *log.notes)), log.warnings)
