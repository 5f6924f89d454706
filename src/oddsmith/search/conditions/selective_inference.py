"""Intervals, p-values and shrunken estimates that allow for the search."""

from collections.abc import Iterable, Sequence
from math import erfc, inf, sqrt

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.design.prepare import PreparedData
from oddsmith.inference.wald import Intervals
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.intervals import fits_per_batch, objective_of, wald_coefficient_intervals
from oddsmith.model.model import FittedModel
from oddsmith.model.search_record import FoundCondition, Multiplicity, Profile, SearchRecord
from oddsmith.optimize import profile
from oddsmith.optimize.modes import RecordedObjective
from oddsmith.search.conditions.max_statistic import (
    THRESHOLD_OPTIMISM,
    selection_adjusted_p,
    simultaneous_critical_value,
)

SAVED_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99, 0.999, 0.999_99)
_MAX_PROFILED_CELLS = 200_000  # Past this, and unless separated, Wald intervals are as good.
_MAX_SEPARATED = 10
# Set by simulation: `benchmarks.search_honesty` has the cases with few effective events.
_WIDENING, _MAX_WIDENING = 8, 3


def profiles_by_default(fit: Fit) -> bool:
    statistics = fit.model.statistics
    small = fit.n_rows * fit.model.design.n_columns <= _MAX_PROFILED_CELLS
    return not fit.model.covariance.sandwich and (small or bool(statistics.separation))


def condition_profiles(
    found: Estimate, prepared: PreparedData, levels: Sequence[float]
) -> tuple[Profile, ...]:
    """Profile intervals at increasing `levels`, for found conditions and separated terms.

    A coefficient whose bounds cannot be found is left out, and so gets a Wald interval.
    """
    model, basis, optimum = found.model, found.basis, found.optimum
    assert basis is not None and optimum is not None
    separated = [name for name in model.statistics.separation if model.design.column_index[name]]
    multiplicities = dict.fromkeys(separated[:_MAX_SEPARATED], Multiplicity()) | _multiplicities(
        model
    )
    if not multiplicities:
        return ()
    objective = objective_of(found, prepared)
    batch_size = max(fits_per_batch(prepared) // 2, 1)
    contrasts = basis.contrasts(
        np.array([model.design.column_index[name] for name in multiplicities])
    )
    z = np.array(
        [
            [simultaneous_critical_value(multiplicity, level) for level in levels]
            for multiplicity in multiplicities.values()
        ]
    )
    chi2, bounds = np.empty(len(z)), np.empty((2, *z.shape))
    for some in (slice(at, at + batch_size) for at in range(0, len(z), batch_size)):
        own = contrasts[some]
        chi2[some] = profile.lr_statistic(objective, optimum, own[:, np.newaxis])
        for level, own_z in enumerate(z[some].T):
            # Each level starts from the same points, so a saved model repeats the fit's interval.
            afresh = objective.copy() if isinstance(objective, RecordedObjective) else objective
            bounds[:, some, level] = profile.profile_bounds(afresh, optimum, own, own_z)
    known = np.logical_and.accumulate(np.isfinite(bounds.sum(axis=0) + chi2[:, np.newaxis]), axis=1)
    return tuple(
        Profile(name, chi2.item(at), *(tuple(x[at, known[at]].tolist()) for x in (z, *bounds)))
        for at, name in enumerate(multiplicities)
        if known[at, 0]
    )


def post_selection_intervals(
    model: FittedModel, level: float, profiled: Iterable[Profile] = ()
) -> Intervals:
    """Simultaneous intervals and adjusted p-values: by profile likelihood if given, else Wald."""
    intervals, multiplicities = wald_coefficient_intervals(model, level), _multiplicities(model)
    by_name = {each.name: each for each in profiled}
    for name in multiplicities | by_name:
        at, multiplicity = model.design.column_index[name], multiplicities.get(name, Multiplicity())
        value, std_error, z = (
            model.coefficients[at],
            _std_error(model, name),
            simultaneous_critical_value(multiplicity, level),
        )
        if known := by_name.get(name):
            # Between the levels that were worked out, the width for each unit of z is interpolated.
            intervals.lower[at], intervals.upper[at] = (
                value + z * np.interp(z, known.z, (np.array(bounds) - value) / known.z)
                for bounds in (known.lower, known.upper)
            )
            intervals.p[at] = selection_adjusted_p(multiplicity, sqrt(max(known.chi2, 0)))
        elif std_error > 0:
            df = np.broadcast_to(model.covariance.df_of(), len(model.layout))[at]
            margin = _same_tail(z, inf, df) * std_error
            intervals.lower[at], intervals.upper[at] = value - margin, value + margin
            statistic = _same_tail(value / std_error, df, inf)
            intervals.p[at] = selection_adjusted_p(multiplicity, statistic)
    notes = _notes(model, multiplicities, by_name)
    return Intervals("search", level, intervals.lower, intervals.upper, intervals.p, notes)


def _same_tail(statistic: float, df: float, other_df: float) -> float:
    """The t statistic on `other_df` that has the same p-value."""
    if df == other_df:
        return statistic
    from scipy.special import stdtr, stdtrit

    return float(-stdtrit(other_df, max(stdtr(df, -abs(statistic)), 1e-300)))


def _std_error(model: FittedModel, name: str) -> float:
    """A coefficient's standard error. Under weights, a found condition's is widened.

    A sandwich variance that rests on few effective events is often far too small. Its degrees of
    freedom are Satterthwaite's, with the variance shared among the condition's four cells as it
    would be without weights. The widening is capped, or no nearly perfect split could be found.
    """
    design = model.design
    std_error = float(model.std_errors[design.column_index[name]])
    if (
        design.plan.special.weights is None
        or name not in _multiplicities(model)
        or not std_error > 0
    ):
        return std_error
    factor = next(each for each in design.factors if each.name == name)
    cells = np.append(factor.events, np.subtract(factor.n, factor.events))
    shares = 1 / np.maximum(cells, 0.5)
    shares /= shares.sum()
    df = 1 / (std_error**2 * float(np.sum(shares**3)))
    return std_error * sqrt(min(1 + _WIDENING / df, _MAX_WIDENING))


def shrunken_coefficients(model: FittedModel) -> Floats:
    """Each found condition's log odds ratio, corrected for selection bias."""
    values = []
    for each in conditions_of(model):
        at = model.design.column_index[each.name]
        value, chi2 = model.coefficients[at], each.chi2
        if model.covariance.sandwich and model.std_errors[at] > 0:
            chi2 = (value / _std_error(model, each.name)) ** 2
        corrected_chi2 = chi2 - (0 if each.threshold is None else THRESHOLD_OPTIMISM)
        share = (
            _shrinkage_factor(sqrt(chi2), simultaneous_critical_value(each.multiplicity, 0.95))
            if corrected_chi2 > 0
            else 0
        )
        values.append(value * share * sqrt(corrected_chi2 / chi2) if share else 0.0)
    return np.array(values)


def _shrinkage_factor(z: float, critical: float) -> float:
    """The mean of the conditional likelihood of E[z] given |z| > `critical`, divided by z.

    See Ghosh, Zou and Wright (2008). A z below the critical value is treated as equal to it.
    """
    critical = min(critical, z)
    if z > critical + 8:
        return 1.0
    sizes = np.linspace(-z - 8, z + 8, 301)
    tails = np.array([erfc((critical - size) / sqrt(2)) for size in sizes.tolist()])
    logs = -((z - sizes) ** 2) / 2 - np.log(tails + tails[::-1] + 1e-320)
    return float(np.average(sizes, weights=np.exp(logs - logs.max()))) / z


def conditions_of(model: FittedModel) -> tuple[FoundCondition, ...]:
    return model.origin_as(SearchRecord).conditions


def _multiplicities(model: FittedModel) -> dict[str, Multiplicity]:
    return {each.name: each.multiplicity for each in conditions_of(model)}


def _notes(
    model: FittedModel, found: dict[str, Multiplicity], profiled: dict[str, Profile]
) -> tuple[str, ...]:
    sandwich = " with sandwich errors" if model.covariance.sandwich else ""
    if not found:
        others = ", or profile where separated" if profiled else ""
        return (f"Wald intervals and p-values{sandwich}{others}.",)
    if profiled.keys() >= found.keys():
        kind = "profile likelihood" if model.method == "ml" else "penalised profile likelihood"
    else:
        kind = "profile likelihood or Wald" if profiled else f"Wald{sandwich}"
    if model.design.plan.special.weights is not None:
        kind += ", widened where effective events are few"
    bound = "Bonferroni's bound" if sandwich else "Miller-Siegmund"
    return (
        f"The found conditions' intervals and p-values ({kind}) allow for the search: they come "
        f"from the maximal statistic over every condition searched ({bound}, with Sidak's rule "
        "across columns), so the intervals are simultaneous. Those of other terms are ordinary, "
        "and take the conditions as given.",
    )
