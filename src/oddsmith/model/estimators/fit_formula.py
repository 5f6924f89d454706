"""From a formula and a source to a fit."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module

from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.core.stream import SingleChunk
from oddsmith.core.threads import one_blas_thread
from oddsmith.design.learning.learn_design import dropped_phrase
from oddsmith.design.outcome_levels import pooling_note
from oddsmith.design.plan import make_plan
from oddsmith.design.prepare import PreparedData, prepare
from oddsmith.design.special import SpecialColumns
from oddsmith.families.family import LIKELIHOOD_METHODS
from oddsmith.formula.parser import Formula
from oddsmith.io.source import Source
from oddsmith.model.estimators.maximum_likelihood import Estimator, MaximumLikelihood
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.optimize.linalg import LARGE_MATRIX_SIZE


@dataclass(frozen=True)
class ModelSpec:
    event: object = None
    reference: Mapping[str, object] = field(default_factory=dict)
    method: str | Estimator = "auto"
    special: SpecialColumns = field(default_factory=SpecialColumns)
    robust: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.method, Estimator) and self.method not in LIKELIHOOD_METHODS:
            raise OddsmithError(
                f"There is no method {self.method!r}. "
                f"{did_you_mean(str(self.method), LIKELIHOOD_METHODS, 'method')} "
                "Others are objects, such as om.GradientAscent() and om.Lasso()."
            )
        if not isinstance(self.reference, Mapping):
            raise OddsmithError("reference= takes a dict from column to level: {'race': 'white'}.")
        if self.robust not in (True, False):
            raise OddsmithError(f"robust= is True, for HC0 errors, or False; not {self.robust!r}.")

    @property
    def estimator(self) -> Estimator:
        return MaximumLikelihood(self.method) if isinstance(self.method, str) else self.method


def fit_formula(
    formula: Formula, settings: ModelSpec, source: Source, *, resample: bool = False
) -> Fit:
    """A `resample` may lack a level that the formula or `reference` names."""
    plan = make_plan(formula, source, settings.special, settings.event)
    kept = source.retain(plan.kinds)
    with prepare(plan, kept, settings.reference, resample=resample) as prepared, _blas(prepared):
        found = settings.estimator.estimate(prepared, settings.robust)
        return finalize_fit(
            found, prepared, source, kept, partial(fit_formula, formula, settings, resample=True)
        )


def _blas(prepared: PreparedData) -> AbstractContextManager[None]:
    """BLAS's own threads only get in the way, but for large inverses; tiny fits never wake them."""
    width = prepared.design.n_columns
    if width >= LARGE_MATRIX_SIZE:
        import_module("scipy.linalg")  # Before the limit is set, so that it covers SciPy's BLAS.
    return one_blas_thread() if prepared.n_rows * width > 5_000 and width < 1_500 else nullcontext()


def finalize_fit(
    found: Estimate,
    prepared: PreparedData,
    source: Source,
    kept: Source,
    refit: Callable[[Source], Fit],
) -> Fit:
    """The fit, with what must be said of its data. `kept` is what `source.keep` gave."""
    tally, model, notes = prepared.tally, found.model, source.notes
    dropped = (f"Dropped {dropped_phrase(tally)}.",) if tally.dropped else ()
    outcome = prepared.design.plan.outcome
    pooled = pooling_note(outcome, tally.outcome_levels) if outcome else ()
    if dropped or notes or pooled:
        warnings = model.warnings + dropped
        model = replace(model, warnings=warnings, notes=model.notes + pooled, source_notes=notes)
        found = replace(found, model=model)
    # Rows that are views of the user's own table may change, so they are read and checked anew.
    rows = prepared.rows
    safe = isinstance(rows, SingleChunk) and (rows.part.reduced or kept.is_repeatable)
    return Fit(found, kept, tally, prepared.n_rows, prepared if safe else None, refit)
