"""Intervals, p-values and shrunken estimates that allow for the search."""

from collections.abc import Iterable, Sequence
from math import erfc, sqrt

import numpy as np

from oddsmith.core.batch import Floats
from oddsmith.design.prepare import PreparedData
from oddsmith.inference.wald import Intervals
from oddsmith.model.fitted import Estimate, Fit
from oddsmith.model.intervals import fits_per_batch, objective_of, wald_coefficient_intervals
from oddsmith.model.model import FittedModel
from oddsmith.model.search_record import FoundCondition, Multiplicity, Profile, SearchRecord
from oddsmith.optimize import profile
from oddsmith.search.conditions.max_statistic import (
    THRESHOLD_OPTIMISM,
    selection_adjusted_p,
    simultaneous_critical_value,
)

SAVED_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99, 0.999, 0.999_99)
_MAX_PROFILED_CELLS = 200_000  # Past this, and unless separated, Wald's limits are as good.
_MAX_SEPARATED = 10
# Set by simulation: `benchmarks.search_honesty` has the cases with few effective events.
_WIDENING, _MAX_WIDENING = 8, 3


def profiles_by_default(fit: Fit) -> bool:
    evidence = fit.model.statistics
    small = fit.size * fit.model.design.n_columns <= _MAX_PROFILED_CELLS
    return not fit.model.covariance.sandwich and (small or bool(evidence.separation))


def condition_profiles(
    found: Estimate, prepared: PreparedData, levels: Sequence[float]
) -> tuple[Profile, ...]:
    """Of each found condition, and of other terms that are separated, for these rising levels.

    A coefficient whose limits cannot be found is left out, and so gets Wald's.
    """
    model, basis, peak = found.model, found.basis, found.optimum
    assert basis is not None and peak is not None
    separated = [name for name in model.statistics.separation if model.design.column_index[name]]
    families = dict.fromkeys(separated[:_MAX_SEPARATED], Multiplicity()) | _multiplicities(model)
    if not families:
        return ()
    objective, several_peaks = objective_of(found, prepared)
    at_once = max(fits_per_batch(prepared) // 2, 1)
    contrasts = basis.contrasts(np.array([model.design.column_index[name] for name in families]))
    z = np.array(
        [
            [simultaneous_critical_value(family, level) for level in levels]
            for family in families.values()
        ]
    )
    chi2, ends = np.empty(len(z)), np.empty((2, *z.shape))
    for some in (slice(at, at + at_once) for at in range(0, len(z), at_once)):
        own = contrasts[some]
        chi2[some] = profile.lr_statistic(objective, peak, own[:, np.newaxis], several_peaks)
        for level, own_z in enumerate(z[some].T):
            ends[:, some, level] = profile.profile_bounds(
                objective, peak, own, own_z, several_peaks
            )
    known = np.logical_and.accumulate(np.isfinite(ends.sum(axis=0) + chi2[:, np.newaxis]), axis=1)
    return tuple(
        Profile(name, chi2.item(at), *(tuple(x[at, known[at]].tolist()) for x in (z, *ends)))
        for at, name in enumerate(families)
        if known[at, 0]
    )


def post_selection_intervals(
    model: FittedModel, level: float, profiled: Iterable[Profile] = ()
) -> Intervals:
    """From the `profiled` likelihood of the coefficients that have one, and else Wald's."""
    plain, families = wald_coefficient_intervals(model, level), _multiplicities(model)
    by_name = {each.name: each for each in profiled}
    for name in families | by_name:
        at, family = model.design.column_index[name], families.get(name, Multiplicity())
        value, error, z = (
            model.coefficients[at],
            _std_error(model, name),
            simultaneous_critical_value(family, level),
        )
        if known := by_name.get(name):
            # Between the levels that were worked out, the width for each unit of z is interpolated.
            plain.lower[at], plain.upper[at] = (
                value + z * np.interp(z, known.z, (np.array(ends) - value) / known.z)
                for ends in (known.lower, known.upper)
            )
            plain.p[at] = selection_adjusted_p(family, sqrt(max(known.chi2, 0)))
        elif error > 0:
            plain.lower[at], plain.upper[at] = value - z * error, value + z * error
            plain.p[at] = selection_adjusted_p(family, value / error)
    notes = _notes(model, families, by_name)
    return Intervals("search", level, plain.lower, plain.upper, plain.p, notes)


def _std_error(model: FittedModel, name: str) -> float:
    """A coefficient's standard error. Under weights, a found condition's is widened.

    A sandwich variance that rests on few effective events is often far too small. Its degrees of
    freedom are Satterthwaite's, with the variance shared among the condition's four cells as it
    would be without weights. The widening is capped, or no nearly perfect split could be found.
    """
    design = model.design
    error = float(model.std_errors[design.column_index[name]])
    if design.plan.special.weights is None or name not in _multiplicities(model) or not error > 0:
        return error
    factor = next(each for each in design.factors if each.name == name)
    cells = np.append(factor.events, np.subtract(factor.n, factor.events))
    shares = 1 / np.maximum(cells, 0.5)
    shares /= shares.sum()
    freedom = 1 / (error**2 * float(np.sum(shares**3)))
    return error * sqrt(min(1 + _WIDENING / freedom, _MAX_WIDENING))


def shrunken_coefficients(model: FittedModel) -> Floats:
    """Each found condition's log odds, less what the choice of it tends to add."""
    values = []
    for each in conditions_of(model):
        at = model.design.column_index[each.name]
        value, chi2 = model.coefficients[at], each.chi2
        if model.covariance.sandwich and model.std_errors[at] > 0:
            chi2 = (value / _std_error(model, each.name)) ** 2
        real = chi2 - (0 if each.threshold is None else THRESHOLD_OPTIMISM)
        share = (
            _shrinkage_factor(sqrt(chi2), simultaneous_critical_value(each.family, 0.95))
            if real > 0
            else 0
        )
        values.append(value * share * sqrt(real / chi2) if share else 0.0)
    return np.array(values)


def _shrinkage_factor(z: float, hurdle: float) -> float:
    """The mean of the likelihood of z's true size, given that it passed the hurdle; over z.

    See Ghosh, Zou and Wright (2008). One that did not pass counts as having only just passed.
    """
    hurdle = min(hurdle, z)
    if z > hurdle + 8:
        return 1.0
    sizes = np.linspace(-z - 8, z + 8, 301)
    halves = np.array([erfc((hurdle - size) / sqrt(2)) for size in sizes.tolist()])
    logs = -((z - sizes) ** 2) / 2 - np.log(halves + halves[::-1] + 1e-320)
    return float(np.average(sizes, weights=np.exp(logs - logs.max()))) / z


def conditions_of(model: FittedModel) -> tuple[FoundCondition, ...]:
    return model.origin_as(SearchRecord).conditions


def _multiplicities(model: FittedModel) -> dict[str, Multiplicity]:
    return {each.name: each.family for each in conditions_of(model)}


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
