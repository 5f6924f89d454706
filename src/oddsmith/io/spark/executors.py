"""What runs on Spark's executors, and how it gets there.

Between stages, a table of `SCHEMA` carries pickled parts or sums. A user's error travels as a row
too: raised, it would be retried, and would arrive as the text of a traceback.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from importlib import import_module
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from oddsmith.core.allocator import raise_mmap_threshold
from oddsmith.core.errors import OddsmithError
from oddsmith.io.buffers import Arrow, from_numpy

SCHEMA = "partition long, rows long, value binary"
NOT_INSTALLED = "A Spark executor cannot import Oddsmith"

Stage = Callable[[Iterator[Arrow]], Iterator[Arrow]]
Merge = Callable[[Any, Any], Any]


class PartitionResult(NamedTuple):
    """A part or a sum, and how many of the source's rows it stands for."""

    partition: int
    rows: int
    value: Any


PartitionReader = Callable[[Iterator[Arrow]], Iterator[PartitionResult]]


def shipped(stage: Stage) -> Stage:
    """`stage` as a function that unpickles where Oddsmith is absent, so that it can say so."""
    from pyspark import cloudpickle

    payload, ours = cloudpickle.dumps(stage), import_module("oddsmith").__version__

    # This is pickled by value, so it may use no name that is defined in the package.
    def enter(batches: Iterator[Arrow]) -> Iterator[Arrow]:
        try:
            theirs = import_module("oddsmith").__version__
            if theirs != ours:
                raise ImportError(f"it has version {theirs}")
            work: Stage = pickle.loads(payload)
        except ImportError as error:
            raise ImportError(
                f"{NOT_INSTALLED} {ours} ({error}). Install it on every node, or ship a packed "
                "environment with spark.archives and point PYSPARK_PYTHON at its Python."
            ) from None
        return work(batches)

    return enter


def source_items(
    convert: Callable[[Arrow], Any], rows: int, batches: Iterator[Arrow]
) -> Iterator[PartitionResult]:
    from pyspark import TaskContext

    partition = TaskContext.get().partitionId()
    return (
        PartitionResult(partition, len(table), convert(table)) for table in gathered(batches, rows)
    )


def gathered(batches: Iterable[Arrow], rows: int) -> Iterator[Arrow]:
    """Spark's small batches as tables of about `rows` rows, for each table costs a fixed time."""
    waiting, count = [], 0
    for batch in filter(len, batches):
        waiting.append(batch)
        if (count := count + len(batch)) >= rows:
            yield pa.Table.from_batches(waiting)
            waiting, count = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def stored_items(batches: Iterator[Arrow]) -> Iterator[PartitionResult]:
    for batch in batches:
        for partition, rows, value in zip(*batch.columns, strict=True):
            yield unpacked(partition.as_py(), rows.as_py(), value.as_buffer())


def unpacked(partition: int, rows: int, pickled: Any) -> PartitionResult:
    value = pickle.loads(pickled)
    if isinstance(value, OddsmithError):
        raise value
    return PartitionResult(partition, rows, value)


def run_stage(
    read: PartitionReader,
    functions: Sequence[Callable[[Any], Any]],
    merge: Merge | None,
    span: int,
    batches: Iterator[Arrow],
) -> Iterator[Arrow]:
    """Apply `functions` to each item; with `merge`, give one item for each `span` partitions."""
    from pyspark import TaskContext

    raise_mmap_threshold()
    items = (item._replace(value=applied(functions, item.value)) for item in read(batches))
    if merge is not None:
        groups = groupby(items, lambda item: item.partition // span)
        items = (merged(group, merge) for _, group in groups)
    try:
        yield from map(_packed, items)
    except OddsmithError as error:
        yield _packed(PartitionResult(TaskContext.get().partitionId(), 0, error))


def applied(functions: Iterable[Callable[[Any], Any]], value: Any) -> Any:
    for function in functions:
        value = function(value)
    return value


def merged(items: Iterable[PartitionResult], merge: Merge) -> PartitionResult:
    return reduce(
        lambda a, b: PartitionResult(a.partition, a.rows + b.rows, merge(a.value, b.value)), items
    )


def _packed(item: PartitionResult) -> Arrow:
    from pyspark import cloudpickle

    data = cloudpickle.dumps(item.value, protocol=5)
    ends = pa.py_buffer(np.array([0, len(data)], np.int32))
    value = pa.Array.from_buffers(pa.binary(), 1, [None, ends, pa.py_buffer(data)])
    numbers = [from_numpy(np.array([each], np.int64)) for each in item[:2]]
    return pa.RecordBatch.from_arrays([*numbers, value], list(PartitionResult._fields))
