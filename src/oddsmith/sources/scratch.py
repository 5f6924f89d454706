"""A temporary file with no name, which the system removes however the process ends."""

import io
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from oddsmith.errors import OddsmithError


class ScratchFile:
    """Written from start to end, and read anywhere by any thread."""

    def __init__(self) -> None:
        import tempfile

        with _needing_room():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        self.size = 0
        self.close = weakref.finalize(self, self._file.close)

    def append(self, data: bytes | memoryview) -> int:
        """Add bytes, and give the place where they start."""
        rest = memoryview(data)
        with self._lock, _needing_room():
            start = self._file.seek(self.size)
            while rest:
                rest = rest[self._file.write(rest) :]
            self.size += len(data)
        return start

    def read_into(self, buffer: Any, start: int) -> int:
        with self._lock:
            self._file.seek(start)
            return int(self._file.readinto(buffer))

    def reader(self) -> IO[bytes]:
        """A file object with a position of its own."""
        return io.BufferedReader(_Cursor(self))


class _Cursor(io.RawIOBase):
    def __init__(self, scratch: ScratchFile) -> None:
        self._scratch, self._position = scratch, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._scratch.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = self._scratch.read_into(buffer, self._position)
        self._position += count
        return count


@contextmanager
def _needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OddsmithError(
            f"Cannot write a temporary file: {error.strerror or error}. Free some space, or set "
            "TMPDIR to a folder on a disk with more room."
        ) from error
