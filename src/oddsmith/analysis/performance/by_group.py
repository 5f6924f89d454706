"""A table of performance for each group of rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.analysis.outcome_tables import stack_tables
from oddsmith.analysis.performance.evaluation_data import GROUPING, EvaluationData
from oddsmith.analysis.performance.predicted_outcomes import outcome_totals
from oddsmith.core.errors import OddsmithError, join_words, pluralize
from oddsmith.core.table import TableData
from oddsmith.design.model_frame import Rows
from oddsmith.formula.functions import MISSING_LEVEL
from oddsmith.formula.levels import level_key

MAX_GROUPS = 100


def by_group_table(
    table: Callable[[EvaluationData], TableData], data: EvaluationData, by: str
) -> TableData:
    """The groups' tables end to end, with the further columns `group`, `n` and `events`."""
    whole, notes = data.predictions, list(data.notes)
    tables, headings, one_outcome = [], [], []
    spellings = whole.rows.fold(_spellings, _merged_spellings)
    binary = not data.many_levels
    for name in (names := sorted(spellings.values(), key=group_order)):
        with whole.rows.map(partial(_in_group, level_key(name))).cached() as rows:
            totals = rows.fold(outcome_totals)
            # One cluster, such as one hospital, gives no variance between clusters.
            cluster = whole.special.cluster if len(totals.clusters) > 1 else None
            if cluster != whole.special.cluster:
                notes.append("Within a group of one cluster, intervals take rows as independent.")
            options = replace(whole.special, cluster=cluster)
            own = replace(whole, rows=rows, totals=totals, special=options)
            each = table(replace(data, predictions=own, notes=()))
        more = {"group": np.full(len(each), name, object), "n": np.full(len(each), round(totals.n))}
        if binary:
            more["events"] = np.full(len(each), round(totals.events))
        tables.append(replace(each, columns={**each.columns, **more}))
        events = f", {pluralize(totals.events, 'event')}" * binary
        headings += [f"{by}: {name} (n = {totals.n:,.0f}{events})"] * len(each)
        one_outcome += [name] * (binary and not totals.both_outcomes)
    for note in dict.fromkeys(note for each in tables for note in each.notes):
        owners = [name for name, each in zip(names, tables, strict=True) if note in each.notes]
        notes.append(note if owners == names else f"{join_words(owners, 10)}: {note}")
    if one_outcome:
        notes.append(
            f"Only one outcome occurs in {join_words(one_outcome, 10)}, so the measures that "
            "need both are NaN there."
        )
    stacked = stack_tables(tables)
    return replace(
        stacked,
        title=f"{stacked.title} by {by}",
        notes=tuple(dict.fromkeys(notes)),
        row_groups=headings,
    )


def group_order(name: str) -> tuple[bool, float, bool, str]:
    """Numbers and ranges by their first number, then text, then missing values."""
    try:
        number = float(name.lstrip("<>=").partition(" to ")[0])
    except ValueError:
        number = np.inf
    return name == MISSING_LEVEL, number, not name.startswith("<"), name


def _spellings(rows: Rows) -> dict[str, str]:
    column = rows.special[GROUPING]
    labels = [*column.labels, MISSING_LEVEL]  # A missing value's code is -1.
    return _merged_spellings(
        {}, {level_key(labels[x]): labels[x] for x in np.unique(column.values)}
    )


def _merged_spellings(first: dict[str, str], second: dict[str, str]) -> dict[str, str]:
    if len(merged := second | first) > MAX_GROUPS:
        raise OddsmithError(
            f"by= has more than {MAX_GROUPS} values, which is the most groups. Group them, as "
            "in by='bins(age, [25, 62])' or by='age >= 62'."
        )
    return merged


def _in_group(key: str, rows: Rows) -> Rows:
    column = rows.special[GROUPING]
    chosen = np.array([level_key(label) == key for label in (*column.labels, MISSING_LEVEL)])
    return rows.with_special(GROUPING, None).take(np.flatnonzero(chosen[column.values]))
