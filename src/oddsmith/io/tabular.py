"""What the sources that this process reads itself have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from oddsmith.core.batch import Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.io.buffers import Arrow
from oddsmith.io.conversion import ColumnProfile, RawColumn
from oddsmith.io.source import ColumnInfo, Source

_BATCH_ROWS = 131_072
_BATCH_BYTES = 64 << 20


class LocalSource(Source):
    """A source that can also hand over its cells as they are stored."""

    paths: tuple[str, ...] = ()  # The files behind it, which no output may replace.

    def __init__(self, header: Iterable[str]) -> None:
        self.header = tuple(header)  # Unlike `names`, this includes columns with no name.
        self.names = tuple(filter(None, self.header))
        self.positions = {name: index for index, name in enumerate(self.header) if name}
        self._profiles: dict[str, ColumnProfile] = {}

    @abstractmethod
    def _profile(self, name: str) -> ColumnProfile: ...

    @abstractmethod
    def _is_ordered(self, name: str) -> bool: ...

    @abstractmethod
    def tables(self) -> Iterator[Arrow]:
        """The rows, unconverted, as one or more Arrow tables whose columns follow `header`."""

    def cells_in(self, table: Arrow, start: int, name: str) -> RawColumn:
        """A column of `table`, which is the one of `tables()` that begins at row `start`."""
        return table.column(self.positions[name])

    def profile(self, name: str) -> ColumnProfile:
        """How to read the column that has exactly this name."""
        if name not in self._profiles:
            found = self._profile(name)
            if found.field.order and self._is_ordered(name):
                found = replace(found, field=replace(found.field, ordered=True))
            self._profiles[name] = found
        return self._profiles[name]

    def field(self, name: str) -> ColumnInfo:
        return self.profile(self.resolve_name(name)).described(self._missing_rules.get(name))

    def resolve_name(self, name: str) -> str:
        try:
            return super().resolve_name(name)
        except OddsmithError as error:
            # Another sheet or encoding may be why the name is not there.
            raise OddsmithError(" ".join([str(error), *self.notes])) from None

    def wanted(self, kinds: Mapping[str, Kind]) -> dict[str, tuple[ColumnProfile, Kind]]:
        return {
            name: (
                self.profile(self.resolve_name(name)).with_missing_rule(
                    self._missing_rules.get(name), kind
                ),
                kind,
            )
            for name, kind in kinds.items()
        }


def batch_rows(columns: int) -> int:
    return max(1024, min(_BATCH_ROWS, _BATCH_BYTES // (8 * max(columns, 1))))
