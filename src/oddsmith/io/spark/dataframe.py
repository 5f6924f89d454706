"""A Spark DataFrame as a source, whose columns are converted like those of any other table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import functions, types

from oddsmith.core.batch import Batch, Floats, Kind
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.stream import Stream
from oddsmith.io.buffers import Arrow, from_strings, is_text
from oddsmith.io.conversion import (
    ColumnProfile,
    column_notation,
    profile_column,
    to_batch,
    unsupported_type_error,
)
from oddsmith.io.source import ColumnInfo, Source
from oddsmith.io.spark import executors
from oddsmith.io.spark.stream import DataFrame, SparkStream, SparkTable
from oddsmith.io.tabular import batch_rows
from oddsmith.io.text.notation import Notation
from oddsmith.io.writers import with_nulls

_JUDGED_ROWS = 4_096
# For Spark's types, an Arrow type that is read as the same kind.
_LIKE = {
    (types.NumericType, types.NullType): pa.float64(),
    (types.BooleanType,): pa.bool_(),
    (types.DateType, types.TimestampType, types.TimestampNTZType): pa.timestamp("us"),
    (types.StringType, types.BinaryType, types.CharType, types.VarcharType): pa.string(),
}

_Wanted = Mapping[str, tuple[ColumnProfile, Kind]]


class SparkSource(Source):
    def __init__(self, frame: DataFrame, notation: Notation) -> None:
        if frame.isStreaming:
            raise OddsmithError(
                "A streaming DataFrame cannot be passed over. Use a batch of it, with "
                'foreachBatch, or score it with expr(model.to_sql("spark")).'
            )
        self._frame, self._notation = frame, notation
        self._fields = frame.schema.fields
        self.names = tuple(each.name for each in self._fields)
        # By position, for Spark reads dots and ignores letter case in a name.
        self._numbered = frame.toDF(*(f"c{at}" for at in range(len(self.names))))
        self._profiles: dict[str, ColumnProfile] = {}

    def field(self, name: str) -> ColumnInfo:
        return self._profile(name).described(self._missing_rules.get(name))

    @property
    def is_slow_to_read(self) -> bool:
        return True

    def retain(self, names: Iterable[str]) -> "SparkSource":
        return self

    def batches(self, kinds: Mapping[str, Kind]) -> Stream[Batch]:
        wanted = self._wanted(kinds)
        names = list(dict.fromkeys(each.name for each, _ in wanted.values()))
        # A model with no terms still needs to know how many rows there are.
        frame = self._numbered.select(*map(self._readable, names) if names else [functions.lit(0)])
        convert = partial(_batch, dict(zip(names, range(len(names)), strict=True)), wanted)
        empty = pa.Table.from_arrays([pa.nulls(0, self._type(name)) for name in names], names)
        read = partial(executors.source_items, convert, batch_rows(len(names)))
        return SparkStream(SparkTable(frame), frame, read, partial(convert, empty))

    def with_column(
        self,
        name: str,
        kinds: Mapping[str, Kind],
        function: Callable[[Batch], Floats],
        *,
        whole: bool = False,
    ) -> DataFrame:
        """The DataFrame with `function` of each batch as a last column, of integers if `whole`.

        NaN becomes null, since Spark takes NaN to be above every number.
        """
        if name.lower() in map(str.lower, self.names):
            raise OddsmithError(
                f"The DataFrame already has a column {name!r}. Drop it or rename it first."
            )
        wanted = self._wanted(kinds)
        positions = {each.name: self.names.index(each.name) for each, _ in wanted.values()}
        zoned = [each for each in positions if self._has_zone(each)]
        positions |= {each: at for at, each in enumerate(zoned, len(self.names))}
        frame = self._numbered.select("*", *map(self._readable, zoned))
        stage = partial(_extended, partial(_batch, positions, wanted), function, whole)
        added = types.StructField(name, types.LongType() if whole else types.DoubleType())
        # Arrow declares every column nullable, and Spark can be set to check that.
        kept = (types.StructField(x.name, x.dataType, True, x.metadata) for x in self._fields)
        schema = types.StructType([*kept, added])
        work = executors.shipped(partial(stage, schema.names))
        try:
            return frame.mapInArrow(work, schema)
        except NotImplementedError as error:
            spans = [x.name for x in self._fields if "IntervalType" in repr(x.dataType)]
            if not spans:
                raise
            raise OddsmithError(
                f"Spark cannot pass the intervals in {join_words(map(repr, spans))} through "
                "Python. Drop them, cast them to string, or score with "
                'expr(model.to_sql("spark")).'
            ) from error

    def _wanted(self, kinds: Mapping[str, Kind]) -> _Wanted:
        return {
            name: (self._profile(name).with_missing_rule(self._missing_rules.get(name), kind), kind)
            for name, kind in kinds.items()
        }

    def _profile(self, name: str) -> ColumnProfile:
        if (name := self.resolve_name(name)) not in self._profiles:
            stored_type = self._type(name)
            notation = column_notation(self._notation, name, self.names)
            sample = (
                self._first_values(name, notation)
                if is_text(stored_type)
                else pa.nulls(0, stored_type)
            )
            self._profiles[name] = profile_column(name, [sample], notation)
        return self._profiles[name]

    def _first_values(self, name: str, notation: Notation) -> Arrow:
        """Enough of a column of text to tell whether it holds numbers, booleans or dates."""
        column = functions.col(self._alias(name)).cast("string")
        is_missing = functions.lower(functions.trim(column)).isin(*notation.markers)
        rows = self._numbered.where(~is_missing).select(column).take(_JUDGED_ROWS)
        return from_strings(value for (value,) in rows)

    def _alias(self, name: str) -> str:
        return f"c{self.names.index(name)}"

    def _has_zone(self, name: str) -> bool:
        return isinstance(self._fields[self.names.index(name)].dataType, types.TimestampType)

    def _readable(self, name: str) -> Any:
        """Spark turns instants into local times, as Arrow does not know zones such as JST."""
        column, alias = functions.col(self._alias(name)), self._alias(name)
        return (
            column.cast("timestamp_ntz").alias(f"{alias}_local") if self._has_zone(name) else column
        )

    def _type(self, name: str) -> Arrow:
        stored_type = self._fields[self.names.index(name)].dataType
        for spark_types, like in _LIKE.items():
            if isinstance(stored_type, spark_types):
                return like
        raise unsupported_type_error(name, stored_type.simpleString())


def _batch(positions: Mapping[str, int], wanted: _Wanted, table: Arrow) -> Batch:
    used = table.select(list(positions.values())).rename_columns(list(positions))
    return to_batch(used, wanted) if positions else Batch({}, len(table), None)


def _extended(
    convert: Callable[[Arrow], Batch],
    function: Callable[[Batch], Floats],
    whole: bool,
    names: list[str],
    batches: Iterator[Arrow],
) -> Iterator[Arrow]:
    for batch in batches:
        column = with_nulls(function(convert(batch)), whole)
        yield pa.RecordBatch.from_arrays([*batch.columns[: len(names) - 1], column], names)
