"""The odds table and the explanation of a prediction, for an outcome with many levels."""

from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.analysis.covariate_patterns import (
    at_means,
    discrete_factors,
    has_continuous_terms,
    sums_over_patterns,
)
from oddsmith.analysis.equations import equations, is_ordinal, slope_equations
from oddsmith.analysis.tables.explain import explanation_table
from oddsmith.analysis.tables.odds_table import (
    level_column,
    listed_patterns,
    model_notes,
    pattern_log_odds,
)
from oddsmith.core.batch import Array, Batch, Floats
from oddsmith.core.stream import Stream
from oddsmith.core.table import DisplayColumn, Format, TableData, distinct_names
from oddsmith.design.aggregation import sums_by_pattern
from oddsmith.design.model_frame import Rows
from oddsmith.families.categorical import response_of
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.prediction import Predictor, UnscoredRows


def level_odds_table(model: FittedModel, fit: Fit | None) -> TableData:
    """Each pattern's count of each level, beside the model's probabilities and odds ratios."""
    design, response = model.design, response_of(model.design)
    factors, size = [design.factors[at] for at in discrete_factors(design)], response.n_levels
    observed = None
    if fit is not None:
        with fit.open() as prepared:
            summed = partial(_level_sums, Predictor(model, prepared.builder))
            observed = sums_over_patterns(design, prepared.rows, summed)
    levels, sums, notes = listed_patterns(model, factors, observed)
    count = len(levels[0]) if levels else 1
    probabilities, undetermined = _probabilities(
        Predictor(model), at_means(design, levels, count), None, count
    )
    if undetermined is not None:
        probabilities[:, undetermined.any(axis=0)] = np.nan

    values: list[tuple[DisplayColumn, Array]] = [
        (DisplayColumn(factor.name, factor.name), level_column(factor, each))
        for factor, each in zip(factors, levels, strict=True)
    ]
    if observed is not None:
        counts, weighted, expected = np.reshape(sums, (3, size, count))
        n = weighted.sum(axis=0)
        if has_continuous_terms(design):
            np.divide(expected, n, out=probabilities, where=n > 0)
        values += [
            (DisplayColumn(x, x, Format.COUNT, group="Observed"), own.astype(np.int64))
            for x, own in zip(response.levels, counts, strict=True)
        ]
        notes.append(f"The observed columns count the rows at each level of {response.name}.")
        if design.plan.special.weights is not None:
            shares = weighted / np.where(n > 0, n, np.nan)
            values += [
                (DisplayColumn(x, f"probability_{x}", Format.PERCENT, group="Weighted share"), own)
                for x, own in zip(response.levels, shares, strict=True)
            ]
    values += [
        (DisplayColumn(x, f"model_probability_{x}", Format.PERCENT, group="Model probability"), p)
        for x, p in zip(response.levels, probabilities, strict=True)
    ]
    logs, baseline = {}, [np.array([factor.reference]) for factor in factors]
    for equation in slope_equations(model):
        own, level = equation.model(model), response.levels[equation.level]
        shown = DisplayColumn(level, f"model_odds_ratio_{level}", Format.RATIO, group="Odds ratio")
        if is_ordinal(design):
            shown = DisplayColumn("odds ratio", "model_odds_ratio", Format.RATIO)
        log_ratio = pattern_log_odds(own, levels, count) - pattern_log_odds(own, baseline, 1)
        with np.errstate(over="ignore"):
            values.append((shown, np.exp(log_ratio)))
        logs[shown.column] = log_ratio
    odds = "a higher level"
    if not is_ordinal(design):
        odds = f"each level rather than {response.levels[response.reference]}"
    notes.append(f"Odds ratios are the model's, for {odds}, against the baseline pattern.")
    notes += model_notes(model, observed is not None, np.isnan(probabilities).any())
    # The later columns have fixed names, so a factor or a level gives way to them.
    names = distinct_names(shown.column for shown, _ in values[::-1])[::-1]
    return TableData(
        "Odds table",
        {name: each for name, (_, each) in zip(names, values, strict=True)},
        tuple(replace(x, column=name) for name, (x, _) in zip(names, values, strict=True)),
        tuple(notes),
        logs,
    )


def _probabilities(
    predictor: Predictor, values: list[Array], offset: Floats | None, count: int
) -> tuple[Floats, Array | None]:
    model = predictor.model
    of_matrix = partial(model.family.probabilities, model.prediction_coefficients)
    return predictor.apply_to_values(values, offset, count, of_matrix)


def _level_sums(predictor: Predictor, rows: Rows) -> list[tuple[list[Array], list[Floats]]]:
    """By pattern: each level's count, then its weighted count, and then its expected one."""
    design = predictor.model.design
    factors, weights = discrete_factors(design), rows.case_weights(design.weight_scale)
    p, _ = _probabilities(predictor, list(rows.values), rows.offset, len(rows))
    at_level = rows.response == np.arange(len(p))[:, np.newaxis]
    amounts = [
        *(at_level * (1 if rows.totals is None else rows.totals)),
        *(at_level * weights),
        *(p * weights),
    ]
    sizes = [design.factors[at].n_levels for at in factors]
    return [sums_by_pattern([rows.values[at] for at in factors], sizes, len(rows), amounts)]


def level_explanation_table(
    model: FittedModel, batches: Stream[Batch]
) -> tuple[TableData, UnscoredRows]:
    """Each row gets a line for each level of a multinomial outcome, or each ordinal threshold."""
    response, ordinal = response_of(model.design), is_ordinal(model.design)
    models, outcomes = [x.model(model) for x in equations(model)], list(response.levels)
    if ordinal:
        outcomes = [f"above {level}" for level in response.levels[:-1]]
        note = "Each line has the odds, and the probability, of a level above the one named."
    else:
        ones = replace(models[0], coefficients=0 * models[0].coefficients)  # Aliased stay NaN.
        models.insert(response.reference, ones)
        note = (
            f"Odds are against {response.levels[response.reference]}. A level's probability is its "
            "odds, divided by the sum of its row's odds."
        )
    tables, unscored = zip(
        *(explanation_table(x, batches, keep_logs=True) for x in models), strict=True
    )
    first = tables[0]
    logs = {name: np.stack([x.logs[name] for x in tables], axis=1) for name in first.logs}
    if not ordinal:
        log_odds = logs["odds"]
        with np.errstate(invalid="ignore"):
            others = [np.delete(log_odds, at, axis=1) for at in range(len(outcomes))]
            logs["probability"] = log_odds - np.logaddexp.reduce(others, axis=2).T
    logs = {name: each.ravel() for name, each in logs.items()}
    row, outcome = distinct_names(("row", "outcome"), logs)
    columns: dict[str, Array] = {
        row: np.repeat(np.arange(len(first)), len(outcomes)),
        outcome: np.tile(np.array(outcomes, object), len(first)),
    }
    with np.errstate(over="ignore"):
        columns |= {name: np.exp(each) for name, each in logs.items()}
        columns["probability"] = 1 / (1 + np.exp(-logs["probability"]))
    keys = [DisplayColumn("row", row)] * (len(first) > 1) + [DisplayColumn("outcome", outcome)]
    return TableData(first.title, columns, (*keys, *first.display), (note,), logs), unscored[0]
