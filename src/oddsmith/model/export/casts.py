"""Stored cells read as numbers, booleans, text and levels, by the same rules as a data source.

The types of a database's columns are not known when its SQL is written, so each reader takes any
type that could hold such values.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from math import isfinite

from oddsmith.core.batch import BOOLEAN_WORDS, SECONDS_PER_DAY, Kind, number_label
from oddsmith.design.design import Factor
from oddsmith.formula.levels import level_key, literal_days, normalize_numeric_label
from oddsmith.formula.tree import Text, walk
from oddsmith.io.text.notation import Notation
from oddsmith.io.text.value_parsing import MAX_EXACT_INTEGER
from oddsmith.model.export.expression import (
    CaseWhen,
    ColumnRef,
    Constant,
    Expression,
    InList,
    Lookup,
    apply,
    combine,
    when,
)

_LAST_SPACE, _LAST_CASED = 0x3000, 0x1E943
_SPACES = "".join(filter(str.isspace, map(chr, range(_LAST_SPACE + 1))))
_DOTTED_I = "İ"  # The one letter whose lower case is two characters.
_NO_LEVEL = " "  # No level can be this, since levels are trimmed.


def text_of(cell: ColumnRef, *, maybe_float: bool = False, has_na: bool = False) -> Expression:
    text: Expression = apply("trim", apply("text", cell), _SPACES)
    for marker in [""] if has_na else sorted(Notation().text_markers):
        text = apply("null if", text, marker)
    if not maybe_float:
        return text
    is_nan = apply("==", apply("lower", apply("text", cell)), "nan")
    return when(combine("and", [apply("is float", cell), is_nan]), None, text)


def unpadded(text: Expression) -> Expression:
    """`normalize_numeric_label` of a text: `2` for `2.00`."""
    return apply("coalesce", apply("whole part", text), text)


def boolean_of(cell: ColumnRef) -> Expression:
    return Lookup(
        apply("lower", unpadded(text_of(cell))),
        dict([*BOOLEAN_WORDS.items(), ("1", True), ("0", False)]),
    )


def number_or_boolean_of(cell: ColumnRef) -> Expression:
    """A column of 0 and 1 may well be stored as true and false."""
    words: dict[Constant, Expression] = {
        word: float(value) for word, value in BOOLEAN_WORDS.items()
    }
    return apply(
        "coalesce", apply("any number", cell), Lookup(apply("lower", text_of(cell)), words)
    )


def lowered(text: Expression, labels: Iterable[str] | None) -> Expression:
    """Text in lower case, at least where that makes it one of `labels`, if they are given.

    Some databases know the case of ASCII letters only, so they are told of the others.
    """
    wanted = None if labels is None else set("".join(labels).replace("ς", "σ"))
    if wanted is not None and all(map(str.isascii, wanted)):
        return apply("lower", text)
    if wanted is None or wanted >= set(_DOTTED_I.lower()):
        text = apply("replace", text, _DOTTED_I, _DOTTED_I.lower())
    pairs = {upper: lower for upper, lower in _cased().items() if wanted is None or lower in wanted}
    if not pairs:
        return apply("lower", text)
    return apply("lower with", text, "".join(pairs), "".join(pairs.values()))


@cache
def _cased() -> dict[str, str]:
    letters = map(chr, range(128, _LAST_CASED + 1))
    return {each: each.lower() for each in letters if each.lower() != each and each != _DOTTED_I}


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
            text = apply("boolean text", cell, text)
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
    number = apply("printed number", cell)
    small: dict[Constant, Expression] = {
        float(x): numbers[x] for x in numbers if abs(x) < MAX_EXACT_INTEGER
    }
    found = apply("coalesce", Lookup(number, small), _NO_LEVEL) if small else _NO_LEVEL
    size = apply("abs", number)
    by_number = CaseWhen(
        [(apply("<", size, MAX_EXACT_INTEGER), found), (apply(">=", size, MAX_EXACT_INTEGER), text)]
    )
    return when(apply("is float", cell), by_number, text)


def decomposed_labels(factors: Sequence[Factor]) -> list[str]:
    """The levels and texts of a model whose accents are not composed (not in NFC)."""
    texts = (node.value for each in factors for node in walk(each.node) if isinstance(node, Text))
    labels = chain(texts, *(each.levels for each in factors))
    return [label for label in labels if not unicodedata.is_normalized("NFC", label)]


def with_spellings(
    table: Mapping[str, Expression], typed: Iterable[str]
) -> dict[Constant, Expression]:
    """The table with more spellings of its keys: dates as timestamps, and decomposed accents.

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
    if kind is Kind.BOOLEAN:
        return float(("no", "yes").index(label))
    number = int(label) if label.removeprefix("-").isdecimal() else float(label)
    if not isfinite(float(label)) or number_label(number) != label:
        raise ValueError(label)
    return number
