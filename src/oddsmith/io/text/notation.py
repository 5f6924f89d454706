"""How numbers, missing values and dates are written as text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache

from oddsmith.core.lazy import lazy

# How values are written as text.

_NO_TEXT = frozenset({"", "NA"})
MISSING_MARKERS = frozenset(  # In lower case, and matched in any.
    {"", "na", "n/a", "nan", "null", ".", "?", "<na>", "nat"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
    | {"#nv", "#wert!", "#bezug!", "#zahl!"}
)
_USUAL_GAPS = MISSING_MARKERS | {"NA", "N/A", "NULL", "#N/A"}
SPACERS = " '’\u00a0\u202f\u2009"  # These group thousands whatever the decimal mark is.
MINUS = "−"
CURRENCY = "$€£¥￥₹"
ACCOUNTING = r"^\((.+)\)$|^(.+)-$"
_NARROW = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_AMBIGUOUS = re.compile(r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_PLAIN = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
# An amount with its sign or unit is a number badly written, not the name of a level.
_NUMERIC = re.compile(
    rf"[-+−(]?[{CURRENCY}]? ?[-+−]?[.,]?\d[\d{SPACERS}]*(?:[.,]\d{{2,3}})*(?:[.,]\d*)?"
    rf"(?:e[-+]?\d+)?\s?[%{CURRENCY}]?\)?|[-+]?inf(?:inity)?"
    rf"|[{CURRENCY}] *\(\d[\d.,]*\)|\d+[.,][\d.,]+-",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Notation:
    """The user's options for a table, or what they and the cells settle for one column."""

    missing: frozenset[str] | None = None
    decimal: str | None = None
    dates: str | None = None
    grouped: bool = False  # Whether the other of point and comma is known to group thousands.
    usual_decimal: str = "."  # For a column that gives no sign of its own.
    currency: str = ""
    percent: bool = False  # Whether every number has a percent sign, so that 15% is 15.
    accounting: bool = False  # Whether (1.6) and 1.6- are negative.
    by_column: tuple[tuple[str, frozenset[str]], ...] = ()  # Missing codes of single columns.

    @property
    def mark(self) -> str:
        return self.decimal or self.usual_decimal

    @property
    def other_mark(self) -> str:
        return "," if self.mark == "." else "."

    @property
    def markers(self) -> frozenset[str]:
        """What stands for no value among numbers, truths and dates, in lower case.

        For a whole table this includes each column's own codes.
        """
        named = self._with_named(MISSING_MARKERS).union(*(codes for _, codes in self.by_column))
        return (
            frozenset(to_half_width(x).lower() for x in named)
            if named != MISSING_MARKERS
            else named
        )

    @property
    def usual_gaps(self) -> frozenset[str]:
        """The markers in their usual letter case, for a parser that must match them exactly."""
        return self._with_named(_USUAL_GAPS)

    @property
    def text_markers(self) -> frozenset[str]:
        return self._with_named(_NO_TEXT)

    def _with_named(self, usual: frozenset[str]) -> frozenset[str]:
        """Named codes add to the usual ones, unless the empty cell is named: then they are all."""
        if self.missing is None:
            return usual
        return self.missing if "" in self.missing else usual | self.missing

    @lazy
    def missing_numbers(self) -> tuple[float, ...]:
        """Codes such as -99, which are missing however they are stored."""
        plain = (x for x in self.missing or () if "," not in x or not is_ambiguous(x))
        pointed = (each.replace(",", ".") for each in plain)
        return tuple(float(each) for each in pointed if _PLAIN.fullmatch(each))

    @property
    def pattern(self) -> str:
        return number_pattern(self.mark, self.grouped)


@cache
def number_pattern(mark: str, grouped: bool) -> str:
    """A number, in the syntax that Python's and Arrow's regular expressions share."""
    spacers = SPACERS + (("," if mark == "." else ".") if grouped else "")
    digits = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{spacers}][0-9]{{2,3}})*[{spacers}][0-9]{{3}})"
    body = f"(?:{digits}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return f"^[-+{MINUS}]?(?:{body}|(?i:inf|infinity))$"


def to_half_width(cell: str) -> str:
    """Full-width characters as the usual ones. Unicode's NFKC would also make 102 of 10²."""
    return cell if cell.isascii() else cell.translate(_NARROW)


def is_numeric(cell: str) -> bool:
    return _NUMERIC.fullmatch(to_half_width(cell)) is not None


def is_ambiguous(cell: str) -> bool:
    """Whether a number such as 1,234 could be either about one or about a thousand."""
    return _AMBIGUOUS.fullmatch(to_half_width(cell).strip(CURRENCY + " %")) is not None


def usual_decimal(cells: Sequence[str], otherwise: str) -> str:
    """The decimal mark of a table with these cells: `otherwise`, unless they show the other."""
    joined = "\n".join(cells)
    other, repeated = (",", r"\.\d+\.") if otherwise == "." else (".", r",\d+,")
    in_doubt = other in joined or re.search(repeated, joined)
    return (in_doubt and decimal_shown(set(cells))) or otherwise


def decimal_shown(cells: Iterable[str]) -> str | None:
    """The decimal mark of most of the numbers that can be read in only one way."""
    point, comma = (re.compile(number_pattern(mark, True)).match for mark in ".,")
    lead = sum(bool(point(cell)) - bool(comma(cell)) for cell in cells)
    return None if lead == 0 else "." if lead > 0 else ","


# Dates as people write them.

ORDERS = ("dmy", "mdy", "ymd")

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + "|sept"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_FORMS = (
    r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<first>\d\d?)(?P<by>[-/]|\.(?=\d\d\.))(?P<next>\d\d?)(?P=by)(?P<year>\d{4}|\d\d)",
    rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?P<month>{_MONTH})[.,]?[- /]?(?P<year>\d{{4}}|\d\d)",
    rf"(?P<month>{_MONTH})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{{4}})",
)
_COULD_BE = re.compile(rf"\d+[-/.年]\d+[-/.月]\d|(?:\d\d?\D{{0,3}})?(?:{_MONTH})", re.IGNORECASE)
_EPOCH = date(1970, 1, 1).toordinal()
_LAST_SHORT_YEAR = 29  # As in Excel, two digits name a year from 1930 to 2029.


class AmbiguousDateError(ValueError):
    """The cell does not say which of its numbers are the day, the month and the year."""


@cache
def _patterns() -> list[re.Pattern[str]]:
    return [re.compile(form + _TIME, re.IGNORECASE) for form in _FORMS]


def _match(cell: str) -> re.Match[str] | None:
    if _COULD_BE.match(cell := to_half_width(cell)):
        for pattern in _patterns():
            if match := pattern.fullmatch(cell):
                return match
    return None


def looks_like_date(cell: str) -> bool:
    return _match(cell) is not None


def date_order(cells: Iterable[str]) -> str | None:
    """`dmy` or `mdy`, if the dates that can be read in only one way all agree."""
    orders = set()
    for parts in map(_match, cells):
        if parts and "first" in parts.re.groupindex and len(parts["year"]) == 4:
            orders |= {"dmy"} if int(parts["first"]) > 12 else set()
            orders |= {"mdy"} if int(parts["next"]) > 12 else set()
    return orders.pop() if len(orders) == 1 else None


def to_seconds(cell: str, order: str | None) -> float:
    """Seconds since 1970 by the clock as written. Raises `ValueError` for any other text."""
    match = _match(cell)
    if match is None:
        raise ValueError(cell)
    parts = match.groupdict("")
    year = parts["year"]
    if order is None and len(year) == 2:
        raise AmbiguousDateError(cell)
    if "first" not in parts:
        day, month = parts["day"], parts["month"]
    elif order == "ymd" and len(year) == 2:
        year, month, day = parts["first"], parts["next"], year
    elif order == "mdy":
        month, day = parts["first"], parts["next"]
    elif order == "dmy" or int(parts["first"]) == int(parts["next"]):
        day, month = parts["first"], parts["next"]
    else:
        raise AmbiguousDateError(cell)
    century = 0 if len(year) == 4 else 2000 if int(year) <= _LAST_SHORT_YEAR else 1900
    if not month.isdigit():
        month = str([name[:3] for name in _MONTHS].index(month[:3].lower()) + 1)
    days = date(century + int(year), int(month), int(day)).toordinal() - _EPOCH
    hour, minute, second = (float(parts[unit] or 0) for unit in ("hour", "minute", "second"))
    if hour > 24 or minute > 59 or second >= 61:
        raise ValueError(cell)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    return 86_400 * days + 3600 * hour + 60 * minute + second
