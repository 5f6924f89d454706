"""A file's bytes, unpacked, and the same on every pass."""

import glob
import gzip
import io
import os
import stat
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

from oddsmith.core.errors import OddsmithError, did_you_mean, join_words
from oddsmith.core.temporary_files import ScratchFile

COMPRESSED_SUFFIXES = (".gz", ".zip")
_GZIP = b"\x1f\x8b"
_PIECE = 1 << 20


@dataclass(frozen=True)
class DataFile:
    """A file on disk or, for a pipe or a file that is kept, a private copy of one."""

    name: str  # As messages give it.
    path: str | None
    size: int
    stamp: tuple[int, ...] = ()
    copy: bytes | ScratchFile | None = None

    def suffix(self, opened: IO[bytes]) -> str:
        """The extension under any packing: that of the file in a zip, or `.csv` for `a.csv.gz`."""
        name = opened.name if self._is_zip else self.name
        stem, suffix = os.path.splitext(name.lower())
        return os.path.splitext(stem)[1] if suffix in COMPRESSED_SUFFIXES else suffix

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes. Raises, before and after, if the file is not as it was."""
        self._check()
        try:
            with self._raw() as raw:
                is_gzip = raw.read(2) == _GZIP
                unpack = _unzipped if self._is_zip else _gunzipped if is_gzip else None
                raw.seek(0)
                with unpack(raw, self) if unpack else raw as stream:
                    yield stream
        except OSError as error:
            self._check()
            if isinstance(error, PermissionError):
                raise OddsmithError(
                    f"Cannot read {self.name!r}: {error.strerror}. If it is open in another "
                    "program, close the file and try again. Otherwise check its permissions."
                ) from error
            raise self.unreadable(error.strerror or error) from error
        self._check()

    def in_memory(self) -> "DataFile":
        """The file with its bytes in memory, so that what becomes of it no longer matters."""
        if self.copy is not None:
            return self
        self._check()
        with self._raw() as raw:
            return replace(self, copy=raw.read())

    def unreadable(self, reason: object) -> OddsmithError:
        return OddsmithError(
            f"Cannot read {self.name!r}: {str(reason).strip().rstrip('.')}. "
            "Check the file, or save it again."
        )

    @property
    def _is_zip(self) -> bool:
        return self.name.lower().endswith(".zip")

    def _raw(self) -> IO[bytes]:
        if isinstance(self.copy, bytes):
            return io.BytesIO(self.copy)
        return self.copy.reader() if self.copy else open(str(self.path), "rb")

    def _check(self) -> None:
        if self.copy is not None:
            return
        try:
            same = _stamp(os.stat(str(self.path))) == self.stamp
        except OSError:
            same = False
        if not same:
            raise OddsmithError(
                f"The file {self.name!r} has changed or gone since it was first read. "
                "Start again once nothing is writing to it."
            )


@contextmanager
def _gunzipped(raw: IO[bytes], file: DataFile) -> Iterator[Any]:
    try:
        yield gzip.GzipFile(fileobj=raw)
    except (EOFError, zlib.error) as error:
        raise file.unreadable(error) from error


@contextmanager
def _unzipped(raw: IO[bytes], file: DataFile) -> Iterator[Any]:
    try:
        archive = zipfile.ZipFile(raw)
        names = [
            each
            for each in archive.namelist()
            if not each.endswith("/") and "__MACOSX/" not in each
        ]
        if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
            raise OddsmithError(
                f"{file.name!r} holds {join_words(map(repr, names)) or 'nothing'}, "
                "and must hold just one file, with no password. Unpack it first."
            )
        yield archive.open(names[0])
    except (zipfile.BadZipFile, EOFError, zlib.error, NotImplementedError) as error:
        raise file.unreadable(error) from error


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def find_files(path: str) -> list[DataFile]:
    """The file at `path`, standard input for `-`, or the files that a glob matches, by name."""
    if path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise OddsmithError(
                "Nothing is piped to standard input. Pipe a file, or give its path."
            )
        return [_copied("standard input", sys.stdin.buffer)]
    expanded = os.path.expanduser(path)
    if os.path.exists(expanded):
        return [_found(expanded)]
    if files := [] if "\0" in path else [_found(each) for each in _matches(expanded)]:
        return files
    raise _not_found(path, expanded)


def _matches(pattern: str) -> list[str]:
    """The files of a glob. Brackets are part of a name wherever a folder or file has that name."""
    folder = os.path.dirname(pattern)
    while folder != os.path.dirname(folder) and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    rest = pattern[len(folder) :]
    for reading in dict.fromkeys((rest.replace("[", "[[]"), rest)):
        found = glob.glob(glob.escape(folder) + reading, recursive=True)
        # Excel keeps an owner file, ~$name, beside each workbook that is open.
        found = [x for x in found if not (os.path.basename(x).startswith("~$") or os.path.isdir(x))]
        if found:
            return sorted(set(found))
    return []


def _found(path: str) -> DataFile:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            raise OddsmithError(
                f"{path!r} is a folder. Name a file in it, or several with a glob such as "
                f"{os.path.join(path, '**', '*.parquet')!r}."
            )
        if stat.S_ISREG(status.st_mode):
            return DataFile(path, os.path.abspath(path), status.st_size, _stamp(status))
        if not stat.S_ISFIFO(status.st_mode):
            raise OddsmithError(f"{path!r} is a device, not a file. Give a file's path.")
        with open(path, "rb") as pipe:
            return _copied(path, pipe)
    except OSError as error:
        raise OddsmithError(f"Cannot read {path!r}: {error.strerror}.") from error


def _copied(name: str, pipe: IO[bytes]) -> DataFile:
    """A pipe can be read only once, so it is kept: in memory if it is short."""
    first = pipe.read(_PIECE)
    if len(first) < _PIECE:
        return DataFile(name, None, len(first), copy=first)
    scratch = ScratchFile()
    scratch.append(first)
    while piece := pipe.read(_PIECE):
        scratch.append(piece)
    return DataFile(name, None, scratch.size, copy=scratch)


def _not_found(path: str, expanded: str) -> OddsmithError:
    if "://" in path:
        return OddsmithError(f"{path!r} is an address. Download the file, and give its path.")
    if "\n" in path:
        return OddsmithError("The data are text, not a file's path. Save them, and give the path.")
    if any(sign in path for sign in "*?["):
        return OddsmithError(f"No file matches {path!r}. Check the folder and the pattern.")
    folder, name = os.path.split(expanded)
    try:
        hint = did_you_mean(name, os.listdir(folder or "."), "file")
    except (OSError, ValueError):
        hint = f"There is no folder {folder!r}."
    hint = hint if hint.startswith(("Did", "There is no folder")) else "Check the path."
    return OddsmithError(f"There is no file {path!r}. {hint}")
