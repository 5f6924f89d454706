"""From a source to the candidates' codes, reading the source once."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from math import log

import numpy as np

from oddsmith.core.batch import Array, Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.lazy import lazy
from oddsmith.core.stream import InMemoryStream, Stream
from oddsmith.core.threads import one_blas_thread
from oddsmith.design.design import Design
from oddsmith.design.learning.column_stats import MAX_LEVELS, ColumnStats, collect_column_stats
from oddsmith.design.learning.learn_design import check_named_levels_exist, learn_design
from oddsmith.design.matrix_builder import recode_rows
from oddsmith.design.model_frame import Rows, encode_rows
from oddsmith.design.pilot_sample import draw_pilot_sample
from oddsmith.design.prepare import PreparedData
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.terms import Terms
from oddsmith.formula.tree import Name, Node, columns_in, is_call, unparse
from oddsmith.formula.type_check import kind_of
from oddsmith.io.source import CellParseError, ResampledSource, Source
from oddsmith.search.candidates.balance import ClassBalance
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.candidates.distributions import (
    UnbinnedChunk,
    ValueDistribution,
    has_many_levels,
    is_free_text,
    is_identifier,
    value_distributions,
)
from oddsmith.search.candidates.fine_bins import Histogram, fine_bin_edges
from oddsmith.search.candidates.leakage import leakage_warnings
from oddsmith.search.candidates.rounding import roundest_between, roundest_date_between
from oddsmith.search.candidates.search_plan import SearchPlan

_FREE_TEXT = "Free text is not searched ({}), unless written as C(x)."
_REWRITTEN = "Text with several spellings of a level is used only as the formula writes it ({})."


@dataclass(frozen=True)
class BinnedChunk:
    """Some of the rows used. `rows` has the outcome, special columns and fixed terms."""

    rows: Rows
    codes: tuple[Array, ...]  # One array for each candidate.

    @property
    def owned_bytes(self) -> int:
        return self.rows.owned_bytes + sum(each.nbytes for each in self.codes)

    def counts_by_code(
        self, sizes: Sequence[int], weight_scale: float, groups: Array | int = 0, count: int = 1
    ) -> Floats:
        """(no and yes, `count` groups of rows, all the codes): the weight that falls in each."""
        rows, tables = self.rows, []
        if rows.single:  # The outcome is part of the key, and nothing need be weighed.
            groups = rows.response * np.min_scalar_type(2 * count).type(count) + groups
        amounts = [None] if rows.single else rows.weighted_outcomes(weight_scale)[::-1]
        for codes, size in zip(self.codes, sizes, strict=True):
            cells = 2 * count * size
            key = np.multiply(groups, size, dtype=np.min_scalar_type(cells), casting="unsafe")
            sums = [np.bincount(key + codes, each, cells // len(amounts)) for each in amounts]
            tables.append(np.reshape(sums[0] if rows.single else sums, (2, count, size)))
        return np.concatenate(tables, axis=2, dtype=np.float64)


@dataclass(frozen=True)
class BinnedData:
    """`prepared` is the same rows under the fixed terms alone.

    Any sampling weights are balanced by outcome, in the candidates, `parts` and `prepared` alike.
    """

    search: SearchPlan  # Without the columns that were skipped, which its notes and warnings name.
    candidates: tuple[Candidate, ...]
    parts: Stream[BinnedChunk]
    prepared: PreparedData
    source: Source  # The rows as they were read, so that a fit need not read them again.
    balance: ClassBalance
    sampled: Stream[Rows]  # With the weights as they were given.
    warnings: tuple[str, ...]

    @property
    def log_odds(self) -> float:
        """Of the event, over all the rows."""
        return log(self.candidates[0].yes.sum() / self.candidates[0].no.sum())

    @lazy
    def code_slices(self) -> list[slice]:
        """Where each candidate's codes lie, when all are put end to end."""
        ends = accumulate((each.n_codes for each in self.candidates), initial=0)
        return [slice(*each) for each in pairwise(ends)]

    @lazy
    def pilot_sample(self) -> BinnedChunk | None:
        """A subsample for starting values, or None if the data are small."""
        prepared, own = self.prepared, len(self.prepared.design.factors)
        width = prepared.builder.n_dense_columns + len(self.candidates) // 4
        coded = self.parts.map(_with_codes)
        both = draw_pilot_sample(
            prepared.design, prepared.row_counts, coded, prepared.n_rows, width
        )
        if both is None:
            return None
        rows = replace(both, values=both.values[:own], labels=both.labels[:own])
        return BinnedChunk(rows, both.values[own:])


def _with_codes(part: BinnedChunk) -> Rows:
    rows, unlabelled = part.rows, (None,) * len(part.codes)
    return replace(rows, values=rows.values + part.codes, labels=rows.labels + unlabelled)


@dataclass(frozen=True)
class _CachedBatch:
    batch: Batch

    @property
    def owned_bytes(self) -> int:
        values = (column.values for column in self.batch.columns.values())
        return sum(each.nbytes for each in values if each.flags.owndata)


@contextmanager
def read_candidates(
    search: SearchPlan,
    source: Source,
    reference: Mapping[str, object] | None = None,
    *,
    bins: int = 250,
    max_levels: int = MAX_LEVELS,
    special: Mapping[str, Sequence[float]] | None = None,
    resample: bool = False,
) -> Iterator[BinnedData]:
    """Code every candidate on the same rows: a missing candidate value drops no row.

    A number with up to `bins` distinct values gets a bin for each. Any other gets about `bins`
    bins, of which none holds more than 8 / `bins` of the observations, unless it is one value.
    The bins are the same from every source, and all sums by bin are exact. `special` gives, by
    name, a number's values that get a code each. Unless this is a `resample`, columns from '.'
    are skipped if they are identifiers, free text, mixed or infinite, or have over `max_levels`.
    BLAS uses one thread until the block ends, because a search's products are small.
    """
    with one_blas_thread(), ExitStack() as stack:
        while True:
            plan = search.plan
            try:
                kept = stack.enter_context(source.batches(plan.kinds).map(_CachedBatch).cached())
                batches = kept.map(lambda each: each.batch)
                raw = batches.map(partial(_evaluate_candidates, search))
                found = collect_column_stats(plan, raw.map(lambda part: part.rows))
                break
            except CellParseError as error:
                stack.close()
                search = search.after_parse_error(error)
        source = ResampledSource(source, plan.kinds, batches)
        if not resample:
            check_named_levels_exist(plan, found.row_counts, source)
        design = learn_design(
            plan, found, raw.map(lambda part: part.rows), reference or {}, resample
        )
        special_values = [
            tuple(sorted(set((special or {}).get(unparse(x), ())))) for x in search.nodes
        ]
        distributions = value_distributions(raw, special_values, bins)

        coders: dict[int, Candidate] = {}
        skipped: dict[str, list[str]] = {}
        for at, (node, distribution) in enumerate(zip(search.nodes, distributions, strict=True)):
            optional = not resample and node not in search.named
            if optional and (reason := _reason_to_skip(node, distribution, max_levels)):
                skipped.setdefault(reason, []).append(unparse(node))
            elif isinstance(distribution, Histogram) or not distribution:
                coders[at] = _numeric_candidate(
                    search, node, distribution, special_values[at], bins
                )
            else:
                try:
                    coders[at] = _categorical_candidate(search, node, distribution, found, resample)
                except OddsmithError:  # Two of its values differ only in how they were typed.
                    # With few levels, only the user can say whether the two are one level.
                    rewritten = any(
                        set(columns_in(node)) == set(columns_in(x)) for x in search.named
                    )
                    if not (optional and (rewritten or has_many_levels(distribution))):
                        raise
                    skipped.setdefault(_REWRITTEN if rewritten else _FREE_TEXT, []).append(
                        unparse(node)
                    )
        notes = [reason.format(join_words(names, 30)) for reason, names in skipped.items()]
        if not coders:
            raise OddsmithError(
                " ".join(["There is no column to search.", *notes, *search.warnings])
            )
        nodes = tuple(each.node for each in coders.values())
        search = replace(search, nodes=nodes, notes=(*search.notes, *notes))

        parts = stack.enter_context(raw.map(partial(_encode, design, coders)).cached())
        candidates, balance = _with_sums(tuple(coders.values()), parts, design.weight_scale)
        sampled = parts.map(lambda part: part.rows)
        if plan.special.weights is not None:
            balanced = parts.map(lambda part: replace(part, rows=balance.balanced(part.rows)))
            parts = stack.enter_context(balanced.cached())
        prepared = PreparedData(
            design, found.row_counts, parts.map(lambda part: part.rows), found.n_rows
        )
        warnings = () if resample else (*search.warnings, *leakage_warnings(candidates))
        yield BinnedData(search, candidates, parts, prepared, source, balance, sampled, warnings)


def _reason_to_skip(node: Node, distribution: ValueDistribution, max_levels: int) -> str | None:
    """Why '.' passes over a column, as a sentence with a place for the names."""
    if is_identifier(node, distribution):
        return "Likely identifiers are not searched ({}), unless named."
    if is_free_text(distribution):
        return _FREE_TEXT
    if not isinstance(distribution, Histogram) and len(distribution) > max_levels:
        return f"Text with over {max_levels:,} levels is not searched ({{}})."
    return None


def _with_sums(
    candidates: tuple[Candidate, ...], parts: Stream[BinnedChunk], weight_scale: float
) -> tuple[tuple[Candidate, ...], ClassBalance]:
    sizes = [each.n_codes for each in candidates]
    sums = parts.fold(partial(_counts_by_code, sizes, weight_scale))
    by_column = np.split(sums, np.cumsum(sizes)[:-1], axis=1)
    no, yes, others, events = by_column[0].sum(axis=1).tolist()
    balance = ClassBalance(yes / events, no / others, weight_scale)
    summed = tuple(
        replace(each, yes=yes / balance.yes, no=no / balance.no, n=others + events, events=events)
        for each, (no, yes, others, events) in zip(candidates, by_column, strict=True)
    )
    return summed, balance


def _evaluate_candidates(search: SearchPlan, batch: Batch) -> UnbinnedChunk:
    rows, evaluator = encode_rows(search.plan, batch), Evaluator(batch)
    columns = tuple(_evaluate(search, evaluator, node) for node in search.nodes)
    if rows.used is not None:
        used = np.flatnonzero(rows.used)
        columns = tuple(column.take(used) for column in columns)
    return UnbinnedChunk(rows, columns)


def _evaluate(search: SearchPlan, evaluator: Evaluator, node: Node) -> Column:
    try:
        return evaluator.value(node)
    except OddsmithError as error:
        # An infinite value in a column from '.' skips that column, as a cell of stray text does.
        if isinstance(node, Name) and not any(node.name in columns_in(x) for x in search.named):
            raise CellParseError(str(error), node.name) from None
        raise


def _numeric_candidate(
    search: SearchPlan,
    node: Node,
    distribution: ValueDistribution,
    special: tuple[float, ...],
    bins: int,
) -> Candidate:
    kind = kind_of(node, search.plan.kinds)
    if not isinstance(distribution, Histogram):  # Text with no value at all.
        return Candidate(node, kind)
    edges = fine_bin_edges(
        distribution, bins, roundest_date_between if is_call(node, "days") else roundest_between
    )
    every_value = len(distribution.n) <= len(edges) + 1 and bool(
        (distribution.low == distribution.high).all()
    )
    return Candidate(node, kind, edges, None, special, distribution.medians(edges), every_value)


def _categorical_candidate(
    search: SearchPlan, node: Node, counts: Counter[str], found: ColumnStats, resample: bool
) -> Candidate:
    if len(counts) > MAX_LEVELS:
        raise OddsmithError(
            f"{unparse(node)!r} has more than {MAX_LEVELS:,} levels, which is the limit. If it is "
            "an identifier, leave it out of the formula. If not, group its levels."
        )
    plan = replace(search.plan, terms=Terms((node,), ((0,),), intercept=True))
    alone = replace(
        found, level_counts=({label: (n, 0) for label, n in counts.items()},), sums=(0.0,)
    )
    (category,) = learn_design(plan, alone, InMemoryStream([], 0), {}, resample).factors
    return Candidate(node, Kind.TEXT, category=replace(category, n=(), events=()))


def _encode(design: Design, coders: dict[int, Candidate], part: UnbinnedChunk) -> BinnedChunk:
    codes = tuple(each.codes(part.columns[at]) for at, each in coders.items())
    return BinnedChunk(recode_rows(design, part.rows), codes)


def _counts_by_code(sizes: list[int], weight_scale: float, part: BinnedChunk) -> Floats:
    """(4, all the codes): the weight without the event and with it; then the same, unweighted."""
    weighted = counts = part.counts_by_code(sizes, weight_scale)[:, 0]
    if part.rows.weights is not None:
        counts = replace(part, rows=part.rows.with_special("weights", None)).counts_by_code(
            sizes, 1
        )[:, 0]
    return np.vstack([weighted, counts])
