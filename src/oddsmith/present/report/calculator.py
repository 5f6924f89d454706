"""The HTML report's calculator: its fields, and the model as JavaScript."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from oddsmith.analysis.card import short_condition
from oddsmith.analysis.explain import term_names
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.design.design import Factor
from oddsmith.errors import join_words
from oddsmith.model.javascript import term_functions
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points
from oddsmith.present.cells import safe_text
from oddsmith.present.report.fields import CalculatorField, calculator_fields


@dataclass(frozen=True)
class Calculator:
    """`terms` is a function's source. It takes a case, and gives each term's log odds or bin."""

    fields: Sequence[CalculatorField]
    terms: str
    constants: dict[str, object]

    @property
    def unchecked(self) -> str:
        """The numbers and dates that have no fitted range."""
        return join_words(
            x.label for x in self.fields if x.kind in ("number", "date") and not x.limits
        )


def build_calculator(model: FittedModel, labels: DisplayLabels) -> Calculator:
    design = model.design
    form = calculator_fields(model, labels)
    constants: dict[str, object] = {
        "fields": [asdict(each) for each in form],
        "outcome": safe_text(labels.outcome),
        "intercept": float(model.prediction_coefficients[0]) if design.intercept else 0.0,
        "names": [safe_text(labels.of(name)) for name in term_names(model)],
        "card": None,
    }
    if not isinstance(model.origin, Points):
        return Calculator(form, term_functions(model), constants)
    constants["names"] = [_item_name(factor, labels) for factor in design.factors]
    constants["card"] = _card(design.factors, model.origin_as(Points), labels)
    # With each level's position as its weight, a term's value is the position of the case's bin.
    positions = np.array([0, *(at for term in design.terms for at in term.parts[0])], np.float64)
    return Calculator(form, term_functions(model, positions), constants)


def _item_name(factor: Factor, labels: DisplayLabels) -> str:
    label = labels.of(factor.name)
    plain = label == factor.name and not factor.levels
    return safe_text(short_condition(factor.node) if plain else label)


def _card(factors: Sequence[Factor], points: Points, labels: DisplayLabels) -> dict[str, object]:
    return {
        "atZero": points.at_zero,
        "perPoint": points.per_point,
        "base": points.base,
        "bins": [[safe_text(labels.level(x, at)) for at in range(x.n_levels)] for x in factors],
        "points": [[int(each) for each in item.points] for item in points.items],
    }
