"""A fitted model's terms in the groups that are read and tested together."""

from dataclasses import dataclass

import numpy as np

from oddsmith.design.design import Design, Term
from oddsmith.design.variables import Curve, curves
from oddsmith.model.model import Model
from oddsmith.model.searched import Searched


@dataclass(frozen=True)
class Group:
    """One term; or all those that are the same product of variables, such as `x + I(x^2)`."""

    variables: tuple[Curve | int, ...]  # A curve, or a factor that belongs to none.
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
        each = (x.factors if isinstance(x, Curve) else (x,) for x in self.variables)
        return tuple(at for factors in each for at in factors)

    @property
    def curve(self) -> Curve | None:
        """The curve of which this is the main effect."""
        first = self.variables[0]
        return first if isinstance(first, Curve) and len(self.variables) == 1 else None


def aliased_factors(model: Model) -> set[int]:
    """The factors that have no coefficient in any term."""
    design, missing = model.design, np.isnan(model.coefficients).tolist()
    estimated = (term for term in design.terms if not all(missing[at] for at in term.columns))
    return set(range(len(design.factors))).difference(*(term.factors for term in estimated))


def fitted_curves(model: Model) -> list[Curve]:
    """Odds ratios given by hand, found conditions and aliased terms keep rows of their own."""
    if not model.from_data:
        return []
    names = (
        {each.name for each in model.origin_as(Searched).conditions}
        if isinstance(model.origin, Searched)
        else set()
    )
    found = {at for at, factor in enumerate(model.design.factors) if factor.name in names}
    return curves(model.design, aliased_factors(model) | found)


def groups(design: Design, found: list[Curve]) -> list[Group]:
    owners: dict[int, Curve | int] = {at: curve for curve in found for at in curve.factors}
    grouped: dict[frozenset[Curve | int], Group] = {}
    for term in design.terms:
        variables = tuple(dict.fromkeys(owners.get(at, at) for at in term.factors))
        earlier = grouped.get(frozenset(variables), Group(variables, ()))
        grouped[frozenset(variables)] = Group(earlier.variables, (*earlier.terms, term))
    return list(grouped.values())
