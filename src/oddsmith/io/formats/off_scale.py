"""Which labelled codes of a Stata, SPSS or SAS column lie off its scale."""

import re
from collections.abc import Collection, Mapping
from itertools import pairwise

from oddsmith.core.batch import number_label
from oddsmith.formula.response_labels import is_no_answer

_RESERVED = re.compile(r"9+[5-9]|9{2,}\d|6{3,}|7{3,}|8{3,}")  # As codebooks use 98 and 999.
_SUSPECT = re.compile(r"-.*|[6-9]|66|77|88")


def off_scale(labels: Mapping[float, str], measurements: Collection[float]) -> dict[float, str]:
    """The codes that are no value of the variable, or may not be.

    `measurements` are the values with no label. A code is on the scale if its label spells it
    out, as `90 or older` does, or if it lies among the other values or next to them.
    """
    answers = {code: text for code, text in labels.items() if not is_no_answer(text)}
    scale = sorted(measurements) or sorted(
        code for code in answers if not (_is_reserved(code) or _SUSPECT.fullmatch(str(int(code))))
    )
    on_scale = {code for code, text in answers.items() if not scale or _spells(text, code)}
    if scale:
        low, high = scale[0], scale[-1]
        tolerance = max(1, (high - low) / 10, *(b - a for a, b in pairwise(scale)))
        signed = low < 0 or -min(answers, default=0) == max(answers, default=0)
        for code in sorted(answers, key=lambda code: max(low - code, code - high)):
            near = low - tolerance <= code <= high + tolerance and (signed or code >= 0)
            if near and not _is_reserved(code):
                on_scale.add(code)
                low, high = min(low, code), max(high, code)
    return {code: labels[code] for code in sorted(labels.keys() - on_scale)}


def _is_reserved(code: float) -> bool:
    return _RESERVED.fullmatch(str(int(code))) is not None


def _spells(text: str, code: float) -> bool:
    """`90+` and `90 years or more` do. `99. Other`, a label with its code in front, does not."""
    number = re.escape(number_label(code))
    beyond = r"\+|or (more|less|fewer|older|younger|over|above|below)|and (over|above|older|under)"
    pattern = rf"{number}%?|[<>≤≥]=? ?{number}\b.*|{number}( ?\w+)? ?({beyond}).*"
    return re.fullmatch(pattern, text.strip(), re.IGNORECASE) is not None
