"""Whether a straight line or a spline in a number would fit clearly better than thresholds."""

from collections.abc import Iterator
from functools import partial
from math import sqrt

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.design.learning.quantiles import EmpiricalDistribution
from oddsmith.design.learning.splines import spline_columns
from oddsmith.formula.functions import MIN_KNOTS
from oddsmith.formula.tree import unparse
from oddsmith.model.search_record import Multiplicity
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.conditions.max_statistic import THRESHOLD_OPTIMISM, selection_adjusted_p
from oddsmith.search.conditions.score_scan import standardised
from oddsmith.search.conditions.splits import Splits
from oddsmith.search.conditions.stepwise import StepwiseSelector

_MIN_AIC_GAIN = 6.0  # A threshold's location counts as three coefficients.
_LINEAR_ALPHA = 0.01
_KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)


def smooth_term_remarks(
    selector: StepwiseSelector, chosen: Splits, loglik: float, design_effect: float
) -> Iterator[str]:
    """A sentence for each number in which a smooth term beats the thresholds that were found."""
    for column in sorted({split.column for split in chosen if split.cut}):
        candidate = selector.candidates[column]
        if len(candidate.values) < 3:
            continue
        bases = _smooth_bases(candidate)
        aic_gain = partial(_aic_gain, selector, chosen, loglik, design_effect, column)
        spline = aic_gain(bases["spline"]) if "spline" in bases else -np.inf
        # The line is nested in the spline, so its AIC is lower by at most two coefficients' worth.
        if "spline" in bases and spline + 4 < _MIN_AIC_GAIN:
            continue
        line = aic_gain(bases["line"])
        name = unparse(candidate.node, backticks=True)
        # A line is the plainer advice, unless the spline is clearly better still.
        if line >= max(_MIN_AIC_GAIN, spline - _MIN_AIC_GAIN):
            what, term, gain = "straight line", f"I({name})", line
        else:
            what, term, gain = "spline", f"spline({name})", spline
        if gain >= _MIN_AIC_GAIN:
            yield (
                f"A {what} in {candidate.name} fits clearly better than thresholds (AIC lower by "
                f"{gain:,.1f}): the risk changes gradually. Consider {term} in its place."
            )


def _aic_gain(
    selector: StepwiseSelector,
    chosen: Splits,
    loglik: float,
    design_effect: float,
    at: int,
    columns: Floats,
) -> float:
    """How much lower the AIC is with `columns` in place of the conditions on candidate `at`."""
    rest = tuple(split for split in chosen if split.column != at)
    start = np.append(selector.evaluators.start, np.zeros(len(rest) + len(columns)))
    trial = selector.evaluators.for_base(rest, chosen).extended_fit(at, columns, start)
    # If the fit does not converge, its log-likelihood is still a lower bound.
    smooth_loglik: float = trial.fit(max(selector.step_tolerance, 0.1)).value.item()
    threshold_df = sum(1 + THRESHOLD_OPTIMISM * bool(x.cut) for x in chosen if x.column == at)
    return 2 * (smooth_loglik - loglik) / design_effect + 2 * (threshold_df - len(columns))


def linear_term_remarks(selector: StepwiseSelector, chosen: Splits) -> Iterator[str]:
    """A sentence for each other number whose straight line is significant, and beats its cuts."""
    scan = selector.step(chosen, chosen).scan
    multiplicity = Multiplicity(columns=max(len(scan.linear_chi2), 1))
    for column, line in scan.linear_chi2.items():
        best = max(run.scores.max() for run in scan.runs if run.column == column)
        if (
            line + 2 * THRESHOLD_OPTIMISM - best >= _MIN_AIC_GAIN
            and selection_adjusted_p(multiplicity, sqrt(line)) < _LINEAR_ALPHA
            and not any(split.column == column and split.cut for split in chosen)
        ):
            candidate = selector.candidates[column]
            yield (
                f"A straight line in {candidate.name} fits clearly better than any threshold of "
                f"it. Consider adding I({unparse(candidate.node, backticks=True)})."
            )


def _smooth_bases(candidate: Candidate) -> dict[str, Floats]:
    """The linear and spline bases by code, each with an indicator for any missing values."""
    x = standardised(candidate)
    knots = sorted(
        set(EmpiricalDistribution(x, np.cumsum(candidate.n[:-1])).quantiles(_KNOT_QUANTILES))
    )
    bases = {"line": [x]}
    if len(knots) >= MIN_KNOTS:
        bases["spline"] = spline_columns(x, tuple(knots))
    missing = [np.arange(candidate.n_codes) == len(x)] if candidate.has_missing else []
    return {
        shape: np.array([np.append(each, 0) for each in columns] + missing)
        for shape, columns in bases.items()
    }
