"""The conditions that a risk score may use."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.core.batch import Array, Floats, Kind, Mask
from oddsmith.formula.tree import Node, is_condition, quoted_text, strip_parentheses, unparse
from oddsmith.search.candidates.binned_data import BinnedData
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.woe import ClassTotals

RISK_SCORE_FINE_BINS = 100
_MAX_COLUMNS = 80
_MAX_TOTAL_BINS = 900  # Over all columns. The table of each pair of them is the search's largest.
_MIN_BINS, _MAX_LEVELS = 12, 40
_MIN_ROWS = 10
# A condition that expects this count or this share of the rarer outcome is not sparse.
_ENOUGH_EXPECTED, _ENOUGH_SHARE = 20, 0.1
_DIGIT_COST, _LEVEL_COST = 0.1, 0.5  # In deviance, for what is harder to remember.


@dataclass(frozen=True)
class CoarseBins:
    """A candidate's codes, joined into fewer cells. The last is for missing values."""

    candidate_index: int
    candidate: Candidate
    bin_of_code: Array
    n: Floats
    pooled: bool = False  # Whether the cell before the last holds all the rarer levels.


@dataclass(frozen=True)
class ConditionPool:
    """Conditions on one column, as the cells in which each holds, and what each must add."""

    bins: CoarseBins
    holds: Mask
    costs: Floats
    shrinkage: Floats  # The factor on each log odds ratio: below 1 if the condition is sparse.


def coarse_bins(found: BinnedData) -> list[CoarseBins]:
    """The columns with the strongest marginal association, binned within a total budget."""
    usable = [at for at, each in enumerate(found.candidates) if np.count_nonzero(each.n) > 1]
    if len(usable) > _MAX_COLUMNS:
        usable.sort(key=lambda at: -_marginal_chi2(found.candidates[at]))
        usable = sorted(usable[:_MAX_COLUMNS])
    sizes = np.array([found.candidates[at].n_regular_codes for at in usable])
    fitting = (
        x
        for x in range(RISK_SCORE_FINE_BINS + 10, 0, -1)
        if np.minimum(sizes, x).sum() <= _MAX_TOTAL_BINS
    )
    max_bins = max(next(fitting), _MIN_BINS)
    return [_coarsen(at, found.candidates[at], max_bins) for at in usable]


def _marginal_chi2(candidate: Candidate) -> float:
    """The chi-square of the best split; or of the levels, less its degrees of freedom."""
    n = candidate.yes + candidate.no
    rate = candidate.yes.sum() / n.sum()
    excess = (candidate.yes - n * rate) / np.sqrt(rate * (1 - rate))
    if candidate.levels:
        return float(np.sum(excess[n > 0] ** 2 / n[n > 0] - 1))
    below = np.cumsum(n)[:-1]
    return float(np.max(np.cumsum(excess)[:-1] ** 2 / (below * (1 - below / n.sum()) + 1)))


def _coarsen(at: int, candidate: Candidate, max_bins: int) -> CoarseBins:
    n = candidate.yes + candidate.no
    cells, pooled = np.arange(candidate.n_regular_codes), False
    if candidate.levels:
        common = np.argsort(-n[:-1], kind="stable")[:_MAX_LEVELS]
        if pooled := len(common) < len(cells):
            cells[:] = len(common)
            cells[np.sort(common)] = np.arange(len(common))
    elif len(cells) > max_bins:
        # Of the edges that lie in each run of about equal rows, the roundest stays.
        runs = np.cumsum(n[:-2]) * (max_bins - 1) // n[:-1].sum()
        order = np.lexsort((candidate.digits, runs))
        edges = np.sort(order[np.unique(runs[order], return_index=True)[1]])
        cells = np.searchsorted(edges, cells)
    of_code = np.append(cells, cells.max() + 1)
    return CoarseBins(at, candidate, of_code, np.bincount(of_code, n).astype(np.float64), pooled)


def condition_pool(cells: CoarseBins, effects: Floats) -> ConditionPool:
    """Each threshold, level and run of levels in order of `effects`; with missing values or not."""
    size = len(cells.n) - 1
    if cells.candidate.levels:
        ranks = np.argsort(np.argsort(effects[:size], kind="stable"))
        holds = np.vstack(
            [np.eye(size, dtype=bool), ranks >= np.arange(2, size - 1)[:, np.newaxis]]
        )
        holds = holds[: 1 if size == 2 else None]
        # The more levels there are, the better the best of them looks by chance.
        costs = _LEVEL_COST * np.log(size) * (_listed_levels(cells, holds).sum(axis=1) - 1.0)
    else:
        holds = np.arange(size) >= np.arange(1, size)[:, np.newaxis]
        digits = cells.candidate.digits[np.flatnonzero(np.diff(cells.bin_of_code[:-1]))]
        costs = _DIGIT_COST * np.maximum(digits - 1.0, 0)
    holds = np.column_stack([holds, np.zeros(len(holds), bool)])
    if cells.n[-1]:
        missing = np.arange(size + 1) == size
        holds, costs = (
            np.vstack([holds, holds | missing, missing]),
            np.concatenate([costs, costs, [0]]),
        )
    rows = np.bincount(cells.bin_of_code, cells.candidate.n)  # Unweighted.
    within = holds @ rows
    enough = np.minimum(within, rows.sum() - within) >= min(_MIN_ROWS, rows.sum() / 10)
    shrinkage = _shrinkage(cells.candidate, holds[:, cells.bin_of_code])
    usable = enough & (shrinkage > 0)
    return ConditionPool(cells, holds[usable], costs[usable], shrinkage[usable])


def _shrinkage(candidate: Candidate, holds: Mask) -> Floats:
    """The garrote factor of each condition, from the rows on its smaller side.

    Sparseness goes by the expected count of the rarer outcome. The observed count would exempt
    the very conditions that have many events by chance.
    """
    smaller = holds ^ (holds @ candidate.n > candidate.n.sum() / 2)[:, np.newaxis]
    observed, rarer = candidate.observed @ smaller.T, candidate.observed.sum(axis=1).min()
    expected = rarer * observed.sum(axis=0) / candidate.n.sum()
    enough = min(_ENOUGH_EXPECTED, _ENOUGH_SHARE * rarer)
    sparseness = np.interp(expected, [enough / 2, enough], [1, 0])
    overall = ClassTotals(candidate.yes.sum(), candidate.no.sum())
    return overall.garrote(smaller @ candidate.yes, smaller @ candidate.no, observed, sparseness)


def _listed_levels(cells: CoarseBins, holds: Mask) -> Mask:
    """The levels that each condition names: those in which it holds, or else all the others."""
    others = holds[:, -1] if cells.pooled else holds.sum(axis=1) > holds.shape[1] / 2
    return np.asarray(holds ^ others[:, np.newaxis])


def condition_node(cells: CoarseBins, holds: Mask, keep_every_row: bool) -> Node:
    """The condition that is true in just these cells, in its plainest words."""
    candidate, by_code = cells.candidate, holds[cells.bin_of_code]
    subject = candidate.operand_text
    listed = _listed_levels(cells, holds[np.newaxis, :-1])[0]
    if is_condition(candidate.node) and holds[0] != holds[1]:
        test = subject if holds[1] else f"not {subject}"
    elif candidate.kind is Kind.TEXT and listed.any() and (listed != holds[:-1]).any():
        names = [quoted_text(candidate.levels[at]) for at in np.flatnonzero(~by_code[:-1])]
        test = f"{subject} " + (f"not in [{', '.join(names)}]" if names[1:] else f"!= {names[0]}")
    elif holds[:-1].all() or not holds[:-1].any():
        return candidate.condition(by_code)
    else:
        complete = replace(candidate, n=np.zeros(1))
        test = unparse(complete.condition(by_code), backticks=True)
    if keep_every_row:
        test += f" or missing({subject})" if holds[-1] else f" and not missing({subject})"
    return strip_parentheses(candidate.parsed(test))
