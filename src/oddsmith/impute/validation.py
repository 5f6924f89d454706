"""Cross-validation with the imputation inside each fold.

A fold's outcomes are hidden while the gaps of all the rows are filled, so its rows are imputed as
new cases would be. The measures are averaged over several imputations (Wahl and others 2016).
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from oddsmith.analysis.performance.metrics import Estimated
from oddsmith.analysis.validation.refit import RefitChunk, Refitter
from oddsmith.analysis.validation.validate import ValidationResult, validate_by_folds
from oddsmith.core.batch import Batch, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.progress import track
from oddsmith.core.seeds import make_rng
from oddsmith.core.stream import SingleChunk
from oddsmith.impute.fit_imputed import Imputed, PooledFit
from oddsmith.impute.held import HeldSource
from oddsmith.model.estimators.fit_formula import fit_formula
from oddsmith.model.model import FittedModel
from oddsmith.model.prediction import Predictor
from oddsmith.model.resampling import Resamples

_IMPUTATIONS = 5


@dataclass(frozen=True)
class _ImputedChunk(RefitChunk):
    """Each model scores the copy that it was fitted to."""

    copies: dict[FittedModel, Batch] = field(default_factory=dict)

    def log_odds(self, predictor: Predictor) -> Floats:
        return predictor.log_odds(self.copies[predictor.model])[0]


def validate_imputed(
    pooled: PooledFit, imputed: Imputed, bootstrap: int | None, folds: int, seed: int
) -> ValidationResult:
    if bootstrap is not None:
        raise OddsmithError(
            "bootstrap= does not work after imputation, since it tests on rows whose outcomes "
            "informed their imputed values. Use cross-validation, the default."
        )
    numbers = range(min(_IMPUTATIONS, len(pooled.copies)))
    results = [
        _validate_once(pooled, imputed, folds, seed, number)
        for number in track(numbers, "Validating each imputation", len(numbers))
    ]
    estimates, errors, dfs, _ = zip(*(each.corrected for each in results), strict=True)
    between = np.var(estimates, axis=0, ddof=1)  # Rubin's rules.
    variances = np.mean(np.square(errors), axis=0) + (1 + 1 / len(numbers)) * between
    note = (
        f"Each figure is the mean over {len(numbers)} imputations. For the corrected ones, the "
        "gaps were imputed again in each fold, without its held-out outcomes."
    )
    notes = dict.fromkeys(text for each in results for text in (*each.corrected.notes, note))
    warnings = dict.fromkeys(text for each in results for text in each.warnings)
    corrected = Estimated(np.mean(estimates, axis=0), np.sqrt(variances), min(dfs), tuple(notes))
    apparent = np.mean([each.apparent for each in results], axis=0)
    return ValidationResult(apparent, corrected, list(warnings))


def _validate_once(
    pooled: PooledFit, imputed: Imputed, folds: int, seed: int, number: int
) -> ValidationResult:
    data, equations = imputed.data, imputed.equations
    own = imputed.imputations[number]
    chunk = _ImputedChunk(equations.rows)
    chunk.copies[pooled.model] = data.completed(own.codes).batch().take(data.used)

    def refit(resamples: Resamples, fold: int) -> FittedModel:
        held_out = np.add(*resamples.testing(chunk.rows, [fold]))[0] > 0
        codes = equations.run(len(own.trace), make_rng(seed, 4, number, fold), held_out).codes
        batch = data.completed(codes).batch().take(data.used)
        training = HeldSource(data.source.fields, partial(batch.take, np.flatnonzero(~held_out)))
        model = fit_formula(pooled.spec, training, resample=True).model
        chunk.copies[model] = batch
        return model

    return validate_by_folds(pooled.fit, folds, seed, Refitter(SingleChunk(chunk), refit))
