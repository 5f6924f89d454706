"""Whether some rows can be predicted perfectly, by linear programming (Konis 2007).

A direction b separates if x'b >= 0 in each row with the event, x'b <= 0 in each row without, and
some x'b is not 0. The likelihood then rises along b without end. The programme is solved by
constraint generation: each pass over the data adds the rows that the last solution violates.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oddsmith.core.batch import Array, Floats, Mask
from oddsmith.core.stream import SingleChunk, Stream, add_elementwise
from oddsmith.design.block import BinomialBlock
from oddsmith.families.separation import Separation
from oddsmith.optimize.aliasing import Basis, find_basis

_VIOLATED = 2e-9  # How far x'b must be on the wrong side of 0 to violate a constraint.
_STRICT = 1e-7  # How far it must be on the right side to separate a row.
_MIN_ROWS = 1_000  # Violated rows that one pass may add to the programme.


def complete_separation(original_blocks: Stream[BinomialBlock], basis: Basis) -> Separation:
    return Separation(tuple(basis.kept.tolist()), original_blocks.fold(_observations), True)


def _observations(block: BinomialBlock) -> float:
    return float(block.totals.sum())


class _DirectionCheck(NamedTuple):
    """What a direction does to some rows. The sums count only if it violates none."""

    excess: Floats  # How far the worst rows are on the wrong side.
    violated: Any  # Those rows, signed so that 0 or more is right.
    gained: int  # Rows that it separates, and no earlier direction does.
    objective: Floats  # The signed sum of the rows that are not yet separated.
    remaining: float  # Their observations.


def find_separation(
    original_blocks: Stream[BinomialBlock], basis: Basis, sample: BinomialBlock | None
) -> Separation | None:
    """`sample` is in the basis. Its rows spare most of the passes over the others."""
    blocks, width = basis.transform_stream(original_blocks), len(basis.kept)
    squares, rows, objective, observations = blocks.fold(_initial_sums, add_elementwise)
    scales, remaining = np.sqrt(rows / squares), observations
    streams = [blocks] if sample is None else [SingleChunk(sample), blocks]
    directions = np.empty((0, width))
    # Rows already separated are unconstrained: a multiple of the earlier directions corrects them.
    while remaining and (found := _next_direction(streams, directions, objective, scales)):
        directions, objective, remaining = np.vstack([directions, found[0]]), *found[1:]
    if not len(directions):
        return None
    # The separating directions span whatever the rows that are left do not determine.
    unseparated = original_blocks.map(partial(_without_separated, basis, directions))
    null_vectors = find_basis(unseparated, width).aliases.null_vectors
    columns = basis.kept[np.flatnonzero(null_vectors.any(axis=0))]
    return (
        Separation(tuple(columns.tolist()), observations - remaining, not remaining)
        if len(columns)
        else None
    )


def _next_direction(
    streams: list[Stream[BinomialBlock]], earlier: Floats, objective: Floats, scales: Floats
) -> tuple[Floats, Floats, float] | None:
    """A direction that separates more rows, the new objective, and the observations left."""
    from scipy import sparse

    constraints, max_rows = (
        sparse.csr_array((0, len(objective))),
        max(_MIN_ROWS, 4 * len(objective)),
    )
    while (direction := _best_direction(objective * scales, constraints) * scales).any():
        for rows in streams:
            trial = rows.fold(
                partial(_check_direction, earlier, direction, max_rows),
                partial(_merge_checks, max_rows),
            )
            if trial.excess.size:
                constraints = sparse.vstack([constraints, trial.violated * scales], format="csr")
                break
        else:
            return (direction, trial.objective, trial.remaining) if trial.gained else None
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
    earlier: Floats, direction: Floats, max_rows: int, block: BinomialBlock
) -> _DirectionCheck:
    from scipy import sparse

    predictor, unseparated = block.matvec(direction[np.newaxis])[0], ~_separated(earlier, block)
    excess = np.maximum(predictor * (block.no > 0), -predictor * (block.yes > 0)) * unseparated
    rows: Array = np.flatnonzero(excess > _VIOLATED)
    if len(rows):
        if len(rows) > max_rows:
            rows = rows[np.argpartition(-excess[rows], max_rows)[:max_rows]]
        signed = block.take(rows).to_dense() * -np.sign(predictor[rows, np.newaxis])
        return _DirectionCheck(
            excess[rows], sparse.csr_array(signed), 0, np.zeros_like(direction), 0.0
        )
    signs = _outcome_signs(block)
    gained = unseparated & (predictor * signs > _STRICT)
    unseparated &= ~gained
    objective = block.rmatvec((signs * unseparated)[np.newaxis])[0]
    return _DirectionCheck(
        excess[:0], None, int(gained.sum()), objective, float(block.totals @ unseparated)
    )


def _merge_checks(
    max_rows: int, first: _DirectionCheck, second: _DirectionCheck
) -> _DirectionCheck:
    from scipy import sparse

    if not first.excess.size or not second.excess.size:
        worse = first if first.excess.size else second
        return _DirectionCheck(
            worse.excess, worse.violated, *add_elementwise(first[2:], second[2:])
        )
    excess = np.concatenate([first.excess, second.excess])
    kept = np.argsort(-excess, kind="stable")[:max_rows]
    violated = sparse.vstack([first.violated, second.violated], format="csr")[kept]
    return first._replace(excess=excess[kept], violated=violated)


def _best_direction(objective: Floats, constraints: Any) -> Floats:
    """Maximise objective' b, subject to constraints b >= 0 and -1 <= b <= 1."""
    from scipy.optimize import linprog

    if not constraints.shape[0] or not objective.any():
        return np.sign(objective)
    result = linprog(
        -objective / np.abs(objective).max(),
        A_ub=-constraints,
        b_ub=np.zeros(constraints.shape[0]),
        bounds=(-1, 1),
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    # Where rounding defeats the programme, claim nothing: Newton must then prove a maximum itself.
    usable = result.status == 0 and (constraints @ result.x).min() >= -_VIOLATED / 2
    return np.asarray(result.x) if usable else np.zeros_like(objective)


def _without_separated(basis: Basis, directions: Floats, block: BinomialBlock) -> BinomialBlock:
    unseparated = ~_separated(directions, basis.transform(block))
    return block.with_response(block.yes * unseparated, block.no * unseparated).select(basis.kept)
