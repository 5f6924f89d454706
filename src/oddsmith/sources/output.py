"""The input's rows with new columns beside them, written as they are read."""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from oddsmith.atomic import PathLike
from oddsmith.batch import Batch, Floats, Kind
from oddsmith.errors import OddsmithError
from oddsmith.progress import track
from oddsmith.sources.buffers import Arrow, from_numpy
from oddsmith.sources.convert import convert
from oddsmith.sources.source import Source, normalize_name
from oddsmith.sources.tabular import LocalSource
from oddsmith.sources.threads import run_in_order
from oddsmith.sources.writers import data_writer_for

T = TypeVar("T")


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
) -> Written[T]:
    """Write every input cell as typed, then the columns `names` of `function(batch)`.

    NaN becomes an empty cell, and the columns in `whole` become integers. The extension of `path`
    gives the format; None or `-` is CSV on standard output. Nothing is written unless all is.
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
            name: convert(source.cells_in(table, start, each.name, kind), each, kind, start)
            for name, (each, kind) in wanted.items()
        }
        results, extra = function(Batch(columns, table.num_rows, start))
        new = [with_nulls(results[name], name in whole) for name in names]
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
    gaps = np.isnan(values)
    return from_numpy(np.where(gaps, 0, values).astype(np.int64) if whole else values, gaps)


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
