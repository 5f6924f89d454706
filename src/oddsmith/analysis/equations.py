"""A multinomial or ordinal model as several binary ones, so that their tables serve it too.

A multinomial model has the log odds of each level against the reference. An ordinal model has the
log odds of lying above each threshold, x'b - t_j.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.design.design import Design
from oddsmith.families.categorical import response_of
from oddsmith.families.layout import ParameterRole
from oddsmith.inference.wald import Intervals
from oddsmith.model.model import FittedModel


@dataclass(frozen=True)
class Equation:
    """One linear predictor. Each design column's coefficient is a sign times a parameter."""

    level: int  # Compared with the reference; or the highest level below the threshold.
    positions: Array
    signs: Floats

    def model(self, whole: FittedModel) -> FittedModel:
        """This equation alone, as a binary model. Its design keeps the outcome's levels."""
        at, signs, covariance = self.positions, self.signs, whole.covariance
        both, flips, pooling = np.ix_(at, at), np.outer(signs, signs), covariance.pooling
        each_df = covariance.parameter_df
        names = zip(whole.design.names, at, strict=True)
        separated = (
            x for x, own in names if whole.layout.names[own] in whole.statistics.separation
        )
        return replace(
            whole,
            design=replace(whole.design, plan=replace(whole.design.plan, family="binary")),
            coefficients=whole.coefficients[at] * signs,
            covariance=replace(
                covariance,
                matrix=covariance.matrix[both] * flips,
                pooling=pooling and replace(pooling, between=pooling.between[both] * flips),
                root=None if covariance.root is None else covariance.root[:, at] * signs,
                parameter_df=None if each_df is None else each_df[at],
            ),
            statistics=replace(whole.statistics, separation=tuple(separated)),
            stored_intervals=(),
        )

    def intervals(self, whole: Intervals) -> Intervals:
        bounds = np.array([whole.lower, whole.upper])[:, self.positions] * self.signs
        lower, upper = np.where(self.signs > 0, bounds, bounds[::-1])
        return replace(whole, lower=lower, upper=upper, p=whole.p[self.positions])


def is_ordinal(design: Design) -> bool:
    return design.plan.family == "ordinal"


def equations(model: FittedModel) -> Iterator[Equation]:
    layout, response = model.layout, response_of(model.design)
    signs = np.ones(model.design.n_columns)
    if is_ordinal(model.design):
        signs[0], slopes = -1, layout.where(role=ParameterRole.SLOPE)
        for threshold in range(response.n_levels - 1):
            yield Equation(threshold, np.append(threshold, slopes), signs)
    else:
        for at, level in enumerate(response.levels):
            if at != response.reference:
                yield Equation(at, layout.where(equation=level), signs)


def slope_equations(model: FittedModel) -> list[Equation]:
    """The equations that differ in their odds ratios: an ordinal model has one."""
    return list(equations(model))[: 1 if is_ordinal(model.design) else None]


def in_each_equation(model: FittedModel, vectors: Floats) -> Floats:
    """Each combination of design columns as one of parameters, once for every set of slopes."""
    parameters = model.layout.parameters
    columns = [each.column or 0 for each in parameters]
    masks = (
        [each.equation == own and each.column is not None for each in parameters]
        for own in dict.fromkeys(each.equation for each in parameters)
    )
    return np.vstack([vectors[:, columns] * mask for mask in masks])
