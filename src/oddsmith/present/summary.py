"""What `print(model)` shows: what was modelled, what the reader must know, and the odds ratios."""

from html import escape

import numpy as np

from oddsmith.analysis.equations import is_ordinal
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.term_groups import fitted_curves
from oddsmith.core.errors import join_words, pluralize
from oddsmith.core.table import Format, TableData
from oddsmith.design.design import Role
from oddsmith.design.matrix import DesignMatrix
from oddsmith.families.categorical import response_of
from oddsmith.model.model import FittedModel
from oddsmith.present.formatting import format_for_screen, format_log, format_table, format_value
from oddsmith.present.random_intercept import conditional_sentence, groups_phrase, method_sentences
from oddsmith.present.tables.html import TABLE_CSS, cells_html
from oddsmith.present.terminal import labelled_text, table_text

_METHODS = {
    "ml": "Maximum likelihood",
    "firth": "Firth's penalised likelihood",
    "flic": "Firth's penalised likelihood, with the intercept refitted so that the mean "
    "prediction is the event rate (FLIC)",
    "gee": "Generalised estimating equations (GEE)",
    "known odds": "Known odds, given by hand",
}
_MAX_FORMULA = 400


def heading_lines(model: FittedModel, labels: DisplayLabels | None = None) -> list[tuple[str, str]]:
    statistics, design, lines = model.statistics, model.design, []
    labelled = labels.text if labels else str
    if model.from_data and design.plan.outcome is not None:
        special = design.plan.special
        unit = "observation" if special.counts or special.trials else "row"
        share = format_value(statistics.events / statistics.n, Format.PERCENT)
        dropped = pluralize(statistics.dropped, "row") if statistics.dropped else "no rows"
        event = labels.outcome if labels else design.plan.outcome.name
        count = f"{statistics.events:,.0f} of {pluralize(statistics.n, unit)}"
        counted = f"{count} ({share})"
        if special.weights:
            counted = f"{count} ({share}, unweighted)"
        if design.response:
            counted = f"{pluralize(statistics.n, unit)}: {_level_counts(model, labels)}"
        lines.append(("Outcome", f"{event} in {counted}; {dropped} dropped"))
    if model.spec.subset is not None:
        lines.append(("Subset", f"Only the rows where {model.spec.subset}"))
    if statistics.sets:
        lines.append(("Sets", sets_phrase(model)))
    if model.random_effects is not None:
        lines.append(("Groups", labelled(groups_phrase(model))))
    lines += [("Note", labelled(text)) for text in model.warnings]
    terms = design.right_side
    if len(terms) > _MAX_FORMULA:
        terms = f"{terms[:_MAX_FORMULA]} ... ({pluralize(len(design.terms), 'term')})"
    lines.append(("Terms", terms))
    if design.response:
        lines.append(("Model", f"{regression_name(model).capitalize()}."))
    method = [method_phrase(model) + ".", *method_sentences(model), *model.notes]
    lines.append(("Method", labelled(" ".join(method))))
    if model.source_notes:
        lines.append(("File", " ".join(model.source_notes)))
    return lines


def _level_counts(model: FittedModel, labels: DisplayLabels | None) -> str:
    response, names = response_of(model.design), labels or DisplayLabels(model.design)
    return ", ".join(
        f"{n:,.0f} at {names.level(response, at)} "
        f"({format_value(n / model.statistics.n, Format.PERCENT)})"
        for at, n in enumerate(response.n)
    )


def regression_name(model: FittedModel) -> str:
    if is_ordinal(model.design):
        return "ordinal logistic regression with proportional odds"
    return f"{model.family.name} logistic regression".removeprefix("binary ")


def sets_phrase(model: FittedModel) -> str:
    sets, idle = model.statistics.sets, model.statistics.sets - model.statistics.informative_sets
    phrase = f"{pluralize(sets, 'set')} matched by {model.design.plan.special.matched}"
    if not idle:
        pairs = model.statistics.n == 2 * sets
        members = "a case and a control" if pairs else "at least one case and one control"
        return f"{phrase}, {'each ' * (sets > 1)}with {members}"
    verbs = ("has", "carries") if idle == 1 else ("have", "carry")
    return f"{phrase}; {idle:,} {verbs[0]} no case or no control, and {verbs[1]} no information"


def method_phrase(model: FittedModel) -> str:
    if model.spec.recalibrations:
        return "Logistic recalibration of an earlier model"
    special = model.design.plan.special
    parts = [_METHODS.get(model.method, model.method.capitalize())]
    if model.design.response and model.method == "flic":
        refitted = "thresholds" if is_ordinal(model.design) else "intercepts"
        parts[0] = f"{_METHODS['firth']}, with the {refitted} refitted by maximum likelihood (FLIC)"
    if special.matched is not None:
        parts[0] = parts[0].replace("likelihood", "conditional likelihood")
    if (correlation := model.statistics.correlation) is not None:
        parts[0] += f" with an exchangeable working correlation (estimated as {correlation:.3f})"
    if special.weights:
        parts.append(f"weighted by {special.weights}")
    if special.offset:
        parts.append(f"with the offset {special.offset}")
    if model.covariance.sandwich:
        clustered = f", clustered by {special.cluster}" if special.cluster else ""
        stratified = f", stratified by {special.strata}" if special.strata else ""
        parts.append(f"with {model.covariance.label}{clustered}{stratified}")
    return ", ".join(parts)


def reading_lines(model: FittedModel, labels: DisplayLabels | None = None) -> list[tuple[str, str]]:
    design = model.design
    if design.plan.special.matched is not None:
        within = "Each odds ratio compares members of the same set. Matched sets give no baseline"
        return [("Reading", f"{within} odds, and so no probabilities.")]
    states = {
        "every condition false": any(each.role is Role.CONDITION for each in design.factors),
        "every category at its reference": any(each.levels for each in design.factors),
        "every number at 0": any(
            each.role is not Role.CONDITION and not each.levels for each in design.factors
        ),
    }
    where = join_words(state for state, present in states.items() if present)
    if design.response:
        return _level_reading_lines(model, labels or DisplayLabels(design), where)
    log_odds = float(model.prediction_coefficients[0]) if design.intercept else 0.0
    odds, probability = format_log(log_odds), format_log(log_odds, Format.PERCENT)
    baseline = f"Odds {odds} (probability {probability}){f', with {where}' if where else ''}."
    if model.random_effects is not None and design.intercept:
        baseline = f"{baseline[:-1]}, in a typical group."
    if not design.intercept:
        baseline = "There is no intercept, so the odds start from 1, and no level is a baseline."
    lines = [("Baseline", baseline)]
    if design.terms and model.random_effects is not None:
        lines.append(("Reading", conditional_sentence(model)))
    elif design.terms:
        how = (
            "Odds are events per non-event. An odds ratio above 1 raises them, and one below 1 "
            "lowers them. "
        )
        if fitted_curves(model):
            how += (
                "A curve's odds ratios start from other values than the baseline's, so they do "
                "not multiply its odds."
            )
        else:
            how += (
                "Multiply the baseline odds by each ratio that applies; then the probability is "
                "odds / (1 + odds)."
            )
        lines.append(("Reading", how))
    return lines


def _level_reading_lines(
    model: FittedModel, labels: DisplayLabels, where: str
) -> list[tuple[str, str]]:
    design, response = model.design, response_of(model.design)
    row = np.zeros((design.n_columns, 1))
    row[0] = design.intercept
    probabilities = model.family.probabilities(model.prediction_coefficients, DesignMatrix(row))
    shares = join_words(
        (
            f"{format_value(p, Format.PERCENT)} for {labels.level(response, at)}"
            for at, p in enumerate(probabilities[:, 0].clip(1e-13, 1 - 1e-13))
        ),
        response.n_levels,
    )
    lines = [("Baseline", f"The probabilities are {shares}{f', with {where}' if where else ''}.")]
    how = (
        "An odds ratio multiplies the odds of lying above a level rather than at or below it. The "
        "model assumes that it is the same for every level: proportional_odds() tests that."
    )
    if not is_ordinal(design):
        how = (
            "An odds ratio multiplies the odds of its outcome rather than "
            f"{labels.level(response, response.reference)}. One above 1 need not make that outcome "
            "more probable, as another may gain more."
        )
    return lines + [("Reading", how)] * bool(design.terms)


def summary_text(
    model: FittedModel, tables: list[TableData], labels: DisplayLabels | None = None
) -> str:
    parts = [
        labelled_text(heading_lines(model, labels)),
        *(table_text(each) for each in tables if len(each)),
    ]
    return "\n\n".join([*parts, labelled_text(reading_lines(model, labels))])


def summary_html(model: FittedModel, tables: list[TableData]) -> str:
    def paragraphs(lines: list[tuple[str, str]]) -> list[str]:
        return [
            f'<p class="tex2jax_ignore mathjax_ignore"><b>{label}</b> {escape(text)}</p>'
            for label, text in lines
        ]

    body = [cells_html(format_for_screen(each)) for each in tables if len(each)]
    return "\n".join(
        [
            f"<style>{TABLE_CSS}</style>",
            *paragraphs(heading_lines(model)),
            *body,
            *paragraphs(reading_lines(model)),
        ]
    )


def explanation_sentence(explanation: TableData, row: int) -> str:
    """`0.00947 x 171 x 281 = odds 455, so 99.8%`."""
    *factors, odds, probability = format_table(explanation, [row]).rows[0]
    return f"{' x '.join(factors)} = odds {odds}, so {probability}"
