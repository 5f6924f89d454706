"""Dates as people write them."""

import re
from collections.abc import Iterable
from datetime import date
from functools import cache

from oddsmith.core.batch import SECONDS_PER_DAY
from oddsmith.io.text.notation import to_half_width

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
    return SECONDS_PER_DAY * days + 3600 * hour + 60 * minute + second
