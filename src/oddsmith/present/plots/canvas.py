"""Where a plot is drawn, and the look that all plots share. No global setting is changed."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import get_backend
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from oddsmith.errors import OddsmithError
from oddsmith.present.plots.fonts import Fonts
from oddsmith.present.plots.names import shortened, wrap_label

# Okabe and Ito's colours. Shapes and dashes differ too, so that a plot survives grey print.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#767676"
COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31", "#5D3A9B")
DASHES = ("-", "--", "-.", ":")
MARKERS = "o^sDvPX*"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (4, 3)), "zorder": 1}
FONT_SIZE = 9.0
WIDE, SQUARE = (5.4, 3.4), (3.9, 3.9)  # In inches.


class Canvas:
    """The user's axes, or a new figure. With shared `fonts` it is a report's, unknown to pyplot."""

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
            self._fonts.warn_of_lacking()
        figure = self._figure if self.given is None else self.given.figure.figure
        assert isinstance(figure, Figure)
        if not self._detached and "IPython" in sys.modules:
            vars(figure)["_repr_mimebundle_"] = partial(_show_once, figure)
        return figure

    def font(self, text: str, size: float = FONT_SIZE) -> dict[str, Any]:
        """The options under which Matplotlib draws `text` as it was typed."""
        families = self._fonts.families(text)
        return {"fontfamily": families, "fontsize": size, "parse_math": False, "usetex": False}

    def width(self, text: str, bold: bool = False) -> float:
        """Of the longest line, in points, at the usual size."""
        weight = "bold" if bold else "normal"
        font = FontProperties(family=self._fonts.families(text), weight=weight, size=FONT_SIZE)
        measure = text_to_path.get_text_width_height_descent
        # Letters fitted to a screen's pixels run a little wider than their outlines.
        return 1.04 * max(measure(line, font, False)[0] if line else 0 for line in text.split("\n"))

    def label(self, ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
        wide, high = (int(side / 5.6) for side in axes_size(ax))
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
        texts = shortened([text for _, text in entries], int(width / 5.6) - 6, most_lines)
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
