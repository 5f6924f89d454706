"""Stata, SPSS and SAS files, whose value labels become levels."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from math import isfinite
from typing import Any

import numpy as np
import pyarrow as pa
import pyreadstat

from oddsmith.core.batch import number_label
from oddsmith.core.errors import join_words
from oddsmith.formula.response_labels import is_no_answer
from oddsmith.io.buffers import Arrow, from_numpy, from_strings
from oddsmith.io.conversion import column_notation, is_complete
from oddsmith.io.files import DataFile
from oddsmith.io.formats.off_scale import off_scale
from oddsmith.io.formats.read_options import ReadOptions
from oddsmith.io.frames.arrays import to_arrow, to_raw_column
from oddsmith.io.frames.streamed import Reader

_READERS = {
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}
# Only its display format marks a number as a date, and pyreadstat knows just the plainest.
_FORMATS = {
    "extra_date_formats": r"%-?t?d.*|(MOYR|QYR|WKYR|MONYY|YYMON|YYMM|MMYY|YYQ|DDMMYY|JULIAN"
    r"|WORDDAT|WEEKDAT|NLDATE)[A-Z]{0,3}\d*\.?",
    "extra_datetime_formats": r"%-?t[cC].*|(DATEAMPM|MDYAMPM|NLDATM)\d*\.?\d*",
}
PIECE_CELLS = 3_000_000  # pyreadstat makes a Python object of each.


class LabelledReader(Reader):
    def __init__(self, file: DataFile, suffix: str, options: ReadOptions) -> None:
        super().__init__([file], options.notation)
        self._suffix = suffix
        self._settings: dict[str, Any] = {"encoding": options.encoding} if options.encoding else {}
        _, about = self._load(metadataonly=True)
        formats = set(filter(None, about.original_variable_types.values()))
        for setting, pattern in _FORMATS.items():
            self._settings[setting] = [each for each in formats if re.fullmatch(pattern, each)]
        # Stata's usual type. pyreadstat widens it, and then a stored 1.7 is above 1.7.
        self._float32_columns = {
            name
            for name, stored_type in about.readstat_variable_types.items()
            if stored_type == "float"
        }
        self.header = tuple(about.column_names)
        self.labels = {name: text for name, text in about.column_names_to_labels.items() if text}
        step = max(PIECE_CELLS // max(len(self.header), 1), 1)
        columns, _ = self._load(row_limit=step)
        self._levels: dict[str, dict[Any, str]] = {}
        self._given, self._names = options.notation, set(self.header)
        self._no_answers: list[str] = []
        codes = [
            (name, self._apply_labels(name, labels, columns[name]))
            for name, labels in about.variable_value_labels.items()
        ]
        by_column = self._given.by_column + tuple(each for each in codes if each[1])
        self.notation = replace(self._given, by_column=by_column)
        if self._no_answers:
            self.notes["no answer"] = (
                f"Read as missing, because of their labels: {join_words(self._no_answers)}."
            )
        self.head = self._table(columns, self.header)
        self.complete = self.head.num_rows < step

    def _apply_labels(
        self, name: str, labels: Mapping[Any, str], values: Sequence[Any]
    ) -> frozenset[str]:
        """Labels make a category, unless they only mark a few codes among measurements.

        Returns the column's missing codes, each as a code and as a label.
        """
        notation = column_notation(self._given, name, self._names)
        named = notation.missing or frozenset()
        present = {x for x in values if not _is_missing(x) and x not in notation.missing_numbers}
        numbered = {code: text for code, text in labels.items() if _is_number(code)}
        unlabelled = [value for value in present - labels.keys() if _is_number(value)]
        no_answers: set[float] = set()
        if 2 * len(present & labels.keys()) > len(present) or not present:
            uses = Counter(labels.values())
            labels = self._levels[name] = {
                code: text if uses[text] == 1 else f"{text} ({_code_label(code)})"
                for code, text in labels.items()
            }
            levels = {code: _code_label(code) for code in unlabelled}
            self.value_labels[name] = levels | {code: labels[code].strip() for code in numbered}
            self.off_scale[name] = off_scale(numbered, ())
        elif unlabelled and not is_complete(notation):
            self.off_scale[name] = off_scale(numbered, unlabelled)
            no_answers = {code for code, text in numbered.items() if is_no_answer(text)}
            self._no_answers += [
                f"{_code_label(code)} ({labels[code]}) in {name!r}"
                for code in sorted(no_answers & present)
            ]
        missing = {
            code: text.strip()
            for code, text in labels.items()
            if code in no_answers
            or code in notation.missing_numbers
            or named & {_code_label(code), text.strip()}
        }
        # A model remembers these, and a category in new data may hold codes or labels.
        return frozenset(map(_code_label, missing)).union(
            filter(None, missing.values()) if name in self._levels else ()
        )

    def read(self, positions: Sequence[int], marks: Mapping[int, str]) -> Iterator[Arrow]:
        names = [self.header[at] for at in positions]
        step, start = max(PIECE_CELLS // len(names), 1), 0
        while True:
            columns, _ = self._load(usecols=names, row_offset=start, row_limit=step)
            table = self._table(columns, names)
            if table.num_rows or not start:
                yield table
            if table.num_rows < step:
                return
            start += step

    def _load(self, **selection: Any) -> tuple[Any, Any]:
        file = self.files[0]
        with file.opened() as stream:
            on_disk = file.copy is None and isinstance(stream, io.BufferedReader)
            try:
                found: tuple[Any, Any] = _READERS[self._suffix](
                    file.path if on_disk else stream,
                    output_format="dict",
                    **self._settings,
                    **selection,
                )
            except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError) as error:
                raise file.unreadable(error) from error
        return found

    def _table(self, columns: Mapping[str, Any], names: Sequence[str]) -> Arrow:
        arrays = [self._array(name, columns[name]) for name in names]
        return pa.Table.from_arrays(arrays, list(names))

    def _array(self, name: str, values: Sequence[Any]) -> Arrow:
        if name in self._levels:
            return self._category(values, self._levels[name])
        if name in self._float32_columns and not any(isinstance(each, date) for each in values):
            return to_arrow(to_raw_column(np.array(values, np.float32), name))
        return to_arrow(to_raw_column(values, name))

    def _category(self, values: Sequence[Any], labels: Mapping[Any, str]) -> Arrow:
        known = [code for code in {*labels, *values} if not _is_missing(code)]
        known.sort(key=lambda code: (isinstance(code, str), code))
        position = {code: index for index, code in enumerate(known)}
        codes = np.array([position.get(value, -1) for value in values], np.int32)
        names = from_strings(labels.get(code) or _code_label(code) for code in known)
        return pa.DictionaryArray.from_arrays(from_numpy(codes, codes < 0), names, ordered=True)


def _is_missing(value: Any) -> bool:
    return value in (None, "") or value != value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and isfinite(value)


def _code_label(code: Any) -> str:
    return number_label(code) if isinstance(code, float) else str(code)
