"""One table from those of an outcome's levels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.core.table import DisplayColumn, TableData
from oddsmith.design.design import Design


def outcome_labels(design: Design, given: Mapping[str, str] | None = None) -> dict[str, str]:
    """What people read for each level of a many-level outcome. A binary outcome has none."""
    if (outcome := design.response) is None:
        return {}
    labels = DisplayLabels(design, given)
    return {level: labels.level(outcome, at) for at, level in enumerate(outcome.levels)}


def stack_by_outcome(tables: Sequence[TableData], labels: Mapping[str, str]) -> TableData:
    """The tables end to end, after a column `outcome`. With no `labels`, the one table as it is."""
    if not labels:
        return tables[0]
    stacked = stack_tables(tables)
    outcomes = np.array(list(labels), object).repeat([len(each) for each in tables])
    renamed = {at: labels[x] for at, x in enumerate(outcomes) if labels[x] != x}
    return replace(
        stacked,
        columns={"outcome": outcomes, **stacked.columns},
        display=(DisplayColumn("outcome", "outcome", overrides=renamed), *stacked.display),
    )


def stack_tables(tables: Sequence[TableData]) -> TableData:
    """Tables of the same columns, end to end under the first's title."""
    first, shown = tables[0], []
    starts = np.cumsum([0, *map(len, tables[:-1])]).tolist()
    for columns in zip(*(each.display for each in tables), strict=True):
        pairs = zip(starts, columns, strict=True)
        overrides = {start + at: text for start, x in pairs for at, text in x.overrides.items()}
        shown.append(replace(columns[0], overrides=overrides))
    return TableData(
        first.title,
        {name: np.concatenate([x.columns[name] for x in tables]) for name in first.columns},
        tuple(shown),
        tuple(dict.fromkeys(note for each in tables for note in each.notes)),
        {name: np.concatenate([each.logs[name] for each in tables]) for name in first.logs},
        methods=first.methods,
    )
