"""From a formula and a source to a fit of the conditions that the data support."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real

import numpy as np

from oddsmith.design.design import factor_name
from oddsmith.design.outcome import as_label
from oddsmith.design.prepare import prepare
from oddsmith.errors import OddsmithError, counted, suggestion
from oddsmith.formula.parser import Formula
from oddsmith.formula.tree import Node, columns_in, written
from oddsmith.model.estimate import estimate
from oddsmith.model.fit import Fit
from oddsmith.model.fitting import Settings, finished
from oddsmith.model.searched import Family, Found, Searched
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.candidates.columns import Search, plan_search
from oddsmith.search.candidates.reading import read_candidates
from oddsmith.search.conditions.choosing import Chooser
from oddsmith.search.conditions.limits import search_limits
from oddsmith.search.conditions.smooth import better_curves, missed_lines
from oddsmith.search.conditions.splits import Chosen, Split, without
from oddsmith.search.conditions.thresholds import Curve, curve_of, curve_table
from oddsmith.sources.source import Source
from oddsmith.sources.threads import one_blas_thread

BINS = 1_000
MOST_CONDITIONS = 50
MOST_LEVELS = 1_000
FEWEST_CLUSTERS = 40


@dataclass(frozen=True)
class Wanted:
    """What the user asked of the search itself."""

    max_conditions: int
    min_share: float | None
    alpha: float

    def __post_init__(self) -> None:
        most: object = self.max_conditions
        if not isinstance(most, Integral) or not 1 <= int(most) <= MOST_CONDITIONS:
            raise OddsmithError(
                f"max_conditions is a whole number from 1 to {MOST_CONDITIONS}, not {most!r}."
            )
        if self.min_share is not None and not _within(self.min_share, 0.5):
            raise OddsmithError(
                f"min_share is above 0 and at most 0.5, as in 0.1, not {self.min_share!r}."
            )
        if not _within(self.alpha, 1):
            raise OddsmithError(f"alpha is above 0 and at most 1, as in 0.05, not {self.alpha!r}.")
        if self.alpha > 0.05 and self.max_conditions > 1:
            raise OddsmithError(
                "An alpha above 0.05 needs max_conditions=1. Weak conditions that are chosen "
                "together prop each other up, and their p-values would not be valid."
            )

    def fewest(self, n: float) -> float:
        """The observations that a condition must leave on each side."""
        if self.min_share is None:
            return float(np.clip(0.05 * n, 5, 200)) - 1e-9
        return self.min_share * n - 1e-9


def _within(value: object, most: float) -> bool:
    return isinstance(value, Real) and 0 < float(value) <= most


def find(formula: Formula, settings: Settings, wanted: Wanted, source: Source) -> Fit:
    search = plan_search(formula, source, settings.options, settings.event)
    return _find(search, settings, wanted, source)


def _find(
    search: Search, settings: Settings, wanted: Wanted, source: Source, *, resample: bool = False
) -> Fit:
    """A `resample` is only for its predictions, so it goes without ranges and remarks."""
    kept, reference = source.keep(search.plan.kinds), settings.reference
    searched = {name for node in search.nodes for name in _names(node)}
    staying = {name for node in search.plan.terms.factors for name in _names(node)}
    theirs = {name: x for name, x in reference.items() if name in staying or name not in searched}
    reading = read_candidates(search, kept, theirs, bins=BINS, resample=resample)
    with one_blas_thread(), reading as found:
        search, candidates = found.search, found.candidates
        _check_levels(candidates, {} if resample else reference, theirs)
        chooser = Chooser(found, wanted.fewest(found.prepared.tally.n), wanted.alpha)
        refit = partial(_find, search, settings, wanted, resample=True)
        for chosen, loglik in reversed(chooser.path(wanted.max_conditions)):
            nodes = {
                split: _condition(candidates[split.column], split, reference)
                for split in sorted(chosen, key=lambda split: (split.column, split.cut))
            }
            with prepare(search.plan_with(nodes.values()), kept, theirs, resample=True) as prepared:
                fit = finished(
                    estimate(prepared, "auto", settings.robust), prepared, source, kept, refit
                )
            fit = _with_record(fit, chooser, chosen, loglik, nodes)
            if _stands(fit, wanted.alpha, resample):
                break
        return fit if resample else _described(fit, search, chooser, chosen, loglik, list(nodes))


def _names(node: Node) -> tuple[str, ...]:
    return (factor_name(node), *columns_in(node))


def _check_levels(
    candidates: tuple[Candidate, ...], reference: Mapping[str, object], theirs: Mapping[str, object]
) -> None:
    for each in candidates:
        if len(each.levels) > MOST_LEVELS:
            raise OddsmithError(
                f"{each.name!r} has {len(each.levels):,} levels; the limit for a search of their "
                f"groups is {MOST_LEVELS:,}. Leave it out of the formula, or group its levels."
            )
        for name in (reference.keys() - theirs.keys()) & set(_names(each.node)):
            label = as_label(reference[name])
            if each.category is None:
                raise OddsmithError(
                    f"reference= names {name!r}, which is not text. Take it out; or to adjust for "
                    "it as a category, write C(x)."
                )
            if each.category.positions([label])[0] < 0:
                raise OddsmithError(
                    f"reference=: {name!r} has no level {label!r} in the rows used. "
                    f"{suggestion(label, each.levels, 'level')}"
                )


def _condition(candidate: Candidate, split: Split, reference: Mapping[str, object]) -> Node:
    """Of two groups of levels: that without the reference if one is named, else the shorter."""
    holds = split.holds
    if candidate.category is not None:
        named = [as_label(reference[name]) for name in _names(candidate.node) if name in reference]
        at = candidate.category.positions(named).max(initial=-1)
        longer = 2 * np.count_nonzero(holds[:-1]) - len(candidate.levels)
        if holds[at] if at >= 0 else longer > 0 or (longer == 0 and holds[0]):
            holds = ~holds
    return candidate.condition(holds)


def _with_record(
    fit: Fit, chooser: Chooser, chosen: Chosen, loglik: float, nodes: dict[Split, Node]
) -> Fit:
    assert fit.model.evidence is not None
    conditions = []
    for split, node in nodes.items():
        slot, candidate = (
            chooser.slot(without(chosen, split), chosen),
            chooser.candidates[split.column],
        )
        family = slot.family(split)
        if fit.model.evidence.sandwich:
            # The model's correlations no longer hold, so each condition counts as a test alone.
            family = Family(family.runs + family.steps, columns=family.columns)
        has_threshold = split.cut and not candidate.levels and not candidate.zero_one
        threshold = float(candidate.edges[split.cut - 1]) if has_threshold else None
        conditions.append(
            Found(factor_name(node), candidate.name, family, slot.chi2(loglik), threshold)
        )
    model = replace(fit.model, searched=Searched(tuple(conditions)))
    return replace(fit, estimate=replace(fit.estimate, model=model))


def _stands(fit: Fit, alpha: float, resample: bool) -> bool:
    """Under sandwich errors the likelihood only proposes conditions, and their own tests decide."""
    model = fit.model
    assert model.evidence is not None and model.searched is not None
    if 0 < model.evidence.clusters < FEWEST_CLUSTERS and not resample:
        raise OddsmithError(
            f"cluster={model.design.plan.options.cluster!r} has "
            f"{counted(model.evidence.clusters, 'cluster')}, and a search's p-values need "
            f"{FEWEST_CLUSTERS} or more. Adjust for the column with C() instead."
        )
    if not model.evidence.sandwich:
        return True
    at = [model.design.columns[each.name] for each in model.searched.conditions]
    return not (search_limits(model, 0.95).p[at] > alpha).any()


def _described(
    fit: Fit, search: Search, chooser: Chooser, chosen: Chosen, loglik: float, splits: list[Split]
) -> Fit:
    """With each threshold's range and curve, and what the reader must know of the search."""
    model = fit.model
    assert model.searched is not None and model.evidence is not None
    inflations = _inflations(fit)
    conditions = []
    curves: dict[str, list[Curve]] = {}
    for split, found, inflation in zip(splits, model.searched.conditions, inflations, strict=True):
        if found.threshold is not None:
            rest = without(chosen, split)
            slot, ground = chooser.slot(rest, chosen), chooser.grounds.under(rest, chosen)
            curve = curve_of(chooser.candidates[split.column], split, slot, ground, inflation)
            curves.setdefault(found.column, []).append(curve)
            found = replace(found, lowest=curve.lowest, highest=curve.highest)
        conditions.append(found)

    remarks = [] if chosen else [_nothing_found(chooser, model.evidence.sandwich)]
    remarks += better_curves(chooser, chosen, loglik, max(inflations, default=1))
    remarks += () if model.evidence.sandwich else missed_lines(chooser, chosen)
    how = (
        f"The conditions were chosen jointly, by likelihood, in a search of "
        f"{counted(len(chooser.candidates), 'column')}."
    )
    model = replace(
        model,
        searched=Searched(tuple(conditions), tuple(remarks)),
        warnings=(*model.warnings, *remarks),
        notes=(how, *search.notes, *model.notes),
    )
    tables = {name: curve_table(name, each, fit.tally.constant) for name, each in curves.items()}
    return replace(fit, estimate=replace(fit.estimate, model=model, tables=tables))


def _inflations(fit: Fit) -> list[float]:
    """Each condition's variance over what the likelihood alone makes it, and at least 1."""
    model, basis, peak = fit.model, fit.estimate.basis, fit.estimate.peak
    assert model.searched is not None and basis is not None and peak is not None
    at = [model.design.columns[each.name] for each in model.searched.conditions]
    own = basis.covariance(peak.inverse[0]).diagonal()[at]
    return list(np.fmax(model.errors[at] ** 2 / own, 1))


def _nothing_found(chooser: Chooser, sandwich: bool) -> str:
    best, slot = chooser.best((), ()), chooser.slot((), ())
    if best is None:
        return (
            "No condition was found: no column splits the rows into two groups that are large "
            "enough, and that the other terms do not already make."
        )
    sentence = "No condition was found: none does better than a search of pure noise would."
    if sandwich:
        return sentence
    name = written(_condition(chooser.candidates[best.split.column], best.split, {}))
    return f"{sentence} The best was {name}, with p = {slot.p(*best):.2g} after the search."
