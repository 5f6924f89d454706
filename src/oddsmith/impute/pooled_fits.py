"""One model from the fits to several completed copies of the data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from oddsmith.analysis.tables.crude import crude_fits
from oddsmith.analysis.tables.odds_ratios import CrudeEstimates
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.progress import track
from oddsmith.design.design import Factor
from oddsmith.inference.covariance import Covariance
from oddsmith.inference.pooling import Pooling, between_root
from oddsmith.model.fitted import Fit
from oddsmith.model.intervals import wald_coefficient_intervals
from oddsmith.model.model import FittedModel

# What a factor records of its values, which differs from copy to copy.
_COUNTS = ("n", "events", "stratum_n", "stratum_events", "outcome_n")
_SUMMARIES = ("percentiles", "mean", "sd")


def pool_models(models: Sequence[FittedModel]) -> FittedModel:
    """Rubin's rules for the estimates; and the mean over the copies for counts and percentiles."""
    first = models[0]
    by_factor = zip(*(each.design.factors for each in models), strict=True)
    design = replace(first.design, factors=tuple(map(_mean_factor, by_factor)))
    separated = {name for each in models for name in each.statistics.separation}
    statistics = replace(
        first.statistics,
        loglik=float(np.mean([each.statistics.loglik for each in models])),
        events=float(np.mean([each.statistics.events for each in models])),
        separation=tuple(name for name in first.layout.names if name in separated),
    )
    return replace(
        first,
        design=design,
        coefficients=np.mean([each.coefficients for each in models], axis=0),
        covariance=_pooled_covariance(models),
        statistics=statistics,
    )


def complete_df(model: FittedModel) -> float:
    """The degrees of freedom of one copy's fit: its covariance's, or else the residual ones."""
    if model.covariance.df < inf:
        return model.covariance.df
    return max(model.statistics.n - model.statistics.parameters, 1)


def check_same_parameters(models: Sequence[FittedModel]) -> None:
    estimated = Counter(
        name
        for each in models
        for name, value in zip(each.layout.names, each.coefficients, strict=True)
        if not np.isnan(value)
    )
    unstable = [name for name, count in estimated.items() if count < len(models)]
    if unstable or len({each.layout.names for each in models}) > 1:
        raise OddsmithError(
            f"{join_words(unstable) or 'A level'} can be estimated in only some of the "
            f"{len(models)} copies, since it rests on a few imputed values alone. Merge its levels "
            "with others, or leave the term out."
        )


def pooled_crude_fits(copies: Sequence[Fit], level: float) -> CrudeEstimates:
    each = []
    for fit in track(copies, "Fitting each term alone", len(copies)):
        with fit.open() as prepared:
            each.append(crude_fits(fit.model, prepared, "wald", level))
    model = pool_models([x.estimated[0] for x in each])
    curves = {
        curve: pool_models([x.curves[curve] for x in each])
        for curve in each[0].curves
        if all(curve in x.curves for x in each)
    }
    return CrudeEstimates(
        (model, wald_coefficient_intervals(model, level)),
        frozenset.intersection(*(x.terms for x in each)),
        tuple(dict.fromkeys(note for x in each for note in x.notes)),
        curves,
    )


def _pooled_covariance(models: Sequence[FittedModel]) -> Covariance:
    covariances = [each.covariance for each in models]
    deviations = between_root(np.array([each.coefficients for each in models]))
    between = deviations.T @ deviations
    total = np.mean([each.matrix for each in covariances], axis=0) + between
    pooling, root = Pooling(len(models), between, min(map(complete_df, models))), None
    roots = [each.root / np.sqrt(len(models)) for each in covariances if each.root is not None]
    if len(roots) == len(models):
        root = np.linalg.qr(np.vstack([*roots, np.nan_to_num(deviations)])).R
    df = float(np.nanmin(pooling.df(total), initial=pooling.complete_df))
    return replace(covariances[0], matrix=total, df=df, root=root, pooling=pooling)


def _mean_factor(factors: Sequence[Factor]) -> Factor:
    first, means = factors[0], dict[str, Any]()
    for name in (*_COUNTS, *_SUMMARIES):
        values = [getattr(each, name) for each in factors]
        if len({np.shape(each) for each in values}) == 1:
            mean = np.mean(values, axis=0)
            means[name] = _as_tuples((mean.round() if name in _COUNTS else mean).tolist())
    return replace(first, **means)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
