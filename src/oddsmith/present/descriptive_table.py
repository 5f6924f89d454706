"""A paper's first table, whose cells hold a count, a mean or a median from row to row."""

from dataclasses import replace
from math import floor, isnan, log10

from oddsmith.analysis.labels import in_prose
from oddsmith.analysis.tables.descriptive import DescriptiveStatistics
from oddsmith.analysis.tables.table_one import TableOne
from oddsmith.core.batch import date_label
from oddsmith.core.errors import join_words, pluralize
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.design.plan import Plan
from oddsmith.present.formatting import format_decimals, format_interval, format_value

_STATISTICS = {"count": "n (%)", "mean": "mean (SD)", "median": "median (IQR)"}
_ABBREVIATIONS = {"mean": "SD, standard deviation", "median": "IQR, interquartile range"}


def descriptive_table(
    statistics: DescriptiveStatistics, plan: Plan, outcome: str, complete: bool
) -> TableData:
    rows = "the observations in the model" if complete else "all observations with a known outcome"
    table = _table("Characteristics by outcome", statistics, outcome, bool(plan.special.weights))
    return replace(table, notes=(f"Based on {rows}.", *table.notes))


def table_one_table(found: TableOne, subset: str | None) -> TableData:
    statistics, grouping, weighted = found.statistics, found.grouping, bool(found.special.weights)
    title = "Characteristics " + (
        f"by {in_prose({'': grouping})['']}" if grouping else "of the study sample"
    )
    table = _table(title, statistics, grouping or "", weighted)
    shown, notes, methods = list(table.display), list(table.notes), list(table.methods)
    if weighted:
        methods.append(f"Summaries were weighted by {found.special.weights}.")
    if subset is not None:
        notes.insert(0, f"Restricted to observations with {subset}.")
        methods.append(f"Summaries were restricted to observations with {subset}.")
    if dropped := found.tally.dropped:
        notes.append(
            f"{pluralize(dropped, 'row')} with missing "
            f"{join_words(found.tally.missing_by_column, last='or')} "
            f"{'was' if dropped == 1 else 'were'} excluded."
        )
    if "smd" in table.columns:
        texts = {at: format_decimals(x, 2) for at, x in enumerate(table.columns["smd"])} | {0: ""}
        shown.append(DisplayColumn("SMD", "smd", Format.NUMBER, overrides=texts, per_group=True))
        pairs = ", averaged over all pairs of groups" * (len(statistics.groups) > 3)
        notes.append(f"SMD, absolute standardised mean difference{pairs}.")
        methods.append(f"Balance was assessed by absolute standardised mean differences{pairs}.")
    if "p" in table.columns:
        shown.append(DisplayColumn("p", "p", Format.P, overrides={0: ""}, per_group=True))
    if tests := found.tests:
        prose = {test: list(in_prose({x: x for x in own}).values()) for test, own in tests.items()}
        uses = (f"{test} for {join_words(names, len(names))}" for test, names in prose.items())
        notes.append(f"P-values are from {'; '.join(uses)}.")
        methods.append(f"Groups were compared by {join_words(tests, len(tests))}.")
    return replace(table, display=tuple(shown), notes=tuple(notes), methods=tuple(methods))


def _table(title: str, found: DescriptiveStatistics, grouping: str, weighted: bool) -> TableData:
    columns, kinds = found.columns, found.columns["statistic"]
    names, headings = ["n"], [""]
    for rows in found.rows:
        name = found.dates.get(variable := columns["variable"][rows[0]], variable)
        used = {kinds[at] for at in rows} - {"missing"}
        heading = name if len(used) > 1 else f"{name}, {_STATISTICS[kinds[rows[0]]]}"
        for at in rows:
            statistic = _STATISTICS.get(kinds[at], "")
            own = statistic[:1].upper() + statistic[1:] if len(used) > 1 else heading
            names.append({"count": columns["level"][at], "missing": "Missing"}.get(kinds[at], own))
            headings.append(heading)
    shown = [DisplayColumn("Characteristic", "variable", overrides=dict(enumerate(names)))]
    for group, heading in found.groups.items():
        cells = {at: _cell(found, group, at) for at in range(len(names))}
        heading, above = ("Overall", "") if group == "all" else (heading, grouping)
        shown.append(DisplayColumn(heading, group, Format.NUMBER, overrides=cells, group=above))
    terms = [text for kind, text in _ABBREVIATIONS.items() if kind in kinds]
    notes = [f"{'; '.join(terms)}."] * bool(terms)
    notes += ["Percentages of categories exclude missing values."] * ("missing" in kinds)
    notes += ["Counts are unweighted; all other figures are weighted."] * weighted
    both = any({"mean", "median"} <= {kinds[at] for at in rows} for rows in found.rows)
    numbers = (" and " if both else " or ").join(
        _STATISTICS[kind] for kind in _ABBREVIATIONS if kind in kinds
    )
    ways = [f"continuous variables as {numbers}"] * bool(numbers)
    ways += [f"categorical variables as counts and {'weighted ' * weighted}percentages"] * (
        "count" in kinds[1:]
    )
    methods = (f"We summarised {', and '.join(ways)}.",) if ways else ()
    return TableData(title, columns, tuple(shown), tuple(notes), {}, headings, methods)


def _cell(found: DescriptiveStatistics, group: str, at: int) -> str:
    columns = found.columns
    value, statistic = columns[group][at], columns["statistic"][at]
    if statistic not in ("mean", "median"):
        count, share = format_value(round(value), Format.COUNT), columns[group + "_share"][at]
        return f"{count} ({format_value(share, Format.PERCENT)})" if at else count
    if isnan(value):
        return "-"
    sd, lower, upper = (columns[group + part][at] for part in ("_sd", "_lower", "_upper"))
    if columns["variable"][at] in found.dates:
        spread = (
            f"{format_decimals(sd, 0)} days" if isnan(lower) else f"{_day(lower)} to {_day(upper)}"
        )
        return f"{_day(value)} ({spread})"
    # A row's figures share their decimals, which give its overall spread two digits or more.
    overall = (
        columns["all_sd"][at]
        if isnan(lower)
        else columns["all_upper"][at] - columns["all_lower"][at]
    )
    if not 1e-4 < overall < 1e9:
        if isnan(lower):
            return f"{format_value(value, Format.NUMBER)} ({format_value(sd, Format.NUMBER)})"
        return format_interval(value, lower, upper, Format.NUMBER)
    decimals = 0 if overall >= 100 else max(1, 1 - floor(log10(overall)))
    if statistic == "mean":
        return f"{format_decimals(value, decimals)} ({format_decimals(sd, decimals)})"
    quartiles = (columns[x + part][at] for x in found.groups for part in ("", "_lower", "_upper"))
    decimals *= any(each % 1 > 0 for each in quartiles)
    median, low, high = (format_decimals(each, decimals) for each in (value, lower, upper))
    return f"{median} ({low}{' to ' if lower < 0 else '-'}{high})"


def _day(days: float) -> str:
    return date_label(floor(days + 1e-6))  # A mean of equal dates can round to just below them.
