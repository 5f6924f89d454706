"""Maximum likelihood, and Firth's penalised likelihood, for any family."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.stream import SingleChunk
from oddsmith.core.threads import one_blas_thread
from oddsmith.design.design import Design
from oddsmith.design.model_frame import concatenate_rows
from oddsmith.design.prepare import PreparedData
from oddsmith.families.family import FIRTH_METHODS, Solution
from oddsmith.families.fit_notes import aliasing_sentence, tiny_level_warnings
from oddsmith.families.layout import ParameterLayout
from oddsmith.families.registry import family_of
from oddsmith.inference.covariance import Covariance
from oddsmith.inference.sandwich import covariance_of, few_clusters_warning, too_few_clusters
from oddsmith.inference.single_cluster import single_cluster_columns
from oddsmith.model.estimators.base import Estimator, fit_statistics
from oddsmith.model.fitted import Estimate
from oddsmith.model.intervals import (
    MULTISTART_WORK,
    pass_work,
    profile_intervals,
    recorded_objective,
)
from oddsmith.model.model import FittedModel
from oddsmith.optimize.modes import restart

_MANY_NUMBERS = 5
_MAX_MODES = 10
# Other modes are looked for up to `MULTISTART_WORK` a pass, or this much under complete separation.
_SEPARATED_WORK = 3e7
_MIN_RESTARTS, _MAX_RESTARTS = 14, 60
_RESTART_WORK = 1.2e7  # Restarts x the work of a pass.
_MORE_RESTARTS = 4  # Times as many, once a second mode has been seen.


@dataclass(frozen=True)
class MaximumLikelihood(Estimator):
    """`method` is one of `LIKELIHOOD_METHODS`.

    A parameter gets no standard error if it is aliased, or if a sandwich estimator would understate
    it: under separation, or where it depends on a single cluster.
    """

    method: str = "auto"
    resample: bool = False  # Its intervals are never shown, so it gets only the first restarts.

    def estimate(self, prepared: PreparedData, robust: bool) -> Estimate:
        family = family_of(prepared.design)
        solution = family.solve(prepared, self.method)
        estimate = self._from_solution(prepared, solution, robust)
        if not _may_have_modes(prepared, solution):
            return estimate
        local = prepared  # The search takes thousands of passes, over few rows.
        if not isinstance(prepared.rows, SingleChunk):
            local = replace(prepared, rows=SingleChunk(concatenate_rows(list(prepared.rows))))
        for climbs in range(_MAX_MODES):
            estimate, start = self._search(estimate, local, several=climbs > 0)
            if start is None:
                break
            try:
                solution = family.solve_firth(local, solution, start)
            except OddsmithError:  # No fit converges up there, so the lower mode stands.
                break
            estimate = self._from_solution(prepared, solution, robust)
        return estimate

    @one_blas_thread()
    def _search(
        self, estimate: Estimate, prepared: PreparedData, several: bool
    ) -> tuple[Estimate, Floats | None]:
        """Look for a point above Firth's estimate. `several` modes may be known to exist.

        Profiles range widely, and one that passed above the estimate would make nonsense of its
        tests. So they are part of the search, where they are quick or several modes are known.
        """
        objective, optimum = recorded_objective(estimate, prepared), estimate.optimum
        assert optimum is not None
        family = estimate.model.family
        most = _MAX_RESTARTS if family.fits_in_batches else _MIN_RESTARTS
        count = min(max(int(_RESTART_WORK / pass_work(prepared)), _MIN_RESTARTS), most)
        several |= restart(objective, optimum, count, seed=0)
        if self.resample:
            return estimate, objective.above(optimum)
        if several and objective.above(optimum) is None:
            restart(objective, optimum, count * _MORE_RESTARTS, seed=1)
        quick = family.fits_in_batches and objective.multistart
        if (several or quick) and objective.above(optimum) is None:
            profiled = profile_intervals(
                estimate, prepared, 0.95, all_terms=True, objective=objective
            )
            estimate = replace(estimate, visited=objective.points, profiled=profiled)
        return estimate, objective.above(optimum)

    def _from_solution(self, prepared: PreparedData, solution: Solution, robust: bool) -> Estimate:
        family = family_of(prepared.design)
        covariance, notes = covariance_of(
            family, prepared, solution.basis, solution.optimum, robust
        )
        return estimate_from_solution(prepared, solution, covariance, notes, self.method)


def _may_have_modes(prepared: PreparedData, solution: Solution) -> bool:
    complete = solution.separation is not None and solution.separation.complete
    return (
        solution.method in FIRTH_METHODS
        and pass_work(prepared) <= (_SEPARATED_WORK if complete else MULTISTART_WORK)
        and family_of(prepared.design).has_high_leverage(prepared, solution)
    )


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
    warnings += tiny_level_warnings(design)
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
