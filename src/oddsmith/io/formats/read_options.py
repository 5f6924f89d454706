"""The options that settle what a file leaves ambiguous, checked."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral

from oddsmith.core.batch import number_label
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.io.text.dates import ORDERS
from oddsmith.io.text.notation import Notation

Codes = str | float | Iterable[str | float]
Missing = Codes | Mapping[str, Codes] | Iterable[str | float | Mapping[str, Codes]]

_DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    notation: Notation = field(default_factory=Notation)
    sheet: str | int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    units: bool = False
    header: bool = True
    rows: tuple[int, int] | None = None  # The table's first and last line, counted from 1.

    def allow(self, what: str, *names: str) -> None:
        """Refuse any option for files, other than `names`, that would do nothing to `what`."""
        for name in ("sheet", "encoding", "delimiter", "units", "header", "rows"):
            if name not in names and getattr(self, name) != getattr(ReadOptions, name):
                flag = "--no-header" if name == "header" else f"--{name}"
                raise OddsmithError(f"{name}= ({flag}) does not apply to {what}. Leave it out.")


def checked_header(header: object) -> bool:
    # In pandas, header=0 means that there is one, so no other value stands in for False.
    if not isinstance(header, bool):
        raise OddsmithError(
            f"header= is {header!r}. Give True, or False for a table with no column names. "
            "To say which lines hold the table, give rows=(first, last)."
        )
    return header


def checked_rows(rows: object) -> tuple[int, int] | None:
    match rows:
        case None:
            return None
        case (Integral() as first, Integral() as last) if 1 <= int(first) <= int(last):
            return int(first), int(last)
    raise OddsmithError(
        f"rows= (--rows) is {rows!r}. Give the table's first and last line, counted from 1 and "
        "with its header, such as rows=(3, 120) or --rows 3 120."
    )


def checked_notation(missing: Missing | None, decimal: str | None, dates: str | None) -> Notation:
    for name, value, choices in (("decimal", decimal, (".", ",")), ("dates", dates, ORDERS)):
        if value is not None and value not in choices:
            raise OddsmithError(
                f"{name}= (--{name}) is {value!r}. "
                f"Give {join_words(map(repr, choices), last='or')}."
            )
    if missing is None:
        return Notation(None, decimal, dates)
    given = _listed(missing)
    shared = [each for each in given if not isinstance(each, Mapping)]
    by_column = tuple(
        (str(name), _codes(_listed(codes)))
        for each in given
        if isinstance(each, Mapping)
        for name, codes in each.items()
    )
    codes = _codes(shared) if shared or not given else None
    return Notation(codes, decimal, dates, by_column=by_column)


def _listed(given: object) -> list[object]:
    single = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
    return [given] if single else [*given]  # type: ignore[misc]


def _codes(given: list[object]) -> frozenset[str]:
    """An empty list, like a list with the empty cell, says that nothing else is missing."""
    for each in given:
        if isinstance(each, Iterable) and not isinstance(each, str):
            raise OddsmithError(
                f"missing= holds {each!r} where a code belongs. Give a code, a list of codes, or "
                "a dict from column to either, such as {'age': [998, 999]}."
            )
    cells = (number_label(each) if isinstance(each, float) else str(each) for each in given)
    return frozenset(cell.strip() for cell in cells) or frozenset({""})


def checked_delimiter(delimiter: str | None) -> str | None:
    if delimiter is None:
        return None
    one = _DELIMITER_NAMES.get(str(delimiter).lower(), str(delimiter))
    if len(one) != 1 or not one.isascii() or one in '"\r\n\0':
        raise OddsmithError(
            f"delimiter= (--delimiter) is {delimiter!r}. Give one character, such as ';', or 'tab'."
        )
    return one


def checked_encoding(encoding: str | None) -> str | None:
    try:
        "a".encode(encoding or "ascii")
    except (LookupError, TypeError, ValueError) as error:
        raise OddsmithError(
            f"encoding= (--encoding) is {encoding!r}, which is not known. "
            "Give one such as 'utf-8', 'cp1250' or 'gbk'."
        ) from error
    return codecs.lookup(encoding).name if encoding else None
