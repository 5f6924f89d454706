"""Maximum likelihood, and Firth's penalised likelihood, for any family."""

from dataclasses import dataclass

import numpy as np

from oddsmith.core.errors import join_words
from oddsmith.design.prepare import PreparedData
from oddsmith.families.fit_notes import aliasing_sentence, tiny_level_warnings
from oddsmith.families.registry import family_of
from oddsmith.inference.sandwich import covariance_of
from oddsmith.inference.single_cluster import single_cluster_columns
from oddsmith.model.estimators.base import Estimator, fit_statistics
from oddsmith.model.fitted import Estimate
from oddsmith.model.model import FittedModel


@dataclass(frozen=True)
class MaximumLikelihood(Estimator):
    """`method` is one of `LIKELIHOOD_METHODS`.

    A parameter gets no standard error if it is aliased, or if a sandwich estimator would understate
    it: under separation, or where it depends on a single cluster.
    """

    method: str = "auto"

    def estimate(self, prepared: PreparedData, robust: bool) -> Estimate:
        design, family = prepared.design, family_of(prepared.design)
        solution, layout = family.solve(prepared, self.method), family.layout(design)
        basis, estimates, names = solution.basis, solution.estimates, layout.names
        column_aliases = family.column_basis(basis).aliases
        covariance, notes = covariance_of(family, prepared, basis, solution.optimum, robust)
        warnings, withheld, separated = [], list[int](), tuple[int, ...]()
        if solution.separation is not None:
            separated = solution.separation.columns
            warnings.append(
                f"{family.separation_sentence(design, solution.separation)} These are Firth's "
                "estimates, which are finite."
            )
            if covariance.sandwich:
                withheld += separated
                warnings[0] += (
                    " Sandwich errors would invent significance for those terms, so they have no "
                    "error, interval or p-value."
                )
        matched = design.plan.special.matched is not None
        clustered = covariance.clusters or (matched and covariance.sandwich)
        if clustered and (columns := single_cluster_columns(prepared)):
            dependent = layout.of_columns(columns)
            withheld += dependent
            warnings.append(
                f"No error, interval or p-value for {join_words(names[at] for at in dependent)}: "
                f"they rest on a level that {'varies' if matched else 'occurs'} in only one "
                f"{'cluster, and cluster' if covariance.clusters else 'set, and robust'} errors "
                "would invent significance there."
            )
        warnings += solution.warnings + tiny_level_warnings(design)
        if len(aliased := basis.aliases.columns):
            estimates[aliased] = np.nan
            withheld += aliased.tolist()
            carried = (
                "the matching already adjusts for it"
                if matched and np.count_nonzero(column_aliases.null_vectors) == len(aliased)
                else "those that it repeats carry its effect too"
            )
            warnings.append(
                f"{aliasing_sentence(design, column_aliases)} An aliased term has no coefficient, "
                f"and {carried}."
            )
        statistics = fit_statistics(
            prepared,
            solution.method,
            solution.loglik,
            len(basis.kept),
            separation=tuple(names[at] for at in separated),
            asked=self.method,
            **solution.statistics,
        )
        model = FittedModel(
            design,
            estimates,
            column_aliases,
            covariance.withheld(withheld),
            statistics,
            warnings=tuple(warnings),
            notes=notes,
        )
        return Estimate(model, basis, solution.optimum)
