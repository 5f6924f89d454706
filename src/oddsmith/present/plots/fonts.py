"""Finding installed fonts for the characters that Matplotlib's own font lacks."""

from collections.abc import Iterator
from functools import cache

from matplotlib import font_manager, get_cachedir, rcParams
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.ft2font import FT2Font

from oddsmith.errors import join_words, warn

# Japanese faces come first: Chinese ones have the same characters, drawn differently.
_PREFERRED = (
    "Noto Sans CJK JP",
    "Noto Sans JP",
    "Hiragino Sans",
    "Yu Gothic",
    "Meiryo",
    "IPAexGothic",
    "IPAPGothic",
)
_BOXES = "Last Resort"  # Matplotlib's font of placeholders, which has every character.
# Placeholders, the hidden fonts of macOS, and TeX's fonts, whose characters are out of place.
_UNSUITABLE = (_BOXES, "LastResort", ".", "cm")


class Fonts:
    """The font families for each text of a plot or a report, and what none of them can draw."""

    def __init__(self) -> None:
        self._lacking: dict[str, None] = {}

    def families(self, text: str) -> list[str]:
        families = list(rcParams["font.family"])
        if text.isascii():
            return families
        paths: list[str] = [
            font_manager.findfont(FontProperties(family=[each])) for each in families
        ]
        for letter in dict.fromkeys(text):
            if letter.isascii() or any(ord(letter) in _characters(path) for path in paths):
                continue
            if found := _font_with(letter):
                families.append(found[0])
                paths.append(found[1])
            else:
                self._lacking[letter] = None
        if self._lacking:
            # Named outright, the placeholders draw without a warning for each character.
            families += {each.name for each in fontManager.ttflist if _BOXES in each.name}
        return families

    def warn_of_lacking(self) -> None:
        if self._lacking:
            warn(
                f"No installed font has {join_words(map(repr, self._lacking), 4)}, so plots show "
                "boxes in their place. Install a font for that script, delete Matplotlib's list "
                f"of fonts (fontlist-*.json in {get_cachedir()}), and restart Python. For "
                "Japanese, Chinese or Korean the font is Noto Sans CJK: on Debian or Ubuntu, "
                "'apt install fonts-noto-cjk'."
            )


@cache
def _font_with(letter: str) -> tuple[str, str] | None:
    return next((font for font in _installed() if ord(letter) in _characters(font[1])), None)


def _installed() -> Iterator[tuple[str, str]]:
    """The name and file of each family's plain face, best first."""
    plain = {
        each.name: each.fname
        for each in sorted(fontManager.ttflist, key=lambda each: each.weight == 400)
        if each.style == "normal" and not each.name.startswith(_UNSUITABLE)
    }
    order = sorted(plain, key=lambda name: ("Sans" not in name, name))
    return ((name, plain[name]) for name in (*_PREFERRED, *order) if name in plain)


@cache
def _characters(path: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(str(path)).get_charmap())
    except (OSError, RuntimeError):  # Listed once, and removed since.
        return frozenset()
