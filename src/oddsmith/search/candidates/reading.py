"""From a source to the candidates' codes, reading the source once."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from math import log

import numpy as np

from oddsmith.batch import Array, Batch, Floats, Kind
from oddsmith.design.design import Design
from oddsmith.design.learn import check_levels_named, learn
from oddsmith.design.packing import recoded
from oddsmith.design.prepare import Prepared
from oddsmith.design.rows import Rows, encode
from oddsmith.design.sample import subsample
from oddsmith.design.survey import MOST_LEVELS, Survey, survey
from oddsmith.errors import OddsmithError, listing
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.kinds import kind_of
from oddsmith.formula.terms import Terms
from oddsmith.formula.tree import Node, is_call, written
from oddsmith.lazy import lazy
from oddsmith.search.candidates.candidate import Candidate
from oddsmith.search.candidates.cells import Cells, edges_of
from oddsmith.search.candidates.columns import Search
from oddsmith.search.candidates.rounding import roundest, roundest_dates
from oddsmith.search.candidates.spreads import Raw, Spread, is_identifier, spreads_of
from oddsmith.sources.resampled import Resampled
from oddsmith.sources.source import Source
from oddsmith.sources.stream import Slices, Stream
from oddsmith.sources.threads import one_blas_thread


@dataclass(frozen=True)
class Part:
    """Some of the rows used. `rows` has the outcome, the options and the terms that stay."""

    rows: Rows
    codes: tuple[Array, ...]  # One array for each candidate.

    @property
    def owned_bytes(self) -> int:
        return self.rows.owned_bytes + sum(each.nbytes for each in self.codes)

    def counted(
        self, sizes: Sequence[int], weight_scale: float, groups: Array | int = 0, count: int = 1
    ) -> Floats:
        """(no and yes, `count` groups of rows, all the codes): the weight that falls in each."""
        rows, tables = self.rows, []
        if rows.single:  # The outcome is part of the key, and nothing need be weighed.
            groups = rows.events * np.min_scalar_type(2 * count).type(count) + groups
        amounts = [None] if rows.single else rows.weighted(weight_scale)[::-1]
        for codes, size in zip(self.codes, sizes, strict=True):
            cells = 2 * count * size
            key = np.multiply(groups, size, dtype=np.min_scalar_type(cells), casting="unsafe")
            sums = [np.bincount(key + codes, each, cells // len(amounts)) for each in amounts]
            tables.append(np.reshape(sums[0] if rows.single else sums, (2, count, size)))
        return np.concatenate(tables, axis=2, dtype=np.float64)


@dataclass(frozen=True)
class Candidates:
    """`prepared` is the same rows under the terms that stay, with their design and tally."""

    search: Search  # Without the identifiers, which its notes name.
    candidates: tuple[Candidate, ...]
    parts: Stream[Part]
    prepared: Prepared
    source: Source  # The rows as they were read, so that a fit need not read them again.

    @property
    def log_odds(self) -> float:
        """Of the event, over all the rows."""
        return log(self.candidates[0].yes.sum() / self.candidates[0].no.sum())

    @lazy
    def spans(self) -> list[slice]:
        """Where each candidate's codes lie, when all are put end to end."""
        ends = accumulate((each.size for each in self.candidates), initial=0)
        return [slice(*each) for each in pairwise(ends)]

    @lazy
    def sample(self) -> Part | None:
        """Rows that stand for the rest, or None where the data are small."""
        prepared, own = self.prepared, len(self.prepared.design.factors)
        width = prepared.packer.dense_width + len(self.candidates) // 4
        coded = self.parts.map(_with_codes)
        both = subsample(prepared.design, prepared.tally, coded, prepared.size, width)
        if both is None:
            return None
        rows = replace(both, values=both.values[:own], labels=both.labels[:own])
        return Part(rows, both.values[own:])


def _with_codes(part: Part) -> Rows:
    rows, unlabelled = part.rows, (None,) * len(part.codes)
    return replace(rows, values=rows.values + part.codes, labels=rows.labels + unlabelled)


@dataclass(frozen=True)
class _Kept:
    batch: Batch

    @property
    def owned_bytes(self) -> int:
        values = (column.values for column in self.batch.columns.values())
        return sum(each.nbytes for each in values if each.flags.owndata)


@contextmanager
def read_candidates(
    search: Search,
    source: Source,
    reference: Mapping[str, object] | None = None,
    *,
    bins: int = 250,
    special: Mapping[str, Sequence[float]] | None = None,
    resample: bool = False,
) -> Iterator[Candidates]:
    """Code every candidate on the same rows: a gap in a candidate drops no row.

    A number with up to `bins` distinct values gets a bin for each. Any other gets about `bins`
    bins, of which none holds more than 8 / `bins` of the observations, unless it is one value.
    The bins are the same from every source, and all sums by bin are exact. `special` gives, by
    name, a number's values that get a code each. A `resample` is not checked for identifiers.
    BLAS is held to one thread until the block ends, for a search's products are small.
    """
    plan = search.plan
    apart = [tuple(sorted(set((special or {}).get(written(x), ())))) for x in search.nodes]
    with one_blas_thread(), ExitStack() as stack:
        kept = stack.enter_context(source.batches(plan.kinds).map(_Kept).cached())
        batches = kept.map(lambda each: each.batch)
        source, raw = Resampled(source, plan.kinds, batches), batches.map(partial(_raw, search))
        found = survey(plan, raw.map(lambda part: part.rows))
        if not resample:
            check_levels_named(plan, found.tally, source)
        design = learn(plan, found, raw.map(lambda part: part.rows), reference or {}, resample)
        spreads = spreads_of(raw, apart, bins)

        coders, skipped = {}, []
        for at, (node, spread) in enumerate(zip(search.nodes, spreads, strict=True)):
            if not resample and node not in search.named and is_identifier(node, spread):
                skipped.append(written(node))
            elif isinstance(spread, Cells) or not spread:
                coders[at] = _number(search, node, spread, apart[at], bins)
            else:
                coders[at] = _levels(search, node, spread, found, resample)
        if skipped:
            note = f"Likely identifiers are not searched ({listing(skipped)}), unless named."
            nodes = tuple(each.node for each in coders.values())
            search = replace(search, nodes=nodes, notes=(*search.notes, note))
            if not nodes:
                raise OddsmithError(f"There is no column to search. {note}")

        parts = stack.enter_context(raw.map(partial(_coded, design, coders)).cached())
        sizes = [each.size for each in coders.values()]
        sums = parts.fold(partial(_sums, sizes, design.weight_scale))
        by_column = np.split(sums, np.cumsum(sizes)[:-1], axis=1)
        candidates = tuple(
            replace(each, yes=yes, no=no, n=n)
            for each, (no, yes, n) in zip(coders.values(), by_column, strict=True)
        )
        rows = parts.map(lambda part: part.rows)
        prepared = Prepared(design, found.tally, rows, found.size)
        yield Candidates(search, candidates, parts, prepared, source)


def _raw(search: Search, batch: Batch) -> Raw:
    rows, evaluator = encode(search.plan, batch), Evaluator(batch)
    columns = tuple(map(evaluator.value, search.nodes))
    if rows.used is not None:
        used = np.flatnonzero(rows.used)
        columns = tuple(column.take(used) for column in columns)
    return Raw(rows, columns)


def _number(
    search: Search, node: Node, spread: Spread, special: tuple[float, ...], bins: int
) -> Candidate:
    kind = kind_of(node, search.plan.kinds)
    if not isinstance(spread, Cells):  # Text with no value at all.
        return Candidate(node, kind)
    edges = edges_of(spread, bins, roundest_dates if is_call(node, "days") else roundest)
    every_value = len(spread.n) <= len(edges) + 1 and bool((spread.low == spread.high).all())
    return Candidate(node, kind, edges, None, special, spread.medians(edges), every_value)


def _levels(
    search: Search, node: Node, counts: Counter[str], found: Survey, resample: bool
) -> Candidate:
    if len(counts) > MOST_LEVELS:
        raise OddsmithError(
            f"{written(node)!r} has more than {MOST_LEVELS:,} levels, which is the limit. If it is "
            "an identifier, leave it out of the formula. If not, group its levels."
        )
    plan = replace(search.plan, terms=Terms((node,), ((0,),), intercept=True))
    alone = replace(found, levels=({label: (n, 0) for label, n in counts.items()},), sums=(0.0,))
    (category,) = learn(plan, alone, Slices([], 0), {}, resample).factors
    return Candidate(node, Kind.TEXT, category=replace(category, n=(), events=()))


def _coded(design: Design, coders: dict[int, Candidate], part: Raw) -> Part:
    codes = tuple(each.codes(part.columns[at]) for at, each in coders.items())
    return Part(recoded(design, part.rows), codes)


def _sums(sizes: list[int], weight_scale: float, part: Part) -> Floats:
    """(3, all the codes): the weight without the event and with it, and the observations."""
    weighted = counts = part.counted(sizes, weight_scale)[:, 0]
    if part.rows.weights is not None:
        counts = replace(part, rows=replace(part.rows, weights=None)).counted(sizes, 1)[:, 0]
    return np.vstack([weighted, counts.sum(axis=0)])
