"""A fitted model: its design, its coefficients and their covariance, and the fit's statistics."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeVar

import numpy as np

from oddsmith.core.batch import Floats, Kind
from oddsmith.core.lazy import lazy
from oddsmith.design.design import Design, Factor
from oddsmith.design.matrix import DesignMatrix
from oddsmith.families.family import Family
from oddsmith.families.layout import ParameterLayout
from oddsmith.families.random_intercept.effects import RandomEffects
from oddsmith.families.random_intercept.family import RandomIntercept
from oddsmith.families.registry import family_of
from oddsmith.formula.tree import Text, columns_in, is_call, walk
from oddsmith.inference.covariance import Covariance
from oddsmith.inference.wald import Intervals
from oddsmith.io.source import MissingRule
from oddsmith.model.origin import KnownOdds, Origin, Prespecified
from oddsmith.model.ranges import ColumnRange
from oddsmith.model.spec import ModelSpec
from oddsmith.optimize.aliasing import Aliases

T = TypeVar("T", bound=Origin)


@dataclass(frozen=True)
class FitStatistics:
    """The method of estimation, the log-likelihood and the sample size."""

    method: str
    loglik: float
    n: float  # Observations.
    events: float
    rows: int  # Those used in the fit.
    dropped: int
    parameters: int  # The number of coefficients that are not aliased.
    separation: tuple[str, ...] = ()
    converged: bool = True
    requested_method: str = "auto"  # The method as the user gave it.
    correlation: float | None = field(default=None, kw_only=True)  # Within clusters, by GEE.
    effective_df: float | None = None  # Under a penalty, the effective number of parameters.
    sets: int = 0  # Matched sets, and those of them that have both a case and a control.
    informative_sets: int = 0


NO_DATA = FitStatistics("known odds", np.nan, n=0, events=0, rows=0, dropped=0, parameters=0)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """All that a model file holds. `coefficients` follow the `layout`; NaN where aliased."""

    design: Design
    coefficients: Floats
    aliases: Aliases
    covariance: Covariance
    statistics: FitStatistics
    origin: Origin = field(default_factory=Prespecified)
    _: KW_ONLY
    spec: ModelSpec = field(default_factory=ModelSpec)  # Set by `Fit.with_spec`.
    warnings: tuple[str, ...] = ()  # Each is raised once, at the fit.
    notes: tuple[str, ...] = ()
    # How the data were read. These name paths and quote lines, so no file or report has them.
    source_notes: tuple[str, ...] = ()
    # Profile intervals need the rows, so a saved model keeps them.
    stored_intervals: tuple[Intervals, ...] = ()
    # For each condition that a search made from a category: that category, with its levels.
    seen_levels: Mapping[str, Factor] = field(default_factory=dict)
    # By column. They cost a pass, so a fit leaves them out until it is saved or reported.
    ranges: Mapping[str, ColumnRange] = field(default_factory=dict)
    random_effects: RandomEffects | None = None

    @property
    def family(self) -> Family[Any]:
        if self.random_effects is not None:
            return RandomIntercept(self.random_effects.points)
        return family_of(self.design)

    @lazy
    def layout(self) -> ParameterLayout:
        return self.family.layout(self.design)

    @property
    def from_data(self) -> bool:
        return not isinstance(self.origin, KnownOdds)

    def origin_as(self, kind: type[T]) -> T:
        """The origin, for code that serves only models of that kind."""
        assert isinstance(self.origin, kind)
        return self.origin

    @property
    def prediction_coefficients(self) -> Floats:
        """The coefficients as they enter a prediction: 0 where aliased."""
        return np.where(np.isnan(self.coefficients), 0.0, self.coefficients)

    @property
    def std_errors(self) -> Floats:
        return self.covariance.std_errors

    @property
    def predicted_loglik(self) -> float:
        """The log-likelihood of the model's own predictions for the rows of its fit."""
        effects = self.random_effects
        return self.statistics.loglik if effects is None else effects.conditional_loglik

    @property
    def method(self) -> str:
        return self.statistics.method

    @lazy
    def missing_rules(self) -> dict[str, MissingRule]:
        """The rules for missing values, in the columns where they differ from the default."""
        plan, factors = self.design.plan, (*self.design.factors, *self.seen_levels.values())
        named = {name for each in factors if _has_na_level(each) for name in columns_in(each.node)}
        found = {
            name: MissingRule(each.missing, name in named and plan.kinds[name] is Kind.TEXT)
            for name, each in plan.fields.items()
        }
        return {name: each for name, each in found.items() if each.missing or each.has_na}

    def variances(self, contrasts: Floats) -> Floats:
        """The variance of each row of `contrasts` times the coefficients; NaN where unknown."""
        return self.row_variances(DesignMatrix(contrasts.T))

    def row_variances(self, matrix: DesignMatrix) -> Floats:
        """x'Vx for each row; NaN where it involves a coefficient that has no standard error."""
        cov, root = self.covariance.matrix, self.covariance.root
        if not self.covariance.known:
            return np.full(len(matrix), np.nan)
        if root is None:
            variances = np.maximum(matrix.quadratic_forms(np.nan_to_num(cov)[np.newaxis])[0], 0)
        else:
            variances = np.square(matrix.matvec(root)).sum(axis=0)
        unknown = np.flatnonzero(np.isnan(cov.diagonal()) & ~np.isnan(self.coefficients))
        if len(unknown):
            variances[matrix.select(unknown).to_dense().any(axis=1)] = np.nan
        return np.asarray(variances)


def _has_na_level(factor: Factor) -> bool:
    nodes = list(walk(factor.node))
    level = "na" if any(is_call(each, "lower") for each in nodes) else "NA"
    return level in factor.levels or any(isinstance(x, Text) and x.value == level for x in nodes)
