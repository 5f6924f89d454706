"""From the names and values that users give to settings of a model's columns and factors."""

import re
from collections.abc import Mapping
from functools import partial

import numpy as np

from oddsmith.analysis.parts import elementwise_max
from oddsmith.batch import Array, Batch, Column, Floats, Kind
from oddsmith.design.design import Design
from oddsmith.design.plan import Plan
from oddsmith.design.quantiles import EmpiricalDistribution, empirical_distribution
from oddsmith.design.rows import encode_rows
from oddsmith.errors import OddsmithError, did_you_mean, join_words
from oddsmith.formula.tree import columns_in
from oddsmith.model.fit import Fit
from oddsmith.sources.opening import open_source
from oddsmith.sources.stream import Stream


def factors_using(design: Design, column: str) -> list[int]:
    """The factors that read a column."""
    return [at for at, factor in enumerate(design.factors) if column in columns_in(factor.node)]


def check_column(design: Design, column: str) -> None:
    if not factors_using(design, column):
        known = [
            name for factor in design.factors for name in (*columns_in(factor.node), factor.name)
        ]
        if column in known:
            raise OddsmithError(f"{column!r} is a term. Name a column that it is made from.")
        raise OddsmithError(
            f"{column!r} is not in the model. "
            f"{did_you_mean(str(column), dict.fromkeys(known), 'name')}"
        )


def settable_factor(design: Design, name: str) -> int | None:
    """The discrete factor that a name means, if its level can be set with all else as it is."""
    named = [
        at
        for at, factor in enumerate(design.factors)
        if factor.discrete and _unspaced(factor.name) == _unspaced(name)
    ]
    if not named:
        check_column(design, name)
    at = (named or factors_using(design, name))[0]
    factor = design.factors[at]
    others = {
        each for column in columns_in(factor.node) for each in factors_using(design, column)
    } - {at}
    if others and name not in design.plan.kinds:
        raise OddsmithError(
            f"{name!r} cannot change while "
            f"{join_words(design.factors[each].name for each in others)} "
            "stays as it is. Name the column, with values to set it to."
        )
    return (
        at
        if factor.discrete and not others and (named or len(columns_in(factor.node)) == 1)
        else None
    )


def _unspaced(name: str) -> str:
    return re.sub(r" ?([<>=!]=?) ?", r"\1", str(name))


def one_row(design: Design, values: Mapping[str, object]) -> dict[str, Column]:
    """Values given in Python or typed as text, read as the model's columns."""
    for name in values:
        check_column(design, name)
    kinds = {name: design.plan.kinds[name] for name in values}
    (batch,) = open_source({name: [value] for name, value in values.items()}).batches(kinds)
    for name, column in batch.columns.items():
        if column.missing() is not None:
            raise OddsmithError(
                f"{values[name]!r} is no value of {name!r}. Give one that is not missing."
            )
    return dict(batch.columns)


def column_distribution(fit: Fit, batches: Stream[Batch], column: str) -> EmpiricalDistribution:
    """Of a number, over the rows used."""
    return empirical_distribution(_numbers(fit, batches, column), fit.tally.rows)


def column_range(fit: Fit, batches: Stream[Batch], column: str) -> float:
    """From a number's least to its greatest, over the rows used."""
    return float(_numbers(fit, batches, column).fold(_ends, elementwise_max).sum())


def _ends(part: tuple[Array, Array | None]) -> Floats:
    """Minus the least, and the greatest."""
    values = part[0].astype(np.float64, copy=False)
    return np.array([-values.min(initial=np.inf), values.max(initial=-np.inf)])


def _numbers(fit: Fit, batches: Stream[Batch], column: str) -> Stream[tuple[Array, Array | None]]:
    plan = fit.model.design.plan
    if plan.kinds[column] not in (Kind.NUMBER, Kind.DATE):
        raise OddsmithError(
            f"{column!r} is not a number. Use effects({column!r}) to compare its levels."
        )
    return batches.map(partial(_used_values, plan, column))


def _used_values(plan: Plan, name: str, batch: Batch) -> tuple[Array, Array | None]:
    rows = encode_rows(plan, batch)
    column = batch.columns[name] if rows.used is None else batch.columns[name].take(rows.used)
    gaps = column.missing()
    present = slice(None) if gaps is None else np.flatnonzero(~gaps)
    return column.values[present], None if rows.totals is None else rows.totals[present]
