"""A text file as blocks of whole records in UTF-8."""

import codecs
import re
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import chain, pairwise

from oddsmith.core.errors import OddsmithError
from oddsmith.io.files import DataFile
from oddsmith.io.text.parse_errors import option_hint

BLOCK_BYTES = 4 << 20
_LONGEST_RECORD = 64 << 20
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp932")
_SPOKEN = {"cp932": "Shift JIS", "cp1252": "Windows-1252"}
_MARGIN = 16  # Bytes past a block, so that no letter that begins in it is cut short.
_INNER_PUNCTUATION = re.compile(rb"(?<=[A-Za-z])[\x92\x96\x97](?=[A-Za-z])")  # Apostrophes, dashes.
# Kana and everyday kanji, then the rarer kanji whose first byte no Western word is likely to hold.
_JAPANESE_LEAD_BYTES = frozenset([*range(0x81, 0x99), 0x9B, 0x9F])
_HALF_WIDTH_WORD = re.compile(r"(?<![A-Za-z])[ｦ-ﾟ]{2,}+(?![A-Za-z])")


class Decoder:
    """Holds a file's encoding: the user's, or else the one that its first non-ASCII text has."""

    def __init__(self, encoding: str | None, notes: dict[str, str]) -> None:
        self._encoding, self._notes = encoding, notes

    def chunks(self, file: DataFile) -> Generator[bytes, None, None]:
        decoder = None
        with file.opened() as stream:
            read = iter(partial(stream.read, BLOCK_BYTES), b"")
            for chunk, ahead in pairwise(chain(read, [b"", b""])):
                if self._encoding is None:
                    if chunk.isascii() and b"\0" not in chunk[:64]:
                        yield chunk
                        continue
                    self._encoding = self._detect(chunk + ahead[: 2 * _MARGIN], file)
                first = decoder is None
                decoder = decoder or codecs.getincrementaldecoder(self._encoding)()
                if self._encoding == "utf-8" and chunk.isascii() and not decoder.getstate()[0]:
                    yield chunk
                    continue
                try:
                    text = decoder.decode(chunk, final=not chunk)
                except UnicodeError as error:
                    raise _undecodable(file, f"is not {self._encoding} text throughout") from error
                yield (text.removeprefix("\ufeff") if first else text).encode()

    def _detect(self, chunk: bytes, file: DataFile) -> str:
        import chardet

        found = chardet.detect(
            chunk,
            max_bytes=BLOCK_BYTES + _MARGIN,
            include_encodings=_ENCODINGS,
            no_match_encoding="cp932",  # It wants more variety than a column of 男 and 女 has.
        )["encoding"]
        if found is None:
            raise _undecodable(file, "is not text in UTF-8, UTF-16, Shift JIS or Windows-1252")
        encoding = codecs.lookup(found).name.removesuffix("-sig")
        if encoding in _SPOKEN:
            _refuse_two_readings(chunk, encoding, file)
        if encoding != "utf-8":
            self._notes["encoding"] = (
                f"{file.name!r} was read as {_SPOKEN.get(encoding, 'UTF-16')}. "
                "If its letters look wrong, name another with encoding= or --encoding."
            )
        return encoding


def _refuse_two_readings(chunk: bytes, detected: str, file: DataFile) -> None:
    """With few distinct words chardet only guesses, so its answer must suit the letters."""
    try:
        chunk.decode("cp1252")
        codecs.getincrementaldecoder("cp932")().decode(chunk)
    except UnicodeError:
        return
    if _is_japanese(chunk) == (detected == "cp932"):
        return
    words = [each for each in dict.fromkeys(re.split(rb'[\s,;"]', chunk)) if not each.isascii()]
    word = next(filter(_is_japanese, words), words[0])[:40]
    japanese, western = (word.decode(each, "ignore") for each in ("cp932", "cp1252"))
    raise OddsmithError(
        f"The encoding of {file.name!r} is ambiguous: it has {japanese!r} if it is Shift JIS, or "
        f"{western!r} if it is Windows-1252. "
        f"Give {option_hint('encoding', 'cp932')} for the first, "
        f"{option_hint('encoding', 'cp1252')} for the second."
    )


def _is_japanese(data: bytes) -> bool:
    """Whether Shift JIS finds kana or everyday kanji. Western accents turn into rare kanji."""
    text = _INNER_PUNCTUATION.sub(b"'", data).decode("cp932", "ignore")
    everyday = any(letter.encode("cp932")[0] in _JAPANESE_LEAD_BYTES for letter in set(text))
    return everyday or _HALF_WIDTH_WORD.search(text) is not None


def _undecodable(file: DataFile, fault: str) -> OddsmithError:
    return OddsmithError(
        f"{file.name!r} {fault}. If it is a text file, name its encoding, as in "
        f"{option_hint('encoding', 'cp1250')}."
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
