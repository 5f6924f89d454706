"""Estimators: from prepared rows to a model. Maximum likelihood and Firth's method are here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith.core.errors import join_words
from oddsmith.design.prepare import PreparedData
from oddsmith.families.fit_notes import aliasing_sentence, separation_sentence
from oddsmith.families.registry import family_of
from oddsmith.inference.sandwich import covariance_of
from oddsmith.inference.single_cluster import single_cluster_columns
from oddsmith.model.fitted import Estimate
from oddsmith.model.model import FitStatistics, FittedModel


class Estimator(ABC):
    """A way of fitting a family to rows."""

    @abstractmethod
    def estimate(self, prepared: PreparedData, robust: bool) -> Estimate:
        """`robust` asks for sandwich errors, which weights and clusters get anyway."""


@dataclass(frozen=True)
class MaximumLikelihood(Estimator):
    """`method` is one of `LIKELIHOOD_METHODS`."""

    method: str = "auto"

    def estimate(self, prepared: PreparedData, robust: bool) -> Estimate:
        design, family = prepared.design, family_of(prepared.design)
        solution, names = family.solve(prepared, self.method), family.layout(design).names
        basis, estimates = solution.basis, solution.estimates
        covariance, notes = covariance_of(family, prepared, basis, solution.optimum, robust)
        warnings, withheld, separated = [], list[int](), tuple[int, ...]()
        if solution.separation is not None:
            separated = solution.separation.columns
            warnings.append(
                f"{separation_sentence(design, solution.separation)} These are Firth's estimates, "
                "which are finite."
            )
            if covariance.sandwich:
                withheld += separated
                warnings[0] += (
                    " Sandwich errors would invent significance for those terms, so they have no "
                    "error, interval or p-value."
                )
        if covariance.clusters and (confined := single_cluster_columns(prepared)):
            withheld += confined
            warnings.append(
                f"No error, interval or p-value for {join_words(names[at] for at in confined)}: "
                "they rest on a level that occurs in only one cluster, and cluster errors would "
                "invent significance there."
            )
        if len(aliased := basis.aliases.columns):
            estimates[aliased] = np.nan
            withheld += aliased.tolist()
            warnings.append(
                f"{aliasing_sentence(design, basis.aliases)} An aliased term has no coefficient, "
                "and those that it repeats carry its effect too."
            )
        evidence = fit_statistics(
            prepared,
            solution.method,
            solution.loglik,
            len(basis.kept),
            separation=tuple(names[at] for at in separated),
            asked=self.method,
        )
        model = FittedModel(
            design,
            estimates,
            basis.aliases,
            covariance.withheld(withheld),
            evidence,
            warnings=tuple(warnings),
            notes=notes,
        )
        return Estimate(model, basis, solution.optimum)


def fit_statistics(
    prepared: PreparedData, method: str, loglik: float, parameters: int, **more: Any
) -> FitStatistics:
    """`loglik` is the solvers' own, without the binomial coefficients."""
    tally = prepared.tally
    return FitStatistics(
        method,
        loglik + tally.constant,
        tally.n,
        tally.events,
        tally.rows - tally.dropped,
        tally.dropped,
        parameters,
        **more,
    )
