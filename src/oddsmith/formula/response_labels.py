"""Labels that mean yes, no, or that no answer was given."""

import re
import unicodedata

_YES = {"yes", "y", "true", "ja", "oui", "sí", "si", "sì", "sim", "はい"}
_NO = {"no", "n", "false", "nein", "nee", "nej", "non", "não", "いいえ"}
_NO_ANSWER = re.compile(
    r"(refus(ed|al)|(refused|declined|prefer(s|red)? not) to \w+|(don'?t|do not|does not) know"
    r"|(can'?t|cannot) (choose|say|remember)|no (answer|response|data|information)"
    r"|not (applicable|answered|asked|stated|ascertained|known|recorded|reported|available|sure"
    r"|specified|measured|in universe)|does not apply|inapplicable|unknown|unsure|skipped"
    r"|missing( values?| data)?|dk|na|n\.a|iap|inap|niu"
    r"|keine angabe|weiss nicht|verweigert|trifft nicht zu|ne sait pas|refus|sans réponse"
    r"|no sabe|no contesta|no aplica|não sabe|無回答|不明|わからない|非該当)"
)
_LEADING_CODE = re.compile(r"^[\[(]?-?\d+[\]).:=]? *")


def _plain(label: str) -> str:
    """`yes` for `1. Yes`."""
    folded = unicodedata.normalize("NFKC", label).casefold().replace("’", "'")
    return _LEADING_CODE.sub("", folded).strip(" .")


def yes_or_no(label: str) -> bool | None:
    word = _plain(label)
    return True if word in _YES else False if word in _NO else None


def is_no_answer(label: str) -> bool:
    """Whether a label such as `Refused` or `Don't know / Not sure` says that there is no value."""
    parts = re.split(r"[/,;:()]| or | - ", _plain(label).replace("n/a", "na"))
    return _NO_ANSWER.fullmatch(next((x.strip() for x in parts if x.strip()), "")) is not None
