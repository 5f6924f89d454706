"""Formula text to tokens."""

import re
from enum import Enum, auto
from typing import NamedTuple

from oddsmith.core.errors import OddsmithError
from oddsmith.formula.tree import (
    KEYWORDS,
    Span,
)

MAX_CHARACTERS = 500_000


class TokenType(Enum):
    NUMBER = auto()
    NAME = auto()
    QUOTED_NAME = auto()
    TEXT = auto()
    SIGN = auto()  # An operator, a bracket or a keyword.
    END = auto()


class Token(NamedTuple):
    type: TokenType
    value: str
    span: Span


_TOKEN = re.compile(
    r"""(?P<NUMBER>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<QUOTED_NAME>`(?:[^`]|``)*+`)
      | (?P<TEXT>'(?:[^']|'')*+'|"(?:[^"]|"")*+")
      | (?P<SIGN>\*\*|<=|>=|==|!=|[-+*/^:~()\[\],<>=.|])""",
    re.VERBOSE,
)

_CURLY = "Write straight quotes, ' or \", round text."
_ADVICE = {
    "&": "Write 'and' between conditions.",
    "!": "Write 'not' before a condition, or '!=' for 'is not'.",
    "%": "To test for one of several values, write (x in ['a', 'b']).",
    "≥": "Write >= instead.",
    "≤": "Write <= instead.",
    "≠": "Write != instead.",
    **dict.fromkeys("‘’“”", _CURLY),
    **dict.fromkeys("'\"`", "It is never closed: add the closing one."),
}


def tokenize(text: str) -> list[Token]:
    if len(text) > MAX_CHARACTERS:
        raise OddsmithError(
            f"The formula has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. "
            "Write '.' for all other columns."
        )
    tokens, at = [], 0
    while at < len(text):
        if text[at].isspace():
            at += 1
        else:
            tokens.append(_token_at(text, at))
            at = tokens[-1].span.end
    return [*tokens, Token(TokenType.END, "", Span(text, at, at))]


def _token_at(text: str, start: int) -> Token:
    if text[start].isidentifier():
        end = start + 1
        # Not \w, which leaves out the vowel signs of Indic scripts.
        while end < len(text) and (text[end] == "." or ("a" + text[end]).isidentifier()):
            end += 1
        word = text[start:end]
        return Token(
            TokenType.SIGN if word in KEYWORDS else TokenType.NAME, word, Span(text, start, end)
        )
    match = _TOKEN.match(text, start)
    if match is None:
        advice = _ADVICE.get(
            text[start], "If it is part of a column's name, put that in `backticks`."
        )
        raise Span(text, start, start + 1).error(
            f"A formula cannot have {text[start]!r} here. {advice}"
        )
    token_type, value = TokenType[str(match.lastgroup)], match.group()
    if token_type in (TokenType.TEXT, TokenType.QUOTED_NAME):
        value = value[1:-1].replace(value[0] * 2, value[0])
    elif value == "**":
        value = "^"
    return Token(token_type, value, Span(text, start, match.end()))
