"""The formula of a subgroup analysis.

The model gains the subgroup variable, and one effect of the exposure for each of its levels. That
is the usual product term, written so that each subgroup's log odds ratio is a coefficient of its
own and gets the model's kind of interval.
"""

from collections.abc import Collection
from functools import partial

import numpy as np

from oddsmith.core.batch import Batch, Kind
from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.design.design import Design, Role, factor_name
from oddsmith.design.learning.cut_points import bins_of, quantile_terms
from oddsmith.design.plan import Plan, expression_plan, term_text
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.parser import parse_expression, parse_formula
from oddsmith.formula.tree import (
    Call,
    Name,
    Node,
    columns_in,
    quoted_name,
    strip_parentheses,
    unparse,
)
from oddsmith.formula.type_check import factor_kind
from oddsmith.io.source import Source
from oddsmith.model.model import FittedModel


def named_factor(design: Design, name: object) -> int:
    """The factor that is written so, or has that name, or else the first that reads that column."""
    if not isinstance(name, str):
        raise OddsmithError(f"Name the term as text, such as 'dose'; not {name!r}.")
    node, factors = _parsed(name), design.factors
    if isinstance(node, Call) and node.function == "quantiles":
        name = unparse(strip_parentheses(node.arguments[0]))
    named = [at for at, x in enumerate(factors) if node == x.node or name == x.name]
    named = named or [at for at, x in enumerate(factors) if name in columns_in(x.node)]
    if not named:
        hint = did_you_mean(name, (each.name for each in factors), "term")
        raise OddsmithError(f"{name!r} is not a term of the model. {hint}")
    return named[0]


def exposure_factor(design: Design, name: object) -> int:
    """The factor that a name means, if one odds ratio for each of its levels describes it."""
    at, factors = named_factor(design, name), design.factors
    own = factors[at]
    shared = sum(bool(set(columns_in(x.node)) & set(columns_in(own.node))) for x in factors) > 1
    if shared or own.role is Role.SPLINE or (at,) not in design.plan.terms.terms:
        raise OddsmithError(
            f"The exposure {name!r} has no single odds ratio, as it is not one plain term of the "
            "model. Fit it as a number, a condition or a category; or use curve() with at=."
        )
    if not design.has_baseline:
        raise OddsmithError("Subgroups need a model with an intercept. Fit it without '- 1'.")
    return at


def _parsed(text: str) -> Node:
    """The text as an expression. If it is neither valid nor like a condition, it names a column."""
    try:
        node = strip_parentheses(parse_expression(text))
    except OddsmithError:
        if any(sign in text for sign in "<>=`"):
            raise
        return Name(text)
    return node if columns_in(node) else Name(text)


def subgroup_expression(text: object, model: FittedModel, columns: Collection[str]) -> Node:
    """What an item of `by` means: the model's own category of that name, else an expression."""
    if not isinstance(text, str):
        raise OddsmithError(
            f"by= takes columns or conditions as text, such as ['sex', 'age >= 65']; not {text!r}."
        )
    own = (x.node for x in model.design.factors if x.discrete and x.name == text)
    node = next(own, None) or (Name(text) if text in columns else _parsed(text))
    if isinstance(node, Call) and node in quantile_terms(model.spec.formula):
        return bins_of(node, model.design) or node
    return node


def subgroup_category(node: Node, source: Source) -> Node:
    """The expression as a category. A number needs `C(x)`, unless it is only 0 and 1."""
    plan = expression_plan(node, source)
    kind = factor_kind(plan.terms.factors[0], plan.kinds)
    if kind is Kind.NUMBER and source.batches(plan.kinds).fold(partial(_count_not_0_1, plan)):
        name = unparse(node.arguments[0] if isinstance(node, Call) else node, backticks=True)
        raise OddsmithError(
            f"by= names {unparse(node)!r}, which is a number. Make subgroups of it with a "
            f"condition such as {name} >= 65, with quantiles({name}, 3), or with C({name})."
        )
    return node if kind is Kind.TEXT else Call("C", (node,))


def _count_not_0_1(plan: Plan, batch: Batch) -> int:
    values = Evaluator(batch).value(plan.terms.factors[0]).floats()
    return int(np.count_nonzero((values != 0) & (values != 1) & ~np.isnan(values)))


def subgroup_formula(model: FittedModel, exposure: int, category: Node) -> str:
    """The model's formula, with the category as its first factor, and its product."""
    design = model.design
    plan, own = design.plan, design.factors[exposure]
    assert plan.outcome is not None
    if used := {*columns_in(own.node), *columns_in(plan.outcome.node)} & {*columns_in(category)}:
        raise OddsmithError(
            f"by= uses {min(used)!r}, which is the exposure or the outcome. Give other columns."
        )
    texts = [
        term_text(category if category == Call("C", (each.node,)) else each.node)
        for each in design.factors
    ]
    by = term_text(category)
    for term in (each for each in design.interactions if exposure in each.factors):
        if {texts[at] for at in term.factors} != {by, texts[exposure]}:
            raise OddsmithError(
                f"The model has the interaction {term.name}, so {own.name} has no single odds "
                f"ratio in a subgroup of {factor_name(category)}. Fit the model without it."
            )
    kept = (":".join(texts[at] for at in x) for x in plan.terms.terms if exposure not in x)
    terms = [by, f"{by}:{texts[exposure]}", *kept]
    if plan.special.group is not None:
        terms.append(f"(1 | {quoted_name(plan.special.group)})")
    outcome = parse_formula(model.spec.formula, random_intercept=True).outcome
    return f"{term_text(outcome)} ~ {' + '.join(terms)}"
