"""Measures and tests of goodness of fit, and variance inflation factors."""

from functools import partial
from math import expm1, log

import numpy as np

from oddsmith.analysis.covariate_patterns import has_continuous_terms
from oddsmith.analysis.equations import is_ordinal
from oddsmith.analysis.fitted_rows import bin_indices
from oddsmith.analysis.parameters import parameters_of
from oddsmith.analysis.performance.discrimination import TIE_TOLERANCE
from oddsmith.analysis.term_groups import fitted_curves, term_groups
from oddsmith.core.batch import Array, Floats
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.learning.quantiles import WeightedValues, empirical_distribution
from oddsmith.design.model_frame import Rows
from oddsmith.families.binary.likelihood import saturated_loglik, sigmoid
from oddsmith.families.layout import ParameterRole
from oddsmith.inference.distributions import chi2_p
from oddsmith.model.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.search_record import SearchRecord
from oddsmith.optimize.linalg import invert, log_determinants

_N_DECILES = 10
MIN_EVENTS_PER_PARAMETER = 10
_MEASURE_LABELS = {
    "n": "observations",
    "parameters": "coefficients, without the intercept",
    "events_per_parameter": "events per coefficient",
    "loglik": "log-likelihood",
    "null_loglik": "null log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "model_chi2": "all terms together, chi-squared",
    "deviance": "residual deviance",
    "hosmer_lemeshow": "Hosmer-Lemeshow chi-squared",
    "r2_mcfadden": "R-squared, McFadden",
    "r2_cox_snell": "R-squared, Cox and Snell",
    "r2_nagelkerke": "R-squared, Nagelkerke",
    "r2_tjur": "R-squared, Tjur",
}
# A measure's value, and the degrees of freedom of its test if it is one.
_Measures = dict[str, tuple[float, int]]


def goodness_of_fit_table(fit: Fit, deviance: float | None) -> TableData:
    """`deviance` is given where the rows are groups of trials."""
    model, statistics, design, tally = (
        fit.model,
        fit.model.statistics,
        fit.model.design,
        fit.row_counts,
    )
    n, slopes, binary = statistics.n, n_slopes(model), design.response is None
    chi2, df, null, tjur = np.nan, 0, np.nan, {}
    if binary:
        n_in, yes_in, expected_in, p_yes_in = _risk_deciles(fit)
        chi2, df = _hosmer_lemeshow(n_in, yes_in, expected_in)
        yes, p_yes = yes_in.sum(), p_yes_in.sum()
        no, p_no = n_in.sum() - yes, expected_in.sum() - p_yes
        null = float(saturated_loglik(np.array([yes]), np.array([no])))
        tjur = {"tjur": p_yes / yes - p_no / no}
    if design.plan.special.offset is not None or not binary:
        with fit.open() as prepared:
            null_fit = MaximumLikelihood("ml").estimate(prepared.with_terms([]), False)
        null = null_fit.model.statistics.loglik - tally.log_binomial_coefficients
    loglik_gain = statistics.loglik - tally.log_binomial_coefficients - null
    per_parameter = limiting_count(model) / slopes if slopes > 0 else np.inf
    plain = {
        "n": n,
        "events": statistics.events if binary else limiting_count(model),
        "parameters": slopes,
        "events_per_parameter": per_parameter,
    }
    plain |= {"loglik": statistics.loglik, "null_loglik": null + tally.log_binomial_coefficients}
    measures: _Measures = {name: (value, 0) for name, value in plain.items()}
    notes = [] if binary else [f"The events are the observations {limiting_phrase(model)}."]
    if model.covariance.sandwich:
        notes.append(f"Tests of fit and AIC do not apply with {model.covariance.label}.")
    elif model.method == "ml" and not isinstance(model.origin, SearchRecord):
        measures["aic"] = 2 * statistics.parameters - 2 * statistics.loglik, 0
        measures["bic"] = log(n) * statistics.parameters - 2 * statistics.loglik, 0
        measures["model_chi2"] = 2 * loglik_gain, slopes if design.intercept else 0
    if model.covariance.known and not model.covariance.sandwich:
        if deviance is not None:
            measures["deviance"] = deviance, statistics.rows - statistics.parameters
        if df > 0 and has_continuous_terms(design):
            measures["hosmer_lemeshow"] = chi2, df
            notes.append("A small p-value in a goodness-of-fit test indicates lack of fit.")
    cox_snell = -expm1(-2 * loglik_gain / n)
    r_squared = {
        "mcfadden": -loglik_gain / null,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / -expm1(2 * null / n),
        **tjur,
    }
    measures |= {f"r2_{name}": (value, 0) for name, value in r_squared.items()}
    if statistics.correlation is not None:  # Estimating equations maximise no likelihood.
        for name in ("loglik", "null_loglik", "r2_mcfadden", "r2_cox_snell", "r2_nagelkerke"):
            del measures[name]
        notes = ["Estimating equations have no likelihood, and so no AIC or tests of fit."]
    if per_parameter < MIN_EVENTS_PER_PARAMETER:
        notes.append(
            f"There are under {MIN_EVENTS_PER_PARAMETER} of the rarer outcome for each "
            "coefficient, so the "
            "model may overfit: see validate()."
        )
    columns: dict[str, Array] = {
        "measure": np.array(list(measures), object),
        "value": np.array([value for value, _ in measures.values()], np.float64),
        "df": np.array([df or np.nan for _, df in measures.values()], np.float64),
        "p": np.array([chi2_p(*each) for each in measures.values()]),
    }
    labels = {at: _MEASURE_LABELS.get(name, name) for at, name in enumerate(measures)}
    counts = {at: f"{value:,.10g}" for at, value in enumerate((n, plain["events"], slopes))}
    shown = (
        DisplayColumn("measure", "measure", overrides=labels),
        DisplayColumn("value", "value", Format.NUMBER, overrides=counts),
        DisplayColumn("df", "df", Format.COUNT, nan_text=""),
        DisplayColumn("p", "p", Format.P, nan_text=""),
    )
    return TableData("Diagnostics", columns, shown, tuple(notes))


def n_slopes(model: FittedModel) -> int:
    """The estimated coefficients, without intercepts and thresholds."""
    response = model.design.response
    return model.statistics.parameters - model.design.intercept * (
        response.n_levels - 1 if response else 1
    )


def limiting_count(model: FittedModel) -> float:
    """The number of observations that limits how many coefficients the data can support."""
    statistics, response = model.statistics, model.design.response
    if response is None:
        return min(statistics.events, statistics.n - statistics.events)
    if not is_ordinal(model.design):
        return min(response.n)
    below = np.cumsum(response.n)
    return float(np.minimum(below, statistics.n - below).max())


def limiting_phrase(model: FittedModel) -> str:
    """Which observations `limiting_count` counts, for an outcome with many levels."""
    if is_ordinal(model.design):
        return "on the smaller side of the most central threshold"
    return "at the rarest level"


def _risk_deciles(fit: Fit) -> Floats:
    """By decile of risk: observations, events, and the sum of the predictions of each, (4, 10).

    A decile is closed on the right, and tied predictions stay together.
    """
    scale = fit.model.design.weight_scale
    with fit.predictions() as rows:
        distribution = empirical_distribution(
            rows.map(partial(_weighted_log_odds, scale)), fit.n_rows
        )
        # No row lies between a quantile and the value below it, so that value is as good an edge.
        ranks = np.arange(1, _N_DECILES, dtype=np.float64) * (distribution.n - 1) // _N_DECILES
        return rows.fold(
            partial(_decile_sums, scale, distribution.order_statistics(ranks) + TIE_TOLERANCE)
        )


def _weighted_log_odds(scale: float, rows: Rows) -> WeightedValues:
    return rows.values[0], None if rows.single else np.add(*rows.weighted_outcomes(scale))


def _decile_sums(scale: float, edges: Floats, rows: Rows) -> Floats:
    log_odds, p = rows.values[0], sigmoid(rows.values[0])
    groups = bin_indices(edges, log_odds).astype(np.intp)
    yes, no = rows.weighted_outcomes(scale)
    n = None if rows.single else yes + no
    summands = n, yes, p if n is None else n * p, yes * p
    return np.array([np.bincount(groups, each, _N_DECILES) for each in summands], np.float64)


def _hosmer_lemeshow(n: Floats, observed: Floats, expected: Floats) -> tuple[float, int]:
    variance = expected * (n - expected) / np.maximum(n, 1e-300)
    used = variance > 0
    chi2 = np.sum((observed - expected)[used] ** 2 / variance[used])
    return float(chi2), int(np.count_nonzero(used)) - 2


def vif_table(estimate: Estimate) -> TableData:
    """Fox and Monette's (1992) generalised factor for each term, from the inverse information."""
    design, basis, optimum = estimate.model.design, estimate.basis, estimate.optimum
    assert basis is not None and optimum is not None
    slopes = np.intersect1d(basis.kept, estimate.model.layout.where(role=ParameterRole.SLOPE))
    cov = basis.covariance(optimum.inverse_information[0])[np.ix_(slopes, slopes)][np.newaxis]
    both = np.concatenate([cov, invert(cov)])
    terms = term_groups(design, fitted_curves(estimate.model))
    vif, df = np.full(len(terms), np.nan), np.zeros(len(terms), np.int64)
    for at, term in enumerate(terms):
        own = np.flatnonzero(np.isin(slopes, parameters_of(estimate.model, term.columns)))
        if len(own):
            finite = np.isfinite(both[1, 0, 0])
            vif[at] = np.exp(log_determinants(both[:, own][:, :, own]).sum()) if finite else np.inf
            df[at] = len(own)
    columns = {
        "term": np.array([term.name for term in terms], object),
        "vif": vif,
        "df": df,
        "se_factor": vif ** (0.5 / np.maximum(df, 1)),
    }
    shown = (
        DisplayColumn("term", "term"),
        DisplayColumn("GVIF", "vif", Format.RATIO, nan_text="aliased"),
        DisplayColumn("df", "df", Format.COUNT),
        DisplayColumn("GVIF^(1/2df)", "se_factor", Format.RATIO),
    )
    note = (
        "GVIF, generalised variance inflation factor. GVIF^(1/2df) is the inflation of a term's "
        "standard errors; values above about 2 indicate collinearity."
    )
    return TableData("Variance inflation", columns, shown, (note,))
