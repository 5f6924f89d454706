"""Measuring and wrapping text in terminal columns, without ever splitting a number."""

import re
from collections.abc import Sequence

_NUMBER = r"-?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?%?"

# Where a line may break, from best to worst. A word keeps `>= 5` and `(95% CI)` together; a piece
# ends after an underscore or the like, or before a bracket; a letter keeps its accents.
WORDS = re.compile(r" *(?:[<>=!]=? |\([\d.]+% )?[^ ]+")
PIECES = re.compile(rf" *(?:[<>=!]=? )?[\[(]*(?:{_NUMBER}|[^ _:/\[(])*[_:/]*")
LETTERS = re.compile(rf" *(?:{_NUMBER}|[^ ][\u0300-\u036f\u3099\u309a\ufe0f]*)")


def text_width(text: str) -> int:
    """The terminal columns that text takes.

    >>> text_width("花弁 x")
    6
    """
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def widest(texts: Sequence[str], unit: re.Pattern[str] | None = None) -> int:
    """The width of the widest of `texts`, or of the widest word, piece or letter in them."""
    if unit is not None:
        texts = [part.lstrip(" ") for text in set(texts) for part in unit.findall(text)]
    return max(map(len if "".join(texts).isascii() else text_width, texts), default=0)


def pad(text: str, width: int, right: bool = False) -> str:
    """Text filled out with spaces to `width`."""
    space = " " * (width - text_width(text))
    return space + text if right else text + space


def padded(texts: Sequence[str], width: int, right: bool) -> list[str]:
    """`pad` of each."""
    if not "".join(texts).isascii():
        return [pad(text, width, right) for text in texts]
    return [text.rjust(width) for text in texts] if right else [x.ljust(width) for x in texts]


def wrap(text: str, width: int) -> list[str]:
    """Lines of at most `width` columns, unless a single number is wider.

    >>> wrap("petal_length >= 5", 12), wrap("petal_length >= 5", 7)
    (['petal_length', '>= 5'], ['petal_', 'length', '>= 5'])
    """
    if text_width(text) <= width:
        return [text]
    lines = [""]
    for part in _parts(text, width, (WORDS, PIECES, LETTERS)):
        if lines[-1] and text_width(lines[-1] + part) <= width:
            lines[-1] += part
        else:
            lines.append(part.lstrip(" "))
    return lines[1:] or [""]


def _parts(text: str, width: int, units: tuple[re.Pattern[str], ...]) -> list[str]:
    parts = []
    for part in units[0].findall(text.rstrip(" ")):
        if len(units) > 1 and text_width(part.lstrip(" ")) > width:
            parts += _parts(part, width, units[1:])
        elif part:
            parts.append(part)
    return parts
