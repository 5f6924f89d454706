"""The profile likelihood of each threshold, and its 95% confidence set."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask, date_label
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.conditions.candidate_fits import TrialFits, maximised_logliks
from oddsmith.search.conditions.shortlist import TRIAL_TOLERANCE, SelectionStep, max_exact_fits
from oddsmith.search.conditions.splits import NestedSplits, Split, Splits, without_split
from oddsmith.search.conditions.stepwise import StepwiseSelector

# How far the log-likelihood of the true threshold may lie below the best, at 95% (Siegmund 1988).
PLAUSIBLE_LOGLIK_DROP = -log(1 - sqrt(0.95))
_MIN_FITS = 5
# Larger coefficients may be separated, and are a poor start for another threshold.
_MAX_WARM_START_COEFFICIENT = 5.0


@dataclass(frozen=True)
class ThresholdProfile:
    """The log-likelihood by threshold, with the other conditions fixed."""

    thresholds: Floats
    logliks: Floats
    exact: Mask
    chosen: Mask
    plausible: Mask
    lowest: float
    highest: float


@dataclass(frozen=True)
class _ThresholdFits:
    """A condition's possible thresholds. Those `tried`, by decreasing score, get exact fits."""

    step: SelectionStep
    split: Split
    cuts: Array
    scores: Floats
    tried: Array
    trials: TrialFits


def threshold_profiles(
    selector: StepwiseSelector, model: Splits, design_effects: Mapping[Split, float]
) -> list[ThresholdProfile]:
    """A design effect is the sandwich variance over the model-based one, and at least 1."""
    fits = [_threshold_fits(selector, model, split) for split in design_effects]
    costly = all(len(each.tried) == _MIN_FITS for each in fits)
    tolerance = selector.step_tolerance if costly else TRIAL_TOLERANCE
    return [
        _threshold_profile(
            selector.candidates[x.split.column],
            x,
            maximised_logliks(x.trials.fit(tolerance, warm=True)),
            design_effects[x.split],
        )
        for x in fits
    ]


def _threshold_fits(selector: StepwiseSelector, model: Splits, split: Split) -> _ThresholdFits:
    step = selector.step(without_split(model, split), model)
    evaluator, run = selector.evaluators.for_base(step.base, model), _run(split, step)
    cuts, scores = run.cuts - (not split.holds[-1]), run.scores  # If false, missing ranks first.
    ranked = np.argsort(-np.where(cuts == split.cut, np.inf, scores.round(6)), kind="stable")
    tried = ranked[: max(3 * max_exact_fits(step, evaluator), _MIN_FITS)]
    # Each fit starts between the base model and the chosen one, as far along as its score is.
    base = np.append(step.coefficients, 0)
    direction = selector.step(model, model).coefficients_of((*step.base, split)) - base
    moderate = (
        np.abs((base + direction)[len(selector.evaluators.start) :]).max()
        <= _MAX_WARM_START_COEFFICIENT
    )
    shares = moderate * np.sqrt(np.minimum(scores[tried] / max(scores[tried[0]], 1e-9), 1))
    trials = evaluator.split_fits([run.take(tried)], base + shares[:, np.newaxis] * direction)
    return _ThresholdFits(step, split, cuts, scores, tried, trials)


def _threshold_profile(
    candidate: Candidate, fits: _ThresholdFits, fitted: Floats, design_effect: float
) -> ThresholdProfile:
    """Thresholds without an exact fit use their score statistic, scaled to match the last fit."""
    step, cuts, scores, tried = fits.step, fits.cuts, fits.scores, fits.tried
    gains, chosen = np.maximum(fitted - step.loglik, 0), cuts == fits.split.cut
    logliks = step.loglik + scores * (gains[-1] / max(scores[tried[-1]], 1e-9))
    logliks[tried] = step.loglik + gains
    plausible = chosen | (logliks >= logliks.max() - PLAUSIBLE_LOGLIK_DROP * design_effect)

    ends = cuts[plausible][[0, -1]] - 1
    if not candidate.one_value_per_bin:  # The true threshold may lie inside the next bin.
        ends = np.clip(ends + np.array([-1, 1]), 0, len(candidate.edges) - 1)
    lowest, highest = candidate.edges[ends].tolist()
    exact = np.bincount(tried, minlength=len(cuts)) > 0
    return ThresholdProfile(
        candidate.edges[cuts - 1], logliks, exact, chosen, plausible, lowest, highest
    )


def _run(split: Split, step: SelectionStep) -> NestedSplits:
    """Every threshold that the condition could have, with missing values on the same side."""
    size, missing_first = len(split.holds), not split.holds[-1]
    rank = np.roll(np.arange(size, dtype=np.int16), -missing_first)
    scores = np.full(size, np.nan)
    scores[split.cut + missing_first] = 0
    for run in step.scan.runs:
        if run.column == split.column and np.array_equal(run.rank, rank):
            scores[run.cuts] = run.scores
    cuts = np.flatnonzero(~np.isnan(scores[: size - 1 + missing_first]))
    return NestedSplits(split.column, rank, cuts, scores[cuts])


def threshold_profile_table(
    column: str, curves: list[ThresholdProfile], constant: float, dated: bool
) -> TableData:
    """The profile of one column. With several thresholds, it is the maximum of their profiles."""
    thresholds, at = np.unique(np.concatenate([x.thresholds for x in curves]), return_inverse=True)
    logliks = np.full(len(thresholds), -np.inf)
    np.maximum.at(logliks, at, np.concatenate([each.logliks for each in curves]))
    columns = {
        "threshold": thresholds,
        "loglik": logliks + constant,
        "chosen": np.bincount(at, np.concatenate([each.chosen for each in curves])) > 0,
        "plausible": np.bincount(at, np.concatenate([each.plausible for each in curves])) > 0,
        "exact": np.bincount(at, ~np.concatenate([each.exact for each in curves])) == 0,
    }
    if dated:
        columns["date"] = np.array([date_label(each) for each in thresholds.tolist()], object)
    shown = (
        DisplayColumn("threshold", "date" if dated else "threshold"),
        DisplayColumn("log-likelihood", "loglik", Format.NUMBER),
        DisplayColumn("chosen", "chosen"),
        DisplayColumn("plausible", "plausible"),
    )
    note = (
        "The other conditions stay, and every coefficient is refitted. The plausible thresholds "
        "form a 95% likelihood-ratio set."
    )
    scaled = "Where `exact` is false, the log-likelihood is estimated from the score statistic."
    notes = (note,) if columns["exact"].all() else (note, scaled)
    return TableData(f"Thresholds of {column}", columns, shown, notes)
