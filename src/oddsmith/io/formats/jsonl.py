"""JSON Lines: one object for each row."""

import json
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import pyarrow as pa

from oddsmith.core.errors import OddsmithError
from oddsmith.core.threads import run_in_order
from oddsmith.io.buffers import Arrow, from_strings
from oddsmith.io.files import DataFile
from oddsmith.io.formats import decoding
from oddsmith.io.formats.read_options import ReadOptions
from oddsmith.io.frames.streamed import Reader
from oddsmith.io.text.value_parsing import has_rounded_floats


class _Number(str):
    """A number as it was typed."""


class JsonLinesReader(Reader):
    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        super().__init__([file], options.notation)
        self._decoder = decoding.Decoder(options.encoding, self.notes)
        with closing(self._blocks()) as blocks:
            block, self.complete = next(blocks)
            if block.lstrip().startswith(b"["):  # One array, which cannot be read in pieces.
                block, self.complete = b"".join([block, *(more for more, _ in blocks)]), True
        rows = self._objects(block)
        if not any(rows):
            raise OddsmithError(f"{file.name!r} is empty. It needs one JSON object for each row.")
        if len(rows) == 1 and all(isinstance(each, list | dict) for each in rows[0].values()):
            raise OddsmithError(
                f"{file.name!r} holds one object of whole columns or tables, but needs one object "
                'for each row. In pandas, save it with to_json(..., orient="records").'
            )
        self.header = tuple(dict.fromkeys(key for row in rows for key in row))
        self.head = self._as_text(rows, self.header)

    def _blocks(self) -> Generator[tuple[bytes, bool], None, None]:
        file = self.files[0]
        return decoding.blocks(self._decoder.chunks(file), decoding.last_line_end, file)

    def read(self, positions: Sequence[int], marks: Mapping[int, str]) -> Iterator[Arrow]:
        if self.complete:
            return iter([self.head.select(list(positions))])
        return run_in_order(
            partial(self._parse, block, positions, marks) for block, _ in self._blocks()
        )

    def _parse(self, block: bytes, positions: Sequence[int], marks: Mapping[int, str]) -> Arrow:
        from pyarrow import json as arrow_json

        keys = [self.header[at] for at in positions]
        every = len(keys) == len(self.header) and not marks
        schema = pa.schema(
            (self.header[at], pa.float64() if at in marks else pa.string()) for at in positions
        )
        with suppress(pa.ArrowInvalid):
            table = arrow_json.read_json(
                pa.BufferReader(block),
                arrow_json.ReadOptions(use_threads=False, block_size=len(block) + 1),
                arrow_json.ParseOptions(schema, False, "error" if every else "ignore"),
            )
            if not has_rounded_floats(table):
                return table
        rows = self._objects(block)
        if every and len(keys) > 1 and (late := set().union(*rows) - set(keys)):
            raise OddsmithError(
                f"The key {min(late)!r} first occurs far into {self.files[0].name!r}. "
                "Add it to the first line, with the value null."
            )
        return self._as_text(rows, keys)

    def _objects(self, block: bytes) -> list[dict[str, Any]]:
        parse = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number)
        is_array = block.lstrip().startswith(b"[")
        rows: list[dict[str, Any]] = []
        for line in [block] if is_array else filter(bytes.strip, block.splitlines()):
            try:
                found = parse.decode(line.decode())
                rows += found if is_array else [found]
                if not all(isinstance(each, dict) for each in (found if is_array else [found])):
                    raise ValueError("Expecting an object")
            except (ValueError, RecursionError) as error:
                raise OddsmithError(
                    f"{self.files[0].name!r} needs one JSON object on each line, but has "
                    f"{line[:80].decode(errors='replace')!r} ({getattr(error, 'msg', error)}). "
                    "Correct that line."
                ) from error
        return rows

    def _as_text(self, rows: list[dict[str, Any]], keys: Sequence[str]) -> Arrow:
        columns = [from_strings(self._cell(row.get(key)) for row in rows) for key in keys]
        return pa.Table.from_arrays(columns, list(keys))

    def _cell(self, value: Any) -> str | None:
        if isinstance(value, _Number):
            return value.replace(".", self.notation.mark)
        return value if value is None or isinstance(value, str) else _written(value)


def _written(value: Any) -> str:
    """A value as JSON again, with its numbers as they were typed."""
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_written(k)}: {_written(v)}' for k, v in value.items())}}}"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
