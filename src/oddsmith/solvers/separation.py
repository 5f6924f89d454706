"""Whether some rows can be predicted perfectly, by linear programming (Konis 2007).

A direction b separates if x'b >= 0 in each row with the event, x'b <= 0 in each row without, and
some x'b is not 0. The likelihood then rises along b without end. The programme holds only some of
the rows: those that its answer violates are added pass by pass.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from oddsmith.batch import Array, Floats, Mask
from oddsmith.design.block import Block
from oddsmith.solvers.basis import Basis, find_basis
from oddsmith.sources.stream import Stream, add_each

_VIOLATED = 2e-9
_STRICT = 1e-7
_FEWEST_ROWS = 1_000


@dataclass(frozen=True)
class Separation:
    columns: tuple[int, ...]  # Those whose coefficients have no finite estimate.
    predicted: float  # The observations that are predicted perfectly.
    complete: bool


def complete_separation(raw: Stream[Block], basis: Basis) -> Separation:
    return Separation(tuple(basis.kept.tolist()), raw.fold(_observations), True)


def _observations(block: Block) -> float:
    return float(block.totals.sum())


def find_separation(raw: Stream[Block], basis: Basis) -> Separation | None:
    from scipy import sparse

    blocks, width = basis.blocks(raw), len(basis.kept)
    squares, rows = blocks.fold(_squares, add_each)
    scales = np.sqrt(rows / squares)
    most = max(_FEWEST_ROWS, 4 * width)
    directions = np.empty((0, width))
    while True:
        # Rows that earlier directions separate are free: enough of those directions rights them.
        pull = blocks.fold(partial(_pull, directions)) * scales
        held = sparse.csr_array((0, width))
        direction = _best_direction(pull, held) * scales
        while (
            found := blocks.fold(
                partial(_violated, directions, direction, most), partial(_worst, most)
            )
        )[0].size:
            held = sparse.vstack([held, found[1] * scales], format="csr")
            direction = _best_direction(pull, held) * scales
        more = np.vstack([directions, direction])
        if blocks.fold(partial(_count, more)) == blocks.fold(partial(_count, directions)):
            break
        directions = more
    if not len(directions):
        return None
    # The separating directions span whatever the rows that are left do not determine.
    left = raw.map(partial(_without_separated, basis, directions))
    free = find_basis(left, width).aliases.vectors
    observations, remaining = raw.fold(_observations), left.fold(_observations)
    columns = basis.kept[np.flatnonzero(free.any(axis=0))]
    return (
        Separation(tuple(columns.tolist()), observations - remaining, not remaining)
        if len(columns)
        else None
    )


def _squares(block: Block) -> tuple[Floats, int]:
    return block.gram(np.ones((1, len(block))))[0].diagonal(), len(block)


def _sides(block: Block) -> Floats:
    """1 in a row of only events, -1 in a row of none, and 0 in a row of both."""
    return np.sign(block.yes) - np.sign(block.no)


def _separated(directions: Floats, block: Block) -> Mask:
    if not len(directions):
        return np.zeros(len(block), bool)
    return np.asarray((block.times(directions) * _sides(block) > _STRICT).any(axis=0))


def _count(directions: Floats, block: Block) -> int:
    return int(np.count_nonzero(_separated(directions, block)))


def _pull(directions: Floats, block: Block) -> Floats:
    return np.asarray(
        block.transposed((_sides(block) * ~_separated(directions, block))[np.newaxis])[0]
    )


def _violated(directions: Floats, direction: Floats, most: int, block: Block) -> tuple[Floats, Any]:
    """How far the worst rows are on the wrong side, and those rows, signed so >= 0 is right."""
    from scipy import sparse

    moves = block.times(direction[np.newaxis])[0]
    wrong = np.where(moves > 0, block.no > 0, block.yes > 0) & ~_separated(directions, block)
    excess = np.abs(moves) * wrong
    rows: Array = np.flatnonzero(excess > _VIOLATED)
    if len(rows) > most:
        rows = rows[np.argpartition(-excess[rows], most)[:most]]
    signed = block.take(rows).matrix() * -np.sign(moves[rows, np.newaxis])
    return excess[rows], sparse.csr_array(signed)


def _worst(most: int, first: tuple[Floats, Any], second: tuple[Floats, Any]) -> tuple[Floats, Any]:
    from scipy import sparse

    excess = np.concatenate([first[0], second[0]])
    kept = np.argsort(-excess, kind="stable")[:most]
    return excess[kept], sparse.vstack([first[1], second[1]], format="csr")[kept]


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


def _without_separated(basis: Basis, directions: Floats, block: Block) -> Block:
    left = ~_separated(directions, basis.block(block))
    return block.counting(block.yes * left, block.no * left).select(basis.kept)
