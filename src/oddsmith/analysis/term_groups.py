"""A fitted model's terms in the groups that are read and tested together."""

from dataclasses import dataclass

import numpy as np

from oddsmith.design.design import Design, Term
from oddsmith.design.variables import ContinuousEffect, continuous_effects
from oddsmith.model.model import FittedModel
from oddsmith.model.search_record import SearchRecord


@dataclass(frozen=True)
class TermGroup:
    """One term; or all those that are the same product of variables, such as `x + I(x^2)`."""

    variables: tuple[ContinuousEffect | int, ...]  # A curve, or a factor that belongs to none.
    terms: tuple[Term, ...]

    @property
    def name(self) -> str:
        return " + ".join(term.name for term in self.terms)

    @property
    def columns(self) -> list[int]:
        return [at for term in self.terms for at in term.columns]

    @property
    def factors(self) -> tuple[int, ...]:
        """Those of its variables, including any of a curve's that its own terms lack."""
        each = (x.factors if isinstance(x, ContinuousEffect) else (x,) for x in self.variables)
        return tuple(at for factors in each for at in factors)

    @property
    def curve(self) -> ContinuousEffect | None:
        """The curve of which this is the main effect."""
        first = self.variables[0]
        return first if isinstance(first, ContinuousEffect) and len(self.variables) == 1 else None


def aliased_factors(model: FittedModel) -> set[int]:
    """The factors that have no estimated parameter in any term."""
    pairs = zip(model.layout.parameters, np.isnan(model.coefficients), strict=True)
    estimated = {parameter.term for parameter, aliased in pairs if not aliased}
    used = {at for term in model.design.terms if term.name in estimated for at in term.factors}
    return set(range(len(model.design.factors))) - used


def fitted_curves(model: FittedModel) -> list[ContinuousEffect]:
    """The variables read as one curve: never stated odds, found conditions or aliased terms."""
    if model.spec.function == "from_odds" or not (model.from_data or model.spec.recalibrations):
        return []
    conditions = model.origin.conditions if isinstance(model.origin, SearchRecord) else ()
    names = {each.name for each in conditions}
    found = {at for at, factor in enumerate(model.design.factors) if factor.name in names}
    return continuous_effects(model.design, aliased_factors(model) | found)


def term_groups(design: Design, curves: list[ContinuousEffect]) -> list[TermGroup]:
    curve_of = {at: curve for curve in curves for at in curve.factors}
    grouped: dict[frozenset[ContinuousEffect | int], TermGroup] = {}
    for term in design.terms:
        variables = tuple(dict.fromkeys(curve_of.get(at, at) for at in term.factors))
        earlier = grouped.get(frozenset(variables), TermGroup(variables, ()))
        grouped[frozenset(variables)] = TermGroup(earlier.variables, (*earlier.terms, term))
    return list(grouped.values())
