"""Which reader a file needs, and several files read as one."""

import re
from collections.abc import Iterator, Mapping, Sequence

from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.io.buffers import Arrow
from oddsmith.io.conversion import column_notation
from oddsmith.io.files import DataFile
from oddsmith.io.formats.read_options import ReadOptions
from oddsmith.io.frames.streamed import Reader
from oddsmith.io.source import normalize_name

_LABELLED = (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)[\s>]", re.IGNORECASE)
_PACKED = (".bz2", ".xz", ".zst", ".7z", ".tar", ".tgz")
_OTHERS = (
    ".rds",
    ".rda",
    ".rdata",
    ".pkl",
    ".feather",
    ".arrow",
    ".db",
    ".sqlite",
    ".pdf",
    ".docx",
)


def reader_of(file: DataFile, options: ReadOptions) -> Reader:
    """By the file's first bytes where they tell, else by its extension."""
    with file.opened() as stream:
        start, suffix = stream.read(64), file.suffix(stream)
    if suffix in _PACKED + _OTHERS:
        remedy = "Unpack it first" if suffix in _PACKED else "Save it as CSV or Parquet"
        raise OddsmithError(f"Cannot read {file.name!r}, a {suffix} file. {remedy}.")
    if suffix in _LABELLED:
        from oddsmith.io.formats.labelled import LabelledReader

        options.allow(f"a {suffix} file", *["encoding"] * (suffix != ".por"))
        return LabelledReader(file, suffix, options)
    if start.startswith(b"PAR1\x15") or suffix in (".parquet", ".pq"):
        from oddsmith.io.formats.parquet import ParquetReader

        options.allow("a Parquet file")
        return ParquetReader(file, options)
    if start.startswith(_WORKBOOKS):
        from oddsmith.io.formats.excel import ExcelReader

        options.allow("a workbook", "sheet", "units", "header", "rows")
        return ExcelReader(file, options)
    if _MARKUP.match(start):
        raise OddsmithError(
            f"{file.name!r} is a web page or XML, whatever its name says. If it holds a table, "
            "open it in a spreadsheet and save it as .xlsx or CSV."
        )
    is_object = start.lstrip(b"\xef\xbb\xbf[ \r\n").startswith(b"{") and b'"' in start
    if is_object or suffix in (".jsonl", ".ndjson", ".json"):
        from oddsmith.io.formats.jsonl import JsonLinesReader

        options.allow("JSON Lines", "encoding")
        return JsonLinesReader(file, options)
    from oddsmith.io.formats.delimited import DelimitedReader

    options.allow("a text file", "encoding", "delimiter", "units", "header", "rows")
    return DelimitedReader(file, options)


class MultiFileReader(Reader):
    """The files of a glob, one after another. Each is opened only while it is read."""

    def __init__(self, files: Sequence[DataFile], options: ReadOptions) -> None:
        first = reader_of(files[0], options)
        super().__init__(files, first.notation)
        self._options = options
        self.header, self.labels, self.head = first.header, first.labels, first.head
        self.ordered = first.ordered
        self.value_labels, self.off_scale = first.value_labels, first.off_scale
        self.notes["files"] = (
            f"Read {len(files):,} files, from {files[0].name!r} to {files[-1].name!r}; "
            "rows are numbered through them all."
        )

    def read(self, positions: Sequence[int], marks: Mapping[int, str]) -> Iterator[Arrow]:
        for file in self.files:
            reader = reader_of(file, self._options)
            moved = self._matching(reader, positions)
            for at in positions:
                self._check_codes(self.header[at], reader, reader.header[moved[at]])
            places = [moved[at] for at in positions]
            if reader.complete:
                yield reader.head.select(places)
            else:
                yield from reader.read(places, {moved[at]: mark for at, mark in marks.items()})
            for topic, note in reader.notes.items():
                self._note(topic, file, note)

    def _check_codes(self, name: str, reader: Reader, their_name: str) -> None:
        """The first file's labels say which numbers are codes, so no later file may add one."""
        if their_name not in reader.off_scale or their_name in reader.value_labels:
            return
        named = column_notation(self.notation, name, self.header).missing_numbers
        for code, label in reader.off_scale[their_name].items():
            if code not in named and code not in self.off_scale.get(name, ()):
                raise OddsmithError(
                    f"In {reader.files[0].name!r}, column {name!r} labels {code:.15g} as "
                    f"{label!r}, but {self.files[0].name!r} does not. If it stands for no value in "
                    f"every file, give missing={{{name!r}: {code:.15g}}}; if it is a true value, "
                    f"missing={{{name!r}: []}}."
                )

    def _note(self, topic: str, file: DataFile, note: str) -> None:
        key = f"{topic} {file.name}"
        if key in self.notes or len(self.notes) < 10:
            self.notes[key] = note if repr(file.name) in note else f"In {file.name!r}: {note}"
        else:
            self.notes["more"] = "Later files have more such notes; inspect one to see its own."

    def _matching(self, reader: Reader, positions: Sequence[int]) -> dict[int, int]:
        """Where a file has the first file's columns."""
        if reader.header == self.header:
            return {at: at for at in positions}
        ours, theirs = (list(map(normalize_name, each.header)) for each in (self, reader))
        odd = [self.header[at] for at in positions if theirs.count(ours[at]) != 1]
        if len(positions) == len(ours) > 1:
            odd += [name for name in reader.header if name and normalize_name(name) not in ours]
        if odd:
            raise OddsmithError(
                f"{reader.files[0].name!r} and {self.files[0].name!r} do not both have exactly "
                f"one column {join_words(map(repr, odd))}. Give the files the same columns, or "
                "narrow the glob."
            )
        return {at: theirs.index(ours[at]) for at in positions}
