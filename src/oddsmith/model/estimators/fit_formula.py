"""From a formula and a source to a fit."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from importlib import import_module

from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.core.stream import SingleChunk
from oddsmith.core.threads import one_blas_thread
from oddsmith.design.learning.learn_design import dropped_phrase
from oddsmith.design.outcome_levels import pooling_note
from oddsmith.design.plan import make_plan
from oddsmith.design.prepare import PreparedData, prepare
from oddsmith.families.family import LIKELIHOOD_METHODS
from oddsmith.formula.parser import parse_formula
from oddsmith.io.source import Source
from oddsmith.model.estimators.base import Estimator
from oddsmith.model.estimators.gradient_ascent import GradientAscent
from oddsmith.model.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.model.estimators.penalised import ElasticNet, Lasso, Ridge
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.spec import ModelSpec, ObjectSpec
from oddsmith.optimize.linalg import LARGE_MATRIX_SIZE

_ESTIMATORS: dict[str, type[Estimator]] = {
    each.__name__: each for each in (GradientAscent, Ridge, Lasso, ElasticNet)
}


def fit_formula(spec: ModelSpec, source: Source, *, resample: bool = False) -> Fit:
    """Fit what the spec asks for. A `resample` may lack a level that the spec names."""
    estimator = _estimator(spec.method)
    plan = make_plan(parse_formula(spec.formula), source, spec.special, spec.event)
    kept = source.retain(plan.kinds)
    with prepare(plan, kept, spec.reference, resample=resample) as prepared, _blas(prepared):
        estimate = estimator.estimate(prepared, spec.robust)
        refit = partial(fit_formula, spec, resample=True)
        return finalize_fit(estimate, prepared, source, kept, refit).with_spec(spec)


def _estimator(method: str | ObjectSpec) -> Estimator:
    if isinstance(method, ObjectSpec) and method.name in _ESTIMATORS:
        return _ESTIMATORS[method.name](**method.arguments)
    if isinstance(method, str) and method in LIKELIHOOD_METHODS:
        return MaximumLikelihood(method)
    name = method.name if isinstance(method, ObjectSpec) else method
    raise OddsmithError(
        f"There is no method {name!r}. {did_you_mean(str(name), LIKELIHOOD_METHODS, 'method')} "
        "Others are objects, such as om.GradientAscent() and om.Lasso()."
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
