"""The error and warning types, and the phrases that their messages share."""

import contextlib
import inspect
import os
import warnings
from collections.abc import Iterable
from difflib import get_close_matches

# The package, and the module that runs its context managers.
_OWN_FILES = (os.path.dirname(os.path.dirname(__file__)), contextlib.__file__)


class OddsmithError(ValueError):
    """Something in the data, the formula or the call that the user can put right."""


class OddsmithWarning(UserWarning):
    """Something that the user must know to read a result rightly."""


def warn(message: str) -> None:
    """Raise an `OddsmithWarning` that points at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_OWN_FILES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, OddsmithWarning, stacklevel=level)


def join_words(items: Iterable[object], most: int = 8, last: str = "and") -> str:
    """Items as a phrase: `a, b and c`, cut to `a, b and 7 more` past `most`."""
    words = [str(item) for item in items]
    if len(words) > most:
        return f"{', '.join(words[:most])} {last} {len(words) - most:,} more"
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def pluralize(number: float, noun: str) -> str:
    """`1 row`, `2,500 rows`."""
    return f"{number:,.10g} {noun}{'' if number == 1 else 's'}"


def did_you_mean(name: str, known: Iterable[str], noun: str) -> str:
    """A sentence with the known names nearest to a misspelt one, or else with the known names."""
    names = list(known)
    by_lower = {each.casefold(): each for each in names}
    near = get_close_matches(name.casefold()[:200], by_lower, n=3)
    if near:
        return f"Did you mean {join_words((repr(by_lower[each]) for each in near), last='or')}?"
    return (
        f"The {noun}s are {join_words(map(repr, names), 12)}." if names else f"There is no {noun}."
    )
