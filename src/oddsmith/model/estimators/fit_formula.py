"""Fitting a model's spec to a source of data."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from importlib import import_module

from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.core.stream import SingleChunk
from oddsmith.core.threads import one_blas_thread
from oddsmith.design.learning.cut_points import with_cut_points
from oddsmith.design.learning.learn_design import dropped_phrase
from oddsmith.design.outcome_levels import pooling_note
from oddsmith.design.prepare import PreparedData, prepare
from oddsmith.families.family import LIKELIHOOD_METHODS
from oddsmith.families.registry import family_named
from oddsmith.formula.parser import parse_formula
from oddsmith.io.source import Source
from oddsmith.model.estimators.base import Estimator
from oddsmith.model.estimators.gee import ExchangeableGEE
from oddsmith.model.estimators.gradient_ascent import GradientAscent
from oddsmith.model.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.model.estimators.penalised import ElasticNet, Lasso, Ridge
from oddsmith.model.estimators.random_intercept import random_intercept_plan
from oddsmith.model.estimators.sampling_options import check_sampling_options
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.spec import ModelSpec, ObjectSpec
from oddsmith.optimize.linalg import LARGE_MATRIX_SIZE

_MIN_THREADED_CELLS = 5_000  # BLAS runs a smaller design matrix on one thread anyway.
_MIN_THREADED_INVERSE = 1_500  # The columns from which BLAS's own threads pay.
_ESTIMATORS: dict[str, type[Estimator]] = {
    each.__name__: each for each in (GradientAscent, Ridge, Lasso, ElasticNet)
}


def fit_formula(spec: ModelSpec, source: Source, *, resample: bool = False) -> Fit:
    """Fit what the spec asks for. A `resample` may lack a level that the spec names."""
    estimator = _estimator(spec.method, resample)
    formula = parse_formula(spec.formula, random_intercept=True)
    family = family_named(spec.family, spec.special.matched)
    if isinstance(spec.method, ObjectSpec) and family.name not in estimator.families:
        what = f"family={family.name!r}" if spec.special.matched is None else "matched sets"
        shrinker = "om.Ridge()" if family.name in Ridge.families else "method='firth'"
        raise OddsmithError(
            f"om.{spec.method.name}() fits only a binary outcome, not {what}. "
            f"Leave method= out, or shrink with {shrinker}."
        )
    if formula.group is not None or family.name == "random intercept":
        plan = random_intercept_plan(spec, formula, source)
    else:
        plan = family.plan(formula, source, spec.special, spec.event, spec.order)
    check_sampling_options(spec, plan.family)
    if spec.correlation is not None:
        estimator = ExchangeableGEE()
    plan = replace(plan, small_sample=spec.small_sample)
    kept = source.retain(plan.kinds)
    plan = with_cut_points(plan, kept)
    with (
        prepare(plan, kept, spec.reference, resample=resample) as prepared,
        _blas_threads(prepared),
    ):
        estimate = estimator.estimate(prepared, spec.robust)
        refit = partial(fit_formula, spec, resample=True)
        return finalize_fit(estimate, prepared, source, kept, refit).with_spec(spec)


def _estimator(method: str | ObjectSpec, resample: bool) -> Estimator:
    if isinstance(method, ObjectSpec) and method.name in _ESTIMATORS:
        return _ESTIMATORS[method.name](**method.arguments)
    if isinstance(method, str) and method in LIKELIHOOD_METHODS:
        return MaximumLikelihood(method, resample)
    name = method.name if isinstance(method, ObjectSpec) else method
    raise OddsmithError(
        f"There is no method {name!r}. {did_you_mean(str(name), LIKELIHOOD_METHODS, 'method')} "
        "Others are objects, such as om.GradientAscent() and om.Lasso()."
    )


def _blas_threads(prepared: PreparedData) -> AbstractContextManager[None]:
    """Limit BLAS to one thread, as ours run over the blocks, unless the inverses dominate."""
    width = prepared.design.n_columns
    if width >= LARGE_MATRIX_SIZE:
        import_module("scipy.linalg")  # Before the limit is set, so that it covers SciPy's BLAS.
    limited = prepared.n_rows * width > _MIN_THREADED_CELLS and width < _MIN_THREADED_INVERSE
    return one_blas_thread() if limited else nullcontext()


def finalize_fit(
    estimate: Estimate,
    prepared: PreparedData,
    source: Source,
    kept: Source,
    refit: Callable[[Source], Fit],
) -> Fit:
    """The fit, with the warnings and notes about its data. `kept` is from `source.retain`."""
    counts, model, outcome = prepared.row_counts, estimate.model, prepared.design.plan.outcome
    dropped = (f"Dropped {dropped_phrase(counts)}.",) if counts.dropped else ()
    pooled = pooling_note(outcome, counts.outcome_levels) if outcome else ()
    model = replace(
        model,
        warnings=model.warnings + dropped,
        notes=model.notes + pooled,
        source_notes=source.notes,
    )
    # Rows that are views of the user's own table may change, so they are read and checked anew.
    rows = prepared.rows
    safe = isinstance(rows, SingleChunk) and (rows.part.is_aggregated or kept.is_repeatable)
    cached = prepared if safe else None
    return Fit(replace(estimate, model=model), kept, counts, prepared.n_rows, cached, refit)
