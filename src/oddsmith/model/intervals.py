"""Intervals and p-values for the coefficients: Wald's, or from the profile likelihood."""

from dataclasses import replace

import numpy as np

from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.progress import track
from oddsmith.core.stream import SingleChunk
from oddsmith.design.prepare import PreparedData
from oddsmith.families.family import FIRTH_METHODS
from oddsmith.families.layout import ParameterRole
from oddsmith.families.registry import family_of
from oddsmith.inference.wald import Intervals, wald_intervals
from oddsmith.model.between_groups import lr_cutoffs, lr_p, with_between_df
from oddsmith.model.fitted import Estimate
from oddsmith.model.model import FittedModel
from oddsmith.model.search_record import SearchRecord
from oddsmith.optimize import profile
from oddsmith.optimize.modes import Points, RecordedObjective
from oddsmith.optimize.newton import Objective

# Work is counted in arithmetic operations.
_DEFAULT_WORK = 1e11  # What the default intervals may take: some seconds.
MULTISTART_WORK = 2e6  # Up to this much a pass, Firth's profiles are checked from several starts.
_PASSES_PER_INTERVAL, _MIN_PROFILED = 20, 3
_FITS_IN_A_PASS = 24
_MAX_ROW_CELLS, _MAX_INFORMATION_CELLS = 130_000, 1e7  # Fits x rows; fits x columns^2.


def wald_coefficient_intervals(model: FittedModel, level: float) -> Intervals:
    wald = wald_intervals(model.coefficients, model.std_errors, model.covariance.df_of(), level)
    return with_between_df(model, wald, model.coefficients)


def default_interval(model: FittedModel) -> str:
    firth = model.method in FIRTH_METHODS and not model.covariance.sandwich
    return "profile" if firth else "wald"


def check_likelihood_valid(model: FittedModel, wanted: str) -> None:
    """Refuse profile intervals or likelihood-ratio tests for a model in which they are invalid."""
    if model.covariance.sandwich:
        raise OddsmithError(
            f"{wanted} rest on the likelihood, which is not valid with weights, robust or cluster "
            "errors. Use the Wald ones, which are the default there."
        )
    if model.method not in ("ml", *FIRTH_METHODS) or isinstance(model.origin, SearchRecord):
        raise OddsmithError(
            f"{wanted} are not valid for this model. They need a fit by maximum likelihood or "
            "Firth's method, of terms that were not chosen from the data."
        )


def objective_of(estimate: Estimate, prepared: PreparedData) -> Objective:
    """What the fit maximised."""
    assert estimate.basis is not None
    if estimate.model.method in FIRTH_METHODS:
        return recorded_objective(estimate, prepared)
    return estimate.model.family.objective(prepared, estimate.basis, False)


def recorded_objective(estimate: Estimate, prepared: PreparedData) -> RecordedObjective:
    """Firth's penalised likelihood, with the points of it that the fit found."""
    basis, optimum = estimate.basis, estimate.optimum
    assert basis is not None and optimum is not None
    return RecordedObjective(
        estimate.model.family.objective(prepared, basis, True),
        pass_work(prepared) <= MULTISTART_WORK,
        estimate.visited or Points(optimum.coefficients, optimum.value),
    )


def profile_intervals(
    estimate: Estimate,
    prepared: PreparedData,
    level: float,
    *,
    all_terms: bool,
    objective: Objective | None = None,
) -> Intervals:
    """Unless `all_terms`, a large model profiles only its least precise separated terms."""
    model, basis, optimum = estimate.model, estimate.basis, estimate.optimum
    assert basis is not None and optimum is not None
    if estimate.profiled is not None and estimate.profiled.level == level:
        return estimate.profiled
    intervals = wald_coefficient_intervals(model, level)
    columns, notes = basis.kept[basis.kept < model.layout.n_coefficients], []
    if model.method == "flic":  # It refits the intercepts, so they leave the profile's maximum.
        columns = np.intersect1d(columns, model.layout.where(role=ParameterRole.SLOPE))
        notes = [
            "The intercept's interval is Wald's."
            if len(basis.kept) - len(columns) == 1
            else "Intercepts and thresholds have Wald intervals."
        ]
    affordable = max(
        int(_DEFAULT_WORK / (_PASSES_PER_INTERVAL * pass_work(prepared))), _MIN_PROFILED
    )
    if not all_terms and len(columns) > affordable:
        separated = [at for at in columns if model.layout.names[at] in model.statistics.separation]
        columns = np.array(
            sorted(separated, key=lambda at: -model.std_errors[at])[:affordable], np.intp
        )
        names = join_words(model.layout.names[at] for at in columns) or "none"
        notes = [
            f"The model is large, so the intervals are Wald's, except for these: {names}. "
            "interval='profile' profiles every term, slowly."
        ]
    objective = objective or objective_of(estimate, prepared)
    batch_size = max(fits_per_batch(prepared) // 2, 1)
    starts = range(0, len(columns), batch_size)
    for start in track(starts, "Profiling the likelihood", len(starts)):
        batch = columns[start : start + batch_size]
        intervals.lower[batch], intervals.upper[batch], chi2 = profile.profile_contrasts(
            objective, optimum, basis.contrasts(batch), lr_cutoffs(model, level)[batch]
        )
        intervals.p[batch] = [lr_p(model, at, x, 1) for at, x in zip(batch, chi2, strict=True)]
    if len(lost := columns[np.isnan(intervals.lower + intervals.upper)[columns]]):
        notes.append(
            f"No limit was found for {join_words(model.layout.names[at] for at in lost)} on one "
            "side or both: the likelihood is too flat there. Treat such a side as unbounded."
        )
    if isinstance(objective, RecordedObjective) and objective.above(optimum) is not None:
        notes.append(
            "Firth's likelihood has several maxima here, and the profiles found a higher one than "
            "the fit did. Do not rely on these estimates: fit fewer terms, or use om.Ridge()."
        )
    return replace(intervals, kind="profile", notes=tuple(notes))


def fits_per_batch(prepared: PreparedData) -> int:
    """How many fits to run as one batch, so that their rows and information matrices stay small."""
    family = family_of(prepared.design)
    size = len(family.layout(prepared.design))
    # A pass over a stream is slow and holds only one block at a time, so more fits can share it.
    in_memory = isinstance(family.blocks(prepared), SingleChunk)
    by_rows = _MAX_ROW_CELLS / prepared.n_rows if in_memory else _FITS_IN_A_PASS
    return max(int(min(by_rows, _MAX_INFORMATION_CELLS / size**2)), 1)


def pass_work(prepared: PreparedData) -> float:
    design = prepared.design
    columns = min(prepared.builder.n_dense_columns + 8 * len(design.terms), design.n_columns)
    equations = 1 if design.response is None else design.response.n_levels - 1
    size = len(family_of(design).layout(design))
    return float(prepared.n_rows * (columns**2 + 50) * equations**2 + size**3)
