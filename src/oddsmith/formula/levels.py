"""Values as the levels of a category."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime

import numpy as np

from oddsmith.core.batch import (
    BOOLEAN_WORDS,
    SECONDS_PER_DAY,
    Array,
    Column,
    Kind,
    date_label,
    number_label,
)
from oddsmith.core.errors import OddsmithError
from oddsmith.formula.tree import Node, Number, Text, unparse


def level_key(label: str) -> str:
    """What a level is matched by. Yes and TRUE are one level, as are both ways to type é."""
    if not label.isascii():
        return unicodedata.normalize("NFC", label)
    boolean = BOOLEAN_WORDS.get(label.lower()) if len(label) <= 5 else None
    return label if boolean is None else "yes" if boolean else "no"


def literal_label(node: Node) -> str:
    """The level that a number, a boolean or a text in a formula stands for."""
    if isinstance(node, Number):
        return number_label(node.value)
    return node.value if isinstance(node, Text) else unparse(node)


def normalize_numeric_label(label: str) -> str:
    """`2` for `2.0`, as a file may spell the level 2. Any other label stays as it is."""
    return label.partition(".")[0] if re.fullmatch(r"-?\d+\.0+", label) else label


def case_mismatch_error(name: str, spelled: str, labels: Iterable[str]) -> OddsmithError:
    first, second = sorted(labels)[:2]
    return OddsmithError(
        f"Column {name!r}: {first!r} and {second!r} differ only by letter case. Write "
        f"lower({spelled}) in the formula if they are one level, or C({spelled}) if they are not."
    )


def lookup_by_code(per_label: Sequence[object] | Array, missing: object, codes: Array) -> Array:
    """Look up each row's label in `per_label`; a code of -1 gets `missing`."""
    return np.array([*per_label, missing]).take(codes)


def relabel_column(column: Column, labels: Sequence[str]) -> Column:
    """A text column under new labels, of which equal ones become one."""
    distinct = {label: at for at, label in enumerate(dict.fromkeys(labels))}
    codes = column.values
    if len(distinct) < len(labels):
        codes = lookup_by_code([distinct[label] for label in labels], -1, codes)
    return Column(Kind.TEXT, codes, column.missing_mask, tuple(distinct))


def as_levels(column: Column) -> Column:
    """A column of any kind as text, with a label for each value. `missing_mask` must be set."""
    if column.kind is Kind.TEXT:
        return column
    present = column.values if column.missing_mask is None else column.values[~column.missing_mask]
    if column.kind is Kind.BOOLEAN:
        codes, labels = present.view(np.int8), ["false", "true"]
    else:
        distinct, codes = factorize(present)
        label = date_label if column.kind is Kind.DATE else number_label
        labels = [label(each) for each in distinct]
    if column.missing_mask is not None:
        everywhere = np.full(len(column.missing_mask), -1, codes.dtype)
        everywhere[~column.missing_mask] = codes
        codes = everywhere
    return Column(Kind.TEXT, codes, column.missing_mask, tuple(labels))


def factorize(values: Array) -> tuple[Array, Array]:
    """Sorted distinct values and each row's position among them; no sort for small integers."""
    small = max(2**15, len(values))
    is_numeric = len(values) and values.dtype.kind in "iuf"
    if is_numeric and -small <= (low := values.min()) <= values.max() < small:
        whole = values.astype(np.intp)
        if values.dtype.kind != "f" or (whole == values).all():
            whole -= int(low)
            seen = np.bincount(whole) > 0
            positions = np.cumsum(seen, dtype=np.int32) - 1
            return np.flatnonzero(seen) + int(low), positions.take(whole)
    distinct, codes = np.unique(values, return_inverse=True)
    return distinct, codes.astype(np.int32)


def literal_days(literal: Text) -> float:
    """A date in quotes, as days since 1970."""
    try:
        moment = datetime.fromisoformat(literal.value)
        return (moment - datetime(1970, 1, 1)).total_seconds() / SECONDS_PER_DAY
    except (ValueError, TypeError):
        raise literal.span.error("Write a date as year, month, day: '2024-01-31'.") from None
