"""`subset=`: a source in which the rows that fail a condition have no values.

They keep their places, so that messages and tables give the user's own row numbers, and their
survey columns, so that the whole design counts.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from oddsmith.core.batch import Batch, Column, Kind, Mask
from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import Stream
from oddsmith.design.learning.learn_design import check_named_levels_exist
from oddsmith.design.model_frame import RowCounts
from oddsmith.design.plan import Plan, expression_plan
from oddsmith.design.special import SpecialColumns
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.parser import parse_expression
from oddsmith.formula.type_check import factor_kind
from oddsmith.io.source import ColumnInfo, MissingRule, Source


def subset_of(source: Source, subset: object, special: SpecialColumns) -> Source:
    """The rows where the condition is true. One where it is missing is left out."""
    if subset is None:
        return source
    if not isinstance(subset, str):
        raise OddsmithError(
            f"subset= takes a condition as text, such as 'age >= 20', not a "
            f"{type(subset).__name__}. Or put the true/false values in a column and give its name."
        )
    plan = expression_plan(parse_expression(subset), source)
    (node,) = plan.terms.factors
    if factor_kind(node, plan.kinds) is not Kind.BOOLEAN:
        raise node.span.error(
            "subset= needs a condition that is true or false, such as age >= 20 or eligible == 1."
        )
    tally = source.batches(plan.kinds).fold(partial(_tally, plan))
    check_named_levels_exist(plan, tally, source)
    if not tally.n:
        raise OddsmithError(f"No row meets subset={subset!r}. Check the condition and the data.")
    design = (special.strata, special.cluster, special.counts, special.trials)
    return SubsetSource(source, plan, {name for name in design if name and special.is_survey})


class SubsetSource(Source):
    """`plan` has the condition as its one factor. The `spared` columns keep all their values."""

    def __init__(self, whole: Source, plan: Plan, spared: Collection[str]) -> None:
        self.names = whole.names
        self._whole, self._plan, self._spared = whole, plan, spared

    def resolve_name(self, name: str) -> str:
        return self._whole.resolve_name(name)

    def field(self, name: str) -> ColumnInfo:
        return self._whole.field(name)

    def batches(self, kinds: Mapping[str, Kind]) -> Stream[Batch]:
        return self._restricted(self._whole.batches(self._with_condition(kinds)), kinds)

    def checked_batches(self, kinds: Mapping[str, Kind], levels: Collection[str]) -> Stream[Batch]:
        batches = self._whole.checked_batches(self._with_condition(kinds), levels)
        return self._restricted(batches, kinds)

    def retain(self, names: Iterable[str]) -> "SubsetSource":
        kept = self._whole.retain(dict.fromkeys([*names, *self._plan.kinds]))
        return SubsetSource(kept, self._plan, self._spared)

    def with_missing_rules(self, rules: Mapping[str, MissingRule]) -> Self:
        return type(self)(self._whole.with_missing_rules(rules), self._plan, self._spared)

    @property
    def known_rows(self) -> int | None:
        return self._whole.known_rows

    @property
    def is_repeatable(self) -> bool:
        return self._whole.is_repeatable

    @property
    def is_slow_to_read(self) -> bool:
        return self._whole.is_slow_to_read

    @property
    def notes(self) -> tuple[str, ...]:
        return self._whole.notes

    def _with_condition(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        both = {**self._plan.kinds, **kinds}
        # The model may read a column as another kind than the condition alone would.
        factor_kind(self._plan.terms.factors[0], both)
        return both

    def _restricted(self, batches: Stream[Batch], kinds: Mapping[str, Kind]) -> Stream[Batch]:
        return batches.map(partial(_restricted_batch, self._plan, tuple(kinds), self._spared))


def _outside(plan: Plan, evaluator: Evaluator) -> Mask:
    holds = evaluator.value(plan.terms.factors[0])
    return ~holds.values if holds.missing_mask is None else ~holds.values | holds.missing_mask


def _tally(plan: Plan, batch: Batch) -> RowCounts:
    evaluator = Evaluator(batch)
    inside = batch.n_rows - int(np.count_nonzero(_outside(plan, evaluator)))
    return RowCounts(n=inside, unmatched=frozenset(evaluator.unmatched))


def _restricted_batch(
    plan: Plan, names: tuple[str, ...], spared: Collection[str], batch: Batch
) -> Batch:
    outside = _outside(plan, Evaluator(batch))
    columns = {
        name: batch.columns[name] if name in spared else _blanked(batch.columns[name], outside)
        for name in names
    }
    return replace(batch, columns=columns, excluded=outside)


def _blanked(column: Column, outside: Mask) -> Column:
    missing = outside if column.missing_mask is None else outside | column.missing_mask
    if column.kind is Kind.TEXT:
        return Column(Kind.TEXT, np.where(outside, -1, column.values), labels=column.labels)
    if column.values.dtype.kind == "f":
        return Column(column.kind, np.where(outside, np.nan, column.values))
    return Column(column.kind, column.values * ~outside, missing)
