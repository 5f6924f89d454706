"""The covariance of a model's estimates, and how it was estimated."""

from dataclasses import dataclass, replace
from enum import StrEnum
from math import inf
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.batch import Floats
from oddsmith.inference.pooling import Pooling
from oddsmith.optimize.aliasing import Basis


class CovarianceKind(StrEnum):
    NONE = "none"  # Known odds, penalised fits and points models have no standard errors.
    MODEL = "model"  # The inverse information.
    ROBUST = "robust"  # The sandwich, HC0.
    CLUSTER = "cluster"  # With finite `df`, the jackknife.
    SURVEY = "survey"


@dataclass(frozen=True, eq=False)
class Covariance:
    """`matrix` is NaN in the row and column of a parameter that has no standard error."""

    kind: CovarianceKind
    matrix: Floats
    df: float = inf  # Of the t distribution that intervals and tests use.
    clusters: int = 0
    # R with R'R = matrix, where columns are so nearly collinear that x' matrix x would be noise.
    root: Floats | None = None
    # After multiple imputation. `kind` is then each copy's, and `df` the least of any parameter.
    pooling: Pooling | None = None
    # With clusters, where some parameters have fewer degrees of freedom than `df`.
    parameter_df: Floats | None = None

    @staticmethod
    def none(size: int) -> "Covariance":
        return Covariance(CovarianceKind.NONE, np.broadcast_to(np.nan, (size, size)))

    @property
    def known(self) -> bool:
        return self.kind is not CovarianceKind.NONE

    @property
    def sandwich(self) -> bool:
        """Whether this is a sandwich or pooled estimator, with which only Wald tests hold."""
        return self.kind not in (CovarianceKind.NONE, CovarianceKind.MODEL) or bool(self.pooling)

    @property
    def label(self) -> str:
        """The standard errors, as a paper names them."""
        if self.pooling:
            each = replace(self, pooling=None).label
            return f"{each} pooled over {self.pooling.imputations:,} imputations"
        return {
            CovarianceKind.NONE: "no standard errors",
            CovarianceKind.MODEL: "model-based standard errors",
            CovarianceKind.ROBUST: "robust (HC0) standard errors",
            CovarianceKind.SURVEY: "design-based (linearised) standard errors",
            CovarianceKind.CLUSTER: f"cluster-robust standard errors ({self.clusters:,} clusters)",
        }[self.kind]

    @property
    def std_errors(self) -> Floats:
        return np.sqrt(np.maximum(self.matrix.diagonal(), 0))

    def df_of(self, contrasts: Floats | None = None) -> Floats | float:
        """The degrees of freedom of each row of `contrasts`, or else of each parameter."""
        df = self.pooling.df(self.matrix, contrasts) if self.pooling else self.df
        return df if self.parameter_df is None else np.minimum(df, self.cluster_df(contrasts))

    def cluster_df(self, contrasts: Floats | None = None) -> Floats:
        """The harmonic mean of `parameter_df`, weighted by their parts in a contrast's variance."""
        assert self.parameter_df is not None
        if contrasts is None:
            return self.parameter_df
        parts = np.abs(contrasts @ np.nan_to_num(self.matrix) * contrasts) + np.finfo(float).tiny
        return np.asarray(1 / (parts / parts.sum(axis=1, keepdims=True) @ (1 / self.parameter_df)))

    def from_basis(self, basis: Basis) -> Self:
        """Transform from the optimiser's basis to the model's own parameters."""
        return replace(
            self, matrix=basis.covariance(self.matrix), root=basis.covariance_root(self.matrix)
        )

    def without_std_errors(self, positions: ArrayLike) -> Self:
        """With no standard error for these parameters."""
        at = np.asarray(positions, np.intp)
        if not len(at):
            return self
        matrix = self.matrix.copy()
        matrix[at] = matrix[:, at] = np.nan
        return replace(self, matrix=matrix)
