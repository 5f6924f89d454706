"""The methods paragraph."""

from collections.abc import Iterator

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.errors import join_words, pluralize
from oddsmith.model.model import FittedModel
from oddsmith.present.report.parts import Code, ReportPart
from oddsmith.present.summary import method_phrase
from oddsmith.table import TableData
from oddsmith.version import __version__


def methods_section(
    model: FittedModel, ratios: TableData, call: str, labels: DisplayLabels
) -> Iterator[ReportPart]:
    design, evidence = model.design, model.statistics
    method = (
        labels.text(method_phrase(model))
        .replace("Scorecard", "A scorecard")
        .replace("Risk score", "A risk score")
    )
    sentences = [
        "The method was "
        f"{method if method.startswith('Firth') else method[0].lower() + method[1:]}."
    ]
    if not model.from_data or design.plan.outcome is None:
        sentences = ["The model is a logistic regression with the stated odds and odds ratios."]
    else:
        terms = join_words((labels.of(term.name) for term in design.terms), 12) or "a constant"
        complete = "No row was left out for missing values."
        if evidence.dropped:
            complete = f"Missing values left out {pluralize(evidence.dropped, 'further row')}."
        sentences[:0] = [
            f"The log odds of {labels.outcome} were modelled by logistic regression on "
            f"{terms}, in {pluralize(evidence.rows, 'row')}. {complete}"
        ]
    sentences += (
        f"{labels.of(factor.name)} was modelled as a restricted cubic spline with knots at "
        f"{join_words((f'{knot:.4g}' for knot in factor.knots), 20)}."
        for factor in design.factors
        if factor.knots
    )
    sentences += map(labels.text, model.notes)
    if any(each.interval for each in ratios.display):
        sentences.append(f"For the odds ratios: {ratios.notes[0]}")
    yield " ".join([*sentences, f"The software was Oddsmith {__version__}. This is the call:"])
    yield Code(f"import oddsmith as om\n\nmodel = {call}")
