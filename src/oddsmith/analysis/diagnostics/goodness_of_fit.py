"""How well a model fits its own rows, and how much its terms overlap."""

from functools import partial
from math import expm1, log

import numpy as np

from oddsmith.analysis.covariate_patterns import has_continuous_terms
from oddsmith.analysis.fitted_rows import bin_indices
from oddsmith.analysis.performance.discrimination import TIE_TOLERANCE
from oddsmith.analysis.term_groups import fitted_curves, term_groups
from oddsmith.core.batch import Array, Floats
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.learning.quantiles import WeightedValues, empirical_distribution
from oddsmith.design.model_frame import Rows
from oddsmith.families.binary.likelihood import saturated_loglik, sigmoid
from oddsmith.inference.distributions import chi2_p
from oddsmith.model.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.search_record import SearchRecord
from oddsmith.optimize.linalg import invert, log_determinants

_GROUPS = 10
FEW_EVENTS = 10
_WORDS = {
    "n": "observations",
    "parameters": "coefficients, without the intercept",
    "events_per_parameter": "events per coefficient",
    "loglik": "log-likelihood",
    "null_loglik": "log-likelihood with no terms",
    "aic": "AIC",
    "bic": "BIC",
    "model_chi2": "all terms together, chi-squared",
    "deviance": "deviance of the rows",
    "hosmer_lemeshow": "Hosmer-Lemeshow chi-squared",
    "r2_mcfadden": "R-squared, McFadden",
    "r2_cox_snell": "R-squared, Cox and Snell",
    "r2_nagelkerke": "R-squared, Nagelkerke",
    "r2_tjur": "R-squared, Tjur",
}
# A measure's value, and the degrees of freedom of its test if it is one.
_Figures = dict[str, tuple[float, int]]


def goodness_of_fit_table(fit: Fit, deviance: float | None) -> TableData:
    """`deviance` is given where the rows are groups of trials."""
    model, evidence, design, tally = fit.model, fit.model.statistics, fit.model.design, fit.tally
    n, slopes = evidence.n, evidence.parameters - design.intercept
    n_in, yes_in, expected_in, p_yes_in = _risk_deciles(fit)
    chi2, df = _hosmer_lemeshow(n_in, yes_in, expected_in)
    yes, p_yes = yes_in.sum(), p_yes_in.sum()
    no, p_no = n_in.sum() - yes, expected_in.sum() - p_yes
    null = float(saturated_loglik(np.array([yes]), np.array([no])))
    if design.plan.special.offset is not None:
        with fit.open() as prepared:
            empty = (
                MaximumLikelihood("ml").estimate(prepared.with_terms([]), False).model.statistics
            )
        assert empty is not None
        null = empty.loglik - tally.constant
    gain = evidence.loglik - tally.constant - null
    per_parameter = min(evidence.events, n - evidence.events) / slopes if slopes > 0 else np.inf
    plain = {
        "n": n,
        "events": evidence.events,
        "parameters": slopes,
        "events_per_parameter": per_parameter,
    }
    plain |= {"loglik": evidence.loglik, "null_loglik": null + tally.constant}
    figures: _Figures = {name: (value, 0) for name, value in plain.items()}
    notes = []
    if model.covariance.sandwich:
        notes.append(
            "Tests of fit and AIC do not hold under sandwich errors, so they are left out."
        )
    elif model.method == "ml" and not isinstance(model.origin, SearchRecord):
        figures["aic"] = 2 * evidence.parameters - 2 * evidence.loglik, 0
        figures["bic"] = log(n) * evidence.parameters - 2 * evidence.loglik, 0
        figures["model_chi2"] = 2 * gain, slopes if design.intercept else 0
    if model.covariance.known and not model.covariance.sandwich:
        if deviance is not None:
            figures["deviance"] = deviance, evidence.rows - evidence.parameters
        if df > 0 and has_continuous_terms(design):
            figures["hosmer_lemeshow"] = chi2, df
            notes.append("A small p for a test of fit says that the predictions miss the data.")
    cox_snell = -expm1(-2 * gain / n)
    squares = {
        "mcfadden": -gain / null,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / -expm1(2 * null / n),
        "tjur": p_yes / yes - p_no / no,
    }
    figures |= {f"r2_{name}": (value, 0) for name, value in squares.items()}
    if per_parameter < FEW_EVENTS:
        notes.append(
            f"There are under {FEW_EVENTS} of the rarer outcome for each coefficient, so the "
            "model may overfit: see validate()."
        )
    columns: dict[str, Array] = {
        "measure": np.array(list(figures), object),
        "value": np.array([value for value, _ in figures.values()], np.float64),
        "df": np.array([df or np.nan for _, df in figures.values()], np.float64),
        "p": np.array([chi2_p(*each) for each in figures.values()]),
    }
    shown = (
        DisplayColumn(
            "measure",
            "measure",
            overrides={at: _WORDS.get(name, name) for at, name in enumerate(figures)},
        ),
        DisplayColumn(
            "value",
            "value",
            Format.NUMBER,
            overrides={at: f"{columns['value'][at]:,.10g}" for at in range(3)},
        ),
        DisplayColumn("df", "df", Format.COUNT, nan_text=""),
        DisplayColumn("p", "p", Format.P, nan_text=""),
    )
    return TableData("Diagnostics", columns, shown, tuple(notes))


def _risk_deciles(fit: Fit) -> Floats:
    """The observations, their events, and the sum of the predictions of each, (4, tenths).

    A tenth of the predictions is closed on the right, and equal predictions stay together.
    """
    scale = fit.model.design.weight_scale
    with fit.predictions() as rows:
        spread = empirical_distribution(rows.map(partial(_points, scale)), fit.size)
        # No row lies between a quantile and the value below it, so that value is as good an edge.
        ranks = np.arange(1, _GROUPS, dtype=np.float64) * (spread.n - 1) // _GROUPS
        return rows.fold(
            partial(_sums_between, scale, spread.order_statistics(ranks) + TIE_TOLERANCE)
        )


def _points(scale: float, rows: Rows) -> WeightedValues:
    return rows.values[0], None if rows.single else np.add(*rows.weighted_outcomes(scale))


def _sums_between(scale: float, edges: Floats, rows: Rows) -> Floats:
    log_odds, p = rows.values[0], sigmoid(rows.values[0])
    groups = bin_indices(edges, log_odds).astype(np.intp)
    yes, no = rows.weighted_outcomes(scale)
    n = None if rows.single else yes + no
    amounts = n, yes, p if n is None else n * p, yes * p
    return np.array([np.bincount(groups, each, _GROUPS) for each in amounts], np.float64)


def _hosmer_lemeshow(n: Floats, observed: Floats, expected: Floats) -> tuple[float, int]:
    variance = expected * (n - expected) / np.maximum(n, 1e-300)
    used = variance > 0
    chi2 = np.sum((observed - expected)[used] ** 2 / variance[used])
    return float(chi2), int(np.count_nonzero(used)) - 2


def vif_table(found: Estimate) -> TableData:
    """Fox and Monette's (1992) generalised factor for each term, from the inverse information."""
    design, basis, peak = found.model.design, found.basis, found.optimum
    assert basis is not None and peak is not None
    slopes = basis.kept[int(design.intercept) :]
    cov = basis.covariance(peak.inverse_information[0])[np.ix_(slopes, slopes)][np.newaxis]
    both = np.concatenate([cov, invert(cov)])
    terms = term_groups(design, fitted_curves(found.model))
    vif, df = np.full(len(terms), np.nan), np.zeros(len(terms), np.int64)
    for at, term in enumerate(terms):
        own = np.flatnonzero(np.isin(slopes, term.columns))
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
        DisplayColumn("inflation", "vif", Format.RATIO, nan_text="aliased"),
        DisplayColumn("df", "df", Format.COUNT),
        DisplayColumn("errors widened by", "se_factor", Format.RATIO),
    )
    note = (
        "1 means that a term overlaps no other. Errors widened by more than about 2 are a sign of "
        "terms that nearly repeat each other."
    )
    return TableData("Variance inflation", columns, shown, (note,))
