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
    """The factors that have no coefficient in any term."""
    design, missing = model.design, np.isnan(model.coefficients).tolist()
    estimated = (term for term in design.terms if not all(missing[at] for at in term.columns))
    return set(range(len(design.factors))).difference(*(term.factors for term in estimated))


def fitted_curves(model: FittedModel) -> list[ContinuousEffect]:
    """Odds ratios given by hand, found conditions and aliased terms keep rows of their own."""
    if not model.from_data:
        return []
    names = (
        {each.name for each in model.origin_as(SearchRecord).conditions}
        if isinstance(model.origin, SearchRecord)
        else set()
    )
    found = {at for at, factor in enumerate(model.design.factors) if factor.name in names}
    return continuous_effects(model.design, aliased_factors(model) | found)


def term_groups(design: Design, found: list[ContinuousEffect]) -> list[TermGroup]:
    owners: dict[int, ContinuousEffect | int] = {
        at: curve for curve in found for at in curve.factors
    }
    grouped: dict[frozenset[ContinuousEffect | int], TermGroup] = {}
    for term in design.terms:
        variables = tuple(dict.fromkeys(owners.get(at, at) for at in term.factors))
        earlier = grouped.get(frozenset(variables), TermGroup(variables, ()))
        grouped[frozenset(variables)] = TermGroup(earlier.variables, (*earlier.terms, term))
    return list(grouped.values())
