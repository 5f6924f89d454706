"""The odds table: each covariate pattern's observed odds, beside the model's."""

from math import prod

import numpy as np

from oddsmith.analysis.covariate_patterns import (
    CovariatePatterns,
    at_means,
    discrete_factors,
    has_continuous_terms,
    possible_patterns,
)
from oddsmith.analysis.parameters import to_columns
from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import join_words
from oddsmith.core.table import DisplayColumn, Format, TableData, distinct_names, interval_heading
from oddsmith.design.aggregation import sums_by_pattern
from oddsmith.design.design import Factor, Role
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.inference.distributions import critical_value
from oddsmith.inference.exact_intervals import exact_odds_ratio_interval
from oddsmith.model.model import FittedModel
from oddsmith.model.prediction import Predictor

# Up to this many patterns, every possible one is listed.
_MAX_LISTED_WITH_DATA, _MAX_LISTED_WITHOUT_DATA = 256, 4096
_OBSERVED = ("yes", "no", "probability", "odds", "odds_ratio", "lower", "upper")
_MODEL = ("model_probability", "model_odds", "model_odds_ratio")


def odds_table(
    model: FittedModel, observed: CovariatePatterns | None, level: float = 0.95
) -> TableData:
    """Without `observed` patterns, the table has only the model's columns."""
    critical_value(level)
    design = model.design
    factors = [design.factors[at] for at in discrete_factors(design)]
    seen = None
    if observed is not None:
        seen = observed.levels, [observed.yes, observed.no, observed.expected, *observed.unweighted]
    levels, (yes, no, expected, *unweighted), notes = listed_patterns(model, factors, seen)
    reference = [np.array([factor.reference]) for factor in factors]
    is_baseline = np.ones(len(yes), bool)
    for each, factor in zip(levels, factors, strict=True):
        is_baseline &= each == factor.reference
    baseline = np.flatnonzero(is_baseline)
    marked = dict.fromkeys(baseline.tolist(), "1 (baseline)")

    names = distinct_names((factor.name for factor in factors), taken=_OBSERVED + _MODEL)
    columns = {
        name: level_column(factor, each)
        for name, factor, each in zip(names, factors, levels, strict=True)
    }
    shown = [DisplayColumn(factor.name, name) for name, factor in zip(names, factors, strict=True)]
    log_odds = pattern_log_odds(model, levels, len(yes))
    with np.errstate(all="ignore"):
        probability = sigmoid(log_odds)
        log_ratio = log_odds - pattern_log_odds(model, reference, 1)
        if observed is not None:
            columns |= _observed_columns(model, yes, no, baseline, level)
            counts = (each.astype(np.int64) for each in unweighted or (yes, no))
            columns |= zip(("yes", "no"), counts, strict=True)
            if has_continuous_terms(design):
                probability = np.where(yes + no > 0, expected / (yes + no), probability)
                logit = np.log(probability) - np.log1p(-probability)
                log_odds = np.where(np.isinf(logit), log_odds, logit)
        columns |= dict(
            zip(_MODEL, (probability, np.exp(log_odds), np.exp(log_ratio)), strict=True)
        )
    if observed is not None:
        shown += _observed_shown(model, marked, level)
    shown.append(DisplayColumn("probability", "model_probability", Format.PERCENT, group="Model"))
    if observed is None:
        shown.append(DisplayColumn("odds", "model_odds", Format.RATIO, group="Model"))
    shown.append(DisplayColumn("odds ratio", "model_odds_ratio", Format.RATIO, group="Model"))
    notes += _notes(model, columns, observed is not None, has_baseline=bool(len(baseline)))
    logs = dict(zip(_MODEL, (log_odds, log_odds, log_ratio), strict=True))
    return TableData("Odds table", columns, tuple(shown), tuple(notes), logs)


def pattern_log_odds(model: FittedModel, levels: list[Array], rows: int) -> Floats:
    """With numbers at their means and no offset; NaN where aliasing leaves it undetermined."""
    coefficients = to_columns(model, model.prediction_coefficients[np.newaxis])
    values = at_means(model.design, levels, rows)
    log_odds, undetermined = Predictor(model).apply_to_values(
        values, None, rows, lambda block: block.matvec(coefficients)
    )
    return (
        log_odds[0]
        if undetermined is None
        else np.where(undetermined.any(axis=0), np.nan, log_odds[0])
    )


def listed_patterns(
    model: FittedModel, factors: list[Factor], observed: tuple[list[Array], list[Floats]] | None
) -> tuple[list[Array], list[Floats], list[str]]:
    """The patterns to show, from the baseline on with the first factor varying fastest.

    `observed` has the patterns that occur, and sums for them, which are 0 in the others.
    """
    sizes, notes = [factor.n_levels for factor in factors], []
    if prod(sizes) <= (_MAX_LISTED_WITHOUT_DATA if observed is None else _MAX_LISTED_WITH_DATA):
        others = possible_patterns(model.design, factors)
    else:
        others = np.array([[factor.reference for factor in factors]])
        notes = ["There are many patterns, so only those that occur are listed."]
        if observed is None:
            factor_at, level = np.array([(at, x) for at, n in enumerate(sizes) for x in range(n)]).T
            others = np.repeat(others, len(level), axis=0)
            others[np.arange(len(level)), factor_at] = level
            notes = [
                "There are many patterns, so only those one change from the baseline are listed."
            ]
    levels, sums = list(others.T), [np.zeros(len(others))] * 3
    if observed is not None:
        levels = [np.concatenate(pair) for pair in zip(levels, observed[0], strict=True)]
        sums = [np.append(sums[0], each) for each in observed[1]]
    orders = [np.array(factor.level_order) for factor in factors]
    ranks = [np.argsort(order)[each] for order, each in zip(orders, levels, strict=True)]
    ranks, sums = sums_by_pattern(ranks[::-1], sizes[::-1], len(sums[0]), sums)
    return [order[each] for order, each in zip(orders, ranks[::-1], strict=True)], sums, notes


def level_column(factor: Factor, levels: Array) -> Array:
    if factor.role is Role.CATEGORY:
        return np.asarray(np.array(factor.levels, object)[levels])
    return levels.astype(bool if factor.role is Role.CONDITION else np.int64)


def _observed_columns(
    model: FittedModel, yes: Floats, no: Floats, baseline: Array, level: float
) -> dict[str, Array]:
    base_yes, base_no = yes[baseline].sum(), no[baseline].sum()
    ratio = yes * base_no / (no * base_yes)
    lower, upper = np.full((2, len(yes)), np.nan)
    compared = (yes + no > 0) & (base_yes + base_no > 0)
    ratio[baseline] = np.where(compared[baseline], 1, np.nan)
    compared[baseline] = False
    if compared.any() and not model.covariance.sandwich:
        lower[compared], upper[compared] = exact_odds_ratio_interval(
            yes[compared], no[compared], base_yes, base_no, level
        )
    return dict(
        zip(_OBSERVED, (yes, no, yes / (yes + no), yes / no, ratio, lower, upper), strict=True)
    )


def _observed_shown(
    model: FittedModel, marked: dict[int, str], level: float
) -> list[DisplayColumn]:
    exact = not model.covariance.sandwich
    return [
        DisplayColumn("yes", "yes", Format.COUNT, group="Observed"),
        DisplayColumn("no", "no", Format.COUNT, group="Observed"),
        DisplayColumn("probability", "probability", Format.PERCENT, group="Observed"),
        DisplayColumn("odds", "odds", Format.RATIO, group="Observed"),
        DisplayColumn(
            interval_heading("odds ratio", level) if exact else "odds ratio",
            "odds_ratio",
            Format.RATIO,
            ("lower", "upper") if exact else None,
            overrides=marked,
            nan_text="undefined",
            group="Observed",
        ),
    ]


def _notes(
    model: FittedModel, columns: dict[str, Array], observed: bool, has_baseline: bool
) -> list[str]:
    design, notes = model.design, []
    if observed:
        assert design.plan.outcome is not None
        kind = "Counts are unweighted; the probabilities and odds are weighted. " * bool(
            design.plan.special.weights
        )
        method = (
            f"Exact intervals do not apply with {model.covariance.label}."
            if model.covariance.sandwich
            else "Intervals are exact."
        )
        notes.append(
            f"Yes and no count the observations with and without {design.plan.outcome.name}. "
            f"{kind}{method}"
        )
        if not has_baseline or np.isnan(columns["odds_ratio"][0]):
            notes.append("No row has the baseline pattern, so no observed odds ratio is defined.")
    return notes + model_notes(model, observed, np.isnan(columns["model_odds_ratio"]).any())


def model_notes(model: FittedModel, observed: bool, undetermined: bool | np.bool_) -> list[str]:
    design, notes = model.design, []
    numbers = join_words(factor.name for factor in design.factors if not factor.discrete)
    if observed and has_continuous_terms(design):
        notes.append("The model's probability is the mean predicted probability in the pattern.")
    if numbers:
        place = "at their means" if model.from_data else "at 0"
        what = "odds ratios, and its probability for an empty pattern," if observed else "values"
        notes.append(f"The model's {what} hold continuous variables {place}: {numbers}.")
    if undetermined:
        notes.append("Where the model has no value, aliasing leaves it undetermined.")
    return notes
