"""A paper's first table, whose cells hold a count, a mean or a median from row to row."""

from collections.abc import Container, Mapping
from math import floor, isnan

from oddsmith.analysis.tables.descriptive import DescriptiveStatistics
from oddsmith.core.batch import Array, date_label
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.plan import Plan
from oddsmith.present.formatting import format_interval, format_value

_STATISTICS = {
    "count": "",
    "mean": ", mean (SD)",
    "median": ", median (IQR)",
    "missing": ", missing",
}


def description_table(
    statistics: DescriptiveStatistics, plan: Plan, outcome: str, complete: bool
) -> TableData:
    columns, dates, groups = statistics
    lines = zip(columns["variable"], columns["level"], columns["statistic"], strict=True)
    names = [
        f"{name}: {level}" if level else dates.get(name, name) + _STATISTICS[kind]
        for name, level, kind in lines
    ]
    shown = [DisplayColumn("", "variable", overrides=dict(enumerate(names)))]
    for group, heading in groups.items():
        cells = {at: _cell(columns, group, at, dates) for at in range(len(names))}
        above = "" if group == "all" else outcome
        shown.append(DisplayColumn(heading, group, Format.NUMBER, overrides=cells, group=above))
    rows = "the rows that the model used" if complete else "every row whose outcome is known"
    weighted = " Counts are unweighted; all other figures are weighted." * bool(
        plan.special.weights
    )
    note = f"Based on {rows}. Percentages exclude missing values.{weighted}"
    return TableData("The predictors by outcome", columns, tuple(shown), (note,))


def _cell(columns: Mapping[str, Array], group: str, at: int, dates: Container[str]) -> str:
    value, statistic = columns[group][at], columns["statistic"][at]
    if statistic in ("mean", "median"):
        sd, lower, upper = (columns[group + part][at] for part in ("_sd", "_lower", "_upper"))
        spread = format_value(sd, Format.NUMBER)
        if columns["variable"][at] in dates and not isnan(value):
            days = f"{spread} days" if statistic == "mean" else f"{_day(lower)} to {_day(upper)}"
            return f"{_day(value)} ({days})"
        if statistic == "mean":
            return f"{format_value(value, Format.NUMBER)} ({spread})"
        return format_interval(value, lower, upper, Format.NUMBER)
    count = format_value(round(value), Format.COUNT)
    return (
        f"{count} ({format_value(columns[group + '_share'][at], Format.PERCENT)})" if at else count
    )


def _day(days: float) -> str:
    return date_label(floor(days + 1e-6))  # A mean of equal dates can round to just below them.
