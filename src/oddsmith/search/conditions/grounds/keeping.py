"""Which ground a base model gets, and what is kept from one to the next."""

from dataclasses import replace

import numpy as np

from oddsmith.batch import Floats
from oddsmith.families.binary.family import problem_of
from oddsmith.lazy import lazy
from oddsmith.search.candidates.reading import Candidates
from oddsmith.search.conditions.grounds.ground import Ground
from oddsmith.search.conditions.grounds.passes import Passes, pieces_of
from oddsmith.search.conditions.grounds.tabled import Table, Tabled, can_table, table_of
from oddsmith.search.conditions.splits import Chosen
from oddsmith.solvers.basis import Basis
from oddsmith.sources.stream import Ready


class Grounds:
    """Gives the ground of any base model, and keeps the last table for those that it covers."""

    def __init__(self, found: Candidates) -> None:
        self._found = found
        self.start, self._basis = _start_and_basis(found)
        self._table: Table | None = None

    def under(self, base: Chosen, within: Chosen) -> Ground:
        """`within` has all of `base`, and whatever the next few bases will have."""
        if self._table is None or not set(base) <= set(self._table.splits):
            if not can_table(self._found, len(within)):
                return replace(self._passes, base=base)
            self._table = table_of(self._found, self._basis, within)
        return Tabled(self._table, base)

    @lazy
    def _passes(self) -> Passes:
        found, packer, sample = self._found, self._found.prepared.packer, self._found.sample
        return Passes(
            pieces_of(found.parts, packer, self._basis),
            None if sample is None else pieces_of(Ready(sample), packer, self._basis),
            found.prepared.size,
            [each.size for each in found.candidates],
        )


def _start_and_basis(found: Candidates) -> tuple[Floats, Basis]:
    """Of the terms that stay, at the cost of as few passes as may be."""
    prepared, design = found.prepared, found.prepared.design
    if design.width == 1 and design.plan.options.offset is None:
        return np.array([found.log_odds]), Basis.plain(1)
    # Columns that are independent in a sample are so in all the rows, but not the reverse.
    if (sample := found.sample) is not None:
        problem = problem_of(replace(prepared, rows=Ready(sample.rows), size=len(sample.rows)))
    if sample is None or len(problem.start) < design.width:
        problem = problem_of(prepared)
    return problem.start, problem.basis
