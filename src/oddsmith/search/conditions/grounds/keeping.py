"""Which ground a base model gets, and what is kept from one to the next."""

from dataclasses import replace

import numpy as np

from oddsmith.batch import Floats
from oddsmith.families.binary.family import likelihood_problem
from oddsmith.lazy import lazy
from oddsmith.search.candidates.reading import BinnedData
from oddsmith.search.conditions.grounds.ground import SplitEvaluator
from oddsmith.search.conditions.grounds.passes import RowEvaluator, coded_blocks
from oddsmith.search.conditions.grounds.tabled import (
    ContingencyTable,
    TableEvaluator,
    can_tabulate,
    tabulate,
)
from oddsmith.search.conditions.splits import Splits
from oddsmith.solvers.basis import Basis
from oddsmith.sources.stream import SingleChunk


class EvaluatorCache:
    """Gives the ground of any base model, and keeps the last table for those that it covers."""

    def __init__(self, found: BinnedData) -> None:
        self._found = found
        self.start, self._basis = _start_and_basis(found)
        self._table: ContingencyTable | None = None

    def for_base(self, base: Splits, within: Splits) -> SplitEvaluator:
        """`within` has all of `base`, and whatever the next few bases will have."""
        if self._table is None or not set(base) <= set(self._table.splits):
            if not can_tabulate(self._found, len(within)):
                return replace(self._row_evaluator, base=base)
            self._table = tabulate(self._found, self._basis, within)
        return TableEvaluator(self._table, base)

    @lazy
    def _row_evaluator(self) -> RowEvaluator:
        found, packer, sample = self._found, self._found.prepared.builder, self._found.pilot_sample
        return RowEvaluator(
            coded_blocks(found.parts, packer, self._basis),
            None if sample is None else coded_blocks(SingleChunk(sample), packer, self._basis),
            found.prepared.n_rows,
            [each.n_codes for each in found.candidates],
        )


def _start_and_basis(found: BinnedData) -> tuple[Floats, Basis]:
    """Of the terms that stay, at the cost of as few passes as may be."""
    prepared, design = found.prepared, found.prepared.design
    if design.n_columns == 1 and design.plan.special.offset is None:
        return np.array([found.log_odds]), Basis.identity(1)
    # Columns that are independent in a sample are so in all the rows, but not the reverse.
    if (sample := found.pilot_sample) is not None:
        problem = likelihood_problem(
            replace(prepared, rows=SingleChunk(sample.rows), n_rows=len(sample.rows))
        )
    if sample is None or len(problem.start) < design.n_columns:
        problem = likelihood_problem(prepared)
    return problem.start, problem.basis
