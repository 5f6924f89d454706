"""What the sources that this process reads itself have in common."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence

from oddsmith.batch import Kind
from oddsmith.sources.buffers import Arrow
from oddsmith.sources.convert import Profile
from oddsmith.sources.source import Field, Source

_BATCH_ROWS = 131_072
_BATCH_BYTES = 64 << 20


class Tabular(Source):
    """A source that can also hand over its cells as they are stored."""

    paths: tuple[str, ...] = ()  # The files behind it, which no output may replace.

    @abstractmethod
    def profile(self, name: str) -> Profile:
        """How to read the column that has exactly this name."""

    @abstractmethod
    def tables(self, positions: Sequence[int] | None = None) -> Iterator[Arrow]:
        """The rows as one or more Arrow tables, unconverted: all columns, or the given ones."""

    def field(self, name: str) -> Field:
        return self.profile(self.locate(name)).field

    def wanted(self, kinds: Mapping[str, Kind]) -> dict[str, tuple[Profile, Kind]]:
        return {name: (self.profile(self.locate(name)), kind) for name, kind in kinds.items()}


def batch_rows(columns: int) -> int:
    return max(1024, min(_BATCH_ROWS, _BATCH_BYTES // (8 * max(columns, 1))))
