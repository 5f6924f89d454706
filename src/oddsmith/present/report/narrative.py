"""A report's prose: its findings.

Odds are never called risk, and an association is never called an effect.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.analysis.contrasts import curve_shape, joint_wald_p
from oddsmith.analysis.effects.dose_response import nonlinearity_p
from oddsmith.analysis.equations import is_ordinal, slope_equations
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.tables.odds_ratios import value_label
from oddsmith.analysis.tables.points_tables import short_condition
from oddsmith.analysis.term_groups import TermGroup, fitted_curves, term_groups
from oddsmith.core.errors import join_words, pluralize
from oddsmith.core.table import Format, TableData
from oddsmith.design.design import Design, Factor, Role, Term
from oddsmith.design.variables import ContinuousEffect
from oddsmith.families.categorical import response_of
from oddsmith.formula.tree import columns_in
from oddsmith.model.model import FittedModel
from oddsmith.model.origin import Penalty, Recalibrated
from oddsmith.model.points import Points
from oddsmith.model.search_record import SearchRecord
from oddsmith.present.formatting import cell_limits, p_phrase
from oddsmith.present.random_intercept import conditional_sentence, groups_phrase
from oddsmith.present.report.cautions import ALPHA, proportional_odds_caution, report_cautions
from oddsmith.present.report.document import Bullets, Caution, ReportPart
from oddsmith.present.summary import heading_lines, sets_phrase

_MAX_BULLETS = 8
_COMMON_EVENT = 0.1  # From this event rate on, an odds ratio clearly overstates the risk ratio.
_MIN_PROMINENCE = 0.05  # Of a curve's range. A smaller change of direction is not described.
_THRESHOLD = re.compile(
    r"(?P<subject>[^<>=]+) (?P<sign>[<>]=?) (?P<value>-?[\d.]+(e[-+]?\d+)?)"
    r"( (or|and not) missing\((?P=subject)\))?"
)


@dataclass(frozen=True)
class ModelTests:
    """The p-values that the finding quotes beside the odds ratios; NaN where there is no test."""

    multiplicativity: float
    nonlinearity: Callable[[str], float]  # By a curve's name.
    proportional_odds: TableData | None = None


def findings_section(
    model: FittedModel, ratios: TableData, labels: DisplayLabels, tests: ModelTests
) -> Iterator[ReportPart]:
    statistics, outcome = model.statistics, dict(heading_lines(model, labels)).get("Outcome")
    yield from map(Caution, proportional_odds_caution(tests.proportional_odds, labels))
    yield from map(Caution, report_cautions(model, tests.multiplicativity, labels))
    if isinstance(model.origin, Recalibrated):
        yield " ".join(["This model recalibrates an earlier one.", *model.notes])
    elif outcome is None:
        yield "This model's odds were given by hand. They were not estimated from data here."
    else:
        yield f"The {'outcome' if model.design.response else 'event'} is {outcome}."
    if statistics.sets:
        yield f"The data have {sets_phrase(model)}. Odds ratios compare members of the same set."
    if model.random_effects is not None:
        yield labels.text(f"The data have {groups_phrase(model)}.")
        if not model.design.terms:
            return
        yield labels.text(conditional_sentence(model))
    if model.from_data and not statistics.converged:
        yield "The fit did not converge, so its odds ratios support no finding."
        return
    if not model.design.terms:
        yield "The model has no terms, so it gives every case the same probability."
        return
    if model.design.response:
        yield from _level_associations(model, ratios, labels, tests)
        return
    if isinstance(model.origin, Points):
        yield from _points(model, model.origin, labels)
    else:
        yield from _associations(model, ratios, labels, tests)
    if model.from_data:
        # The share of cases in matched sets is fixed by the design.
        common = statistics.events / statistics.n >= _COMMON_EVENT and not statistics.sets
        yield (
            "These are associations, and do not show that one thing causes another. Odds are "
            "events per non-event, not probabilities"
            f"{': with an event this common, a ratio of probabilities is nearer to 1' * common}."
        )


def _level_associations(
    model: FittedModel, ratios: TableData, labels: DisplayLabels, tests: ModelTests
) -> Iterator[ReportPart]:
    """The findings of an ordinal model, or of each equation of a multinomial one."""
    response, ordinal = response_of(model.design), is_ordinal(model.design)
    names = [labels.level(response, at) for at in range(response.n_levels)]
    for equation in slope_equations(model):
        own, table, own_tests = equation.model(model), ratios, tests
        if ordinal:
            yield (
                f"The odds below are those of a higher level of {labels.outcome} rather than a "
                f"lower one, wherever the levels are split: {' < '.join(names)}."
            )
        else:
            level, reference = names[equation.level], names[response.reference]
            yield f"For the odds of {level} rather than {reference}:"
            rows = ratios.columns["outcome"] == response.levels[equation.level]
            table = replace(
                ratios,
                columns={name: each[rows] for name, each in ratios.columns.items()},
                logs={name: each[rows] for name, each in ratios.logs.items()},
            )
            own_tests = replace(tests, nonlinearity=partial(nonlinearity_p, own, None))
        yield from _associations(own, table, labels, own_tests, introduce=False)
    adjusted = len(term_groups(model.design, fitted_curves(model))) > 1
    yield (
        "Each odds ratio is adjusted for the model's other terms. " * adjusted
        + "These are associations, and do not show that one thing causes another. "
        + (
            "Odds are not probabilities: a ratio of probabilities is nearer to 1."
            if ordinal
            else "Odds compare two levels, so they can rise while a level's probability falls."
        )
    )


def _points(model: FittedModel, card: Points, labels: DisplayLabels) -> Iterator[ReportPart]:
    yield (
        "A case's points add up to a score. "
        f"Every {np.log(2) / abs(card.log_odds_per_point):.3g} more points "
        f"{'double' if card.log_odds_per_point > 0 else 'halve'} the odds of the event. "
        "These items have the widest range of points:"
    )
    pairs = zip(model.design.factors, (item.points for item in card.items), strict=True)
    widest = sorted(pairs, key=lambda pair: min(pair[1]) - max(pair[1]))[:_MAX_BULLETS]
    yield Bullets(
        [
            (labels.of(factor.name), f"from {min(points)} to {pluralize(max(points), 'point')}.")
            if factor.levels
            else (_condition_label(factor, labels), f"{pluralize(points[1], 'point')}.")
            for factor, points in widest
        ]
    )


def _condition_label(factor: Factor, labels: DisplayLabels) -> str:
    return labels.of(factor.name if labels.has(factor.name) else short_condition(factor.node))


def _associations(
    model: FittedModel,
    ratios: TableData,
    labels: DisplayLabels,
    tests: ModelTests,
    *,
    introduce: bool = True,
) -> Iterator[ReportPart]:
    design, columns = model.design, ratios.columns
    terms = {design.names[at]: term for term in design.terms for at in term.columns}
    groups = term_groups(design, fitted_curves(model))
    group_of = {design.names[at]: each for each in groups for at in each.columns}
    group_of |= {each.name: each for each in groups}
    rows = np.flatnonzero(~columns["reference"] & np.isnan(columns["start"]))
    names = columns["term"][rows].tolist()
    ratio, lower, upper, p = (columns[name][rows] for name in ("odds_ratio", "lower", "upper", "p"))
    # A curve's row has a joint test in place of an odds ratio and its interval.
    is_curve = np.array([name not in terms for name in names])
    significant = np.where(is_curve, p < ALPHA, (lower > 1) | (upper < 1))
    inconclusive = ~np.isnan(np.where(is_curve, p, lower)) & ~significant
    reportable = significant
    if not model.covariance.known:  # With no intervals, every non-zero term is reported.
        for at in np.flatnonzero(is_curve):
            used = model.prediction_coefficients[group_of[names[at]].columns].any()
            ratio[at] = np.nan if used else 1
        reportable = significant | ((is_curve | ~np.isnan(ratio)) & (ratio != 1))
    size = np.nan_to_num(np.abs(np.log(ratio.clip(1e-300, 1e300))))
    strongest = np.lexsort((-size, p, ~reportable))[: min(reportable.sum(), _MAX_BULLETS)]
    reported = rows[np.sort(strongest)]
    bullets = [
        _term_sentence(model, ratios, row, terms[name], labels)
        if name in terms
        else _curve_sentence(model, ratios, row, group_of[name], tests)
        for row, name in zip(reported, columns["term"][reported], strict=True)
    ]
    # One term's interval cannot show that a variable with several terms has no association.
    is_main = np.array([len(group_of[name].variables) == 1 for name in names])
    reads = [_columns_read(design, group_of[name]) for name in names]
    main_inconclusive = inconclusive & is_main
    for column, joint in _joint_tests(model, groups).items():
        own = main_inconclusive & np.array([column in each for each in reads])
        if joint < ALPHA and own.any():
            inconclusive &= ~own
            together = f"its terms, tested together, show an association ({p_phrase(joint)})"
            bullets.append(
                (labels.of(column), f"{together}, which no single odds ratio describes.")
            )
    if bullets:
        if introduce and len(groups) > 1:
            matching = "the matching and " * bool(model.statistics.sets)
            yield f"Adjusted for {matching}the model's other terms:"
        yield Bullets(bullets)
    if more := int(reportable.sum()) - len(reported):
        yield f"The table of odds ratios has {more:,} more of these."
    for kind, measure, chosen in (
        ("association", "an odds ratio", inconclusive & is_main),
        ("interaction", "a ratio of odds ratios", inconclusive & ~is_main),
    ):
        if chosen.any():
            yield (
                f"The data show no clear {kind} for {join_words(_names(ratios, rows[chosen]))}: "
                f"they are compatible with {measure} of 1, which is not proof that there is none."
            )
    if isinstance(model.origin, Penalty) and model.origin.strength:
        removed = join_words(_names(ratios, rows[ratio == 1]))
        yield "The penalty shrinks every odds ratio towards 1, and no interval is given." + (
            f" It removes {removed} altogether." if removed else ""
        )


def _names(ratios: TableData, rows: np.ndarray) -> list[str]:
    """Rows' labels for a list in a sentence: `smoke: 1` is `smoke`, and `per` loses its comma."""
    names = []
    for label, term in zip(*(ratios.columns[x][rows] for x in ("label", "term")), strict=True):
        if "[" not in term:
            label = re.sub(r": 1(?=$| \(at )", "", label)
        names.append(re.sub(r", (per [^,]*)", r" \1", label))
    return names


def _columns_read(design: Design, group: TermGroup) -> set[str]:
    return {name for at in group.factors for name in columns_in(design.factors[at].node)}


def _joint_tests(model: FittedModel, groups: list[TermGroup]) -> dict[str, float]:
    """For each column that several groups of terms read, the p-value of their joint Wald test."""
    if isinstance(model.origin, SearchRecord):  # It would not allow for the search.
        return {}
    readers: dict[str, list[TermGroup]] = {}
    for group in groups:
        for column in sorted(_columns_read(model.design, group)):
            readers.setdefault(column, []).append(group)
    return {
        column: joint_wald_p(model, [at for group in own for at in group.columns])
        for column, own in readers.items()
        if len(own) > 1
    }


def _estimate(ratios: TableData, row: int) -> tuple[str, str]:
    """A row's odds ratio, and any interval: `2.10` and ` (95% CI 1.20 to 3.70)`."""
    times, low, high = cell_limits(ratios, ("odds_ratio", "lower", "upper"), row, Format.RATIO)
    level = next((x.heading.partition("(")[2][:-1] for x in ratios.display if x.interval), "")
    return times, "" if np.isnan(ratios.columns["lower"][row]) else f" ({level} {low} to {high})"


def _curve_sentence(
    model: FittedModel, ratios: TableData, row: int, group: TermGroup, tests: ModelTests
) -> tuple[str, str]:
    columns, curve = ratios.columns, group.curve
    where, p = columns["at"][row], columns["p"][row]
    label = columns["label"][row].removesuffix(f" (at {where})")
    end = f"{f', at {where}' * bool(where)}{'' if np.isnan(p) else f' (overall {p_phrase(p)})'}."
    if curve is None:
        return label, f"the odds depend on these in combination{end}"
    linearity_p, changes = tests.nonlinearity(curve.name), []
    for step in range(row + 1, len(ratios)):
        if np.isnan(columns["start"][step]):
            break
        if not np.isnan(columns["odds_ratio"][step]):
            span = columns["term"][step].removeprefix(curve.name)[1:-1]
            changes.append(f"by {''.join(_estimate(ratios, step))} from {span}")
    sizes = f" The odds are multiplied {join_words(changes)}." if changes else ""
    shape = _direction(model, curve, linearity_p)
    return label, f"{shape}{end}{_nonlinearity_sentence(linearity_p)}{sizes}"


def _direction(model: FittedModel, curve: ContinuousEffect, linearity_p: float) -> str:
    """`the odds rise between 28 and 61`, with turning points if non-linearity is significant."""
    design = model.design
    if not design.factors[curve.factors[0]].percentiles:
        return "the odds vary with it"
    x, log_odds = curve_shape(model, curve)
    if len(x) < 2 or not np.ptp(log_odds):
        return "the odds vary with it"
    turns = _turning_points(log_odds)
    straight = linearity_p >= ALPHA
    stops = [0, *([] if straight else turns), len(x) - 1]
    moves = ["rise" if change > 0 else "fall" for change in np.diff(log_odds[stops])]
    low, *middle, high = (value_label(design, curve, x[at], x[-1] - x[0]) for at in stops)
    if middle:
        return (
            f"between {low} and {high} the odds {', then '.join(moves)}, "
            f"turning near {join_words(middle)}"
        )
    return f"the odds {moves[0]}{' on the whole' * bool(turns)} as it goes from {low} to {high}"


def _nonlinearity_sentence(p: float) -> str:
    if np.isnan(p):
        return ""
    verdict = (
        "The relation is non-linear" if p < ALPHA else "There is no clear evidence of non-linearity"
    )
    return f" {verdict} ({p_phrase(p)})."


def _turning_points(y: np.ndarray) -> list[int]:
    from scipy.signal import find_peaks

    peaks = (find_peaks(each, prominence=_MIN_PROMINENCE * np.ptp(y))[0] for each in (y, -y))
    return sorted(at for each in peaks for at in each.tolist())


def _bands(design: Design, factor: Factor) -> tuple[str, str] | None:
    """Where one number has several thresholds, each compares just the bands on its two sides.

    The band in which the condition holds comes first.
    """
    if not (own := _THRESHOLD.fullmatch(factor.name)):
        return None
    matches = (_THRESHOLD.fullmatch(term.name) for term in design.terms)
    cuts = sorted({_cut(x) for x in matches if x and x["subject"] == own["subject"]})
    if len(cuts) < 2:
        return None
    starts = [f"over {text}" if over else text for _, over, text in cuts]
    ends = [text if over else f"under {text}" for _, over, text in cuts]
    bands = [
        ends[0] + " or less" * cuts[0][1],
        *(f"{start} to {end}" for start, end in zip(starts, ends[1:], strict=False)),
        starts[-1] + " or more" * (not cuts[-1][1]),
    ]
    below, above = bands[cuts.index(_cut(own)) :][:2]
    return (above, below) if ">" in own["sign"] else (below, above)


def _cut(threshold: re.Match[str]) -> tuple[float, bool, str]:
    """Its value, whether the cut lies just over that, and the value as written."""
    return float(threshold["value"]), threshold["sign"] in (">", "<="), threshold["value"]


def _term_sentence(
    model: FittedModel, ratios: TableData, row: int, term: Term, labels: DisplayLabels
) -> tuple[str, str]:
    design, cell = model.design, {name: each[row] for name, each in ratios.columns.items()}
    factors = [design.factors[at] for at in term.factors]
    factor, name = factors[0], labels.of(factors[0].name)
    at = f", at {cell['at']}" if cell["at"] else ""
    label = cell["label"].removesuffix(f" (at {cell['at']})")
    times, interval = _estimate(ratios, row)
    end = f"{at}{interval}."
    if len(factors) > 1:
        unit = "" if all(each.discrete for each in factors) else " per unit"
        return label, f"this interaction multiplies the odds by {times}{unit}{end}"
    if factor.role is Role.CONDITION:
        if bands := _bands(design, factor):
            return name, f"the odds at {bands[0]} are {times} times those at {bands[1]}{end}"
        return name, f"the odds where this holds are {times} times those where it does not{end}"
    if factor.role is Role.NUMBER or not factor.n:
        step = label.removeprefix(name).removeprefix(", per ").replace("SD", "one SD") or "1"
        return name, f"the odds are multiplied by {times} per increase of {step}{end}"
    own = term.parts[0][design.column_index[cell["term"]] - term.columns.start]
    if factor.reference in term.parts[0]:
        return name, f"the baseline odds for {labels.level(factor, own)} are {times}{end}"
    this, other = (labels.level(factor, each) for each in (own, factor.reference))
    word = "at" if this == "1" else "for"
    return name, f"the odds {word} {this} are {times} times those {word} {other}{end}"
