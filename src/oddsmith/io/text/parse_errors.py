"""What to tell the user of a cell that is not of its column's kind."""

import re
import shlex

from oddsmith.core.batch import Kind
from oddsmith.io.source import CellParseError
from oddsmith.io.text.dates import AmbiguousDateError, to_seconds
from oddsmith.io.text.notation import ACCOUNTING, Notation, decimal_shown, is_ambiguous, is_numeric

_PLURAL = {
    Kind.NUMBER: "numbers",
    Kind.BOOLEAN: "true/false values",
    Kind.DATE: "dates",
    Kind.TEXT: "text",
}
_LONGEST = 60


def option_hint(name: str, value: str) -> str:
    """An option as Python and as the command line spell it."""
    return f"om.source(..., {name}={value!r}) or --{name} {shlex.quote(value)}"


def cell_parse_error(
    name: str, inferred: Kind, asked: Kind, place: str, cell: str, notation: Notation
) -> CellParseError:
    """The error for `cell`, in a column that mostly holds `inferred` and is needed as `asked`."""
    cell = cell if len(cell) <= _LONGEST else cell[:_LONGEST] + "..."
    written = name if name.isidentifier() else f"`{name}`"
    if asked is Kind.NUMBER and inferred is Kind.DATE:
        message = (
            f"Column {name!r} holds dates, such as {cell!r} in {place}, and a date is not a "
            f"number. Use year({written}) or days({written})."
        )
    elif asked is Kind.NUMBER and is_ambiguous(cell):
        group, mark = (".", ",") if "," in cell else (",", ".")
        message = (
            f"Column {name!r} has {cell!r} in {place}, which is ambiguous: it could be "
            f"{cell.replace(mark, '')}, with a thousands separator, or {cell.replace(mark, '.')}. "
            f"Name the decimal mark: {option_hint('decimal', group)} for the first, "
            f"{option_hint('decimal', mark)} for the second."
        )
    elif asked is Kind.NUMBER and decimal_shown([cell]) == notation.other_mark:
        message = (
            f"Column {name!r} is read with the decimal mark {notation.mark!r}, but {place} has "
            f"{cell!r}. Correct it, or name the mark with "
            f"{option_hint('decimal', notation.other_mark)}."
        )
    elif asked is Kind.NUMBER and (inner := _as_negative(cell)):
        message = (
            f"Column {name!r} has {cell!r} in {place}, which is ambiguous: it could be a negative "
            f"number, a code or a footnote. Write -{inner} if it is negative, or treat it as "
            f"missing with {option_hint('missing', cell)}, or write C({written}) for a category."
        )
    elif asked is Kind.DATE and _is_ambiguous_date(cell, notation):
        message = (
            f"Column {name!r} has the date {cell!r} in {place}, which is ambiguous. Give the "
            f"order of day, month and year with {option_hint('dates', 'dmy')} (or mdy, or ymd)."
        )
    elif inferred is asked:
        message = (
            f"Column {name!r} holds {_PLURAL[inferred]}, but {place} has the text {cell!r}. "
            f"Correct it, treat it as missing with {option_hint('missing', cell)}, or write "
            f"C({written}) to treat the column as a category."
        )
    else:
        message = (
            f"Column {name!r} must hold {_PLURAL[asked]} here, but {place} has {cell!r}. "
            f"Correct it, or treat it as missing with {option_hint('missing', cell)}."
        )
    return CellParseError(message, name)


def _as_negative(cell: str) -> str | None:
    """The digits of a cell such as (3) or 3-."""
    inner = re.sub(ACCOUNTING, r"\1\2", cell)
    return inner if inner != cell and inner[0].isdigit() and is_numeric(inner) else None


def _is_ambiguous_date(cell: str, notation: Notation) -> bool:
    try:
        to_seconds(cell, notation.dates)
    except ValueError as error:
        return isinstance(error, AmbiguousDateError)
    return False
