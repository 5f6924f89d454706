"""How numbers and missing values are written as text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from oddsmith.core.lazy import lazy

_NO_TEXT = frozenset({"", "NA"})
MISSING_MARKERS = frozenset(  # In lower case, and matched in any.
    {"", "na", "n/a", "nan", "null", ".", "?", "<na>", "nat"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
    | {"#nv", "#wert!", "#bezug!", "#zahl!"}
)
_EXACT_MARKERS = MISSING_MARKERS | {"NA", "N/A", "NULL", "#N/A"}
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
        """What stands for no value among numbers, booleans and dates, in lower case.

        For a whole table this includes each column's own codes.
        """
        named = self._with_named(MISSING_MARKERS).union(*(codes for _, codes in self.by_column))
        return (
            frozenset(to_half_width(x).lower() for x in named)
            if named != MISSING_MARKERS
            else named
        )

    @property
    def exact_markers(self) -> frozenset[str]:
        """The markers in their usual letter case, for a parser that must match them exactly."""
        return self._with_named(_EXACT_MARKERS)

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
