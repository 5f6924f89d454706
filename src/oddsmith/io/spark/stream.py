"""A stream whose parts stay on Spark's executors. Each pass is one job."""

import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import isqrt
from typing import Any, TypeVar

from oddsmith.core.errors import OddsmithError
from oddsmith.core.stream import Stream
from oddsmith.io.spark import executors
from oddsmith.io.spark.executors import NOT_INSTALLED, SCHEMA, Merge, PartitionReader

T = TypeVar("T")
U = TypeVar("U")
DataFrame = Any

MAX_ROWS_IN_ORDER = 100_000
MAX_SUMS = 200  # From more partitions than this, sums are merged once more before the driver.


@dataclass
class SparkTable:
    """The table behind a stream, and what its first pass found."""

    frame: DataFrame
    rows: int | None = None
    partitions: int = 0


@dataclass(frozen=True, eq=False)
class SparkStream(Stream[T]):
    """The parts are `functions` of what `read` makes of each partition of `frame`."""

    origin: SparkTable
    frame: DataFrame
    read: PartitionReader
    empty: Callable[[], Any]  # Makes the one part of a table that has no rows.
    functions: tuple[Callable[[Any], Any], ...] = ()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A function may come with a record that holds the stream, which stays on the driver."""
        return type(None), ()

    def map(self, function: Callable[[T], U]) -> "SparkStream[U]":
        return replace(self, functions=(*self.functions, function))  # type: ignore[return-value]

    def __iter__(self) -> Iterator[T]:
        rows = self.origin.rows
        if rows is None:
            rows = self.origin.frame.limit(MAX_ROWS_IN_ORDER + 1).count()
        if rows > MAX_ROWS_IN_ORDER:
            raise OddsmithError(
                "This would bring each row of the Spark DataFrame to the driver, and the limit for "
                f"that is {MAX_ROWS_IN_ORDER:,} rows. Choose fewer with filter, or write the "
                "DataFrame to Parquet and give 'folder/*.parquet'. predict and classify take any "
                "number of rows."
            )
        return iter(self.fold(lambda part: [part]))

    @contextmanager
    def cached(self) -> Iterator["SparkStream[T]"]:
        from pyspark.errors import PySparkException

        stored = _staged(self.frame, self.read, self.functions)
        with ExitStack() as cleanup:
            try:
                cleanup.callback(stored.persist().unpersist)
            except PySparkException as error:
                # Databricks serverless keeps no cache, so there each pass reads the source.
                if "NOT_SUPPORTED_WITH_SERVERLESS" not in str(error):
                    raise
            empty = partial(_applied_to, self.functions, self.empty)
            yield SparkStream(self.origin, stored, executors.stored_items, empty)

    def fold(self, function: Callable[[T], U], merge: Callable[[U, U], U] = operator.add) -> U:
        origin, functions = self.origin, (*self.functions, function)
        sums = _staged(self.frame, self.read, functions, merge)
        if origin.partitions > MAX_SUMS:
            span = isqrt(origin.partitions)
            groups = sums.repartition(span, (sums["partition"] / span).cast("long"))
            in_order = groups.sortWithinPartitions("partition")
            sums = _staged(in_order, executors.stored_items, (), merge, span)
        found = sorted(_collected(sums), key=operator.itemgetter(0))
        if found:
            total = executors.merged((executors.unpacked(*row) for row in found), merge)
        else:
            total = executors.PartitionResult(0, 0, _applied_to(functions, self.empty))
        if origin.rows is None:
            origin.rows, origin.partitions = total.rows, len(found)
        elif origin.rows != total.rows:
            raise OddsmithError(
                f"The Spark DataFrame changed between passes, from {origin.rows:,} rows to "
                f"{total.rows:,}. Write it to a table that stays as it is, and use that."
            )
        return total.value  # type: ignore[no-any-return]


def _applied_to(functions: tuple[Callable[[Any], Any], ...], make: Callable[[], Any]) -> Any:
    return executors.applied(functions, make())


def _staged(
    frame: DataFrame,
    read: PartitionReader,
    functions: tuple[Callable[[Any], Any], ...],
    merge: Merge | None = None,
    span: int = 1,
) -> DataFrame:
    stage = partial(executors.run_stage, read, functions, merge, span)
    return frame.mapInArrow(executors.shipped(stage), SCHEMA)


def _collected(frame: DataFrame) -> list[tuple[int, int, Any]]:
    from pyspark.errors import PythonException

    try:
        return list(frame.collect())
    except PythonException as error:
        for line in str(error).splitlines():
            if (advice := line.strip().removeprefix("ImportError: ")).startswith(NOT_INSTALLED):
                raise OddsmithError(advice) from None
        raise
