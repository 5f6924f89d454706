"""Maximum likelihood, and Firth's penalised likelihood, for any family."""

from dataclasses import dataclass

import numpy as np

from oddsmith.core.errors import join_words
from oddsmith.design.design import Design
from oddsmith.design.prepare import PreparedData
from oddsmith.families.family import Solution
from oddsmith.families.fit_notes import aliasing_sentence, tiny_level_warnings
from oddsmith.families.layout import ParameterLayout
from oddsmith.families.registry import family_of
from oddsmith.inference.covariance import Covariance
from oddsmith.inference.sandwich import covariance_of, few_clusters_warning, too_few_clusters
from oddsmith.inference.single_cluster import single_cluster_columns
from oddsmith.model.estimators.base import Estimator, fit_statistics
from oddsmith.model.fitted import Estimate
from oddsmith.model.model import FittedModel

_MANY_NUMBERS = 5


@dataclass(frozen=True)
class MaximumLikelihood(Estimator):
    """`method` is one of `LIKELIHOOD_METHODS`.

    A parameter gets no standard error if it is aliased, or if a sandwich estimator would understate
    it: under separation, or where it depends on a single cluster.
    """

    method: str = "auto"

    def estimate(self, prepared: PreparedData, robust: bool) -> Estimate:
        family = family_of(prepared.design)
        solution = family.solve(prepared, self.method)
        covariance, notes = covariance_of(
            family, prepared, solution.basis, solution.optimum, robust
        )
        return estimate_from_solution(prepared, solution, covariance, notes, self.method)


def estimate_from_solution(
    prepared: PreparedData,
    solution: Solution,
    covariance: Covariance,
    notes: tuple[str, ...],
    requested_method: str,
) -> Estimate:
    """The model, with its warnings, and without the standard errors that would mislead."""
    design, family = prepared.design, family_of(prepared.design)
    basis, estimates, layout = solution.basis, solution.estimates, family.layout(design)
    names, column_aliases = layout.names, family.column_basis(basis).aliases
    warnings, withheld, separated = [], list[int](), tuple[int, ...]()
    if solution.separation is not None:
        separated = solution.separation.columns
        warnings.append(
            f"{family.separation_sentence(design, solution.separation)} These are Firth's "
            "estimates, which are finite."
        )
        if _has_many_numbers(design, separated):
            warnings[0] += (
                " With so many numbers, predictions for new rows will be overconfident. To "
                "predict, use method=om.Ridge()."
            )
        if covariance.sandwich:
            withheld += separated
            warnings[0] += (
                " Sandwich errors would invent significance for those terms, so they have no "
                "error, interval or p-value."
            )
    matched = design.plan.special.matched is not None
    clustered = covariance.clusters or (matched and covariance.sandwich)
    if too_few_clusters(covariance):
        warnings.append(few_clusters_warning(design.plan, covariance))
    elif clustered and (dependent := _resting_on_one_cluster(prepared, layout, covariance)):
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
        requested_method=requested_method,
        **solution.statistics,
    )
    model = FittedModel(
        design,
        estimates,
        column_aliases,
        covariance.without_std_errors(withheld),
        statistics,
        warnings=tuple(warnings),
        notes=notes,
        random_effects=solution.random_effects,
    )
    return Estimate(model, basis, solution.optimum)


def _resting_on_one_cluster(
    prepared: PreparedData, layout: ParameterLayout, covariance: Covariance
) -> list[int]:
    found_by_jackknife = np.flatnonzero(np.isnan(covariance.std_errors)).tolist()
    return sorted({*layout.of_columns(single_cluster_columns(prepared)), *found_by_jackknife})


def _has_many_numbers(design: Design, separated: tuple[int, ...]) -> bool:
    """Whether the separation is the work of many continuous terms, and not of an empty cell."""
    layout = family_of(design).layout(design)
    columns = {layout.parameters[at].column for at in separated}
    continuous = (
        x for x in design.terms if not all(design.factors[at].discrete for at in x.factors)
    )
    many = sum(not columns.isdisjoint(term.columns) for term in continuous) >= _MANY_NUMBERS
    return many and design.plan.special.matched is None
