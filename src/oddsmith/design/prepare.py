"""From a source to rows that are ready for many passes, reading the source once."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from oddsmith.batch import Batch
from oddsmith.design.block import Block
from oddsmith.design.counts import reduced
from oddsmith.design.design import Design
from oddsmith.design.learn import check_levels_named, learn
from oddsmith.design.packing import Packer, recoded
from oddsmith.design.plan import Plan
from oddsmith.design.rows import Rows, Tally, encode, joined
from oddsmith.design.sample import subsample
from oddsmith.design.summaries import with_summaries
from oddsmith.design.survey import survey
from oddsmith.lazy import lazy
from oddsmith.sources.source import Source, StrayValueError
from oddsmith.sources.stream import Ready, Stream


@dataclass(frozen=True)
class Prepared:
    """The rows used, recoded to the design. `Ready` rows outlive the block that prepared them."""

    design: Design
    tally: Tally
    rows: Stream[Rows]
    size: int  # Rows in the stream, after any reduction to counts.
    source: Source | None = None  # Where `prepare` read the rows.

    @lazy
    def packer(self) -> Packer:
        return Packer(self.design)

    @lazy
    def blocks(self) -> Stream[Block]:
        return self.packer.blocks(self.rows, Block.from_rows)

    @lazy
    def sample(self) -> Block | None:
        """Rows that stand for the rest, or None where the data are small."""
        rows = subsample(self.design, self.tally, self.rows, self.size, self.packer.dense_width)
        return None if rows is None else self.packer.block_of(rows)

    def with_terms(self, terms: Iterable[tuple[int, ...]]) -> "Prepared":
        """The same rows, under an intercept and these products of the design's factors."""
        plan = self.design.plan
        plan = replace(plan, terms=replace(plan.terms, terms=tuple(terms), intercept=True))
        return replace(self, design=replace(self.design, plan=plan))


@contextmanager
def prepare(
    plan: Plan, source: Source, reference: Mapping[str, object], *, resample: bool = False
) -> Iterator[Prepared]:
    """Learn the design. A `resample` may lack a level that a condition or `reference` names."""
    with ExitStack() as stack:
        while True:
            try:
                batches = source.checked_batches(plan.kinds, plan.numeric_levels)
                rows = stack.enter_context(batches.map(partial(_counted_rows, plan)).cached())
                found = survey(plan, rows)
                break
            except StrayValueError as error:
                # C(x) takes any cell as a level, though the column's first rows were all numbers.
                if (as_text := plan.reading_as_text(error.column)) is None:
                    raise
                stack.close()
                plan = as_text
        if not resample:
            check_levels_named(plan, found.tally, source)
        size = found.size
        if found.cells is not None:
            cells = found.cells[0] if len(found.cells) == 1 else reduced(joined(found.cells))
            rows, size = Ready(cells), len(cells)
        design = learn(plan, found, rows, reference, resample)
        rows = rows.map(partial(recoded, design))
        design = with_summaries(design, rows, size, source)
        yield Prepared(design, found.tally, rows, size, source)


def read_rows(plan: Plan, source: Source) -> Stream[Rows]:
    return source.batches(plan.kinds).map(partial(_counted_rows, plan))


def _counted_rows(plan: Plan, batch: Batch) -> Rows:
    return reduced(encode(plan, batch))
