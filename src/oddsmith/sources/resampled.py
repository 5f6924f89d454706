"""A source whose rows are a resample of another's."""

from collections.abc import Iterable, Mapping

from oddsmith.batch import Batch, Kind
from oddsmith.errors import OddsmithError
from oddsmith.sources.source import ColumnInfo, Source
from oddsmith.sources.stream import Stream


class ResampledSource(Source):
    """`batches` hold the columns of `kinds`, which are handed over as the kinds that they are."""

    def __init__(self, whole: Source, kinds: Mapping[str, Kind], batches: Stream[Batch]) -> None:
        self.names = whole.names
        self._whole, self._kinds, self._batches = whole, kinds, batches

    def resolve_name(self, name: str) -> str:
        try:
            return self._whole.resolve_name(name)
        except OddsmithError:
            # A column that the formula only takes away, as in `. - id`, was not kept.
            return name

    def field(self, name: str) -> ColumnInfo:
        return self._whole.field(name)

    def batches(self, kinds: Mapping[str, Kind]) -> Stream[Batch]:
        # Reading other columns could cut the rows into other batches, and so change the resample.
        assert kinds.keys() <= self._kinds.keys()
        return self._batches

    def retain(self, names: Iterable[str]) -> "ResampledSource":
        return self
