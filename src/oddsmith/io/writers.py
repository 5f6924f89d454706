"""Writing the input's rows, with new columns beside them, to CSV, TSV or Parquet."""

import codecs
import gzip
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from typing import IO, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.core.batch import Batch, Floats, Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.core.progress import track
from oddsmith.core.temporary_files import PathLike, ScratchFile, atomic_write
from oddsmith.core.threads import run_in_order
from oddsmith.io.buffers import Arrow, bytes_of, combine_chunks, from_numpy, from_strings
from oddsmith.io.conversion import convert
from oddsmith.io.source import Source, normalize_name
from oddsmith.io.tabular import LocalSource

T = TypeVar("T")
Encode = Callable[[Arrow, bool], Arrow]  # Given a table and whether it is the first.
Write = Callable[[Iterator[Arrow]], None]

_PIECE = 1 << 20
_DELIMITERS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t", ".tab": "\t"}


@dataclass(frozen=True)
class Written(Generic[T]):
    rows: int
    extras: list[T]  # One for each batch, in order.
    notes: tuple[str, ...]  # Of new columns that had to take another name.


def write_with_columns(
    source: Source,
    kinds: Mapping[str, Kind],
    function: Callable[[Batch], tuple[Mapping[str, Floats], T]],
    names: Sequence[str],
    path: PathLike | None,
    *,
    whole: Collection[str] = ("class",),
    levels: Sequence[str] = (),
) -> Written[T]:
    """Write every input cell as typed, then the columns `names` of `function(batch)`.

    NaN becomes an empty cell, and the columns in `whole` become integers, or the `levels` at those
    positions. The extension of `path` gives the format; None or `-` is CSV on standard output.
    Nothing is written unless all is.
    """
    if not isinstance(source, LocalSource):
        raise OddsmithError("Only files and tables on this machine can be written to a file.")
    path = None if path == "-" else path
    _refuse_input(source.paths, path)
    encode, write = data_writer_for(path)
    wanted, added = source.wanted(kinds), _free_names(names, source.names)
    rows = 0
    extras: list[T] = []

    def extend(table: Arrow, start: int) -> tuple[Arrow, T]:
        columns = {
            name: convert(source.cells_in(table, start, each.name), each, kind, start)
            for name, (each, kind) in wanted.items()
        }
        results, extra = function(Batch(columns, table.num_rows, start))
        new = [with_nulls(results[name], name in whole) for name in names]
        if levels:
            labels = from_strings(levels)
            new = [
                labels.take(x) if name in whole else x for name, x in zip(names, new, strict=True)
            ]
        extended = pa.Table.from_arrays([*table.columns, *new], [*source.header, *added])
        return encode(extended, start == 0), extra

    def tasks() -> Iterator[Callable[[], tuple[Arrow, T]]]:
        nonlocal rows
        empty = None
        for table in source.tables():
            if table.num_rows:
                yield partial(extend, table, rows)
                rows += table.num_rows
            else:
                empty = table
        if not rows:
            yield partial(extend, empty, 0)

    def pieces() -> Iterator[Arrow]:
        for piece, extra in track(run_in_order(tasks()), "Writing the rows"):
            extras.append(extra)
            yield piece

    write(pieces())
    notes = (
        f"The input already has a column {name!r}, so the new one is {free!r}."
        for name, free in zip(names, added, strict=True)
        if name != free
    )
    return Written(rows, extras, tuple(notes))


def with_nulls(values: Floats, whole: bool) -> Arrow:
    is_missing = np.isnan(values)
    return from_numpy(
        np.where(is_missing, 0, values).astype(np.int64) if whole else values, is_missing
    )


def _free_names(names: Sequence[str], taken: Iterable[str]) -> list[str]:
    used, free = set(map(normalize_name, taken)), []
    for name in names:
        choices = chain([name], (f"{name}_{number}" for number in count(2)))
        free.append(next(each for each in choices if normalize_name(each) not in used))
        used.add(normalize_name(free[-1]))
    return free


def _refuse_input(inputs: Iterable[str], path: PathLike | None) -> None:
    try:
        target = os.stat(sys.stdout.fileno() if path is None else os.path.expanduser(path))
        same = any(os.path.samestat(target, os.stat(each)) for each in inputs)
    except (OSError, ValueError):
        return
    if same:
        name = "Standard output" if path is None else repr(os.fspath(path))
        raise OddsmithError(
            f"{name} is the input, which is never overwritten. Choose another path."
        )


def data_writer_for(path: PathLike | None) -> tuple[Encode, Write]:
    if path is None:
        return partial(_as_lines, ",", False), _print
    name = os.fspath(path).lower()
    if name.endswith((".parquet", ".pq")):
        return lambda table, _: table, partial(_write_parquet, path)
    delimiter = _DELIMITERS.get(os.path.splitext(name.removesuffix(".gz"))[1])
    if delimiter is None:
        raise OddsmithError(
            f"Cannot write '{path}'. End its name in .csv, .tsv, .csv.gz, .tsv.gz or .parquet."
        )
    packed = name.endswith(".gz")
    write = partial(_write_bytes if packed else _write_text, path)
    return partial(_as_lines, delimiter, packed), write


def _as_lines(delimiter: str, packed: bool, table: Arrow, first: bool) -> bytes:
    separator, line_end, nothing = from_strings([delimiter, "\n", ""])
    cells = [_quoted(cast_to_string(combine_chunks(each)), delimiter) for each in table.columns]
    join = partial(pc.binary_join_element_wise, null_handling="replace")
    cells[-1] = join(cells[-1], line_end, nothing)
    data = bytes_of(join(*cells, separator))[0]
    if first:
        header = _quoted(from_strings(table.schema.names), delimiter).to_pylist()
        data = (delimiter.join(header) + "\n").encode() + data
    if packed:
        return gzip.compress(data, compresslevel=3, mtime=0)  # Members in a row are one gzip file.
    return data


def cast_to_string(array: Arrow) -> Arrow:
    if pa.types.is_timestamp(array.type):
        return pc.replace_substring_regex(array.cast(pa.string()), r"( 00:00:00)?\.0+$", "")
    try:
        return pc.cast(array, pa.string())
    except pa.ArrowException:
        return from_strings(None if each is None else str(each) for each in array.to_pylist())


def _quoted(text: Arrow, delimiter: str) -> Arrow:
    data, special = bytes_of(text)[0], f'{delimiter}"\r\n'
    if not any(each in data for each in special.encode()):
        return text
    quote, nothing = from_strings(['"', ""])
    inside = pc.replace_substring(text, '"', '""')
    quoted = pc.binary_join_element_wise(quote, inside, quote, nothing)
    return pc.if_else(pc.match_substring_regex(text, f"[{special}]"), quoted, text)


def _write_bytes(path: PathLike, pieces: Iterator[bytes]) -> None:
    with atomic_write(path) as scratch, scratch.open("wb") as file:
        file.writelines(pieces)


def _write_text(path: PathLike, pieces: Iterator[bytes]) -> None:
    """Excel needs a byte-order mark to read UTF-8. It upsets other programs, so ASCII gets none."""
    with atomic_write(path) as scratch, scratch.open("w+b") as file:
        for piece in pieces:
            if not piece.isascii():
                _prepend(file, codecs.BOM_UTF8)
                file.writelines(chain([piece], pieces))
                return
            file.write(piece)


def _prepend(file: IO[bytes], start: bytes) -> None:
    """Move a file's bytes along to make room at its start, and go to its end."""
    size = file.tell()
    for at in reversed(range(0, size, _PIECE)):
        file.seek(at)
        piece = file.read(min(_PIECE, size - at))
        file.seek(at + len(start))
        file.write(piece)
    file.seek(0)
    file.write(start)
    file.seek(0, os.SEEK_END)


def _print(pieces: Iterator[bytes]) -> None:
    """Buffered until the last row is done, so that a pipeline never gets half a table."""
    first, scratch = next(pieces), None
    for piece in pieces:
        scratch = scratch or ScratchFile()
        scratch.append(piece)
    rest = iter(partial(scratch.reader().read, _PIECE), b"") if scratch else iter(())
    sys.stdout.flush()
    if binary := getattr(sys.stdout, "buffer", None):
        binary.write(first)
        binary.writelines(rest)
    else:
        sys.stdout.write(first.decode())
        sys.stdout.writelines(codecs.iterdecode(rest, "utf-8"))
    sys.stdout.flush()


def _write_parquet(path: PathLike, tables: Iterator[Arrow]) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(tables)
    # Trying a dictionary on floats, or finding their range, takes longer than writing them.
    coded = [each.name for each in first.schema if not pa.types.is_floating(each.type)]
    with (
        atomic_write(path) as scratch,
        pa.OSFile(os.fspath(scratch), "wb") as file,
        ParquetWriter(
            file,
            first.schema,
            use_dictionary=coded,
            write_statistics=coded,
            write_batch_size=16_384,
        ) as writer,
    ):
        writer.write_table(first)
        for table in tables:
            try:
                writer.write_table(table.cast(first.schema))
            except pa.ArrowException as error:
                raise OddsmithError(
                    f"Cannot write '{path}': a column's type differs between the input's files "
                    f"({error}). Write a .csv file instead."
                ) from error
