"""From a source to rows that are ready for many passes, reading the source once."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.core.batch import Batch, Kind
from oddsmith.core.lazy import lazy
from oddsmith.core.stream import SingleChunk, Stream
from oddsmith.design.aggregation import aggregate_rows
from oddsmith.design.block import BinomialBlock
from oddsmith.design.design import Design
from oddsmith.design.extremes import column_extremes
from oddsmith.design.learning.column_stats import collect_column_stats
from oddsmith.design.learning.learn_design import check_named_levels_exist, learn_design
from oddsmith.design.learning.reference_values import with_summaries
from oddsmith.design.matrix_builder import DesignMatrixBuilder, recode_rows
from oddsmith.design.model_frame import RowCounts, Rows, concatenate_rows, encode_rows
from oddsmith.design.outcome_levels import refuse_pooled_non_answers
from oddsmith.design.pilot_sample import draw_pilot_sample
from oddsmith.design.plan import Plan
from oddsmith.design.special import FREQUENCIES
from oddsmith.design.survey import DesignColumns, SurveyDesign, refuse_lonely_units, survey_design
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.levels import as_levels
from oddsmith.io.source import CellParseError, Source

_DESIGN_OPTIONS = {"strata", "cluster", *FREQUENCIES}


@dataclass(frozen=True)
class PreparedData:
    """The rows used, recoded to the design. Only `SingleChunk` rows outlive `prepare`."""

    design: Design
    row_counts: RowCounts
    rows: Stream[Rows]
    n_rows: int  # Rows in the stream, after any reduction to counts.
    source: Source | None = None  # Where `prepare` read the rows.

    @lazy
    def builder(self) -> DesignMatrixBuilder:
        return DesignMatrixBuilder(self.design)

    @lazy
    def blocks(self) -> Stream[BinomialBlock]:
        return self.builder.blocks(self.rows, BinomialBlock.from_rows)

    def pilot_rows(self) -> Rows | None:
        """A weighted subsample, or None where the data are small."""
        return draw_pilot_sample(
            self.design, self.row_counts, self.rows, self.n_rows, self.builder.n_dense_columns
        )

    @lazy
    def pilot_sample(self) -> BinomialBlock | None:
        rows = self.pilot_rows()
        return None if rows is None else self.builder.from_rows(rows)

    def mean_offset(self) -> float:
        return self.rows.fold(_offset_sum) / self.n_rows

    def with_terms(self, terms: Iterable[tuple[int, ...]]) -> "PreparedData":
        """The same rows, under an intercept and these products of the design's factors."""
        plan = self.design.plan
        plan = replace(plan, terms=replace(plan.terms, terms=tuple(terms), intercept=True))
        return replace(self, design=replace(self.design, plan=plan))


@contextmanager
def prepare(
    plan: Plan, source: Source, reference: Mapping[str, object], *, resample: bool = False
) -> Iterator[PreparedData]:
    """Learn the design. A `resample` may lack a level that a condition or `reference` names."""
    # A saved model needs each column's range, which must not cost a second reading of a file.
    read = _measured_rows if source.is_slow_to_read and not resample else _counted_rows
    with ExitStack() as stack:
        while True:
            try:
                batches = source.checked_batches(plan.kinds, plan.numeric_levels)
                rows = stack.enter_context(batches.map(partial(read, plan)).cached())
                found = collect_column_stats(plan, rows)
                break
            except CellParseError as error:
                # C(x) takes any cell as a level, though the column's first rows were all numbers.
                if (as_text := plan.reading_as_text(error.column)) is None:
                    raise
                stack.close()
                plan = as_text
        if not resample:
            check_named_levels_exist(plan, found.row_counts, source)
            refuse_pooled_non_answers(plan.terms.factors, found.row_counts.non_answers)
        size = found.n_rows
        if plan.special.is_survey and plan.small_sample and not resample:
            plan = replace(
                plan, survey=read_survey(plan, source, rows, size == found.row_counts.rows)
            )
        if found.aggregated is not None:
            cells = aggregate_rows(concatenate_rows(found.aggregated))
            rows, size = SingleChunk(cells), len(cells)
        design = learn_design(plan, found, rows, reference, resample)
        rows = rows.map(partial(recode_rows, design))
        design = with_summaries(design, rows, size, source)
        yield PreparedData(design, found.row_counts, rows, size, source)


def design_columns(rows: Rows) -> DesignColumns:
    return rows.special, np.ones(len(rows)) if rows.totals is None else rows.totals


def read_survey(plan: Plan, source: Source, rows: Stream[Rows], all_used: bool) -> SurveyDesign:
    """Rows that the fit leaves out still hold their units in the design."""
    special, parts = plan.special, rows.map(design_columns)
    if not all_used:
        names = {x: name for x, name in special.given.items() if x in _DESIGN_OPTIONS}
        batches = source.batches({name: plan.kinds[name] for name in names.values()})
        parts = batches.map(partial(_all_design_columns, names))
    survey = survey_design(parts, special.cluster is not None)
    refuse_lonely_units(survey, special)
    return survey


def _all_design_columns(names: Mapping[str, str], batch: Batch) -> DesignColumns:
    keys, totals, placed = {}, np.ones(batch.n_rows), np.ones(batch.n_rows, bool)
    for option, name in names.items():
        column = Evaluator(batch).column(name)
        if column.missing_mask is not None:
            placed &= ~column.missing_mask
        if option in FREQUENCIES:
            totals *= column.floats()
        else:
            keys[option] = as_levels(column) if column.kind is Kind.BOOLEAN else column
    at = np.flatnonzero(placed & (totals > 0))
    return {option: column.take(at) for option, column in keys.items()}, totals[at]


def read_rows(plan: Plan, source: Source) -> Stream[Rows]:
    return source.batches(plan.kinds).map(partial(_counted_rows, plan))


def _offset_sum(rows: Rows) -> float:
    return 0.0 if rows.offset is None else float(rows.offset.sum())


def _counted_rows(plan: Plan, batch: Batch) -> Rows:
    return aggregate_rows(encode_rows(plan, batch))


def _measured_rows(plan: Plan, batch: Batch) -> Rows:
    rows = encode_rows(plan, batch)
    counts = replace(rows.row_counts, extremes=column_extremes(plan, batch, rows.used))
    return aggregate_rows(replace(rows, row_counts=counts))
