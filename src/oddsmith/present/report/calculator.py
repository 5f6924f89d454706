"""The HTML report's calculator: its fields, and the model as JavaScript."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.tables.explain import term_names
from oddsmith.analysis.tables.points_tables import short_condition
from oddsmith.core.batch import Kind, date_label
from oddsmith.core.errors import join_words
from oddsmith.design.design import Factor, Role
from oddsmith.design.extremes import special_values
from oddsmith.formula.functions import MISSING_LEVEL, group_labels, keeps_missing, level_groups
from oddsmith.formula.levels import literal_label
from oddsmith.formula.ordered_scales import scales_in
from oddsmith.formula.tree import (
    Boolean,
    Call,
    Name,
    Number,
    Text,
    columns_in,
    is_call,
    strip_parentheses,
    walk,
)
from oddsmith.model.export.javascript import term_functions
from oddsmith.model.export.levels import equations_of, thresholds_of
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points
from oddsmith.present.formatting import safe_text

_OTHER = "(any other)"


@dataclass(frozen=True)
class CalculatorField:
    column: str
    label: str
    kind: str  # "list", "number", "date" or "text".
    choices: Sequence[tuple[str, str]] = ()  # A list's values, with their words. "" is missing.
    limits: tuple[float, float] | None = None  # The fitted range. Dates are days since 1970.
    range_text: str = ""
    missing_codes: Sequence[str] = ()
    special: Sequence[float] = ()  # Codes that have bins of their own, outside the range.


@dataclass(frozen=True)
class Calculator:
    """`terms` has a function's source for each linear predictor.

    A function takes a case, and gives each term's log odds or bin.
    """

    fields: Sequence[CalculatorField]
    terms: Sequence[str]
    constants: dict[str, object]

    @property
    def unchecked(self) -> str:
        """The numbers and dates that have no fitted range."""
        return join_words(
            x.label for x in self.fields if x.kind in ("number", "date") and not x.limits
        )


def build_calculator(model: FittedModel, labels: DisplayLabels) -> Calculator:
    design = model.design
    fields = _fields(model, labels)
    constants: dict[str, object] = {
        "fields": [asdict(each) for each in fields],
        "outcome": safe_text(labels.outcome),
        "intercept": float(model.prediction_coefficients[0]) if design.intercept else 0.0,
        "names": [safe_text(labels.of(name)) for name in term_names(model)],
        "card": None,
        "levels": None,
    }
    if design.response is not None:
        equations = equations_of(model)
        constants |= {
            "levels": [safe_text(level) for level in design.response.levels],
            "intercepts": (equations[:, 0] * design.intercept).tolist(),
            "thresholds": thresholds_of(model),
        }
        return Calculator(fields, [term_functions(model, each) for each in equations], constants)
    if not isinstance(model.origin, Points):
        return Calculator(fields, [term_functions(model)], constants)
    constants["names"] = [_item_name(factor, labels) for factor in design.factors]
    constants["card"] = _card(design.factors, model.origin, labels)
    # With each level's position as its weight, a term's value is the position of the case's bin.
    positions = np.array([0, *(at for term in design.terms for at in term.parts[0])], np.float64)
    return Calculator(fields, [term_functions(model, positions)], constants)


def _fields(model: FittedModel, labels: DisplayLabels) -> list[CalculatorField]:
    readers: dict[str, list[Factor]] = {name: [] for name in model.design.plan.predictors}
    for factor in (*model.design.factors, *model.seen_levels.values()):
        for name in columns_in(factor.node):
            readers[name].append(factor)
    return [_field(model, name, factors, labels) for name, factors in readers.items()]


def _field(
    model: FittedModel, name: str, factors: list[Factor], labels: DisplayLabels
) -> CalculatorField:
    plan, fitted = model.design.plan, model.ranges.get(name)
    kind, label = plan.kinds[name], safe_text(labels.of(name))
    choices = _choices(name, kind, factors, labels)
    if not choices and fitted and fitted.zero_one:
        choices = {value: value for value in "01"}
    if choices:
        choices.pop(MISSING_LEVEL, None)
        if any(map(_scores_missing, factors)):
            choices[""] = MISSING_LEVEL
        return CalculatorField(name, label, "list", list(choices.items()))
    codes = sorted(plan.fields[name].missing - {""}) if name in plan.fields else []
    if fitted is None:
        return CalculatorField(name, label, kind.value, missing_codes=codes)
    limits = fitted.low, fitted.high
    # No thousands separators, since the field would refuse them.
    ends = (date_label(x) if kind is Kind.DATE else f"{x:.15g}" for x in limits)
    return CalculatorField(
        name, label, kind.value, (), limits, " to ".join(ends), codes, special_values(plan, name)
    )


def _scores_missing(factor: Factor) -> bool:
    return any(
        call.function == "missing" or (call.function in ("bins", "groups") and keeps_missing(call))
        for call in walk(factor.node)
        if isinstance(call, Call)
    )


def _choices(name: str, kind: Kind, factors: list[Factor], labels: DisplayLabels) -> dict[str, str]:
    """Every value that the model tells apart, if they can be listed."""
    if kind is Kind.BOOLEAN:
        return {"false": "no", "true": "yes"}
    if scale := scales_in(each.node for each in factors).get(name):
        return {level: level for level in scale}
    choices: dict[str, str] = {}
    for factor in factors:
        if factor.role is Role.ZERO_ONE and factor.n and factor.node == Name(name):
            choices |= {str(at): labels.level(factor, at) for at in (0, 1)}
        elif factor.levels and _source_column(factor) == name and not is_call(factor.node, "bins"):
            named = {level: labels.level(factor, at) for at, level in enumerate(factor.levels)}
            if isinstance(factor.node, Call) and factor.node.function == "groups":
                groups, other = group_labels(factor.node)
                taken = {*groups.values(), MISSING_LEVEL}
                listed = [literal_label(x) for group in level_groups(factor.node) for x in group]
                own = [*listed, *(x for x in named if x not in taken), *[_OTHER] * bool(other)]
                named = {level: level for level in own}
            choices |= named
        elif kind is not Kind.TEXT:
            return {}
    if choices or kind is not Kind.TEXT:
        return choices
    if any(len(columns_in(factor.node)) > 1 for factor in factors):
        return {}  # It may be compared with another column, so any text can matter.
    nodes = (node for factor in factors for node in walk(factor.node))
    values = [literal_label(node) for node in nodes if isinstance(node, Text | Number | Boolean)]
    return {value: value for value in (_OTHER, *values)}


def _source_column(factor: Factor) -> str | None:
    """The column that a factor is, or is a plain function of."""
    node = (
        strip_parentheses(factor.node.arguments[0])
        if isinstance(factor.node, Call)
        else factor.node
    )
    return node.name if isinstance(node, Name) else None


def _item_name(factor: Factor, labels: DisplayLabels) -> str:
    label = labels.of(factor.name)
    plain = label == factor.name and not factor.levels
    return safe_text(short_condition(factor.node) if plain else label)


def _card(factors: Sequence[Factor], points: Points, labels: DisplayLabels) -> dict[str, object]:
    return {
        "atZero": points.log_odds_at_zero,
        "perPoint": points.log_odds_per_point,
        "base": points.base,
        "bins": [[safe_text(labels.level(x, at)) for at in range(x.n_levels)] for x in factors],
        "points": [[int(each) for each in item.points] for item in points.items],
    }
