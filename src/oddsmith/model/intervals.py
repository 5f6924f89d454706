"""Intervals and p-values for the coefficients: Wald's, or from the profile likelihood."""

from dataclasses import replace

import numpy as np

from oddsmith.core.batch import Array
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.progress import track
from oddsmith.core.stream import SingleChunk
from oddsmith.design.prepare import PreparedData
from oddsmith.families.family import FIRTH_METHODS
from oddsmith.inference.distributions import critical_value, two_sided_p
from oddsmith.inference.wald import Intervals, wald_intervals
from oddsmith.model.fitted import Estimate
from oddsmith.model.model import FittedModel
from oddsmith.model.search_record import SearchRecord
from oddsmith.optimize import profile
from oddsmith.optimize.newton import Objective

_DEFAULT_WORK = 1e11  # Arithmetic that the default intervals may take: some seconds.
_FITS_IN_A_PASS = 24
_SMALL_WORK = 2e6  # Up to here, other peaks of Firth's likelihood are looked for.


def wald_coefficient_intervals(model: FittedModel, level: float) -> Intervals:
    return wald_intervals(model.coefficients, model.std_errors, model.covariance.df, level)


def default_interval(model: FittedModel) -> str:
    firth = model.method in FIRTH_METHODS and not model.covariance.sandwich
    return "profile" if firth else "wald"


def check_likelihood_valid(model: FittedModel, wanted: str) -> None:
    """Refuse what rests on the likelihood where the likelihood does not describe the errors."""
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


def objective_of(found: Estimate, prepared: PreparedData) -> tuple[Objective, bool]:
    """What the fit maximised, and whether to look for several peaks in it."""
    assert found.basis is not None
    firth = found.model.method in FIRTH_METHODS
    objective = found.model.family.objective(prepared, found.basis, firth)
    return objective, firth and _pass_work(prepared) <= _SMALL_WORK


def profile_intervals(
    found: Estimate, prepared: PreparedData, level: float, *, all_terms: bool
) -> Intervals:
    """Unless `all_terms`, a large model profiles only those whose Wald limits are most in doubt."""
    model, basis, peak = found.model, found.basis, found.optimum
    assert basis is not None and peak is not None
    limits = wald_coefficient_intervals(model, level)
    columns: Array = basis.kept[1:] if model.method == "flic" else basis.kept
    notes = ["The intercept's interval is Wald's."] if model.method == "flic" else []
    affordable = max(int(_DEFAULT_WORK / (20 * _pass_work(prepared))), 3)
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
    objective, several_peaks = objective_of(found, prepared)
    at_once = max(fits_per_batch(prepared) // 2, 1)
    starts = range(0, len(columns), at_once)
    for start in track(starts, "Profiling the likelihood", len(starts)):
        some = columns[start : start + at_once]
        contrasts = basis.contrasts(some)
        found_limits = profile.profile_bounds(
            objective, peak, contrasts, critical_value(level), several_peaks
        )
        limits.lower[some], limits.upper[some] = found_limits
        chi2 = profile.lr_statistic(objective, peak, contrasts[:, np.newaxis], several_peaks)
        limits.p[some] = two_sided_p(np.sqrt(chi2))
    return replace(limits, kind="profile", notes=tuple(notes))


def fits_per_batch(prepared: PreparedData) -> int:
    """How many fits to run as one batch, so that their rows and curvatures stay small."""
    # Rows that come in blocks are dear to pass over, and only a block of them is held at a time.
    by_rows = (
        130_000 / prepared.n_rows if isinstance(prepared.blocks, SingleChunk) else _FITS_IN_A_PASS
    )
    return max(int(min(by_rows, 1e7 / prepared.design.n_columns**2)), 1)


def _pass_work(prepared: PreparedData) -> float:
    design = prepared.design
    columns = min(prepared.builder.n_dense_columns + 8 * len(design.terms), design.n_columns)
    return float(prepared.n_rows * (columns**2 + 50) + design.n_columns**3)
