"""The outcomes in order of their predictions, from which the AUC, KS and ROC curve follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.analysis.performance.predicted_outcomes import PredictedOutcomes
from oddsmith.core.batch import Array, Floats
from oddsmith.core.stream import Stream, add_elementwise
from oddsmith.design.learning.quantiles import MAX_EXACT_ROWS
from oddsmith.design.model_frame import Rows

# Log odds closer than this differ only by rounding, as log 2 + log 3 and log 6 do.
TIE_TOLERANCE = 1e-11
_EDGES = 65_536


@dataclass(frozen=True)
class RankedOutcomes:
    """The events and non-events in each group of tied log odds, in rising order.

    On very large data close values count as tied, moving the AUC by at most `auc_error_bound`.
    """

    lower_edges: Floats
    yes: Floats
    no: Floats
    exact: bool = True  # Whether every group is truly tied.
    auc_error_bound: float = 0.0

    def placements(self) -> tuple[Floats, Floats]:
        """DeLong's placement values: the share of non-events below, and of events above."""
        return _share_below(self.no), 1 - _share_below(self.yes)

    def quantiles(self, shares: Floats) -> Floats:
        running = (self.yes + self.no).cumsum()
        return np.asarray(self.lower_edges[np.searchsorted(running, shares * running[-1])])


def auc_and_ks(yes: Floats, no: Floats) -> tuple[Floats, Floats]:
    """The AUC and Kolmogorov-Smirnov statistic, from groups of ties rising along the last axis."""
    yes_below, no_below = yes.cumsum(axis=-1), no.cumsum(axis=-1)
    all_yes, all_no = yes_below[..., -1:], no_below[..., -1:]
    concordant = np.vecdot(yes, no_below) - np.vecdot(yes, no) / 2
    ks = np.abs(yes_below / all_yes - no_below / all_no).max(axis=-1)
    return concordant / (all_yes * all_no)[..., 0], ks


def rank_outcomes(predictions: PredictedOutcomes) -> RankedOutcomes:
    """Exact up to `MAX_EXACT_ROWS` rows, and beyond that in bounded memory."""
    return next(
        rank_outcomes_each(predictions.rows.map(lambda rows: [rows]), [predictions.totals.n_rows])
    )


def rank_outcomes_each(parts: Stream[list[Rows]], sizes: Sequence[int]) -> Iterator[RankedOutcomes]:
    """Of several sets of predictions, of these many rows, in the same passes."""
    if max(sizes) <= MAX_EXACT_ROWS:
        for pieces in parts.fold(
            lambda sets: tuple([_sort_keys(rows)] for rows in sets), add_elementwise
        ):
            yield _rank_sorted(pieces[0] if len(pieces) == 1 else _joined(pieces))
        return
    found = parts.fold(lambda sets: tuple(map(_edge_candidates, sizes, sets)), add_elementwise)
    edges = [_group_edges(np.concatenate(each)) for each in found]
    sums = parts.fold(lambda sets: tuple(map(_group_sums, edges, sets)), add_elementwise)
    for lower_edges, (yes, no) in zip(edges, sums, strict=True):
        error = float(yes[1::2] @ no[1::2] / (2 * yes.sum() * no.sum()))
        present = yes + no > 0
        yield RankedOutcomes(
            lower_edges[present], yes[present], no[present], not present[1::2].any(), error
        )


def rank_groups(lower_edges: Floats, log_odds: Floats) -> Array:
    """Each row's place among the groups of a ranking."""
    order, groups = np.argsort(log_odds), np.empty(len(log_odds), np.intp)
    # In order, the search stays in cache.
    groups[order] = np.searchsorted(lower_edges, log_odds[order] + TIE_TOLERANCE, side="right") - 1
    return groups


def _share_below(counts: Floats) -> Floats:
    running = counts.cumsum()
    return np.asarray((running - counts / 2) / running[-1])


def _sort_keys(rows: Rows) -> Floats:
    """The log odds with the outcome in their last bit, so one sort does; then any weights."""
    marked = ((rows.values[0].view(np.int64) & -2) | (rows.response > 0)).view(np.float64)
    if rows.single:
        return marked[np.newaxis]
    return np.array([marked, np.add(*rows.weighted_outcomes())])


def _joined(pieces: list[Floats]) -> Floats:
    """Join parts, of which some may be counts and others single observations."""
    depth = max(map(len, pieces))
    return np.concatenate(
        [x if len(x) == depth else np.vstack([x, np.ones_like(x)]) for x in pieces], axis=1
    )


def _rank_sorted(packed: Floats) -> RankedOutcomes:
    weights: Floats | float = 1.0
    if len(packed) == 1:
        log_odds = packed[0]
        log_odds.sort()
    else:
        log_odds, weights = packed.take(np.argsort(packed[0]), axis=1)
    yes = (log_odds.view(np.int64) & 1) * weights
    no = weights - yes
    is_new = log_odds[1:] - log_odds[:-1] > TIE_TOLERANCE
    if np.count_nonzero(is_new) == len(is_new):
        return RankedOutcomes(log_odds, yes, no)
    starts = np.flatnonzero(np.append(True, is_new))
    return RankedOutcomes(
        log_odds[starts], np.add.reduceat(yes, starts), np.add.reduceat(no, starts)
    )


def _edge_candidates(size: int, rows: Rows) -> list[Floats]:
    """Some of the part's log odds, evenly spread by rank, and among them the least."""
    log_odds = np.sort(rows.values[0])
    if not len(log_odds):
        return [log_odds]
    # Each part starts at an arbitrary rank, or all would put their edges at the same quantiles.
    stride = size // _EDGES + 1
    first = int(log_odds[-1:].view(np.uint64)[0]) // 2 % stride
    return [np.append(log_odds[first::stride], log_odds[0])]


def _group_edges(values: Floats) -> Floats:
    """The lower edges of the groups: one group for the ties at each edge, and one for each gap."""
    lower_edges = np.unique(values)
    lower_edges = lower_edges[np.diff(lower_edges, prepend=-np.inf) > 2 * TIE_TOLERANCE]
    return np.column_stack([lower_edges, lower_edges + 2 * TIE_TOLERANCE]).ravel()


def _group_sums(lower_edges: Floats, rows: Rows) -> Floats:
    part = _rank_sorted(_sort_keys(rows))
    groups = np.searchsorted(lower_edges, part.lower_edges + TIE_TOLERANCE, side="right") - 1
    sums = [np.bincount(groups, each, len(lower_edges)) for each in (part.yes, part.no)]
    return np.array(sums, np.float64)
