"""Tables of matched sets: their sizes, and which are concordant or discordant in each variable."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from oddsmith.core.batch import Array
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.design import Design, part_name
from oddsmith.design.prepare import PreparedData
from oddsmith.families.conditional.sets import MatchedSets, matched_sets

_COUNTS = {
    "all_exposed": ("all exposed", "Concordant"),
    "none_exposed": ("none", "Concordant"),
    "concordant": ("total", "Concordant"),
    "cases_higher": ("cases higher", "Discordant"),
    "controls_higher": ("controls higher", "Discordant"),
    "discordant": ("total", "Discordant"),
}
_TIE = 1e-12  # Means that differ by less than this share of their size are equal.


def composition_table(prepared: PreparedData) -> TableData:
    """How many sets have each number of cases and of controls."""
    sizes = np.concatenate([np.column_stack([x.cases, x.controls]) for x in matched_sets(prepared)])
    kinds, counts = np.unique(sizes.astype(np.int64), axis=0, return_counts=True)
    informative = np.asarray(kinds.all(axis=1))
    columns: dict[str, Array] = {"cases": kinds[:, 0], "controls": kinds[:, 1], "sets": counts}
    shown = tuple(DisplayColumn(name, name, Format.COUNT) for name in columns)
    note = "A set with no case, or no control, carries no information."
    notes = () if informative.all() else (note,)
    return TableData("Matched sets", columns | {"informative": informative}, shown, notes)


def discordance_table(prepared: PreparedData) -> TableData:
    """For pairs and one exposure, these are the four cells of McNemar's table."""
    design = prepared.design
    exposures = list(_exposures(design))
    counts = matched_sets(prepared).fold(partial(_count_sets, exposures)).astype(np.float64)
    counts[[level is None for _, _, level in exposures], :2] = np.nan
    columns: dict[str, Array] = {"term": np.array([name for name, _, _ in exposures], object)}
    columns |= dict(zip(_COUNTS, counts.T, strict=True))
    shown = (
        DisplayColumn(heading, name, Format.COUNT, nan_text="", group=group)
        for name, (heading, group) in _COUNTS.items()
    )
    notes = [
        "Counts of the sets that have a case and a control. A set is concordant if its members all "
        "have the same value; only discordant sets inform that variable's odds ratio.",
        "Higher means a larger share exposed, or a larger mean.",
    ]
    if (columns["cases_higher"] + columns["controls_higher"] < columns["discordant"]).any():
        notes[-1] += " The total includes ties."
    if any(factor.levels for factor in design.factors):
        notes.append("Each level of a category is set against all its other levels.")
    title = "Concordant and discordant sets"
    return TableData(title, columns, (DisplayColumn("term", "term"), *shown), tuple(notes))


def _exposures(design: Design) -> Iterator[tuple[str, int, int | None]]:
    """Each row's name, its factor, and the level that counts as exposed; None for a number."""
    for at, factor in enumerate(design.factors):
        if factor.levels:
            yield from ((part_name(factor, x), at, x) for x in factor.level_order[1:])
        elif factor.knots:
            yield factor.name.removeprefix("spline(").removesuffix(")"), at, None
        else:
            yield factor.name, at, 1 if factor.discrete else None


def _count_sets(exposures: list[tuple[str, int, int | None]], sets: MatchedSets) -> Array:
    groups, used = sets.groups, sets.informative
    cases, controls = groups.rows.response, groups.rows.totals
    controls = (1.0 if controls is None else controls) - cases
    counts = []
    for _, factor, level in exposures:
        values = groups.rows.values[factor]
        values = (values if level is None else values == level).astype(np.float64)
        varies, first = groups.varies(values)[used], values[groups.starts][used]
        case_mean, control_mean = (
            np.add.reduceat(values * members, groups.starts)[used] / total[used]
            for members, total in ((cases, sets.cases), (controls, sets.controls))
        )
        gap, tie = (case_mean - control_mean) * varies, _TIE * np.abs(case_mean)
        kinds = ~varies & (first == 1), ~varies & (first == 0), ~varies, gap > tie, gap < -tie
        counts.append(np.count_nonzero([*kinds, varies], axis=1))
    return np.array(counts)
