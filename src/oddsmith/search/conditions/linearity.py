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
from oddsmith.search.conditions.candidate_fits import fit_trials
from oddsmith.search.conditions.max_statistic import THRESHOLD_OPTIMISM, selection_adjusted_p
from oddsmith.search.conditions.score_scan import standardised
from oddsmith.search.conditions.splits import Splits
from oddsmith.search.conditions.stepwise import StepwiseSelector

_CLEARLY = 6.0  # In AIC, where a threshold's place costs as much as three coefficients.
_KNOTS = (0.05, 0.35, 0.65, 0.95)


def smooth_term_remarks(
    chooser: StepwiseSelector, chosen: Splits, loglik: float, inflation: float
) -> Iterator[str]:
    """A sentence for each number in which a smooth term beats the thresholds that were found."""
    shapes = {
        at: _shapes(chooser.candidates[at])
        for at in sorted({split.column for split in chosen if split.cut})
        if len(chooser.candidates[at].values) >= 3
    }
    gains = partial(_gains, chooser, chosen, loglik, inflation)
    splines = gains({at: each["spline"] for at, each in shapes.items() if "spline" in each})
    # A spline holds the line, which can beat it by no more than the cost of two coefficients.
    lines = gains(
        {at: x["line"] for at, x in shapes.items() if splines.get(at, np.inf) + 4 >= _CLEARLY}
    )
    for column, line in lines.items():
        candidate, spline = chooser.candidates[column], splines.get(column, -np.inf)
        name = unparse(candidate.node, backticks=True)
        # A line is the plainer advice, unless the spline is clearly better still.
        if line >= max(_CLEARLY, spline - _CLEARLY):
            what, term, gain = "straight line", f"I({name})", line
        else:
            what, term, gain = "spline", f"spline({name})", spline
        if gain >= _CLEARLY:
            yield (
                f"A {what} in {candidate.name} fits clearly better than thresholds (AIC lower by "
                f"{gain:,.1f}): the risk changes gradually. Consider {term} in its place."
            )


def _gains(
    chooser: StepwiseSelector,
    chosen: Splits,
    loglik: float,
    inflation: float,
    shapes: dict[int, Floats],
) -> dict[int, float]:
    """How much lower the AIC is with a candidate's shape in place of its conditions."""
    trials, saved = [], []
    for at, columns in shapes.items():
        rest = tuple(split for split in chosen if split.column != at)
        start = np.append(chooser.evaluators.start, np.zeros(len(rest) + len(columns)))
        trials.append(chooser.evaluators.for_base(rest, chosen).extended_fit(at, columns, start))
        cost = sum(1 + THRESHOLD_OPTIMISM * bool(x.cut) for x in chosen if x.column == at)
        saved.append(cost - len(columns))
    # A fit that does not converge has at least the height that it reached.
    peaks = fit_trials(trials, max(chooser.last_step, 0.1))
    return {
        at: 2 * (peak.value.item() - loglik) / inflation + 2 * spare
        for at, peak, spare in zip(shapes, peaks, saved, strict=True)
    }


def linear_term_remarks(chooser: StepwiseSelector, chosen: Splits) -> Iterator[str]:
    """A sentence for each other number whose straight line is significant, and beats its cuts."""
    found = chooser.step(chosen, chosen).scan
    family = Multiplicity(columns=max(len(found.linear_chi2), 1))
    for column, line in found.linear_chi2.items():
        best = max(run.scores.max() for run in found.runs if run.column == column)
        if (
            line + 2 * THRESHOLD_OPTIMISM - best >= _CLEARLY
            and selection_adjusted_p(family, sqrt(line)) < 0.01
            and not any(split.column == column and split.cut for split in chosen)
        ):
            candidate = chooser.candidates[column]
            yield (
                f"A straight line in {candidate.name} fits clearly better than any threshold of "
                f"it. Consider adding I({unparse(candidate.node, backticks=True)})."
            )


def _shapes(candidate: Candidate) -> dict[str, Floats]:
    """The columns of each shape by code. Gaps get a column of their own, and keep their rows."""
    x = standardised(candidate)
    knots = sorted(set(EmpiricalDistribution(x, np.cumsum(candidate.n[:-1])).quantiles(_KNOTS)))
    shapes = {"line": [x]}
    if len(knots) >= MIN_KNOTS:
        shapes["spline"] = spline_columns(x, tuple(knots))
    gaps = [np.arange(candidate.n_codes) == len(x)] if candidate.has_missing else []
    return {
        shape: np.array([np.append(each, 0) for each in columns] + gaps)
        for shape, columns in shapes.items()
    }
