"""The library's messages name options. The app shows the controls for those in their place."""

import re
from ast import literal_eval
from dataclasses import dataclass

_OPTION = re.compile(r"\b(sheet|encoding|delimiter|decimal|dates|units|header|rows|missing)=")
_TEXT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_MISSING = re.compile(rf"missing=(?:\{{({_TEXT}): \[?)?({_TEXT}|-?\d+(?:\.\d+)?)")
_COLUMN = re.compile(rf"(?:Column|outcome) ({_TEXT})")
# A full stop after a space is the value of --decimal, and ends no sentence.
_SENTENCE_END = re.compile(r"(?<=[^ ]\.) (?=[A-Z])")


@dataclass(frozen=True)
class Remedy:
    summary: str
    message: str
    options: list[str]  # Those of `om.source` that the message names.
    missing: tuple[str, str] | None  # A column, and a code in it that could be called missing.


def remedy_for(message: str) -> Remedy:
    options = list(dict.fromkeys(_OPTION.findall(message)))
    first, *others = _SENTENCE_END.split(message)
    summary = " ".join([first, *(each for each in others if not _OPTION.search(each))])
    code, named, missing = _MISSING.search(message), _COLUMN.search(message), None
    if code and (column := code[1] or (named and named[1])):
        missing = literal_eval(column), str(literal_eval(code[2]))
    return Remedy(summary, message, options, missing)
