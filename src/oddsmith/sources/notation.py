"""How values are written as text, and which kind a column of text really is."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

from oddsmith.batch import Kind
from oddsmith.sources.dates import date_order, looks_like_date

_NO_TEXT = frozenset({"", "NA"})
GAP_MARKERS = frozenset(  # In lower case, and matched in any.
    {"", "na", "n/a", "nan", "null", ".", "?", "<na>", "nat"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
    | {"#nv", "#wert!", "#bezug!", "#zahl!"}
)
SPACERS = " '’\u00a0\u202f\u2009"  # These group thousands whatever the decimal mark is.
MINUS = "−"
_CURRENCY = "$€£¥￥₹"
_AMBIGUOUS = re.compile(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# An amount with its sign or unit is a number badly written, not the name of a level.
_NUMERIC = re.compile(
    rf"[-+−(]?[{_CURRENCY}]? ?[-+−]?[.,]?\d[\d{SPACERS}]*(?:[.,]\d{{2,3}})*(?:[.,]\d*)?"
    rf"(?:e[-+]?\d+)? ?[%{_CURRENCY}]?\)?|[-+]?inf(?:inity)?",
    re.IGNORECASE,
)
_WITH_UNIT = re.compile(r"[-+−]?\d[\d.,]*\s?([^\d\s.,]{1,10})")
_MOST_DOSES = 12
_TOO_LONG = re.compile(r"\d{20,}")  # No integer type holds it, so it can only be a name.


@dataclass(frozen=True)
class Notation:
    """The user's options for a table, or what they and the cells settle for one column."""

    missing: frozenset[str] | None = None
    decimal: str | None = None
    dates: str | None = None
    grouped: bool = False  # Whether the other of point and comma is known to group thousands.
    usual_decimal: str = "."  # For a column that gives no sign of its own.
    currency: str = ""

    @property
    def mark(self) -> str:
        return self.decimal or self.usual_decimal

    @property
    def other_mark(self) -> str:
        return "," if self.mark == "." else "."

    @property
    def markers(self) -> frozenset[str]:
        """What stands for no value among numbers, truths and dates, in lower case."""
        if self.missing is None:
            return GAP_MARKERS
        return frozenset({"", *map(str.lower, self.missing)})

    @property
    def text_markers(self) -> frozenset[str]:
        return _NO_TEXT if self.missing is None else self.missing | {""}

    @cached_property
    def missing_numbers(self) -> tuple[float, ...]:
        """Codes such as -99, which are missing however they are stored."""
        return tuple(
            float(each.replace(",", "."))
            for each in self.missing or ()
            if re.fullmatch(r"[-+]?\d+([.,]\d+)?", each)
        )

    @property
    def pattern(self) -> str:
        return _pattern(self.mark, self.grouped)


@cache
def _pattern(mark: str, grouped: bool) -> str:
    """A number, in the syntax that Python's and Arrow's regular expressions share."""
    spacers = SPACERS + (("," if mark == "." else ".") if grouped else "")
    digits = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{spacers}][0-9]{{2,3}})*[{spacers}][0-9]{{3}})"
    body = f"(?:{digits}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return f"^[-+{MINUS}]?(?:{body}|(?i:inf|infinity))$"


def is_numeric(cell: str) -> bool:
    return _NUMERIC.fullmatch(cell) is not None


def is_ambiguous(cell: str) -> bool:
    """Whether a number such as 1,234 could be either about one or about a thousand."""
    return _AMBIGUOUS.fullmatch(cell.strip(_CURRENCY + " ")) is not None


def decimal_shown(cells: Iterable[str]) -> str | None:
    """The decimal mark of most of the numbers that can be read in only one way."""
    point, comma = (re.compile(_pattern(mark, True)).match for mark in ".,")
    lead = sum(bool(point(cell)) - bool(comma(cell)) for cell in cells)
    return None if lead == 0 else "." if lead > 0 else ","


def classify(counts: Mapping[str, int], notation: Notation) -> tuple[Kind, Notation] | None:
    """The kind and notation of a column from how often each cell occurs; None if all are gaps."""
    markers = notation.markers
    cells: Counter[str] = Counter()
    for cell, count in counts.items():
        if cell.strip().lower() not in markers:
            cells[cell.strip()] += count
    if not cells:
        return None
    if all(cell.lower() in ("true", "false") for cell in cells):
        return Kind.FLAG, notation
    with_digits = [cell for cell in cells if not cell.isalpha() or is_numeric(cell)]
    dates = [cell for cell in with_digits if looks_like_date(cell)]
    if _most(dates, cells):
        return Kind.DATE, replace(notation, dates=notation.dates or date_order(dates))
    numbers = [cell for cell in with_digits if is_numeric(cell)]
    censored = [
        cell for cell in with_digits if cell[0] in "<>≤≥" and is_numeric(cell.lstrip("<>≤≥= "))
    ]
    if numbers and _most(numbers + censored, cells) and not all(map(_TOO_LONG.fullmatch, numbers)):
        return Kind.NUMBER, _number_notation(numbers, notation)
    return Kind.NUMBER if _are_measurements(with_digits, cells) else Kind.TEXT, notation


def _are_measurements(candidates: list[str], cells: Counter[str]) -> bool:
    """Whether cells such as `71.5 kg` are too varied to be levels, as `10 mg` and `20 mg` are."""
    units = {cell: match[1] for cell in candidates if (match := _WITH_UNIT.fullmatch(cell))}
    varied = len(units) > _MOST_DOSES or len(units) == cells.total() > 4
    return varied and len(set(units.values())) == 1 and _most(list(units), cells)


def are_codes(cells: Iterable[str]) -> bool:
    """Whether numbers have zeros that only a code would have: 042, or 1.10 beside 1.1."""
    cells = [cell.strip() for cell in cells]
    decimals = [match[1] for cell in cells if (match := re.fullmatch(r"\d+\.(\d+)", cell))]
    uneven = len(set(map(len, decimals))) > 1 and any(len(x) > 1 and x[-1] == "0" for x in decimals)
    return uneven or any(cell[:1] == "0" and cell[1:2].isdigit() for cell in cells)


def _most(some: list[str], cells: Counter[str]) -> bool:
    """Most rows, or most distinct values: `<5` may well be the commonest cell among numbers."""
    rows = sum(cells[cell] for cell in some)
    return 2 * rows >= cells.total() or 2 * len(some) > len(cells)


def _number_notation(numbers: list[str], notation: Notation) -> Notation:
    joined = "".join(numbers)
    signs = [sign for sign in _CURRENCY if sign in joined]
    if len(signs) == 1:
        notation = replace(notation, currency=signs[0])
        numbers = [cell.replace(signs[0], "").strip() for cell in numbers]
    if notation.decimal:
        return replace(notation, grouped=True)
    if notation.other_mark not in joined:
        return notation
    notation = replace(notation, decimal=decimal_shown(numbers))
    is_grouped = re.compile(_pattern(notation.mark, True)).match
    sure = (cell for cell in numbers if notation.other_mark in cell and not is_ambiguous(cell))
    return replace(notation, grouped=any(map(is_grouped, sure)))
