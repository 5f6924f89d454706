"""Small-sample inference for the terms of a random-intercept model that vary in no group.

Their information is in the groups, however many rows those have. So they get the between-within
degrees of freedom: the groups, less such coefficients (Li and Redden 2015). Maximum likelihood
divides the variance between groups by their number, not by those degrees of freedom, so the
intervals undo that too. Both are exact where the groups' log odds are known.
"""

from dataclasses import replace

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.inference.distributions import chi2_p, critical_value, two_sided_p
from oddsmith.inference.wald import Intervals, wald_intervals
from oddsmith.model.model import FittedModel


def group_level(model: FittedModel) -> Mask:
    """For each parameter. All false in a model with no random intercept."""
    effects = model.random_effects
    return np.isin(np.arange(len(model.layout)), effects.group_level if effects else ())


def with_between_df(
    model: FittedModel, wald: Intervals, estimates: Floats, gradients: Floats | None = None
) -> Intervals:
    """Wald intervals, widened to the between-group df where an estimate is group-level.

    The estimates are the parameters, or functions of them with these `gradients`. A function
    counts as group-level if such coefficients alone give most of its variance.
    """
    if (effects := model.random_effects) is None:
        return wald
    between, std_errors = group_level(model), model.std_errors
    if gradients is not None:
        std_errors = np.sqrt(model.variances(gradients))
        between = model.variances(gradients * between) > std_errors**2 / 2
    unbiased = std_errors * np.sqrt(len(effects.names) / effects.df)
    wide = wald_intervals(estimates, unbiased, effects.df, wald.level)
    return replace(
        wald,
        lower=np.where(between, wide.lower, wald.lower),
        upper=np.where(between, wide.upper, wald.upper),
        p=np.where(between, wide.p, wald.p),
    )


def lr_cutoffs(model: FittedModel, level: float) -> Floats:
    """For each parameter, the root of the likelihood-ratio statistic at its interval's limits."""
    cutoffs = np.full(len(model.layout), critical_value(level))
    if effects := model.random_effects:
        cutoffs[group_level(model)] = effects.lr_root(critical_value(level, effects.df))
    return cutoffs


def lr_p(model: FittedModel, parameters: Array, chi2: float, df: int) -> float:
    """The p-value of a likelihood-ratio test about these parameters."""
    if (effects := model.random_effects) and group_level(model)[parameters].all():
        return chi2_p(effects.wald_statistic(chi2), df, effects.df)
    # The normal form spares a command the import of SciPy.
    return two_sided_p(np.sqrt([chi2])).item() if df == 1 else chi2_p(chi2, df)
