"""A model from odds that are already known, such as those of a published paper."""

import re
from collections.abc import Mapping
from math import isfinite, log
from numbers import Real

import numpy as np

from oddsmith.core.batch import Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.design.design import Design, Factor, Role
from oddsmith.design.plan import Plan
from oddsmith.formula.parser import parse_expression
from oddsmith.formula.terms import expand_terms
from oddsmith.formula.tree import (
    Name,
    Node,
    Number,
    OperatorChain,
    Parenthesized,
    Text,
    Unary,
    children,
    is_call,
    quoted_name,
    quoted_text,
    strip_parentheses,
    walk,
)
from oddsmith.formula.type_check import ColumnUse, column_uses, factor_kind
from oddsmith.inference.covariance import Covariance
from oddsmith.model.model import NO_DATA, FittedModel
from oddsmith.model.origin import KnownOdds
from oddsmith.model.spec import ModelSpec
from oddsmith.optimize.aliasing import Aliases

# A level as a fit prints it, alone or in a product: `race[black]`, `age[20 to <30]:smoke`.
_LEVEL = re.compile(r"""(?:^|(?<=:))([^:\[\]()<>='"`]+)(?<! )(?<! in)\[([^\]]+)]""")
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"


def from_known_odds(baseline: float, ratios: Mapping[str, float]) -> FittedModel:
    if not isinstance(ratios, Mapping) or not all(isinstance(key, str) for key in ratios):
        raise OddsmithError("Give the odds ratios as a dict, such as {'age >= 65': 2.5}.")
    intercept = _log_of(baseline, "The baseline odds")
    nodes = [Parenthesized(parse_expression(_LEVEL.sub(_as_condition, key))) for key in ratios]
    by_term: dict[frozenset[Node], float] = {}
    for node, (key, ratio) in zip(nodes, ratios.items(), strict=True):
        expanded = expand_terms(node, tuple)
        if len(expanded.terms) != 1 or frozenset(expanded.factors) in by_term:
            raise OddsmithError(
                f"{key!r} must be one term, given once: a condition, a column, or a product with "
                "':'."
            )
        by_term[frozenset(expanded.factors)] = _log_of(ratio, f"The odds ratio of {key!r}")
    terms = expand_terms(
        OperatorChain((Number(1, "1"), *nodes), ("+",) * len(nodes)) if nodes else Number(1, "1"),
        tuple,
    )
    kinds = _implied_kinds(terms.factors)
    design = Design(Plan(None, terms, kinds), tuple(_factor(node, kinds) for node in terms.factors))
    slopes = (by_term[frozenset(terms.factors[at] for at in term)] for term in terms.terms)
    coefficients, size = np.array([intercept, *slopes]), design.n_columns
    spec = ModelSpec.from_arguments("from_odds", {"baseline": baseline, "odds_ratios": ratios})
    return FittedModel(
        design,
        coefficients,
        Aliases.none(size),
        Covariance.none(size),
        NO_DATA,
        KnownOdds(),
        spec=spec,
    )


def _as_condition(found: re.Match[str]) -> str:
    column, level = quoted_name(found[1].strip()), found[2]
    if span := re.fullmatch(f"({_NUMBER}) to <({_NUMBER})", level):
        return f"({column} >= {span[1]} and {column} < {span[2]})"
    if bound := re.fullmatch(f"([<>]=?)({_NUMBER})", level):
        return f"({column} {bound[1]} {bound[2]})"
    if re.fullmatch(r"\d+(-\d+|\+)|.+, .+", level):
        raise OddsmithError(
            f"{found[0]!r} could be one level, or a range or group of values. Write it as a "
            f"condition: {column} == {quoted_text(level)} for a level, or with >=, < or in [...]."
        )
    is_number = re.fullmatch(_NUMBER, level) and not re.match(r"0\d", level)  # 07 is a code.
    return f"({column} == {level if is_number else quoted_text(level)})"


def _log_of(value: object, what: str) -> float:
    if not isinstance(value, Real) or not isfinite(value) or float(value) <= 0:
        raise OddsmithError(f"{what} must be a finite number above 0, not {value!r}.")
    return log(value)


def _factor(node: Node, kinds: Mapping[str, Kind]) -> Factor:
    kind = factor_kind(node, kinds)
    if kind is Kind.TEXT or is_call(node, "spline"):
        raise node.span.error(
            "One odds ratio needs one condition or number. Give each level as a condition: race == "
            "'black'."
        )
    if kind is Kind.BOOLEAN:
        return Factor(node, Role.CONDITION)
    return Factor(node, Role.ZERO_ONE if isinstance(node, Name) else Role.NUMBER)


def _implied_kinds(factors: tuple[Node, ...]) -> dict[str, Kind]:
    """With no data, each column's kind is inferred from how the terms use it."""
    mentions = [mention for factor in factors for mention in column_uses(factor)]
    # Text is the one kind that any cell can be read as, which is all that missing(x) needs.
    kinds = {column.name: Kind.TEXT for column, _ in mentions}
    kinds |= {
        column.name: Kind.NUMBER
        for column, use in mentions
        if use in (ColumnUse.NUMBER, ColumnUse.AS_IT_IS)
    }
    for node in (each for factor in factors for each in walk(factor)):
        parts = [strip_parentheses(child) for child in children(node)]
        names = [part.name for part in parts if isinstance(part, Name)]
        operator = node.operator if isinstance(node, Unary) else ""
        if isinstance(node, OperatorChain):
            operator = node.operators[0]
        if operator in ("and", "or", "not"):
            kinds |= dict.fromkeys(names, Kind.BOOLEAN)
        elif is_call(node, "year", "days") or (
            operator[:1] in ("<", ">") and any(isinstance(part, Text) for part in parts)
        ):
            kinds |= dict.fromkeys(names, Kind.DATE)
    return kinds
