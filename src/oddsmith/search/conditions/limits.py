"""Intervals, p-values and shrunken estimates that allow for the search."""

from collections.abc import Iterable, Sequence
from math import erfc, sqrt

import numpy as np

from oddsmith.batch import Floats
from oddsmith.design.prepare import Prepared
from oddsmith.inference.wald import Limits
from oddsmith.model.fit import Estimate, Fit
from oddsmith.model.limits import fits_at_once, objective_of, wald_limits
from oddsmith.model.model import Model
from oddsmith.model.searched import Family, Found, Profile, Searched
from oddsmith.search.conditions.maximal import PLACE_OPTIMISM, critical, search_p
from oddsmith.solvers import profile

SAVED_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99, 0.999, 0.999_99)
_MOST_PROFILED_CELLS = 200_000  # Past this, and unless separated, Wald's limits are as good.
_MOST_SEPARATED = 10
# Set by simulation: `benchmarks.search_honesty` has the cases with few effective events.
_WIDENING, _MOST_WIDENING = 8, 3


def profiles_by_default(fit: Fit) -> bool:
    evidence = fit.model.evidence
    small = fit.size * fit.model.design.width <= _MOST_PROFILED_CELLS
    return not fit.model.covariance.sandwich and (small or bool(evidence.separation))


def profiles(found: Estimate, prepared: Prepared, levels: Sequence[float]) -> tuple[Profile, ...]:
    """Of each found condition, and of other terms that are separated, for these rising levels.

    A coefficient whose limits cannot be found is left out, and so gets Wald's.
    """
    model, basis, peak = found.model, found.basis, found.peak
    assert basis is not None and peak is not None
    separated = [name for name in model.evidence.separation if model.design.columns[name]]
    families = dict.fromkeys(separated[:_MOST_SEPARATED], Family()) | _families(model)
    if not families:
        return ()
    objective, several_peaks = objective_of(found, prepared)
    at_once = max(fits_at_once(prepared) // 2, 1)
    contrasts = basis.contrasts(np.array([model.design.columns[name] for name in families]))
    z = np.array([[critical(family, level) for level in levels] for family in families.values()])
    chi2, ends = np.empty(len(z)), np.empty((2, *z.shape))
    for some in (slice(at, at + at_once) for at in range(0, len(z), at_once)):
        own = contrasts[some]
        chi2[some] = profile.fall_at_zero(objective, peak, own[:, np.newaxis], several_peaks)
        for level, own_z in enumerate(z[some].T):
            ends[:, some, level] = profile.limits(objective, peak, own, own_z, several_peaks)
    known = np.logical_and.accumulate(np.isfinite(ends.sum(axis=0) + chi2[:, np.newaxis]), axis=1)
    return tuple(
        Profile(name, chi2.item(at), *(tuple(x[at, known[at]].tolist()) for x in (z, *ends)))
        for at, name in enumerate(families)
        if known[at, 0]
    )


def search_limits(model: Model, level: float, profiled: Iterable[Profile] = ()) -> Limits:
    """From the `profiled` likelihood of the coefficients that have one, and else Wald's."""
    plain, families = wald_limits(model, level), _families(model)
    by_name = {each.name: each for each in profiled}
    for name in families | by_name:
        at, family = model.design.columns[name], families.get(name, Family())
        value, error, z = model.coefficients[at], _error(model, name), critical(family, level)
        if known := by_name.get(name):
            # Between the levels that were worked out, the width for each unit of z is interpolated.
            plain.lower[at], plain.upper[at] = (
                value + z * np.interp(z, known.z, (np.array(ends) - value) / known.z)
                for ends in (known.lower, known.upper)
            )
            plain.p[at] = search_p(family, sqrt(max(known.chi2, 0)))
        elif error > 0:
            plain.lower[at], plain.upper[at] = value - z * error, value + z * error
            plain.p[at] = search_p(family, value / error)
    notes = _notes(model, families, by_name)
    return Limits("search", level, plain.lower, plain.upper, plain.p, notes)


def _error(model: Model, name: str) -> float:
    """A coefficient's standard error. Under weights, a found condition's is widened.

    A sandwich variance that rests on few effective events is often far too small. Its degrees of
    freedom are Satterthwaite's, with the variance shared among the condition's four cells as it
    would be without weights. The widening is capped, or no nearly perfect split could be found.
    """
    design = model.design
    error = float(model.errors[design.columns[name]])
    if design.plan.options.weights is None or name not in _families(model) or not error > 0:
        return error
    factor = next(each for each in design.factors if each.name == name)
    cells = np.append(factor.events, np.subtract(factor.n, factor.events))
    shares = 1 / np.maximum(cells, 0.5)
    shares /= shares.sum()
    freedom = 1 / (error**2 * float(np.sum(shares**3)))
    return error * sqrt(min(1 + _WIDENING / freedom, _MOST_WIDENING))


def shrunken(model: Model) -> Floats:
    """Each found condition's log odds, less what the choice of it tends to add."""
    values = []
    for each in conditions_of(model):
        at = model.design.columns[each.name]
        value, chi2 = model.coefficients[at], each.chi2
        if model.covariance.sandwich and model.errors[at] > 0:
            chi2 = (value / _error(model, each.name)) ** 2
        real = chi2 - (0 if each.threshold is None else PLACE_OPTIMISM)
        share = _surviving(sqrt(chi2), critical(each.family, 0.95)) if real > 0 else 0
        values.append(value * share * sqrt(real / chi2) if share else 0.0)
    return np.array(values)


def _surviving(z: float, hurdle: float) -> float:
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


def conditions_of(model: Model) -> tuple[Found, ...]:
    return model.origin_as(Searched).conditions


def _families(model: Model) -> dict[str, Family]:
    return {each.name: each.family for each in conditions_of(model)}


def _notes(model: Model, found: dict[str, Family], profiled: dict[str, Profile]) -> tuple[str, ...]:
    sandwich = " with sandwich errors" if model.covariance.sandwich else ""
    if not found:
        others = ", or profile where separated" if profiled else ""
        return (f"Wald intervals and p-values{sandwich}{others}.",)
    if profiled.keys() >= found.keys():
        kind = "profile likelihood" if model.method == "ml" else "penalised profile likelihood"
    else:
        kind = "profile likelihood or Wald" if profiled else f"Wald{sandwich}"
    if model.design.plan.options.weights is not None:
        kind += ", widened where effective events are few"
    bound = "Bonferroni's bound" if sandwich else "Miller-Siegmund"
    return (
        f"The found conditions' intervals and p-values ({kind}) allow for the search: they come "
        f"from the maximal statistic over every condition searched ({bound}, with Sidak's rule "
        "across columns), so the intervals are simultaneous. Those of other terms are ordinary, "
        "and take the conditions as given.",
    )
