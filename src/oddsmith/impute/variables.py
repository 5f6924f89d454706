"""The columns as the chained equations see them: codes for their distinct observed values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.core.batch import Array, Batch, Column, Floats, Kind
from oddsmith.core.errors import OddsmithError, pluralize
from oddsmith.core.lazy import lazy
from oddsmith.design.model_frame import RowCounts, encode_rows, missing_rows
from oddsmith.design.plan import Plan
from oddsmith.families.binary.family import Binary
from oddsmith.families.family import Family
from oddsmith.families.multinomial import Multinomial
from oddsmith.families.ordinal import Ordinal
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.functions import keeps_missing
from oddsmith.formula.levels import factorize
from oddsmith.formula.tree import Call, Name, columns_in, is_call, unparse, walk
from oddsmith.impute.held import MAX_HELD_CELLS, HeldSource
from oddsmith.io.source import ColumnInfo

_MAX_IMPUTED_LEVELS = 50
_MAX_PREDICTORS = 1_000
_MIN_IDENTIFIERS = 15  # Fewer distinct values may be a category or a measurement.
_MANY_TIES = 7  # With this many expected, a measurement has none once in a thousand times.
_NEARLY_NORMAL = 0.99  # The correlation with its normal scores from which a number needs no more.


@dataclass(frozen=True)
class Variable:
    """A column, in the rows used. An imputed value is always one of the observed ones."""

    name: str
    distinct: Column  # In order. If some gaps stay, a missing value comes last, for the code -1.
    codes: Array  # Each row's position in `distinct`; -1 where missing.
    gaps: Array  # The rows to impute.
    family: Family[Any] | None  # Of a category's imputation model; None for a number.
    auxiliary: bool

    @lazy
    def counts(self) -> Array:
        """How often each value was observed."""
        return np.bincount(self.codes[self.codes >= 0])

    @lazy
    def scores(self) -> Floats:
        """Each value's normal score, the scale on which a number is imputed."""
        from scipy.special import ndtri

        return np.asarray(ndtri((self.counts.cumsum() - self.counts / 2) / self.counts.sum()))

    @lazy
    def encoding(self) -> Floats:
        """The variable as predictors of others, with a column for each code."""
        size = len(self.counts)
        table = np.eye(size)[1:] if self.family else self._numeric_encoding()
        table = table - (table @ self.counts / self.counts.sum())[:, np.newaxis]
        if len(self.distinct.values) > size:
            table = np.pad(table, (0, 1))
            table[-1, -1] = 1
        return table

    def _numeric_encoding(self) -> Floats:
        values = self.distinct.floats()[: len(self.counts)]
        both = np.array([self.scores, (values - values[0]) / np.ptp(values)])
        covariance = np.cov(both, fweights=self.counts)
        sd = np.sqrt(covariance.diagonal())
        rows = 1 if covariance[0, 1] / sd.prod() > _NEARLY_NORMAL else 2
        return np.asarray(both / sd[:, np.newaxis])[:rows]


@dataclass(frozen=True)
class IncompleteData:
    """`used` are the rows that have an outcome, and all else that is not imputed."""

    source: HeldSource
    used: Array
    tally: RowCounts  # Why the others are not.
    variables: tuple[Variable, ...]

    @lazy
    def incomplete(self) -> list[Variable]:
        return [each for each in self.variables if len(each.gaps)]

    @property
    def by_most_gaps(self) -> list[Variable]:
        return sorted(self.incomplete, key=lambda each: -len(each.gaps))

    @property
    def rows_with_gaps(self) -> Array:
        return np.unique(np.concatenate([x.gaps for x in self.incomplete if not x.auxiliary]))

    def completed(self, imputed: Mapping[str, Array]) -> HeldSource:
        """All the rows, with the gaps of those used filled from each variable's codes."""

        def make() -> Batch:
            batch, filled = self.source.batch(), {}
            for each in self.incomplete:
                column, at = batch.columns[each.name], self.used[each.gaps]
                assert column.missing_mask is not None
                values, missing = column.values.copy(), column.missing_mask.copy()
                values[at], missing[at] = each.distinct.values[imputed[each.name]], False
                filled[each.name] = replace(column, values=values, missing_mask=missing)
            return batch.with_columns(filled)

        return HeldSource(self.source.fields, make)


def find_gaps(plan: Plan, source: HeldSource, auxiliary: Sequence[str]) -> IncompleteData:
    whole = source.batch()
    rows = encode_rows(replace(plan, terms=replace(plan.terms, factors=(), terms=())), whole)
    used = rows.batch_positions
    batch, factors = whole.take(used), plan.terms.factors
    evaluator = Evaluator(batch)
    _, needed = missing_rows(evaluator, factors, [evaluator.value(node) for node in factors])
    calls = [node for factor in factors for node in walk(factor) if isinstance(node, Call)]
    as_levels = {
        x.arguments[0].name
        for x in calls
        if is_call(x, "C", "groups") and isinstance(x.arguments[0], Name)
    }
    kept = _columns_with_modelled_gaps(calls, needed)
    names = dict.fromkeys([*(x for node in factors for x in columns_in(node)), *auxiliary])
    variables = tuple(
        _variable(
            name,
            evaluator.column(name),
            source.field(name),
            category=name in (*as_levels, plan.special.strata, plan.special.cluster),
            keep_gaps=name in kept or not needed,
            auxiliary=name in auxiliary,
        )
        for name in (names if len(used) else ())
    )
    sizes = {each.name: len(each.counts) if each.family else 1 for each in variables}
    limit = min(_MAX_PREDICTORS, MAX_HELD_CELLS // max(len(used), 1))
    if needed and sum(sizes.values()) > limit:
        raise OddsmithError(
            f"The imputation models would have {sum(sizes.values()):,} coefficients, and the limit "
            f"for these rows is {limit:,}. Leave out or group the levels of a column such as "
            f"{max(sizes, key=sizes.__getitem__)!r}."
        )
    return IncompleteData(source, used, rows.row_counts, variables)


def _columns_with_modelled_gaps(calls: Sequence[Call], needed: Mapping[str, int]) -> set[str]:
    """The columns whose gaps the formula itself models, as `missing(x)` does."""
    kept = set()
    for call in calls:
        if is_call(call, "missing") or (is_call(call, "bins", "groups") and keeps_missing(call)):
            kept |= set(columns_in(call))
            for name in kept & needed.keys():
                raise call.span.error(
                    f"{unparse(call)} models the gaps in {name!r}, which impute= would fill for "
                    "another term. Take this term out."
                )
    return kept


def _variable(
    name: str,
    column: Column,
    info: ColumnInfo,
    *,
    category: bool,
    keep_gaps: bool,
    auxiliary: bool,
) -> Variable:
    size = len(column.values)
    missing = np.zeros(size, bool) if column.missing_mask is None else column.missing_mask
    observed, gaps = np.flatnonzero(~missing), np.flatnonzero(missing)
    if not len(observed):
        raise OddsmithError(
            f"Column {name!r} has no observed value in the {pluralize(size, 'row')} used, so there "
            "is nothing to impute it from. Check the data, or leave the column out."
        )
    values, ordered = column.values[observed], False
    if column.kind is Kind.TEXT:
        # By name, so that the imputations do not depend on how the source lists its levels.
        order = list(info.scale)
        ordered = {column.labels[at] for at in np.unique(values)} <= set(order)
        order = order if ordered else sorted(column.labels)
        rank = {label: at for at, label in enumerate(order)}
        values = np.array([rank.get(label, -1) for label in column.labels])[values]
    distinct, positions = factorize(values)
    if auxiliary:
        _check_not_identifier(name, column.kind, distinct, len(observed))
    examples, codes = np.empty(len(distinct), np.intp), np.full(size, -1)
    examples[positions], codes[observed] = observed, positions
    if keep_gaps:
        examples, gaps = np.append(examples, gaps[:1]), gaps[:0]
    family: Family[Any] | None = None
    if len(distinct) <= 2:
        family = Binary()
    elif category or column.kind is Kind.TEXT:
        family = (Ordinal if ordered else Multinomial)(len(distinct))
        if len(gaps) and len(distinct) > _MAX_IMPUTED_LEVELS:
            raise OddsmithError(
                f"Column {name!r} has gaps and {len(distinct):,} levels, and at most "
                f"{_MAX_IMPUTED_LEVELS} can be imputed. Group its levels in the data."
            )
    chosen = column.take(examples)
    return Variable(
        name, replace(chosen, missing_mask=chosen.missing()), codes, gaps, family, auxiliary
    )


def _check_not_identifier(name: str, kind: Kind, distinct: Array, n: int) -> None:
    """Text that is mostly unique; or whole numbers that never repeat, as measurements would."""
    suspect = kind is Kind.TEXT and len(distinct) > n / 2
    if kind is Kind.NUMBER and len(distinct) == n and not (distinct % 1).any():
        expected_ties = n * n / (2 * (float(distinct[-1]) - float(distinct[0]) + 1))
        named = name.lower() == "id" or name.lower().endswith(("_id", " id", ".id"))
        suspect = expected_ties > _MANY_TIES or named
    if suspect and len(distinct) >= _MIN_IDENTIFIERS:
        raise OddsmithError(
            f"The auxiliary column {name!r} has {len(distinct):,} different values in "
            f"{pluralize(n, 'row')}, so it looks like an identifier, which says nothing about a "
            "missing value. Take it out of auxiliary=."
        )
