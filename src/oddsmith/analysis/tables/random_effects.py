"""The tables of a random intercept: how much the groups differ, and how each one does."""

from math import log, pi, sqrt

import numpy as np

from oddsmith.core.table import DisplayColumn, Format, TableData, interval_heading
from oddsmith.families.random_intercept.effects import RandomEffects
from oddsmith.families.random_intercept.maximise import sd_profile_bounds
from oddsmith.inference.distributions import chi2_p, critical_value
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel

_LOGISTIC_VARIANCE = pi**2 / 3
_MEDIAN_DIFFERENCE = sqrt(2) * critical_value(0.5)  # Between two standard normal values.
_MEASURES = {
    "sd": "SD of the intercept (log odds)",
    "icc": "intraclass correlation",
    "median_odds_ratio": "median odds ratio",
}


def effects_of(model: FittedModel) -> RandomEffects:
    assert model.random_effects is not None
    return model.random_effects


def sd_interval(fit: Fit, level: float) -> tuple[float, float]:
    """By the profile likelihood, which keeps to the boundary at 0.

    The estimate is biased low, and the usual upper limit too. This one is exact where the groups'
    log odds are known: then G times the estimated variance over the true one is chi-squared.
    """
    from scipy.special import chdtri

    basis, optimum, effects = fit.estimate.basis, fit.estimate.optimum, effects_of(fit.model)
    assert basis is not None and optimum is not None
    groups, z = len(effects.names), critical_value(level)
    ratio = chdtri(effects.df, (1 + level) / 2) / groups
    upper_z = sqrt(groups * (ratio - 1 - log(ratio)))
    with fit.open() as prepared:
        objective = fit.model.family.objective(prepared, basis, False)
        return sd_profile_bounds(objective, optimum, effects.lr_statistic, z, upper_z)


def boundary_p(model: FittedModel) -> float:
    """With an SD of 0 the statistic is 0 half the time, and else chi-squared (Self and Liang)."""
    chi2 = effects_of(model).lr_statistic
    return chi2_p(chi2, 1) / 2 if chi2 > 0 else 1.0


def variance_table(model: FittedModel, interval: tuple[float, float], level: float) -> TableData:
    sd = np.array([model.coefficients[-1], *interval])
    with np.errstate(over="ignore"):
        icc = 1 - _LOGISTIC_VARIANCE / (_LOGISTIC_VARIANCE + sd**2)
        values = np.array([sd, icc, np.exp(_MEDIAN_DIFFERENCE * sd)])
    columns = {
        "measure": np.array(list(_MEASURES), object),
        **dict(zip(("estimate", "lower", "upper"), values.T, strict=True)),
        "p": np.array([boundary_p(model), np.nan, np.nan]),
    }
    shown = (
        DisplayColumn("measure", "measure", overrides=dict(enumerate(_MEASURES.values()))),
        DisplayColumn(
            interval_heading("estimate", level), "estimate", Format.NUMBER, ("lower", "upper")
        ),
        DisplayColumn("p", "p", Format.P, nan_text=""),
    )
    notes = [
        "Profile likelihood intervals, with a small-sample correction of the upper limit. The "
        "p-value is from a likelihood-ratio test of an SD of 0, allowing for that being the "
        "boundary.",
        "The intraclass correlation is on the latent scale. The median odds ratio compares "
        "individuals with the same covariates in two random groups, higher risk against lower.",
    ]
    if not sd[0]:
        notes.append(
            "The SD is estimated as 0: the groups differ no more than chance would make them. "
            "The odds ratios are those of the model with no random intercept."
        )
    title = f"Variation between groups ({model.design.plan.special.group})"
    return TableData(title, columns, shown, tuple(notes))


def random_effect_table(model: FittedModel, level: float) -> TableData:
    effects, column = effects_of(model), str(model.design.plan.special.group)
    modes, std_errors = np.array(effects.modes), np.array(effects.std_errors)
    margin = critical_value(level) * std_errors
    columns = {
        "group": np.array(effects.names, object),
        "events": np.array(effects.events),
        "n": np.array(effects.n),
        "estimate": modes,
        "se": std_errors,
        "lower": modes - margin,
        "upper": modes + margin,
        "odds_ratio": np.exp(modes),
    }
    heading = interval_heading("log odds", level)
    shown = (
        DisplayColumn(column, "group"),
        DisplayColumn("events/n", "events", Format.COUNT, denominator="n"),
        DisplayColumn(heading, "estimate", Format.NUMBER, ("lower", "upper")),
        DisplayColumn("odds ratio", "odds_ratio", Format.RATIO),
    )
    notes = (
        "Each group against a typical one, adjusted for the terms. These are conditional modes: "
        "the less data a group has, the more it is shrunk towards 0.",
        "The intervals take the coefficients and the SD as known.",
    )
    return TableData(f"Random intercepts ({column})", columns, shown, notes)
