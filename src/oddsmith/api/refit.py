"""Fitting a spec to the user's data, for a new model or for one with other terms."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.api.base import ModelBase
from oddsmith.core.errors import OddsmithError
from oddsmith.design.learning.cut_points import cut_point_notes
from oddsmith.design.subset import subset_of
from oddsmith.impute.settings import with_imputation_hint
from oddsmith.io.open_source import open_source
from oddsmith.io.source import Source
from oddsmith.model.estimators.fit_formula import fit_formula
from oddsmith.model.fitted import Fit
from oddsmith.model.spec import ModelSpec

if TYPE_CHECKING:
    from oddsmith.impute.fit_imputed import PooledFit


def fit_spec(spec: ModelSpec, source: Source) -> "Fit | PooledFit":
    fitted: Fit | PooledFit
    if spec.impute is False and spec.imputed is None:
        fitted = with_imputation_hint(
            fit_formula(spec, subset_of(source, spec.subset, spec.special))
        )
    else:
        from oddsmith.impute.fit_imputed import fit_imputed

        fitted = fit_imputed(spec, source)
    notes = fitted.model.notes + cut_point_notes(spec.formula, fitted.model.design)
    model = replace(fitted.model, notes=notes)
    if isinstance(fitted, Fit):
        return replace(fitted, estimate=replace(fitted.estimate, model=model))
    return replace(fitted, model=model)


def source_with(
    model: ModelBase, columns: Callable[[Source], set[str]]
) -> tuple[ModelSpec, Source]:
    """The model's rows with the wanted columns too, and the spec that fits the model to them.

    A fit keeps only the columns that it used. For others, the user's data are read again.
    """
    record, kept = model._record, model._rows.source
    spec, pooled = record.spec, model._pooled
    whole = pooled.imputed is not None if pooled else not spec.impute
    if whole and columns(kept) <= {*kept.names}:
        if not pooled:
            model._rows.batches()  # Raises if the rows have changed.
        return replace(spec, subset=None), kept
    source = open_source(model._data)
    for name in columns(source):
        source.resolve_name(name)
    changed = OddsmithError(
        "The data have changed since this model was fitted, or can be read only once. "
        "Fit it again, to a file or to a table that you leave as it is."
    )
    try:
        again = fit_spec(spec, source).model
    except OddsmithError as error:
        raise changed from error
    now, then = ([each.statistics.loglik, *each.coefficients] for each in (again, record))
    if again.layout.names != record.layout.names or not np.allclose(now, then, equal_nan=True):
        raise changed
    return spec, source
