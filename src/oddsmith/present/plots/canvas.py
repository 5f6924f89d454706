"""Where a plot is drawn, and the look that all plots share. No global setting is changed."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, Literal

import numpy as np
from matplotlib import font_manager, get_backend, get_cachedir, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.textpath import text_to_path

from oddsmith.core.errors import OddsmithError, join_words, warn
from oddsmith.present.formatting import safe_text
from oddsmith.present.wrapping import wrap

# Okabe and Ito's colours. Shapes and dashes differ too, so that a plot survives grey print.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#767676"
COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31", "#5D3A9B")
DASHES = ("-", "--", "-.", ":")
MARKERS = "o^sDvPX*"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (4, 3)), "zorder": 1}
FONT_SIZE = 9.0
WIDE, SQUARE = (5.4, 3.4), (3.9, 3.9)  # In inches.
_LETTER_WIDTH = 5.6  # An average letter at FONT_SIZE, in points.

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

    def warn_of_missing_glyphs(self) -> None:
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


def _has_bold(family: str) -> bool:
    return any(each.name == family and each.weight == 700 for each in fontManager.ttflist)


@cache
def _characters(path: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(str(path)).get_charmap())
    except (OSError, RuntimeError):  # Listed once, and removed since.
        return frozenset()


def wrap_label(text: str, width: int, most: int = 3) -> str:
    """Text in lines of `width` letters. Past `most` lines it keeps its end, which names a level."""
    lines = wrap(safe_text(text), max(width, 12))
    if len(lines) > most:
        lines = [*lines[: most - 1], "\N{HORIZONTAL ELLIPSIS}" + lines[-1]]
        if len(lines[-1]) < width // 2:
            lines[-1] = "\N{HORIZONTAL ELLIPSIS}" + wrap(safe_text(text)[::-1], width)[0][::-1]
    return "\n".join(lines)


def shorten_labels(names: Sequence[str], width: int, most_lines: int) -> list[str]:
    """Each name wrapped into `most_lines`, or kept whole if two would then look the same."""
    short = {name: wrap_label(name, width, most_lines) for name in names}
    readings = {name: "".join(text.split()) for name, text in short.items()}
    uses = Counter(readings.values())
    return [
        short[name] if uses[readings[name]] == 1 else wrap_label(name, width, len(safe_text(name)))
        for name in names
    ]


class Canvas:
    """The user's axes, or a new figure. Given a report's `fonts`, the figure bypasses pyplot."""

    def __init__(self, ax: object = None, fonts: Fonts | None = None) -> None:
        if not isinstance(ax, Axes | None):
            raise OddsmithError(
                f"ax= takes one Matplotlib Axes, not {type(ax).__name__}. "
                "Make it with: figure, ax = plt.subplots()."
            )
        self.given, self._detached, self._fonts = ax, fonts is not None, fonts or Fonts()
        self._figure: Figure | None = None

    def axes(self, size: tuple[float, float] = WIDE, layout: str = "constrained") -> Axes:
        return self.panels(1, size, layout)[0]

    def panels(self, count: int, size: tuple[float, float], layout: str) -> list[Axes]:
        """Axes one above the other; or the user's one."""
        if self.given is not None:
            panels = [self.given]
        else:
            if self._detached:
                self._figure = Figure(size, layout=layout)  # type: ignore[arg-type]
            else:
                from matplotlib import pyplot

                self._figure = pyplot.figure(figsize=size, layout=layout)
            panels = list(self._figure.subplots(count, sharex=True, squeeze=False)[:, 0])
        for ax in panels:
            ax.spines[["top", "right"]].set_visible(False)
            ax.tick_params(labelsize=FONT_SIZE, length=3)
        return panels

    def finish(self) -> Figure:
        if not self._detached:
            self._fonts.warn_of_missing_glyphs()
        figure = self._figure if self.given is None else self.given.figure.figure
        assert isinstance(figure, Figure)
        if not self._detached and "IPython" in sys.modules:
            vars(figure)["_repr_mimebundle_"] = partial(_show_once, figure)
        return figure

    def font(self, text: str, size: float = FONT_SIZE) -> dict[str, Any]:
        """The options under which Matplotlib draws `text` as it was typed."""
        families = self._fonts.families(text)
        return {"fontfamily": families, "fontsize": size, "parse_math": False, "usetex": False}

    def weight(self, text: str, bold: bool) -> Literal["bold", "normal"]:
        """Bold only if each font that `text` borrows has that face, or Matplotlib complains."""
        borrowed = self._fonts.families(text)[len(rcParams["font.family"]) :]
        return "bold" if bold and all(map(_has_bold, borrowed)) else "normal"

    def width(self, text: str, bold: bool = False) -> float:
        """Of the longest line, in points, at the usual size."""
        weight = self.weight(text, bold)
        font = FontProperties(family=self._fonts.families(text), weight=weight, size=FONT_SIZE)
        measure = text_to_path.get_text_width_height_descent
        # Letters fitted to a screen's pixels run a little wider than their outlines.
        return 1.04 * max(measure(line, font, False)[0] if line else 0 for line in text.split("\n"))

    def label(self, ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
        wide, high = (int(side / _LETTER_WIDTH) for side in axes_size(ax))
        x, y, title = wrap_label(x, wide), wrap_label(y, max(high, 16)), wrap_label(title, wide)
        if x:
            ax.set_xlabel(x, **self.font(x))
        if y:
            ax.set_ylabel(y, **self.font(y))
        if title:
            # With no `y`, each drawing would measure every tick to keep the title clear of them.
            y_title = None if self.given else 1.0
            ax.set_title(title, loc="left", y=y_title, **self.font(title))

    def legend(
        self,
        ax: Axes,
        entries: Sequence[tuple[Artist, str]],
        inside: str = "",
        grow: bool = True,
        most_lines: int = 2,
    ) -> None:
        """In the named corner; or else above the axes, where a new figure may `grow` to hold it."""
        width = axes_size(ax)[0]
        texts = shorten_labels(
            [text for _, text in entries], int(width / _LETTER_WIDTH) - 6, most_lines
        )
        widths = np.array([self.width(text) + 33 for text in texts])
        counts = range(2, len(texts) + 1)
        fit = [x for x in counts if sum(map(np.max, np.array_split(widths, x))) <= width + 30]
        above = {"bbox_to_anchor": (0, 1), "ncols": max(fit, default=1), "borderpad": 0}
        options: dict[str, Any] = {"loc": inside} if inside else {"loc": "lower left", **above}
        legend = ax.legend(
            [artist for artist, _ in entries],
            ["-"] * len(entries),  # Matplotlib would drop a name that starts with an underscore.
            frameon=False,
            fontsize=FONT_SIZE,
            handletextpad=0.5,
            columnspacing=1.2,
            **options,
        )
        for shown, text in zip(legend.get_texts(), texts, strict=True):
            shown.set(text=text, **self.font(text))
        if self._figure is not None and grow and not inside:
            lines = sum(text.count("\n") + 1 for text in texts) / options["ncols"]
            self._figure.set_figheight(self._figure.get_figheight() + 0.18 * lines)


def _show_once(figure: Figure, **_: object) -> None:
    """Close a figure as a notebook displays it, since those left open are displayed again."""
    if "inline" in get_backend():
        from matplotlib import pyplot

        pyplot.close(figure)


def axes_size(ax: Axes) -> tuple[float, float]:
    """The width and height of the place that the axes were given, in points."""
    box, page = ax.get_position(original=True), ax.figure.bbox
    scale = 72 / ax.figure.dpi
    return box.width * page.width * scale, box.height * page.height * scale
