"""One column's bins, as a formula term and a bin for each of its fine codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.core.batch import Array, Floats, Kind
from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.design.design import Factor, Role
from oddsmith.formula.functions import (
    MISSING_LEVEL,
    bin_edges,
    bin_labels,
    group_labels,
    missing_label,
)
from oddsmith.formula.levels import level_key
from oddsmith.formula.tree import Boolean, Call, ListLiteral, Node, Text
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.scorecard.partition import BinningConstraints, best_cuts
from oddsmith.search.scorecard.settings import ColumnBinningSpec, bins_term
from oddsmith.search.smoothing import smoothed_events
from oddsmith.search.woe import ClassTotals

SCORECARD_FINE_BINS = 50
_DEFAULT_MIN_SHARE = 0.05
_MIN_ROWS = 15
_RARE_EVENTS = 2  # A level in which fewer of the rarer outcome are expected is rare.
_CUT_OPTIMISM = 0.5
_RANGE_PENALTY, _GROUP_PENALTY = 0.01, 0.2


@dataclass(frozen=True)
class Binning:
    factor: Factor
    bin_of_code: Array
    yes: Floats
    no: Floats
    observed: Floats  # (2, bins): the unweighted events and non-events.
    optimism: float = 0  # What choosing the bins by their own outcomes adds to the log-likelihood.


def bin_column(
    candidate: Candidate,
    spec: ColumnBinningSpec,
    overall: ClassTotals,
    strict: bool,
) -> Binning:
    """If `strict`, a named level that no row has is an error."""
    if spec.edges is not None:
        return _ranges(candidate, candidate.node, candidate.levels)
    if candidate.kind is Kind.TEXT:
        return _grouped(candidate, spec, overall, strict)
    yes, no = candidate.yes[: candidate.n_regular_codes], candidate.no[: candidate.n_regular_codes]
    observed = candidate.observed[:, : candidate.n_regular_codes]
    cuts = _cuts_along(yes, no, observed, spec, overall)
    edges = np.ones(len(cuts)) if candidate.is_binary else candidate.edges[cuts - 1]
    node = bins_term(spec.subject, edges.tolist(), spec.special)
    labels = bin_labels(node)
    ranges = [labels[at] for at in np.searchsorted(cuts, range(len(yes)), "right")]
    return _ranges(candidate, node, [*ranges, *labels[len(cuts) + 1 : -1]])


def _cuts_along(
    yes: Floats,
    no: Floats,
    observed: Floats,
    spec: ColumnBinningSpec,
    overall: ClassTotals,
) -> Array:
    """Where to cut fine bins that have an order of their own."""
    constraints = _constraints(observed.sum(axis=0), overall, _RANGE_PENALTY, spec)
    return best_cuts(yes, no, smoothed_events(yes, no), observed, overall, constraints)


def _constraints(
    n: Floats,
    overall: ClassTotals,
    cost: float,
    spec: ColumnBinningSpec,
) -> BinningConstraints:
    min_rows = overall.n * (_DEFAULT_MIN_SHARE if spec.min_share is None else spec.min_share)
    if spec.min_share is None:
        below = np.cumsum(n)
        # A flag that is seldom raised may be the best warning that there is.
        lopsided = np.minimum(below, below[-1] - below).max() < min_rows
        min_rows = min(min_rows, max(_MIN_ROWS, min_rows / 10)) if lopsided else min_rows
    return BinningConstraints(min_rows, int(spec.max_bins), cost, spec.shapes)


def _ranges(candidate: Candidate, node: Node, by_code: Sequence[str]) -> Binning:
    assert isinstance(node, Call)
    binning = _binning(candidate, node, bin_labels(node), [*by_code, MISSING_LEVEL])
    ranges = (binning.yes + binning.no)[: len(bin_edges(node)) + 1]
    return replace(binning, optimism=_CUT_OPTIMISM * max(int(np.count_nonzero(ranges)) - 1, 0))


def _binning(
    candidate: Candidate, node: Node, labels: Sequence[str], by_code: Sequence[str]
) -> Binning:
    """`by_code` has the label of each of the candidate's codes."""
    factor = Factor(node, Role.CATEGORY, tuple(dict.fromkeys(labels)))
    of_code = factor.level_indices(by_code)
    yes, no = (
        np.bincount(of_code, each, factor.n_levels) for each in (candidate.yes, candidate.no)
    )
    factor = replace(factor, n=tuple((yes + no).tolist()), events=tuple(yes.tolist()))
    observed = candidate.observed_by(of_code, factor.n_levels)
    return Binning(factor, of_code, yes.astype(np.float64), no.astype(np.float64), observed)


def _grouped(
    candidate: Candidate,
    spec: ColumnBinningSpec,
    overall: ClassTotals,
    strict: bool,
) -> Binning:
    levels = candidate.levels
    groups = [*(spec.groups or spec.special_levels)]
    listed = {level_key(level) for group in groups for level in group}
    named = [*(level for group in groups for level in group), *filter(None, [spec.unseen])]
    if strict:
        _check_levels(candidate, named)
    rest = np.array([at for at, x in enumerate(levels) if level_key(x) not in listed], np.intp)
    if spec.groups is None and len(rest):
        join = _ordered_groups if spec.ordered else _level_groups
        found = join(candidate, rest, spec, overall)
        groups = [*(tuple(levels[at] for at in group) for group in found), *groups]
    elif spec.unseen is None or level_key(spec.unseen) not in listed:
        groups += [(levels[at],) for at in rest]
    options: list[tuple[str, Node]] = [("missing", Boolean(True))]
    if spec.unseen is not None:
        if all(level_key(spec.unseen) != level_key(x) for group in groups for x in group):
            groups.append((spec.unseen,))
        options.append(("other", Text(spec.unseen)))
    members = ListLiteral(tuple(ListLiteral(tuple(map(Text, group))) for group in groups))
    node = Call("groups", (spec.subject, members), tuple(options))
    by_key, other = group_labels(node)
    by_code = [by_key.get(level_key(level), other or level) for level in levels]
    gaps = missing_label(node)
    binning = _binning(candidate, node, [*by_key.values(), gaps], [*(by_code or [gaps]), gaps])
    if spec.ordered:
        return replace(binning, optimism=_CUT_OPTIMISM * max(len(groups) - 1, 0))
    yes, no = candidate.yes[:-1], candidate.no[:-1]
    _, expected = _pool_rare_levels(yes, no, candidate.n[:-1], overall)
    woe = overall.smoothed_woe(binning.yes, binning.no, binning.observed)[binning.bin_of_code[:-1]]
    return replace(binning, optimism=max(float(woe @ (expected - yes)), 0))


def _check_levels(candidate: Candidate, named: list[str]) -> None:
    known = {*map(level_key, candidate.levels), MISSING_LEVEL}
    for level in named:
        if level_key(level) not in known:
            raise OddsmithError(
                f"{candidate.name!r} has no level {level!r} in the rows used. "
                f"{did_you_mean(level, candidate.levels, 'level')}"
            )


def _ordered_groups(
    candidate: Candidate,
    levels: Array,
    spec: ColumnBinningSpec,
    overall: ClassTotals,
) -> list[Array]:
    """Runs of the given levels, in their declared order, cut as a number is."""
    yes, no = candidate.yes[levels], candidate.no[levels]
    fine = _fine_bins(candidate.n[levels])
    yes, no, *observed = _group_sums(fine, yes, no, *candidate.observed[:, levels])
    cuts = _cuts_along(yes, no, np.array(observed), spec, overall)
    return np.split(levels, np.searchsorted(fine, cuts))


def _fine_bins(n: Floats) -> Array:
    """Each level's fine bin: its own, unless the levels are very many."""
    ranks = (
        np.arange(len(n))
        if len(n) <= SCORECARD_FINE_BINS
        else (np.cumsum(n) - n) * SCORECARD_FINE_BINS // n.sum()
    )
    return np.unique(ranks, return_inverse=True)[1]


def _level_groups(
    candidate: Candidate,
    levels: Array,
    spec: ColumnBinningSpec,
    overall: ClassTotals,
) -> list[Array]:
    """Groups of the given levels, in order of rising risk."""
    yes, no = candidate.yes[levels], candidate.no[levels]
    units, expected = _pool_rare_levels(yes, no, candidate.n[levels], overall)
    yes, no, expected = _group_sums(units, yes, no, expected)
    order = np.argsort(np.round(expected / (yes + no), 12), kind="stable")
    fine = _fine_bins((yes + no)[order])[np.argsort(order)]
    yes, no, expected = _group_sums(fine, yes, no, expected)
    observed = np.array(_group_sums(fine[units], *candidate.observed[:, levels]))
    constraints = _constraints(observed.sum(axis=0), overall, _GROUP_PENALTY, spec)
    cuts = best_cuts(
        yes, no, expected, observed, overall, replace(constraints, shapes={"increasing": 0})
    )
    bins = np.searchsorted(cuts, fine, "right")
    return [levels[bins[units] == at] for at in range(len(cuts) + 1)]


def _pool_rare_levels(
    yes: Floats, no: Floats, rows: Floats, overall: ClassTotals
) -> tuple[Array, Floats]:
    """Each level's group, where all rare levels share one; and its shrunken expected events."""
    n = yes + no
    rare = rows < min(_RARE_EVENTS / min(overall.yes, overall.no), _DEFAULT_MIN_SHARE) * overall.n
    _, units = np.unique(np.where(rare, -1, np.arange(len(n))), return_inverse=True)
    yes, no = _group_sums(units, yes, no)
    return units, n * (_shrunken_events(yes, no) / np.maximum(yes + no, 1e-100))[units]


def _group_sums(groups: Array, *amounts: Floats) -> list[Floats]:
    return [np.bincount(groups, each).astype(np.float64) for each in amounts]


def _shrunken_events(yes: Floats, no: Floats) -> Floats:
    """Each level's events, drawn to the common rate as far as the levels differ only by chance."""
    n = yes + no
    if len(n) < 2 or not yes.any() or not no.any():
        return yes
    rate = yes.sum() / n.sum()
    chi2 = np.sum((yes - n * rate) ** 2 / n) / (rate * (1 - rate))
    # DerSimonian and Laird's variance between levels. A few levels say little of it, so it starts
    # from a little more than chance.
    between = max(chi2 - (len(n) - 1) + 3, 1e-3) / (n.sum() - n @ n / n.sum())
    kept = n * between / (n * between + 1)
    return np.asarray(kept * yes + (1 - kept) * n * rate)
