"""Two exposures together: do their effects multiply, or add? (Knol and VanderWeele 2012)."""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np

from oddsmith.analysis.delta_method import (
    DeltaEstimate,
    delta_notes,
    linear_estimate,
    measure_columns,
)
from oddsmith.analysis.effects.standardisation import Scenario, level_margins, settable_factor
from oddsmith.analysis.fitted_rows import refit
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.core.batch import Array, Floats
from oddsmith.core.errors import OddsmithError
from oddsmith.core.table import DisplayColumn, Format, TableData, distinct_names, interval_heading
from oddsmith.design.design import Design
from oddsmith.design.model_frame import Rows
from oddsmith.design.prepare import PreparedData
from oddsmith.model.intervals import check_likelihood_valid
from oddsmith.model.model import FittedModel

MAX_STRATA = 400
_COMMON_RISK = 0.1  # Above this, odds ratios are poor approximations to risk ratios.
_WORDS = {
    "reri": "RERI, from odds",
    "attributable_proportion": "attributable proportion, from odds",
    "reri_risk": "RERI, from risks",
    "attributable_proportion_risk": "attributable proportion, from risks",
}
_Stratum = tuple[int, int]


def interaction_table(
    model: FittedModel, prepared: PreparedData, first: str, second: str, level: float
) -> TableData:
    pair = _exposure(model.design, first), _exposure(model.design, second)
    a, b = (model.design.factors[at] for at in pair)
    if pair[0] == pair[1] or a.n_levels * b.n_levels > MAX_STRATA:
        raise OddsmithError(
            f"interaction() takes two different terms, with at most {MAX_STRATA} strata between "
            "them."
        )
    notes, terms = [], model.design.plan.terms.terms
    if lacking := [term for term in (pair[:1], pair[1:], tuple(sorted(pair))) if term not in terms]:
        if not model.covariance.sandwich:
            check_likelihood_valid(model, "Measures of interaction")
        prepared = prepared.with_terms(sorted([*terms, *lacking], key=len))
        model = refit(model, prepared).model
        notes = [f"The model was refitted with {a.name}:{b.name}.", *model.warnings]

    strata: list[_Stratum] = list(product(a.level_order, b.level_order))
    scenarios = [Scenario(dict(zip(pair, each, strict=True))) for each in strata]
    margins = dict(zip(strata, level_margins(model, prepared, scenarios)[0], strict=True))
    log_odds = {each: linear_estimate(model, margins[each].design_row) for each in strata}
    risks = {each: margins[each].risk for each in strata}
    lowest = min(strata, key=lambda each: np.nan_to_num(risks[each].value, nan=np.inf))
    with np.errstate(all="ignore"):
        kinds, where, measures = zip(
            *_stratum_measures(strata, log_odds, risks),
            *_additive_measures(strata, lowest, log_odds, risks),
            strict=True,
        )
    events, n = prepared.rows.fold(lambda rows: _counts(pair, (a.n_levels, b.n_levels), rows))

    labels = DisplayLabels(model.design)
    names = distinct_names(
        [a.name, b.name], taken=("measure", "events", "n", "estimate", "se", "lower", "upper", "p")
    )
    columns: dict[str, Array] = {"measure": np.array(kinds, object)}
    for side, (name, factor) in enumerate(zip(names, (a, b), strict=True)):
        columns[name] = np.array([labels.level(factor, each[side]) for each in where], object)
    for name, counts in (("events", events), ("n", n)):
        columns[name] = np.full(len(kinds), np.nan)
        columns[name][: len(strata)] = [counts[each] for each in strata]
    results, logs = measure_columns(model, measures, level)
    columns |= results
    words = _WORDS | {
        "odds_ratio_of_first": f"odds ratio of {a.name}",
        "odds_ratio_of_second": f"odds ratio of {b.name}",
    }
    texts = {at: words.get(kind, kind.replace("_", " ")) for at, kind in enumerate(kinds)}
    shown = (
        DisplayColumn("measure", "measure", overrides=texts),
        *(DisplayColumn(factor.name, name) for name, factor in zip(names, (a, b), strict=True)),
        DisplayColumn("events/n", "events", Format.COUNT, denominator="n", nan_text=""),
        DisplayColumn(
            interval_heading("estimate", level),
            "estimate",
            Format.NUMBER,
            ("lower", "upper"),
            overrides={0: "1 (reference)"},
        ),
        DisplayColumn("p", "p", Format.P, nan_text=""),
    )
    notes.append(
        "Odds ratios are adjusted for the other terms. With no interaction, the ratio of odds "
        "ratios is 1 on the multiplicative scale; on the additive scale, the relative excess risk "
        "due to interaction (RERI) and the attributable proportion are 0."
    )
    if lowest != strata[0]:
        notes.append(
            "An exposure is protective, so RERI and the attributable proportion are measured "
            f"from the stratum of lowest risk: {a.name} = {labels.level(a, lowest[0])}, "
            f"{b.name} = {labels.level(b, lowest[1])}."
        )
    if model.statistics.events / model.statistics.n > _COMMON_RISK:
        notes.append(
            "The outcome is common, so odds ratios overstate risk ratios: read the additive "
            "measures from risks."
        )
    notes += delta_notes(model, columns["estimate"])
    return TableData(f"Interaction of {a.name} and {b.name}", columns, shown, tuple(notes), logs)


def _exposure(design: Design, name: str) -> int:
    at = settable_factor(design, name)
    if at is None:
        raise OddsmithError(
            f"interaction() takes conditions and categories, and {name!r} is not one term of that "
            "kind. Fit it as a condition such as (age >= 65), or use curve() with at=."
        )
    return at


def _counts(pair: tuple[int, int], sizes: tuple[int, int], rows: Rows) -> Floats:
    key = np.ravel_multi_index([rows.values[at].astype(np.intp) for at in pair], sizes)
    sums = [np.bincount(key, each, sizes[0] * sizes[1]) for each in (rows.response, rows.totals)]
    return np.array(sums, np.float64).reshape(2, *sizes)


def _stratum_measures(
    strata: list[_Stratum],
    log_odds: Mapping[_Stratum, DeltaEstimate],
    risks: Mapping[_Stratum, DeltaEstimate],
) -> Iterator[tuple[str, _Stratum, DeltaEstimate]]:
    """Each measure's name, stratum and estimate. The strata's own odds ratios come first."""
    base = a0, b0 = strata[0]
    yield from (("odds_ratio", each, log_odds[each] - log_odds[base]) for each in strata)
    yield from (
        ("odds_ratio_of_first", (a, b), log_odds[a, b] - log_odds[a0, b])
        for a, b in strata
        if a != a0
    )
    yield from (
        ("odds_ratio_of_second", (a, b), log_odds[a, b] - log_odds[a, b0])
        for a, b in strata
        if b != b0
    )
    yield from (("risk", each, risks[each]) for each in strata)
    yield from (
        ("ratio_of_odds_ratios", (a, b), _interaction_contrast(log_odds, base, (a, b)))
        for a, b in strata
        if a != a0 and b != b0
    )


def _additive_measures(
    strata: list[_Stratum],
    lowest: _Stratum,
    log_odds: Mapping[_Stratum, DeltaEstimate],
    risks: Mapping[_Stratum, DeltaEstimate],
) -> Iterator[tuple[str, _Stratum, DeltaEstimate]]:
    """RERI assumes risk factors, so its reference is the `lowest` risk (Knol and others 2011)."""
    odds = {each: (log_odds[each] - log_odds[lowest]).exp() for each in strata}
    for both in strata:
        if both[0] != lowest[0] and both[1] != lowest[1]:
            by_odds, by_risk = (_interaction_contrast(x, lowest, both) for x in (odds, risks))
            yield "reri", both, by_odds
            yield "attributable_proportion", both, by_odds.divided_by(odds[both])
            yield "reri_risk", both, by_risk.divided_by(risks[lowest])
            yield "attributable_proportion_risk", both, by_risk.divided_by(risks[both])


def _interaction_contrast(
    values: Mapping[_Stratum, DeltaEstimate], reference: _Stratum, both: _Stratum
) -> DeltaEstimate:
    (a0, b0), (a, b) = reference, both
    return (values[a, b] - values[a, b0]) - (values[a0, b] - values[a0, b0])
