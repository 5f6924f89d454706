"""A likelihood made ready to climb: sound columns, a start, and rows that stand for the rest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.batch import Floats, Mask
from oddsmith.design.block import Block
from oddsmith.errors import OddsmithError
from oddsmith.solvers.basis import SOUND, Basis, find_basis
from oddsmith.solvers.likelihood import block_sums, chances, null_sums
from oddsmith.solvers.matrices import inflation
from oddsmith.solvers.newton import Peak, Point, newton, within
from oddsmith.solvers.objectives import cheap_point, exact_point, farthest, in_parts, likelihood
from oddsmith.solvers.sums import Sums, add_sums, point_of
from oddsmith.sources.stream import Stream

STEPS_IN_ROUND = 15
_ONE = np.arange(1)


@dataclass(frozen=True)
class Problem:
    """A likelihood on sound columns. `blocks`, `sample` and `start` are in the basis."""

    raw: Stream[Block]
    basis: Basis
    blocks: Stream[Block]
    sample: Block | None
    start: Floats
    has_offset: bool
    stand_in: Stream[Block]  # The softened sample, or all the rows where there is none.
    first: Point | None = None  # On `stand_in`, at `start`.


def pose(
    blocks: Stream[Block], sample: Block | None, start: Floats, has_offset: bool = False
) -> Problem:
    """`start` may differ from 0 only in a first column that is never aliased: the intercept."""
    width = len(start)
    stand_in = blocks if sample is None else _softened(sample)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = stand_in.fold(partial(_first_sums, start), add_sums)
        point = point_of(sums)
    assert sums.curvature is not None
    # The climb needs this curvature, which as a rule also shows the columns to be sound.
    if inflation(sums.curvature, point.inverse)[0] < 1 / SOUND:
        return Problem(
            blocks, Basis.plain(width), blocks, sample, start, has_offset, stand_in, point
        )
    basis = None if sample is None else find_basis(stand_in, width)
    # Columns that are independent in a sample are so in all the rows, but not the reverse.
    if basis is None or len(basis.kept) < width:
        basis = find_basis(blocks, width)
    if not len(basis.kept):
        raise OddsmithError("Every term is 0 in every row, and there is no intercept. Add one.")
    sample = None if sample is None else basis.block(sample)
    own = basis.blocks(blocks)
    stand_in = own if sample is None else _softened(sample)
    return Problem(blocks, basis, own, sample, start[basis.kept], has_offset, stand_in)


def _first_sums(start: Floats, block: Block) -> Sums:
    if block.offset is None:
        return null_sums(float(start[0]), block)
    return block_sums(start[np.newaxis], True, block)


def _softened(sample: Block) -> Stream[Block]:
    """With a sliver of each outcome in every row, which keeps the sample's fit finite."""
    sliver = 0.1 / sample.totals.sum()
    return in_parts(
        sample.counting(sample.yes + sliver * sample.no, sample.no + sliver * sample.yes)
    )


def head_start(problem: Problem) -> tuple[Floats, Floats | None]:
    """The sample's own fit and its inverse curvature, where there is a sample and it has one."""
    start, sample = problem.start[np.newaxis], problem.sample
    if sample is None:
        return start, None
    parts = problem.stand_in
    first = problem.first or exact_point(parts, start, _ONE)
    # One curvature at the start serves the climb, and one at its end serves all the rows.
    stale = partial(cheap_point, parts, first.inverse)
    near = newton(stale, start, within(12.0), most_steps=12, secants_within=np.inf, first=first)

    def settled(_point: Point, step: Floats, length: Floats) -> Mask:
        # The last step goes unchecked, and one that is short in errors can throw a rare level far.
        return np.array([length[0] < 20 and farthest(parts, step) < 3])

    peak = newton(likelihood(parts), near.coefficients, settled, most_steps=30)
    return (peak.coefficients, peak.inverse) if peak.converged[0] else (start, None)


def in_rounds(
    problem: Problem, start: Floats, run: Callable[[Problem, Floats], Peak], rounds: int = 25
) -> tuple[Problem, Peak]:
    """Climb by `run`, a few steps at a time, and choose the basis afresh when they do not suffice.

    Near separation only the rows by the boundary have any curvature, and among those the columns
    nearly repeat each other.
    """
    peak = run(problem, start)
    for _ in range(rounds - 1):
        if peak.converged[0] or not np.isfinite(peak.inverse[0, 0, 0]):
            break
        problem, start = refocused(problem, peak.coefficients)
        peak = run(problem, start)
    return problem, peak


def refocused(problem: Problem, coefficients: Floats) -> tuple[Problem, Floats]:
    """The problem and the coefficients, in a basis that suits the curvature there."""
    old, original = problem.basis, problem.basis.original(coefficients)
    new = find_basis(problem.raw.map(partial(_by_curvature, original)), old.width, old, sound=0.05)
    if len(new.kept) < len(old.kept) or new is old:
        return problem, coefficients
    own = new.blocks(problem.raw)
    problem = replace(problem, basis=new, blocks=own, sample=None, stand_in=own, first=None)
    return problem, new.own(original)


def _by_curvature(coefficients: Floats, block: Block) -> Block:
    p, q = chances(block.log_odds(coefficients)[0])
    return block.counting(block.yes * p * q, block.no * p * q)
