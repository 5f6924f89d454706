"""A paper's first table, whose cells hold a count, a mean or a median from row to row."""

from collections.abc import Mapping

from oddsmith.analysis.describe import GROUPS
from oddsmith.batch import Array
from oddsmith.design.plan import Plan
from oddsmith.present.cells import format_interval, format_value
from oddsmith.table import Format, Shown, TableData

_STATISTICS = {
    "count": "",
    "mean": ", mean (SD)",
    "median": ", median (IQR)",
    "missing": ", missing",
}


def description_table(columns: Mapping[str, Array], plan: Plan, complete: bool) -> TableData:
    assert plan.outcome is not None
    lines = zip(columns["variable"], columns["level"], columns["statistic"], strict=True)
    names = [
        f"{name}: {level}" if level else name + _STATISTICS[kind] for name, level, kind in lines
    ]
    shown = [Shown("", "variable", instead=dict(enumerate(names)))]
    for group in GROUPS:
        cells = {at: _cell(columns, group, at) for at in range(len(names))}
        shown.append(
            Shown(
                group,
                group,
                Format.NUMBER,
                instead=cells,
                group="" if group == "all" else plan.outcome.name,
            )
        )
    rows = "the rows that the model used" if complete else "every row whose outcome is known"
    weighted = " All figures are weighted." if plan.options.weights else ""
    note = f"Over {rows}. A level's percentage is of the values that are not missing.{weighted}"
    return TableData("The predictors by outcome", columns, tuple(shown), (note,))


def _cell(columns: Mapping[str, Array], group: str, at: int) -> str:
    value, statistic = columns[group][at], columns["statistic"][at]
    if statistic == "mean":
        return (
            f"{format_value(value, Format.NUMBER)} "
            f"({format_value(columns[group + '_sd'][at], Format.NUMBER)})"
        )
    if statistic == "median":
        return format_interval(
            value, columns[group + "_lower"][at], columns[group + "_upper"][at], Format.NUMBER
        )
    count = format_value(round(value), Format.COUNT)
    return (
        f"{count} ({format_value(columns[group + '_share'][at], Format.PERCENT)})" if at else count
    )
