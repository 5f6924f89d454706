"""One column's bins, as a formula term and a bin for each of its fine codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.core.batch import Array, Floats, Kind, Mask
from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.design.design import Factor, Role
from oddsmith.formula.functions import MISSING_LEVEL, bin_edges, bin_labels, group_labels
from oddsmith.formula.levels import level_key
from oddsmith.formula.tree import Boolean, Call, ListLiteral, Node, Text
from oddsmith.model.points import SPARSE_BIN
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.points_regression import smoothed_events
from oddsmith.search.scorecard.settings import ColumnBinningSpec, ScorecardSettings, bins_term

# Weight of evidence: the log of a bin's share of the non-events over its share of the events.

_PADDED_BELOW = 5
_SIGNIFICANT = 3.84  # Chi-squared on 1 degree of freedom, at 5%.
_SPARSE_SHARE = 0.05  # A bin with this share of the rarer outcome is not sparse, in any sample.
_TINY = 1e-100


@dataclass(frozen=True)
class ClassTotals:
    """All the rows' weight for the event and against it."""

    yes: float
    no: float

    @property
    def n(self) -> float:
        return self.yes + self.no

    def woe(self, yes: Floats, no: Floats) -> Floats:
        """As observed, wherever that is finite."""
        return self._padded_woe(yes, no, np.minimum(yes, no) <= 0)

    def smoothed_woe(self, yes: Floats, no: Floats, observed: Floats) -> Floats:
        """What the points rest on. `observed` has each bin's unweighted events and non-events.

        A sparse bin is shrunk by Breiman's garrote, 1 - hurdle / chi-squared. The hurdle is the 5%
        point for a bin that lacks an outcome, and falls to 0 as the scarcer outcome fills up.
        """
        # Weights set a bin's odds, but neither outcome counts for more rows than it has.
        weighted = np.array([yes, no])
        per_weight = np.where(observed > 0, observed / np.maximum(weighted, _TINY), 1 / _TINY)
        yes, no = weighted * per_weight.min(axis=0) * observed.any(axis=0)
        scarcer = observed.min(axis=0)
        enough = min(SPARSE_BIN, _SPARSE_SHARE * min(self.yes, self.no))
        hurdle = _SIGNIFICANT * np.maximum(1 - scarcer / enough, 0)
        kept = np.maximum(1 - hurdle / np.maximum(self._chi2(yes, no), _TINY), 0)
        return np.asarray(kept * self._padded_woe(yes, no, scarcer < _PADDED_BELOW))

    def _padded_woe(self, yes: Floats, no: Floats, padded: Mask) -> Floats:
        """The `padded` bins get rows at the overall rate, as many as hold one rarer outcome."""
        added = np.where(padded, 1 / min(self.yes, self.no), _TINY)
        return np.asarray(np.log((no / self.no + added) / (yes / self.yes + added)))

    def _chi2(self, yes: Floats, no: Floats) -> Floats:
        """Against the overall rate: the lesser of Pearson's and the likelihood ratio.

        In small counts the first overstates an excess, and the second a shortfall.
        """
        counts = np.array([yes, no])
        expected = np.multiply.outer([self.yes / self.n, self.no / self.n], yes + no) + _TINY
        pearson = np.sum((counts - expected) ** 2 / expected, axis=0)
        ratio = 2 * np.sum(counts * np.log(counts / expected + _TINY), axis=0)
        return np.asarray(np.minimum(pearson, ratio))


# The best way to join neighbouring fine bins, by dynamic programming.

# For each shape of the risk: the sign of its last step, and the shape that it was before it turned.
SHAPES: dict[str, tuple[int, str | None]] = {
    "increasing": (1, None),
    "decreasing": (-1, None),
    "peak": (-1, "increasing"),
    "valley": (1, "decreasing"),
    "any": (0, None),
}


@dataclass(frozen=True)
class BinningConstraints:
    min_rows: float  # The rows in a bin.
    max_bins: int  # Bins.
    bin_penalty: float  # The log-likelihood that each bin must add.
    shapes: Mapping[str, float]  # Those allowed, and the log-likelihood that each must add.


def best_cuts(
    yes: Floats,
    no: Floats,
    expected: Floats,
    observed: Floats,
    overall: ClassTotals,
    rules: BinningConstraints,
) -> Array:
    """The fine bin at which each bin after the first starts.

    The bins fit the `expected` events best, among those whose observed risk has an allowed shape.
    A bin's size is judged by `observed`, the unweighted events and non-events.
    """
    size = len(yes)
    # Arrays go by the first fine bin of a run, and the one after its last.
    yes, no, expected = (_run_sums(each) for each in (yes, no, expected))
    observed = np.array([_run_sums(each) for each in observed])
    n = np.maximum(yes + no, 1e-100)
    smooth = np.clip(expected / n, 1e-15, 1 - 1e-15)
    fits = n * (smooth * np.log(smooth) + (1 - smooth) * np.log1p(-smooth)) - rules.bin_penalty
    fits[observed.sum(axis=0) < max(rules.min_rows * (1 - 1e-12), 1e-9)] = -np.inf
    trusted = overall.smoothed_woe(yes, no, observed)
    risks = np.array([yes / n, smooth, -trusted, -overall.woe(yes, no)])

    names = [*rules.shapes, *(SHAPES[name][1] for name in rules.shapes)]
    shapes = [name for name in SHAPES if name in names]
    signs = np.array([SHAPES[name][0] for name in shapes])
    earlier = np.array([shapes.index(SHAPES[name][1] or name) for name in shapes])
    # The best fit by shape, bins less one, and the last bin's run; and where the bin before began.
    best = np.full((len(shapes), min(rules.max_bins, size), size + 1, size + 1), -np.inf)
    before = np.zeros(best.shape, np.intp)
    best[:, 0, 0] = fits[0]
    for start in range(1, size):
        starts, ends = (np.flatnonzero(each > -np.inf) for each in (fits[:, start], fits[start]))
        if not len(starts) or not len(ends):
            continue
        steps = risks[:, start, ends, np.newaxis] - risks[:, np.newaxis, starts, start]
        ways = np.array([np.ones(steps.shape[1:]), steps.min(0) > 1e-9, steps.max(0) < -1e-9], bool)
        reached = best[:, :-1, starts, start]
        reached = np.maximum(reached, reached[earlier])[:, :, np.newaxis]
        options = np.where(ways[signs, np.newaxis], reached, -np.inf)
        best[:, 1:, start, ends] = options.max(axis=-1) + fits[start, ends]
        before[:, 1:, start, ends] = starts[options.argmax(axis=-1)]

    charges = np.array([rules.shapes.get(name, np.inf) for name in shapes])
    whole = best[..., size] - charges[:, np.newaxis, np.newaxis]
    shape, bins, start = (int(at) for at in np.unravel_index(whole.argmax(), whole.shape))
    cuts, end = [], size
    while bins:
        cuts.append(start)
        bins, start, end = bins - 1, int(before[shape, bins, start, end]), start
        shape = max(shape, int(earlier[shape]), key=lambda each: best[each, bins, start, end])
    return np.array(cuts[::-1], np.intp)


def _run_sums(values: Floats) -> Floats:
    running = np.append(0, np.cumsum(values))
    return np.asarray(np.maximum(running - running[:, np.newaxis], 0))


# One column's bins, as a formula term and a bin for each of its fine codes.

SCORECARD_FINE_BINS = 50
_USUAL_SHARE = 0.05
_MIN_ROWS = 15
_RARE_EVENTS = 2  # A level in which fewer of the rarer outcome are expected is rare.
_CUT_OPTIMISM = 0.5
_RANGE_COST, _GROUP_COST = 0.01, 0.2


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
    wishes: ColumnBinningSpec,
    settings: ScorecardSettings,
    overall: ClassTotals,
    resample: bool,
) -> Binning:
    if wishes.edges is not None:
        return _ranges(candidate, candidate.node, candidate.levels)
    if candidate.kind is Kind.TEXT:
        return _grouped(candidate, wishes, settings, overall, resample)
    yes, no = candidate.yes[: candidate.n_regular_codes], candidate.no[: candidate.n_regular_codes]
    observed = candidate.observed[:, : candidate.n_regular_codes]
    cuts = _cuts_along(yes, no, observed, wishes, settings, overall)
    edges = np.ones(len(cuts)) if candidate.is_binary else candidate.edges[cuts - 1]
    node = bins_term(wishes.subject, edges.tolist(), wishes.special)
    assert isinstance(node, Call)
    labels = bin_labels(node)
    ranges = [labels[at] for at in np.searchsorted(cuts, range(len(yes)), "right")]
    return _ranges(candidate, node, [*ranges, *labels[len(cuts) + 1 : -1]])


def _cuts_along(
    yes: Floats,
    no: Floats,
    observed: Floats,
    wishes: ColumnBinningSpec,
    settings: ScorecardSettings,
    overall: ClassTotals,
) -> Array:
    """Where to cut fine bins that have an order of their own."""
    rules = _constraints(observed.sum(axis=0), settings, overall, _RANGE_COST, wishes)
    return best_cuts(yes, no, smoothed_events(yes, no), observed, overall, rules)


def _constraints(
    n: Floats,
    settings: ScorecardSettings,
    overall: ClassTotals,
    cost: float,
    wishes: ColumnBinningSpec,
) -> BinningConstraints:
    least = overall.n * (_USUAL_SHARE if settings.min_share is None else settings.min_share)
    if settings.min_share is None:
        below = np.cumsum(n)
        # A flag that is seldom raised may be the best warning that there is.
        lopsided = np.minimum(below, below[-1] - below).max() < least
        least = min(least, max(_MIN_ROWS, least / 10)) if lopsided else least
    return BinningConstraints(least, int(settings.max_bins), cost, wishes.shapes)


def _ranges(candidate: Candidate, node: Node, by_code: Sequence[str]) -> Binning:
    assert isinstance(node, Call)
    binning = _binning(candidate, node, bin_labels(node), by_code)
    ranges = (binning.yes + binning.no)[: len(bin_edges(node)) + 1]
    return replace(binning, optimism=_CUT_OPTIMISM * max(int(np.count_nonzero(ranges)) - 1, 0))


def _binning(
    candidate: Candidate, node: Node, labels: Sequence[str], by_code: Sequence[str]
) -> Binning:
    """`by_code` has the label of each of the candidate's codes but that for gaps."""
    factor = Factor(node, Role.CATEGORY, tuple(dict.fromkeys(labels)))
    of_code = factor.level_indices([*by_code, MISSING_LEVEL])
    yes, no = (
        np.bincount(of_code, each, factor.n_levels) for each in (candidate.yes, candidate.no)
    )
    factor = replace(factor, n=tuple((yes + no).tolist()), events=tuple(yes.tolist()))
    observed = candidate.observed_by(of_code, factor.n_levels)
    return Binning(factor, of_code, yes.astype(np.float64), no.astype(np.float64), observed)


def _grouped(
    candidate: Candidate,
    wishes: ColumnBinningSpec,
    settings: ScorecardSettings,
    overall: ClassTotals,
    resample: bool,
) -> Binning:
    levels = candidate.levels
    groups = [*(wishes.groups or [(level,) for level in dict.fromkeys(wishes.special_levels)])]
    listed = {level_key(level) for group in groups for level in group}
    named = [*(level for group in groups for level in group), *filter(None, [wishes.unseen])]
    if not resample and settings.strict:
        _check_levels(candidate, named)
    rest = np.array([at for at, x in enumerate(levels) if level_key(x) not in listed], np.intp)
    if wishes.groups is None and len(rest):
        join = _neighbours if wishes.ordered else _level_groups
        found = join(candidate, rest, wishes, settings, overall)
        groups = [*(tuple(levels[at] for at in group) for group in found), *groups]
    elif wishes.unseen is None or level_key(wishes.unseen) not in listed:
        groups += [(levels[at],) for at in rest]
    options: list[tuple[str, Node]] = [("missing", Boolean(True))]
    if wishes.unseen is not None:
        if all(level_key(wishes.unseen) != level_key(x) for group in groups for x in group):
            groups.append((wishes.unseen,))
        options.append(("other", Text(wishes.unseen)))
    members = ListLiteral(tuple(ListLiteral(tuple(map(Text, group))) for group in groups))
    node = Call("groups", (wishes.subject, members), tuple(options))
    by_key, other = group_labels(node)
    by_code = [by_key.get(level_key(level), other or level) for level in levels] or [MISSING_LEVEL]
    binning = _binning(candidate, node, [*by_key.values(), MISSING_LEVEL], by_code)
    if wishes.ordered:
        return replace(binning, optimism=_CUT_OPTIMISM * max(len(groups) - 1, 0))
    yes, no = candidate.yes[:-1], candidate.no[:-1]
    _, expected = _units(yes, no, candidate.n[:-1], overall)
    woe = overall.smoothed_woe(binning.yes, binning.no, binning.observed)[binning.bin_of_code[:-1]]
    return replace(binning, optimism=max(float(woe @ (expected - yes)), 0))


def _check_levels(candidate: Candidate, named: list[str]) -> None:
    known = set(map(level_key, candidate.levels))
    for level in named:
        if level_key(level) not in known:
            raise OddsmithError(
                f"{candidate.name!r} has no level {level!r} in the rows used. "
                f"{did_you_mean(level, candidate.levels, 'level')}"
            )


def _neighbours(
    candidate: Candidate,
    levels: Array,
    wishes: ColumnBinningSpec,
    settings: ScorecardSettings,
    overall: ClassTotals,
) -> list[Array]:
    """Runs of the given levels, in their declared order, cut as a number is."""
    yes, no = candidate.yes[levels], candidate.no[levels]
    fine = _fine_bins(candidate.n[levels])
    yes, no, *observed = _sums(fine, yes, no, *candidate.observed[:, levels])
    cuts = _cuts_along(yes, no, np.array(observed), wishes, settings, overall)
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
    wishes: ColumnBinningSpec,
    settings: ScorecardSettings,
    overall: ClassTotals,
) -> list[Array]:
    """Groups of the given levels, in order of rising risk."""
    yes, no = candidate.yes[levels], candidate.no[levels]
    units, expected = _units(yes, no, candidate.n[levels], overall)
    yes, no, expected = _sums(units, yes, no, expected)
    order = np.argsort(np.round(expected / (yes + no), 12), kind="stable")
    fine = _fine_bins((yes + no)[order])[np.argsort(order)]
    yes, no, expected = _sums(fine, yes, no, expected)
    observed = np.array(_sums(fine[units], *candidate.observed[:, levels]))
    rules = _constraints(observed.sum(axis=0), settings, overall, _GROUP_COST, wishes)
    cuts = best_cuts(yes, no, expected, observed, overall, replace(rules, shapes={"increasing": 0}))
    bins = np.searchsorted(cuts, fine, "right")
    return [levels[bins[units] == at] for at in range(len(cuts) + 1)]


def _units(yes: Floats, no: Floats, rows: Floats, overall: ClassTotals) -> tuple[Array, Floats]:
    """Each level's unit, of which all the rare ones share one; and its expected events."""
    n = yes + no
    rare = rows < min(_RARE_EVENTS / min(overall.yes, overall.no), _USUAL_SHARE) * overall.n
    _, units = np.unique(np.where(rare, -1, np.arange(len(n))), return_inverse=True)
    yes, no = _sums(units, yes, no)
    return units, n * (_shrunken_events(yes, no) / np.maximum(yes + no, 1e-100))[units]


def _sums(groups: Array, *amounts: Floats) -> list[Floats]:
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
