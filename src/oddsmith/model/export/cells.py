"""Stored cells read as numbers, truths, text and dates, as the sources read them.

The types of a database's columns are not known when its SQL is written, so each reader takes any
type that could hold such values.
"""

from collections.abc import Iterable
from functools import cache

from oddsmith.batch import BOOLEAN_WORDS
from oddsmith.model.export.tree import (
    ColumnRef,
    Constant,
    Expression,
    Lookup,
    apply,
    combine,
    when,
)
from oddsmith.sources.notation import Notation

_LAST_SPACE, _LAST_CASED = 0x3000, 0x1E943
_SPACES = "".join(filter(str.isspace, map(chr, range(_LAST_SPACE + 1))))
_DOTTED_I = "İ"  # The one letter whose lower case is two characters.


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
        word: float(truth) for word, truth in BOOLEAN_WORDS.items()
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
