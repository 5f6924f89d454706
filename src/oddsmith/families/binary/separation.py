"""Whether some rows can be predicted perfectly, by linear programming (Konis 2007).

A direction b separates if x'b >= 0 in each row with the event, x'b <= 0 in each row without, and
some x'b is not 0. The likelihood then rises along b without end. The programme holds only some of
the rows: those that its answer violates are added pass by pass.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import SingleChunk, Stream, add_elementwise
from oddsmith.design.block import BinomialBlock
from oddsmith.families.separation import Separation
from oddsmith.optimize.aliasing import Basis, find_basis

_VIOLATED = 2e-9
_STRICT = 1e-7
_MIN_ROWS = 1_000


def complete_separation(raw: Stream[BinomialBlock], basis: Basis) -> Separation:
    return Separation(tuple(basis.kept.tolist()), raw.fold(_observations), True)


def _observations(block: BinomialBlock) -> float:
    return float(block.totals.sum())


class _DirectionCheck(NamedTuple):
    """What a direction does to some rows. The sums count only if it violates none."""

    excess: Floats  # How far the worst rows are on the wrong side.
    violated: Any  # Those rows, signed so that 0 or more is right.
    gained: int  # Rows that it separates, and no earlier direction does.
    pull: Floats  # The signed sum of the rows that are then left.
    left: float  # Their observations.


def find_separation(
    raw: Stream[BinomialBlock], basis: Basis, sample: BinomialBlock | None
) -> Separation | None:
    """`sample` is in the basis. Its rows spare most of the passes over the others."""
    blocks, width = basis.transform_stream(raw), len(basis.kept)
    squares, rows, pull, observations = blocks.fold(_initial_sums, add_elementwise)
    scales, remaining = np.sqrt(rows / squares), observations
    streams = [blocks] if sample is None else [SingleChunk(sample), blocks]
    directions = np.empty((0, width))
    # Rows that earlier directions separate are free: enough of those directions rights them.
    while remaining and (found := _next_direction(streams, directions, pull, scales)):
        directions, pull, remaining = np.vstack([directions, found[0]]), *found[1:]
    if not len(directions):
        return None
    # The separating directions span whatever the rows that are left do not determine.
    left = raw.map(partial(_without_separated, basis, directions))
    free = find_basis(left, width).aliases.null_vectors
    columns = basis.kept[np.flatnonzero(free.any(axis=0))]
    return (
        Separation(tuple(columns.tolist()), observations - remaining, not remaining)
        if len(columns)
        else None
    )


def _next_direction(
    streams: list[Stream[BinomialBlock]], earlier: Floats, pull: Floats, scales: Floats
) -> tuple[Floats, Floats, float] | None:
    """One that separates more rows of the last stream, with the pull and the observations left."""
    from scipy import sparse

    held, most = sparse.csr_array((0, len(pull))), max(_MIN_ROWS, 4 * len(pull))
    while (direction := _best_direction(pull * scales, held) * scales).any():
        for rows in streams:
            trial = rows.fold(
                partial(_check_direction, earlier, direction, most), partial(_merge_checks, most)
            )
            if trial.excess.size:
                held = sparse.vstack([held, trial.violated * scales], format="csr")
                break
        else:
            return (direction, trial.pull, trial.left) if trial.gained else None
    return None


def _initial_sums(block: BinomialBlock) -> tuple[Floats, int, Floats, float]:
    squares = block.gram(np.ones((1, len(block))))[0].diagonal()
    return (
        squares,
        len(block),
        block.rmatvec(_outcome_signs(block)[np.newaxis])[0],
        _observations(block),
    )


def _outcome_signs(block: BinomialBlock) -> Floats:
    """1 in a row of only events, -1 in a row of none, and 0 in a row of both."""
    return np.sign(block.yes) - np.sign(block.no)


def _separated(directions: Floats, block: BinomialBlock) -> Mask:
    if not len(directions):
        return np.zeros(len(block), bool)
    return np.asarray((block.matvec(directions) * _outcome_signs(block) > _STRICT).any(axis=0))


def _check_direction(
    earlier: Floats, direction: Floats, most: int, block: BinomialBlock
) -> _DirectionCheck:
    from scipy import sparse

    moves, left = block.matvec(direction[np.newaxis])[0], ~_separated(earlier, block)
    excess = np.maximum(moves * (block.no > 0), -moves * (block.yes > 0)) * left
    rows: Array = np.flatnonzero(excess > _VIOLATED)
    if len(rows):
        if len(rows) > most:
            rows = rows[np.argpartition(-excess[rows], most)[:most]]
        signed = block.take(rows).to_dense() * -np.sign(moves[rows, np.newaxis])
        return _DirectionCheck(
            excess[rows], sparse.csr_array(signed), 0, np.zeros_like(direction), 0.0
        )
    sides = _outcome_signs(block)
    gained = left & (moves * sides > _STRICT)
    left &= ~gained
    pull = block.rmatvec((sides * left)[np.newaxis])[0]
    return _DirectionCheck(excess[:0], None, int(gained.sum()), pull, float(block.totals @ left))


def _merge_checks(most: int, first: _DirectionCheck, second: _DirectionCheck) -> _DirectionCheck:
    from scipy import sparse

    if not first.excess.size or not second.excess.size:
        worse = first if first.excess.size else second
        return _DirectionCheck(
            worse.excess, worse.violated, *add_elementwise(first[2:], second[2:])
        )
    excess = np.concatenate([first.excess, second.excess])
    kept = np.argsort(-excess, kind="stable")[:most]
    violated = sparse.vstack([first.violated, second.violated], format="csr")[kept]
    return first._replace(excess=excess[kept], violated=violated)


def _best_direction(pull: Floats, held: Any) -> Floats:
    from scipy.optimize import linprog

    if not held.shape[0] or not pull.any():
        return np.sign(pull)
    result = linprog(
        -pull / np.abs(pull).max(),
        A_ub=-held,
        b_ub=np.zeros(held.shape[0]),
        bounds=(-1, 1),
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    # Where rounding defeats the programme, claim nothing: Newton must then prove a maximum itself.
    usable = result.status == 0 and (held @ result.x).min() >= -_VIOLATED / 2
    return np.asarray(result.x) if usable else np.zeros_like(pull)


def _without_separated(basis: Basis, directions: Floats, block: BinomialBlock) -> BinomialBlock:
    left = ~_separated(directions, basis.transform(block))
    return block.with_response(block.yes * left, block.no * left).select(basis.kept)
