"""Several models on one axes: a colour for each, one legend, and limits that hold them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from oddsmith.core.batch import Array
from oddsmith.core.table import TableData
from oddsmith.present.plots.canvas import COLOURS, DASHES, GREY, MARKERS, Canvas

Entries = Sequence[tuple[Artist, str]]
AxisLevels = Sequence[Sequence[str]]  # The categories along x and along y; none for a number.


@dataclass(frozen=True)
class _Layer:
    """What one call drew."""

    artists: Sequence[Artist]
    entries: Entries
    title: str
    limits: tuple[tuple[float, float], tuple[float, float]]
    axis_labels: tuple[str, str]
    levels: AxisLevels
    source: object


class Overlay:
    """One model's layer on the axes. Make it before drawing, and `finish` it afterwards."""

    def __init__(self, canvas: Canvas, ax: Axes) -> None:
        self._canvas, self._ax, self._before = canvas, ax, set(ax.get_children())
        # The layers live on the axes, so that they last just as long. Clearing the axes ends them.
        kept: list[_Layer] = vars(ax).get("_oddsmith_layers", [])
        self._layers = [each for each in kept if self._before.intersection(each.artists)]
        if self._layers:
            ax.set_autoscale_on(True)
        self.index = len(self._layers)
        self.colour = colour(self.index)
        self.dashes = DASHES[(self.index + self.index // len(COLOURS)) % len(DASHES)]
        self.marker = MARKERS[self.index % len(MARKERS)]

    @property
    def earlier_entries(self) -> int:
        return sum(len(each.entries) for each in self._layers)

    @property
    def earlier_levels(self) -> AxisLevels:
        return self._layers[-1].levels if self._layers else ()

    def erase_redrawable(self) -> list[object]:
        """Erase the earlier layers that can be drawn again, and give their sources."""
        sources = [each.source for each in self._layers if each.source is not None]
        if sources:
            for artist in self._before.intersection(
                x for each in self._layers for x in each.artists
            ):
                artist.remove()
            self._ax.set_axes_locator(None)  # type: ignore[arg-type]
            self._layers = []
        return sources

    def finish(
        self,
        entries: Entries,
        shared: Entries = (),
        inside: str = "",
        *,
        title: str = "",
        key: Artist | None = None,
        most_lines: int = 2,
        levels: AxisLevels = (),
        source: object = None,
    ) -> None:
        """Write the title, and a legend of every model's `entries` and then the `shared` ones.

        `key` stands for a model that has no entries, if there are several models.
        """
        ax = self._ax
        drawn = [each for each in ax.get_children() if each not in self._before]
        own = entries or ([] if key is None else [(key, "")])
        limits, labels = (ax.get_xlim(), ax.get_ylim()), (ax.get_xlabel(), ax.get_ylabel())
        layers = [*self._layers, _Layer(drawn, own, title, limits, labels, levels, source)]
        vars(ax)["_oddsmith_layers"] = layers
        if self._layers:
            # Words that hold for only some models, such as "Apparent", move to their entries.
            common = set(title.split()).intersection(*(each.title.split() for each in layers))
            title = " ".join(word for word in title.split() if word in common)
            entries = [
                (artist, _entry(at, text, [x for x in layer.title.split() if x not in common]))
                for at, layer in enumerate(layers)
                for artist, text in layer.entries
            ]
            ax.set_title("", loc="left")
            x, y = ([end for each in layers for end in each.limits[side]] for side in (0, 1))
            x = [end for end in x if end > 0 or ax.get_xscale() != "log"]
            ax.set(xlim=(min(x), max(x)), ylim=(min(y), max(y)))
            by_axis = zip(*(each.axis_labels for each in layers), strict=True)
            self._canvas.label(ax, *map(_axis_label, by_axis))
        self._canvas.label(ax, title=title)
        if entries or shared:
            self._canvas.legend(ax, [*entries, *shared], inside, most_lines=most_lines)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def outcome_series(table: TableData, model: Overlay) -> Iterator[tuple[str, Array, dict[str, Any]]]:
    """Each line's name, rows and style: one for each `outcome`, or else one with no name.

    Outcomes differ in colour. The first model's differ in dashes too, and later models' are dotted.
    """
    if "outcome" not in table.columns:
        yield "", np.arange(len(table)), {"color": model.colour, "ls": model.dashes}
        return
    shown = table.display[0].overrides
    outcomes = np.array([shown.get(at, x) for at, x in enumerate(table.columns["outcome"])], object)
    for at, name in enumerate(dict.fromkeys(outcomes)):
        dashes = (0, (1, model.index)) if model.index else DASHES[at % (len(DASHES) - 1)]
        yield name, np.flatnonzero(outcomes == name), {"color": colour(at), "ls": dashes}


def band_key() -> Artist:
    """Stands in a legend for bands of several colours."""
    return Patch(color=GREY, alpha=0.25, linewidth=0)


def model_name(index: int) -> str:
    return f"Model {index + 1}"


def _axis_label(labels: Sequence[str]) -> str:
    """The label that the models share; or each one's own, if they plot different things."""
    texts = [each.replace("\n", " ") for each in labels]
    if len(set(texts) - {""}) < 2:
        return texts[-1]
    return "; ".join(f"{model_name(at)}: {text}" for at, text in enumerate(texts) if text)


def _entry(index: int, text: str, remarks: Sequence[str]) -> str:
    name = model_name(index) + (f" ({' '.join(remarks).lower()})" if remarks else "")
    if text.startswith("Model,") or text in ("", "Model"):
        return name + text.removeprefix("Model")
    return f"{name}: {text}"
