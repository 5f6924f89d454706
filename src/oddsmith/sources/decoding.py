"""A text file as blocks of whole records in UTF-8."""

import codecs
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

from oddsmith.errors import OddsmithError
from oddsmith.sources.files import DataFile
from oddsmith.sources.strays import option

BLOCK_BYTES = 4 << 20
_LONGEST_RECORD = 64 << 20
# Without such bytes, a lone µ would pass for katakana, and a curly apostrophe for a kanji.
_JAPANESE = re.compile(
    rb"[\x81-\xff]{4}|(?<![A-Za-z])[\x81-\x9f][\x80-\xff]|(?<![\w \x80-\xff])[\x81-\x9f]"
)
_SPOKEN = {"cp932": "Shift JIS", "cp1252": "Windows-1252"}


class Decoder:
    """Holds a file's encoding: the user's, or else the one that its first non-ASCII text has."""

    def __init__(self, encoding: str | None, notes: dict[str, str]) -> None:
        self._encoding, self._notes = encoding, notes

    def chunks(self, file: DataFile) -> Generator[bytes, None, None]:
        decoder = None
        with file.opened() as stream:
            for chunk in chain(iter(partial(stream.read, BLOCK_BYTES), b""), [b""]):
                if self._encoding is None and chunk.isascii() and not _is_utf_16(chunk):
                    yield chunk
                    continue
                self._encoding = self._encoding or self._detect(chunk, file)
                first = decoder is None
                decoder = decoder or codecs.getincrementaldecoder(self._encoding)()
                if self._encoding == "utf_8" and chunk.isascii() and not decoder.getstate()[0]:
                    yield chunk
                    continue
                try:
                    text = decoder.decode(chunk, final=not chunk)
                except UnicodeError as error:
                    raise _undecodable(file, f"is not {self._encoding} text throughout") from error
                yield (text.removeprefix("\ufeff") if first else text).encode()

    def _detect(self, chunk: bytes, file: DataFile) -> str:
        if _is_utf_16(chunk):
            sample, candidates = chunk[:4096], ["utf_16", "utf_16_le", "utf_16_be"]
        else:
            # Other text is hardly ever valid UTF-8, yet UTF-8 often passes for Shift JIS.
            with suppress(UnicodeError):
                codecs.utf_8_decode(chunk, "strict", len(chunk) < BLOCK_BYTES)
                return "utf_8"
            # Only these lines tell encodings apart. A full block ends inside its last line.
            lines = chunk.splitlines()[: -1 if len(chunk) == BLOCK_BYTES else None]
            sample = b"\n".join([line for line in lines if not line.isascii()][:200])
            candidates = ["cp1252", "cp932"] if _JAPANESE.search(sample) else ["cp1252"]
        from charset_normalizer import from_bytes

        found = from_bytes(sample or chunk[-4096:], cp_isolation=candidates, threshold=1.0).best()
        if found is None:
            raise _undecodable(file, "is not text in UTF-8, UTF-16, Shift JIS or Windows-1252")
        self._notes["encoding"] = (
            f"{file.name!r} was read as {_SPOKEN.get(found.encoding, 'UTF-16')}. "
            "If its letters look wrong, name another with encoding= or --encoding."
        )
        return found.encoding


def _is_utf_16(chunk: bytes) -> bool:
    start = chunk[:64]
    marked = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return marked or 4 * start.count(0) > len(start)


def _undecodable(file: DataFile, fault: str) -> OddsmithError:
    return OddsmithError(
        f"{file.name!r} {fault}. If it is a text file, name its encoding, as in "
        f"{option('encoding', 'cp1250')}."
    )


def last_line_end(data: bytes, stop: int | None = None) -> int:
    """Where the last whole line ends. A final CR may be half of a CR LF, so it does not count."""
    stop = len(data) if stop is None else stop
    return data.rfind(b"\n", 0, stop) + 1 or data.rfind(b"\r", 0, max(stop - 1, 0)) + 1


def blocks(
    chunks: Iterator[bytes], cut: Callable[[bytes], int], file: DataFile
) -> Generator[tuple[bytes, bool], None, None]:
    """Blocks that end where `cut` says, each with whether it is the last, which is never short."""
    data = next(chunks, b"")
    for chunk in chunks:
        end = cut(data) if len(chunk) >= BLOCK_BYTES // 4 else 0
        if end:
            yield data[:end], False
        elif len(data) > _LONGEST_RECORD:
            raise OddsmithError(
                f"{file.name!r} has a row longer than {_LONGEST_RECORD >> 20} MB. Look for a quote "
                f"that is never closed, after {data[:60].decode(errors='replace')!r}."
            )
        data = data[end:] + chunk
    yield data, True
