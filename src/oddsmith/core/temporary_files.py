"""Temporary files, for writing a file whole or not at all and for spilling rows to disk."""

import errno
import io
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

from oddsmith.core.errors import OddsmithError

PathLike = str | os.PathLike[str]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_IN_USE = (errno.EACCES, errno.EPERM, errno.EBUSY)
_together = ContextVar[tuple[ExitStack, set[Path]] | None]("together", default=None)


@contextmanager
def written_together() -> Iterator[None]:
    """The files that `atomic_write` makes in this block take their places only if it ends well."""
    with ExitStack() as waiting:
        waiting.callback(_together.reset, _together.set((waiting, set())))
        yield


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block ends well."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    with ExitStack() as own:
        waiting, targets = _together.get() or (own, set())
        if target in targets:
            raise OddsmithError(f"Two results would be written to '{path}'. Give each a name.")
        targets.add(target)
        yield waiting.enter_context(_replacing(target, path))


@contextmanager
def _replacing(target: Path, path: PathLike) -> Iterator[Path]:
    if target.exists() and not target.is_file():
        raise OddsmithError(f"Cannot write '{path}': it is not a regular file. Give a file's name.")
    scratch = target.with_name(f".{os.urandom(6).hex()}.partial{target.suffix}")
    try:
        scratch.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, scratch)
            yield scratch
            _move(scratch, target, path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        remedy = "Free some space, or choose" if error.errno in _NO_ROOM else "Choose"
        raise OddsmithError(f"Cannot write '{path}': {reason}. {remedy} another path.") from error


def _move(scratch: Path, target: Path, path: PathLike) -> None:
    try:
        os.replace(scratch, target)
    except OSError as error:
        # The folder took the scratch file, so it is the target itself that refuses.
        if error.errno not in _IN_USE:
            raise
        raise OddsmithError(
            f"Cannot replace '{path}', which is read-only or open in another program. If it is "
            "open, close the file and try again. Otherwise choose another path."
        ) from error


class ScratchFile:
    """A temporary file with no name, which the system removes however the process ends.

    It is written from start to end, and can be read anywhere by any thread.
    """

    def __init__(self) -> None:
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
