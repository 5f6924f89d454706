"""Several models' odds ratios in one table, with a column for each model."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.analysis.tables.term_rows import rows_by_name
from oddsmith.core.batch import Array
from oddsmith.core.errors import join_words
from oddsmith.core.table import DisplayColumn, Format, TableData, distinct_names
from oddsmith.model.model import FittedModel
from oddsmith.present.formatting import format_value, p_phrase

_SUFFIXES = {"odds_ratio": "", "lower": " lower", "upper": " upper", "p": " p"}
_KEYS = ("outcome", "term", "at")
_WALD = "Wald intervals and p-values"
# Notes on how to read a kind of row, which hold in whichever model has such a row.
_ABOUT_ROWS = (
    "Odds ratios for continuous",
    "For a non-linear",
    "An overall p",
    "Interaction terms",
)


@dataclass(frozen=True)
class ModelColumn:
    """A model with its table of odds `ratios`, of which these `rows` are shown."""

    name: str
    model: FittedModel
    labels: DisplayLabels
    ratios: TableData
    rows: Array
    trends: Mapping[str, TableData]  # By term.


class _Line(NamedTuple):
    """What a row is about, and how it is labelled. Models share the rows that are equal."""

    outcome: str
    term: str
    at: str
    label: str
    heading: str = ""
    outcome_label: str = ""


class _Cell(NamedTuple):
    """`values` and `logs` go by the columns of a table of odds ratios."""

    values: Mapping[str, float]
    logs: Mapping[str, float] = {}
    text: str | None = None


_EMPTY = _Cell({}, text="")


def side_by_side_table(models: Sequence[ModelColumn], level: float, p: bool) -> TableData:
    """A model's own column holds its odds ratios, and in the last rows its n and events."""
    cells = [dict(_ratio_cells(each, p)) for each in models]
    lines = _merged([list(each) for each in cells])
    for own, each in zip(cells, models, strict=True):
        own.update(_count_cells(each.model))
        lines += (line for line in own if line not in lines)
    keys = _KEYS if any(line.outcome for line in lines) else _KEYS[1:]
    columns: dict[str, Array] = {
        x: np.array([getattr(line, x) for line in lines], object) for x in keys
    }
    shown = [DisplayColumn("Term", "term", overrides=dict(enumerate(x.label for x in lines)))]
    if any(line.outcome_label for line in lines):
        texts = dict(enumerate(line.outcome_label for line in lines))
        first = not any(line.heading for line in lines)  # Headings go in the first column.
        shown.insert(0 if first else 1, DisplayColumn("Outcome", "outcome", overrides=texts))
    logs, heading = {}, f"odds ratio ({100 * level:.6g}% CI)"
    for each, own in zip(models, cells, strict=True):
        names = distinct_names((each.name + x for x in _SUFFIXES.values()), columns)
        column = [own.get(line, _EMPTY) for line in lines]
        for name, measure in zip(names, _SUFFIXES, strict=True):
            columns[name] = np.array([x.values.get(measure, np.nan) for x in column], np.float64)
            if measure != "p":
                logs[name] = np.array([x.logs.get(measure, np.nan) for x in column], np.float64)
        known, texts = (
            each.model.covariance.known,
            {at: x.text for at, x in enumerate(column) if x.text is not None},
        )
        interval = (names[1], names[2]) if known else None
        title, group = (heading if known else "odds ratio", each.name) if p else (each.name, "")
        shown.append(
            DisplayColumn(title, names[0], Format.RATIO, interval, None, texts, group=group)
        )
        if p and known:
            shown.append(DisplayColumn("p", names[3], Format.P, nan_text="", group=group))
    return TableData(
        "Odds ratios by model",
        columns,
        tuple(shown),
        (f"Values are odds ratios, with {100 * level:.6g}% confidence intervals.", *_notes(models)),
        logs,
        [line.heading for line in lines],
    )


def _ratio_cells(column: ModelColumn, p: bool) -> Iterator[tuple[_Line, _Cell]]:
    """The model's rows as its own table shows them; a trend follows its term's last level."""
    table, rows = column.ratios, column.rows.tolist()
    shown = {each.column: each for each in table.display}
    by_name = rows_by_name(column.model.design, table)
    ends = {
        next((row for row in reversed(rows) if row in by_name[term]), None): term
        for term in column.trends
    }

    def text(name: str, row: int) -> str:
        return shown[name].overrides.get(row, table.columns[name][row]) if name in shown else ""

    for row in rows:
        keys = [table.columns[x][row] if x in table.columns else "" for x in _KEYS]
        heading = table.row_groups[row] if table.row_groups else ""
        line = _Line(keys[0], keys[1], keys[2], text("label", row), heading, text("outcome", row))
        values = {name: table.columns[name][row] for name in _SUFFIXES}
        logs = {name: each[row] for name, each in table.logs.items()}
        word = shown["odds_ratio"].overrides.get(row)
        if word and not p and np.isnan(values["odds_ratio"]) and not np.isnan(values["p"]):
            word = f"{word} {p_phrase(values['p'])}"
        yield line, _Cell(values, logs, word)
        if row in ends:
            term, trend = ends[row], column.trends[ends[row]].columns["p"].item()
            label = "p for trend" if heading else f"{column.labels.of(term)}: p for trend"
            cell = _Cell({"p": trend}, text="" if p else format_value(trend, Format.P))
            yield _Line("", f"trend({term})", "", label, heading), cell


def _count_cells(model: FittedModel) -> Iterator[tuple[_Line, _Cell]]:
    statistics, response = model.statistics, model.design.response
    counts = {"n": statistics.n}
    if response is None:
        counts["events"] = statistics.events
    else:
        counts |= {f"n ({level})": n for level, n in zip(response.levels, response.n, strict=True)}
    for name, count in counts.items() if model.from_data else ():
        cell = _Cell({"odds_ratio": round(count)}, text=f"{round(count):,}")
        yield _Line("", name, "", name.capitalize() if name == "events" else name), cell


def _merged(orders: list[list[_Line]]) -> list[_Line]:
    """Every row once. A new one goes before the next of its model's that is already there."""
    merged: list[_Line] = []
    for order in orders:
        place = len(merged)
        for line in reversed(order):
            if line in merged:
                place = merged.index(line)
            else:
                merged.insert(place, line)
    runs = {(x.outcome_label, x.heading or x): at for at, x in reversed(list(enumerate(merged)))}
    return sorted(merged, key=lambda x: runs[x.outcome_label, x.heading or x])


def models_phrase(names: Sequence[str]) -> str:
    """`Models 1 and 2`; or with other names, `the Crude and Adjusted models`."""
    listed = join_words(names, len(names))
    if names[1:] and all(re.fullmatch(r"Model \w+", each) for each in names):
        return "Models " + listed.replace("Model ", "")
    return listed if "model" in listed.lower() else f"the {listed} model{'s' * bool(names[1:])}"


def models_subject(names: Sequence[str]) -> str:
    return re.sub("^the ", "The ", models_phrase(names))


def _notes(models: Sequence[ModelColumn]) -> Iterator[str]:
    """A note that holds for only some models names them."""
    for each in models:
        terms = dict.fromkeys(each.labels.of(term.name) for term in each.model.design.terms)
        yield each.labels.prose(f"{each.name}: {join_words(terms, 40) or 'no terms'}.")
    holders: dict[str, list[str]] = {}
    differ = len({each.labels.outcome for each in models}) > 1
    for each in models:
        own = [f"The outcome is {each.labels.outcome}."] * differ
        for note in each.ratios.notes:  # Models may share the intervals but not the errors.
            errors = note.removeprefix(f"{_WALD}, with ")
            own += [note] if errors == note else [f"{_WALD}.", f"Intervals use {errors}"]
        own += [each.ratios.title + "."] * (each.ratios.title != "Odds ratios")
        own += ["The data are separated, so the estimates are Firth's."] * bool(
            each.model.statistics.separation
        )
        own += (each.labels.text(x) for trend in each.trends.values() for x in trend.methods)
        for note in dict.fromkeys(own):
            holders.setdefault(each.labels.prose(note), []).append(each.name)
    runs: dict[str, list[str]] = {}
    for note, names in holders.items():
        if len(names) == len(models) or note.startswith(_ABOUT_ROWS):
            yield note
        else:
            runs.setdefault(models_subject(names), []).append(note)
    yield from (f"{which}: {' '.join(notes)}" for which, notes in runs.items())
    if not differ and len({x.model.statistics.n for x in models if x.model.from_data}) > 1:
        yield "The models were fitted to different numbers of observations."
