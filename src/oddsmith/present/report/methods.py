"""The methods paragraph, and the call that makes the model again."""

import json
from collections.abc import Iterator

import numpy as np

from oddsmith import __version__
from oddsmith.design.plan import term_text
from oddsmith.errors import counted, listing
from oddsmith.formula.tree import written
from oddsmith.model.model import Model
from oddsmith.present.report.parts import Code, Part
from oddsmith.present.summary import method_phrase
from oddsmith.table import TableData


def methods(model: Model, ratios: TableData) -> Iterator[Part]:
    design, evidence = model.design, model.evidence
    method = method_phrase(model)
    sentences = [
        "The method was "
        f"{method if method.startswith('Firth') else method[0].lower() + method[1:]}."
    ]
    if evidence is None or design.plan.outcome is None:
        sentences = ["The model is a logistic regression with the stated odds and odds ratios."]
    else:
        terms = listing((term.name for term in design.terms), 12) or "a constant"
        complete = "No row was left out for missing values."
        if evidence.dropped:
            complete = f"Missing values left out {counted(evidence.dropped, 'further row')}."
        sentences[:0] = [
            f"The log odds of {design.plan.outcome.name} were modelled by logistic regression on "
            f"{terms}, in {counted(evidence.rows, 'row')}. {complete}"
        ]
    sentences += (
        f"{factor.name} is a restricted cubic spline with knots at "
        f"{listing((f'{knot:.4g}' for knot in factor.knots), 20)}."
        for factor in design.factors
        if factor.knots
    )
    sentences += model.notes
    if any(each.interval for each in ratios.shown):
        sentences.append(f"For the odds ratios: {ratios.notes[0]}")
    yield " ".join([*sentences, f"The software was Oddsmith {__version__}. This is the call:"])
    yield Code(f"import oddsmith as om\n\nmodel = {call(model)}")


def call(model: Model) -> str:
    """The table is named `data`, so that no path of the user's is given away."""
    design, evidence = model.design, model.evidence
    if evidence is None:
        baseline, *ratios = (f"{each:.15g}" for each in np.exp(model.coefficients))
        pairs = (
            f"    {_quoted(_known_term(model, term.factors))}: {ratio},\n"
            for term, ratio in zip(design.terms, ratios, strict=True)
        )
        return f"om.from_odds({baseline}, {{\n{''.join(pairs)}}})"
    arguments = [_quoted(design.formula), "data"]
    references = {
        each.name: each.levels[each.reference] for each in design.factors if each.reference
    }
    if references:
        arguments.append(f"reference={_quoted(references)}")
    if method := _method(model, evidence.asked):
        arguments.append(f"method={method}")
    options = design.plan.options
    arguments += (f"{option}={_quoted(column)}" for option, column in options.given.items())
    if evidence.errors == "robust" and options.weights is None:
        arguments.append("robust=True")
    return "om.fit(\n" + "".join(f"    {each},\n" for each in arguments) + ")"


def _method(model: Model, asked: str) -> str:
    if penalty := model.penalty:
        name = {0.0: "Ridge", 1.0: "Lasso"}.get(penalty.mix, "ElasticNet")
        settings = [
            f"folds={penalty.folds}, seed={penalty.seed}"
            if penalty.folds
            else repr(penalty.strength)
        ]
        settings += ["standardize=False"] * (not penalty.standardize)
        settings += [f"mix={penalty.mix!r}"] * (name == "ElasticNet")
        return f"om.{name}({', '.join(settings)})"
    if model.method == "gradient ascent":
        return f"om.{asked}" if asked.endswith(")") else "om.GradientAscent(...)"
    return "" if asked == "auto" else _quoted(asked)


def _known_term(model: Model, factors: tuple[int, ...]) -> str:
    nodes = [model.design.factors[at].node for at in factors]
    return ":".join(map(term_text, nodes)) if nodes[1:] else written(nodes[0], backticks=True)


def _quoted(value: object) -> str:
    """JSON's strings are Python's too, in the double quotes that formulas are best kept in."""
    return json.dumps(value, ensure_ascii=False)
