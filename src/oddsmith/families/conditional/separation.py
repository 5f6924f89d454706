"""Separation in matched sets: a direction along which no control exceeds a case of its own set."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.errors import join_words
from oddsmith.core.stream import InMemoryStream, Stream
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Design
from oddsmith.families.binary.separation import find_separation
from oddsmith.families.conditional.sets import SetBlock
from oddsmith.families.fit_notes import infinite_estimates_sentence
from oddsmith.families.separation import Separation
from oddsmith.optimize.aliasing import Basis

# A set is compared pair by pair, unless it has so many pairs that an intercept of its own is
# cheaper. Each of those adds a column to the linear programme.
_MANY_PAIRS, _MAX_INTERCEPTS = 2_000, 500
_MAX_PAIR_CELLS = 2_000_000
_MAX_CAUSES = 4


@dataclass(frozen=True)
class SetSeparation(Separation):
    """It counts pairs of a case and a control, not observations."""

    never_lower: tuple[int, ...]  # The columns in which no case is below a control of its set.
    never_higher: tuple[int, ...]


def find_set_separation(blocks: Stream[SetBlock], basis: Basis) -> SetSeparation | None:
    """Separation of the sets is that of binary data made of each case less each of its controls."""
    held, width = list(blocks), basis.n_original_columns
    pairs = [x.set_sums(np.sign(x.cases)) * x.set_sums(np.sign(x.controls)) for x in held]
    most_pairs = max(np.sort(np.concatenate(pairs))[-_MAX_INTERCEPTS - 1 :][0], _MANY_PAIRS)
    if sum(map(len, pairs)) <= _MAX_INTERCEPTS:
        most_pairs = _MANY_PAIRS
    large = [each > most_pairs for each in pairs]
    *firsts, extra = np.cumsum([0, *map(np.count_nonzero, large)]).tolist()
    tasks = [partial(_comparisons, *each, extra) for each in zip(held, large, firsts, strict=True)]
    widened = replace(
        basis,
        kept=np.append(basis.kept, width + np.arange(extra)),
        combinations=np.pad(basis.combinations, ((0, 0), (0, extra))),
    )
    found = find_separation(InMemoryStream(tasks, 0).flat_map(iter), widened, None)
    if found is None:
        return None
    columns = np.array([at for at in found.columns if at < width], np.intp)
    never_lower, never_higher = (
        columns[np.all([_cases_on_top(x, sign * x.dense[columns]) for x in held], axis=0)].tolist()
        for sign in (1, -1)
    )
    return SetSeparation(
        tuple(columns.tolist()),
        found.n_perfectly_predicted,
        found.complete,
        tuple(never_lower),
        tuple(never_higher),
    )


def _cases_on_top(block: SetBlock, columns: Floats) -> Mask:
    lowest_case = -block.set_maxima(np.where(block.cases > 0, -columns, -np.inf))
    highest_control = block.set_maxima(np.where(block.controls > 0, columns, -np.inf))
    return np.asarray((lowest_case >= highest_control).all(axis=1))


def _comparisons(block: SetBlock, large: Mask, first: int, extra: int) -> Iterator[BinomialBlock]:
    """The `large` sets' rows, with intercepts numbered from `first`; then the others' pairs."""

    def with_intercepts(binary: BinomialBlock, codes: Array) -> BinomialBlock:
        if not extra:
            return binary
        return binary.with_category(codes, extra + 1).select(np.arange(block.n_columns + extra))

    sets, whole = block.to_rows(np.arange(len(large))), block.to_rows(large)
    if whole.any():
        rows = BinomialBlock(block.dense[:, whole], block.cases[whole], block.controls[whole])
        yield with_intercepts(rows, (first + np.cumsum(large) - 1)[sets[whole]])
    cases, controls = (np.flatnonzero((x > 0) & ~whole) for x in (block.cases, block.controls))
    begin, end = (np.searchsorted(sets[controls], sets[cases], x) for x in ("left", "right"))
    step = max(_MAX_PAIR_CELLS // (block.n_columns * (end - begin).max(initial=1)), 1)
    for start in range(0, len(cases), step):
        cut = slice(start, start + step)
        counts = end[cut] - begin[cut]
        partners = (end[cut] - np.cumsum(counts)).repeat(counts) + np.arange(counts.sum())
        differences = block.dense[:, cases[cut].repeat(counts)] - block.dense[:, controls[partners]]
        ones = np.ones(len(partners))
        yield with_intercepts(BinomialBlock(differences, ones, 0 * ones), np.full(len(ones), extra))


def set_separation_sentence(design: Design, separation: Separation) -> str:
    assert isinstance(separation, SetSeparation)
    binary = {
        at
        for x in design.terms
        for at in x.columns
        if all(design.factors[f].discrete for f in x.factors)
    }
    causes = [
        f"no {low} has {design.names[at]} unless every {high} in its set does"
        if at in binary
        else f"no {low} has a higher {design.names[at]} than a {high} in its set"
        for columns, low, high in (
            (separation.never_lower, "control", "case"),
            (separation.never_higher, "case", "control"),
        )
        for at in columns
    ]
    cause = join_words(causes, _MAX_CAUSES) or (
        "a combination of the terms never ranks a control above a case in its set"
    )
    names = [design.names[at] for at in separation.columns]
    return infinite_estimates_sentence(f"Separation: {cause}", names)
