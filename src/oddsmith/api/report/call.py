"""The call that makes a model again. Its table is named `data`, so no path is given away."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, is_dataclass
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

import oddsmith
from oddsmith.design.plan import term_text
from oddsmith.formula.parser import parse_expression
from oddsmith.formula.tree import Name, Node, columns_in, quoted_text, unparse
from oddsmith.model.estimators.fit_formula import ModelSpec
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.origin import Penalty
from oddsmith.model.points import Points
from oddsmith.model.search_record import SearchRecord
from oddsmith.search.candidates.search_plan import SearchPlan
from oddsmith.search.scorecard.settings import ColumnBinningSpec, ScorecardSettings

_NOT_KEPT = "  # A model file does not keep any other settings."
_REFITTED = "  # As refit() made it. Take out of groups() any level that the data lack."


def reproducing_call(model: FittedModel, fit: Fit | None) -> str:
    if not model.from_data:
        return _from_odds(model)
    # What a fit was asked for is what it would refit with.
    asked = fit.refit.args if fit is not None and isinstance(fit.refit, partial) else ()
    name, formula = "fit", model.design.formula
    if isinstance(model.origin, (Points, SearchRecord)):
        name = (
            "find_conditions"
            if isinstance(model.origin, SearchRecord)
            else model.method.replace(" ", "_")
        )
        formula, settings = (
            _searched(model, asked),
            _settings(model, getattr(oddsmith, name), asked),
        )
    else:
        settings = _fit_settings(model, asked)
    options = model.design.plan.special
    arguments = [_literal(formula), "data", *settings]
    arguments += (f"{option}={_literal(column)}" for option, column in options.given.items())
    if model.covariance.kind == "robust" and options.weights is None:
        arguments.append("robust=True")
    partly = fit is None and (name != "fit" or model.method == "gradient ascent")
    lines = "".join(f"    {each},\n" for each in arguments)
    refitted = any(isinstance(each, ScorecardSettings) and not each.strict for each in asked)
    remark = _NOT_KEPT * partly + _REFITTED * (refitted and "groups(" in formula)
    return f"om.{name}({remark}\n{lines})"


def _from_odds(model: FittedModel) -> str:
    design, lines = model.design, []
    baseline, *ratios = (f"{each:.15g}" for each in np.exp(model.coefficients))
    for term, ratio in zip(design.terms, ratios, strict=True):
        nodes = [design.factors[at].node for at in term.factors]
        key = ":".join(map(term_text, nodes)) if nodes[1:] else unparse(nodes[0], backticks=True)
        lines.append(f"    {_literal(key)}: {ratio},\n")
    return f"om.from_odds({baseline}, {{\n{''.join(lines)}}})"


def _fit_settings(model: FittedModel, asked: tuple[Any, ...]) -> Iterator[str]:
    factors = model.design.factors
    if references := {each.name: each.levels[each.reference] for each in factors if each.reference}:
        yield f"reference={_literal(references)}"
    if isinstance(model.origin, Penalty):
        yield f"method={_penalty(model.origin_as(Penalty))}"
    elif model.method == "gradient ascent":
        given = (vars(each.method) for each in asked if isinstance(each, ModelSpec))
        settings = (f"{name}={_literal(value)}" for name, value in next(given, {}).items())
        yield f"method=om.GradientAscent({', '.join(settings)})"
    elif model.statistics.asked != "auto":
        yield f"method={_literal(model.statistics.asked)}"


def _penalty(penalty: Penalty) -> str:
    name = {0.0: "Ridge", 1.0: "Lasso"}.get(penalty.mix, "ElasticNet")
    settings = [
        f"folds={penalty.folds}, seed={penalty.seed}" if penalty.folds else repr(penalty.strength),
        *["standardize=False"] * (not penalty.standardize),
        *[f"mix={penalty.mix!r}"] * (name == "ElasticNet"),
    ]
    return f"om.{name}({', '.join(settings)})"


def _searched(model: FittedModel, asked: tuple[Any, ...]) -> str:
    """The formula of the search: the terms that stayed as they were, and the columns searched."""
    design, plan = model.design, model.design.plan
    assert plan.outcome is not None
    if search := next((each for each in asked if isinstance(each, SearchPlan)), None):
        terms, nodes = search.plan.terms, search.nodes
        stayed = [[terms.factors[at] for at in term] for term in terms.terms]
        wishes = next((each for each in asked if isinstance(each, Mapping)), {})
        nodes = tuple(_grouped(wishes[node]) or node if wishes else node for node in nodes)
    else:
        found = (
            {each.name for each in model.origin_as(SearchRecord).conditions}
            if isinstance(model.origin, SearchRecord)
            else None
        )
        kept = [] if found is None else [x for x in design.terms if x.name not in found]
        stayed = [[design.factors[at].node for at in term.factors] for term in kept]
        others = [plan.outcome.node, *(node for term in stayed for node in term)]
        taken = {name for node in others for name in columns_in(node)}
        taken |= set(plan.special.given.values())
        nodes = tuple(Name(name) for name in plan.kinds if name not in taken)
    right = [*(":".join(map(term_text, term)) for term in stayed), *map(term_text, nodes)]
    return f"{term_text(plan.outcome.node)} ~ {' + '.join(right)}{' - 1' * (not design.intercept)}"


def _grouped(wish: ColumnBinningSpec) -> Node | None:
    """A scorecard reads a column of given groups as plain text, and keeps the groups apart."""
    if wish.groups is None:
        return None
    groups = ", ".join(f"[{', '.join(map(quoted_text, each))}]" for each in wish.groups)
    other = "" if wish.unseen is None else f", other={quoted_text(wish.unseen)}"
    return parse_expression(f"groups({unparse(wish.subject, backticks=True)}, [{groups}]{other})")


def _settings(
    model: FittedModel, function: Callable[..., object], asked: tuple[Any, ...]
) -> Iterator[str]:
    """The search's settings that differ from the function's defaults."""
    given = (
        asdict(model.origin.scaling)
        if isinstance(model.origin, Points) and model.origin.scaling
        else {}
    )
    for each in filter(is_dataclass, asked):
        given |= vars(each)
    for name, parameter in signature(function).parameters.items():
        if name in given and name not in ("event", "robust"):
            text = _literal(given[name])
            if text not in ("{}", _literal(parameter.default)):
                yield f"{name}={text}"


def _literal(value: object) -> str:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_literal(k)}: {_literal(v)}' for k, v in value.items())}}}"
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(map(_literal, value))}]"
    # JSON's strings are Python's too, in the double quotes that formulas are best kept in.
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
