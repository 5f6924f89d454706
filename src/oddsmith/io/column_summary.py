"""What a table holds, column by column, for a first look."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from oddsmith.core.batch import BOOLEAN_WORDS, Array, Kind, date_label, number_label
from oddsmith.core.errors import OddsmithError, join_words, pluralize
from oddsmith.core.progress import track
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.core.threads import run_in_order
from oddsmith.io.buffers import Arrow, combine_chunks
from oddsmith.io.conversion import ColumnProfile, RawColumn, first_parse_error, try_convert
from oddsmith.io.source import Source
from oddsmith.io.tabular import LocalSource
from oddsmith.io.writers import cast_to_string

_MAX_LEVELS = 10_000  # Counting stops here, so that an identifier takes no more memory.


@dataclass
class _ColumnSummary:
    missing: int = 0
    invalid: int = 0
    low: float = np.inf
    high: float = -np.inf
    levels: Counter[str] = field(default_factory=Counter)
    problem: str = ""

    def add(self, other: "_ColumnSummary") -> None:
        self.missing += other.missing
        self.invalid += other.invalid
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        if len(self.levels) <= _MAX_LEVELS:
            self.levels.update(other.levels)
        self.problem = self.problem or other.problem


def describe_columns(source: Source) -> TableData:
    """Each column's kind, missing count, range or levels, label and problem, from one pass."""
    table = _tabular(source)
    profiles: dict[str, ColumnProfile] = {}
    totals = {name: _ColumnSummary() for name in table.names}
    for name in totals:
        try:
            profiles[name] = table.profile(table.resolve_name(name))
        except OddsmithError as error:
            totals[name].problem = str(error)
    rows = 0

    def summarise(piece: Arrow, start: int) -> dict[str, _ColumnSummary]:
        return {
            name: _summarise(table.cells_in(piece, start, name), each, start)
            for name, each in profiles.items()
        }

    def tasks() -> Iterator[Callable[[], dict[str, _ColumnSummary]]]:
        nonlocal rows
        for piece in table.tables():
            yield partial(summarise, piece, rows)
            rows += piece.num_rows

    for part in track(run_in_order(tasks()), "Reading the rows"):
        for name, each in part.items():
            totals[name].add(each)
    found = [(profiles.get(name), totals[name]) for name in table.names]
    columns = {
        "column": _texts(list(table.names)),
        "kind": _texts([str(each.field.kind) if each else "" for each, _ in found]),
        "missing": np.array([total.missing if each else np.nan for each, total in found]),
        "values": _texts([_values(each, total) if each else "" for each, total in found]),
        "label": _texts([(each and each.field.label) or "" for each, _ in found]),
        "problem": _texts([_problem(total) for _, total in found]),
    }
    shown = tuple(
        DisplayColumn(name.capitalize(), name, Format.COUNT if name == "missing" else Format.TEXT)
        for name, values in columns.items()
        if name not in ("label", "problem") or any(values)
    )
    title = f"{pluralize(rows, 'row')}, {pluralize(len(table.names), 'column')}"
    return TableData(title, columns, shown, table.notes)


def first_rows(source: Source, count: int = 5) -> TableData:
    """The first rows, with every cell as it was typed."""
    table = _tabular(source)
    top = next(table.tables()).slice(0, count)
    columns, shown = {}, []
    for index, name in enumerate(table.header):
        if name:
            key = name if name not in columns else f"{name} ({index + 1})"
            cells = cast_to_string(combine_chunks(top.column(index))).to_pylist()
            columns[key] = _texts([cell or "" for cell in cells])
            shown.append(DisplayColumn(name, key))
    return TableData("First rows", columns, tuple(shown))


def _tabular(source: Source) -> LocalSource:
    if not isinstance(source, LocalSource):
        raise OddsmithError("Only files and tables on this machine can be inspected.")
    return source


def _texts(cells: list[str]) -> Array:
    return np.array(cells, object)


def _summarise(cells: RawColumn, profile: ColumnProfile, start: int) -> _ColumnSummary:
    kind = profile.field.kind
    column, invalid = try_convert(cells, profile, kind)
    summary, is_missing = _ColumnSummary(), column.missing()
    values = column.values if is_missing is None else column.values[~is_missing]
    if invalid is not None and invalid.any():
        summary.invalid = int(invalid.sum())
        summary.problem = str(first_parse_error(cells, invalid, profile, kind, start))
    summary.missing = len(column.values) - len(values) - summary.invalid
    if kind in (Kind.TEXT, Kind.BOOLEAN):
        labels = column.labels if kind is Kind.TEXT else ("false", "true")
        counts = np.bincount(values, minlength=len(labels))
        present = np.flatnonzero(counts)[: _MAX_LEVELS + 1]
        summary.levels.update({labels[code]: int(counts[code]) for code in present})
    elif len(values):
        summary.low, summary.high = values.min(), values.max()
    return summary


def _values(profile: ColumnProfile, total: _ColumnSummary) -> str:
    if len(total.levels) > _MAX_LEVELS:
        return f"over {_MAX_LEVELS:,} levels"
    if total.levels:
        rank = {level: index for index, level in enumerate(profile.field.order or ())}
        ordered = sorted(total.levels, key=lambda level: (rank.get(level, len(rank)), level))
        some = join_words((f"{level} ({total.levels[level]:,})" for level in ordered), 5)
        return some if len(ordered) <= 5 else f"{len(ordered):,} levels: {some}"
    if total.low > total.high:
        return "none"
    label = date_label if profile.field.kind is Kind.DATE else _short
    return " to ".join(dict.fromkeys((label(total.low), label(total.high))))


def _short(value: float) -> str:
    exact = number_label(value)
    return exact if len(exact) <= 10 or exact.isdigit() else f"{value:.6g}"


def _problem(total: _ColumnSummary) -> str:
    if total.problem:
        more = f" It has {total.invalid:,} such cells." if total.invalid > 1 else ""
        return total.problem + more
    if total.low == -np.inf or total.high == np.inf:
        return "It has an infinite value, which no model can use."
    first: dict[str, str] = {}
    for level in total.levels:
        twin = first.setdefault(level.casefold(), level)
        if twin != level and level.casefold() not in BOOLEAN_WORDS:
            return f"{twin!r} and {level!r} differ only by letter case; lower() merges them."
    return ""
