"""A cell matched to a level, however its database stores and spells it."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from math import isfinite

from oddsmith.batch import BOOLEAN_WORDS, SECONDS_PER_DAY, Kind, number_label
from oddsmith.design.design import Factor
from oddsmith.formula.levels import level_key, literal_days, normalize_numeric_label
from oddsmith.formula.tree import Text, walk
from oddsmith.model.export.cells import unpadded
from oddsmith.model.export.tree import (
    CaseWhen,
    ColumnRef,
    Constant,
    Expression,
    InList,
    Lookup,
    apply,
    when,
)
from oddsmith.sources.text import MAX_EXACT_INTEGER

_NO_LEVEL = " "  # Levels are trimmed.


def key_of(text: Expression) -> Expression:
    """`level_key` of a text."""
    keys: dict[Constant, Expression] = {word: level_key(word) for word in BOOLEAN_WORDS}
    return apply("coalesce", Lookup(apply("lower", text), keys), text)


def key_among(
    text: Expression, cell: ColumnRef | None, keys: Collection[str], exact: bool
) -> Expression:
    """The one of `keys` that a text stands for, if any. `cell` is where the text came from."""
    if BOOLEAN_WORDS.keys() & keys:
        if cell and not {"0", "1"} & {*keys}:
            text = apply("truth word", cell, text)
        text = key_of(text)
    numbers: dict[float, str] = {}
    for key in keys:
        with suppress(ValueError):
            numbers[value_of(key, Kind.NUMBER)] = key
    if not exact and any(isinstance(number, int) for number in numbers):
        padded = [key for key in keys if normalize_numeric_label(key) != key]
        text = when(InList(text, padded), text, unpadded(text)) if padded else unpadded(text)
    if cell is None or not numbers:
        return text
    # Each database has its own spelling of 1e-05 or of a decimal 1.10, and SQLite's drops digits.
    number = apply("shown", cell)
    small: dict[Constant, Expression] = {
        float(x): numbers[x] for x in numbers if abs(x) < MAX_EXACT_INTEGER
    }
    found = apply("coalesce", Lookup(number, small), _NO_LEVEL) if small else _NO_LEVEL
    size = apply("abs", number)
    by_number = CaseWhen(
        [(apply("<", size, MAX_EXACT_INTEGER), found), (apply(">=", size, MAX_EXACT_INTEGER), text)]
    )
    return when(apply("is float", cell), by_number, text)


def accented(factors: Sequence[Factor]) -> list[str]:
    """The levels and texts of a model that were typed with accents apart from their letters."""
    texts = (node.value for each in factors for node in walk(each.node) if isinstance(node, Text))
    labels = chain(texts, *(each.levels for each in factors))
    return [label for label in labels if not unicodedata.is_normalized("NFC", label)]


def with_spellings(
    table: Mapping[str, Expression], typed: Iterable[str]
) -> dict[Constant, Expression]:
    """With each date's midnight, as a timestamp spells it, and each other way to type an accent.

    Not every database can compose accents, so they are listed: decomposed, and as in `typed`.
    """
    others = {label: level_key(label) for label in typed if level_key(label) in table}
    others |= {unicodedata.normalize("NFD", key): key for key in table}
    others |= {f"{key} 00:00:00": key for key in table if re.fullmatch(r"\d{4}-\d\d-\d\d", key)}
    return dict([*((label, table[key]) for label, key in others.items()), *table.items()])


def value_of(label: str, kind: Kind) -> float:
    """The value that has this label, with a date in seconds. Raises `ValueError` if none has."""
    if kind is Kind.DATE:
        return float(round(literal_days(Text(label)) * SECONDS_PER_DAY))
    if kind is Kind.FLAG:
        return float(("no", "yes").index(label))
    number = int(label) if label.removeprefix("-").isdecimal() else float(label)
    if not isfinite(float(label)) or number_label(number) != label:
        raise ValueError(label)
    return number
