"""How sure a threshold is: the likelihood of every other place for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask, date_label
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.conditions.candidate_fits import TrialFits, fit_trials, maximised_logliks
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
    """By threshold, with the other conditions held and every coefficient refitted."""

    thresholds: Floats
    logliks: Floats
    exact: Mask
    chosen: Mask
    plausible: Mask
    lowest: float
    highest: float


@dataclass(frozen=True)
class _ThresholdFits:
    """A threshold's places, and the fits of those that are `tried`, from the highest score down."""

    slot: SelectionStep
    split: Split
    cuts: Array
    scores: Floats
    tried: Array
    trials: TrialFits


def threshold_profiles(
    chooser: StepwiseSelector, model: Splits, inflations: Mapping[Split, float]
) -> list[ThresholdProfile]:
    """An inflation is how many times the model's own variance the sandwich's is, or 1."""
    places = [_threshold_fits(chooser, model, split) for split in inflations]
    dear = all(len(each.tried) == _MIN_FITS for each in places)
    peaks = fit_trials(
        [x.trials for x in places], chooser.last_step if dear else TRIAL_TOLERANCE, near=True
    )
    return [
        _threshold_profile(
            chooser.candidates[x.split.column], x, maximised_logliks(peak), inflations[x.split]
        )
        for x, peak in zip(places, peaks, strict=True)
    ]


def _threshold_fits(chooser: StepwiseSelector, model: Splits, split: Split) -> _ThresholdFits:
    slot = chooser.step(without_split(model, split), model)
    ground, run = chooser.evaluators.for_base(slot.base, model), _run(split, slot)
    cuts, scores = run.cuts - (not split.holds[-1]), run.scores  # Gaps that are false rank first.
    ranked = np.argsort(-np.where(cuts == split.cut, np.inf, scores.round(6)), kind="stable")
    tried = ranked[: max(3 * max_exact_fits(slot, ground), _MIN_FITS)]
    # Each fit starts between the base model and the chosen one, as far along as its score is.
    base = np.append(slot.coefficients, 0)
    way = chooser.step(model, model).coefficients_of((*slot.base, split)) - base
    tame = (
        np.abs((base + way)[len(chooser.evaluators.start) :]).max() <= _MAX_WARM_START_COEFFICIENT
    )
    shares = tame * np.sqrt(np.minimum(scores[tried] / max(scores[tried[0]], 1e-9), 1))
    trials = ground.split_fits([run.take(tried)], base + shares[:, np.newaxis] * way)
    return _ThresholdFits(slot, split, cuts, scores, tried, trials)


def _threshold_profile(
    candidate: Candidate, places: _ThresholdFits, fitted: Floats, inflation: float
) -> ThresholdProfile:
    """Where exact fits are dear, the last of them scales the scores of the rest."""
    slot, cuts, scores, tried = places.slot, places.cuts, places.scores, places.tried
    gains, chosen = np.maximum(fitted - slot.loglik, 0), cuts == places.split.cut
    logliks = slot.loglik + scores * (gains[-1] / max(scores[tried[-1]], 1e-9))
    logliks[tried] = slot.loglik + gains
    plausible = chosen | (logliks >= logliks.max() - PLAUSIBLE_LOGLIK_DROP * inflation)

    ends = cuts[plausible][[0, -1]] - 1
    if not candidate.one_value_per_bin:  # The true threshold may lie inside the next bin.
        ends = np.clip(ends + np.array([-1, 1]), 0, len(candidate.edges) - 1)
    lowest, highest = candidate.edges[ends].tolist()
    exact = np.bincount(tried, minlength=len(cuts)) > 0
    return ThresholdProfile(
        candidate.edges[cuts - 1], logliks, exact, chosen, plausible, lowest, highest
    )


def _run(split: Split, slot: SelectionStep) -> NestedSplits:
    """Every threshold that the condition could have, with the gaps on the same side."""
    size, gaps_first = len(split.holds), not split.holds[-1]
    rank = np.roll(np.arange(size, dtype=np.int16), -gaps_first)
    scores = np.full(size, np.nan)
    scores[split.cut + gaps_first] = 0
    for run in slot.scan.runs:
        if run.column == split.column and np.array_equal(run.rank, rank):
            scores[run.cuts] = run.scores
    cuts = np.flatnonzero(~np.isnan(scores[: size - 1 + gaps_first]))
    return NestedSplits(split.column, rank, cuts, scores[cuts])


def threshold_profile_table(
    column: str, curves: list[ThresholdProfile], constant: float, dated: bool
) -> TableData:
    """With several thresholds on one column, each place gets the best of moving any one there."""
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
