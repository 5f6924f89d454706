"""Plots of missing data: the patterns of gaps, imputed values, and the chains that drew them."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from oddsmith.core.batch import Array, Floats
from oddsmith.core.table import TableData
from oddsmith.present.plots.canvas import COLOURS, GREY, WIDE, Canvas, shorten_labels

_MAX_COLUMNS, _MAX_CHAINS, _BINS = 25, 20, 25
_OBSERVED = "#d9d9d9"


def patterns(canvas: Canvas, table: TableData) -> Figure:
    """A line for each column that has gaps, and a stripe for each pattern, the commonest first."""
    names = [name for name, each in table.columns.items() if each.dtype == bool][:_MAX_COLUMNS]
    cells = np.array([table.columns[name] for name in names])
    ax = canvas.axes((WIDE[0], 1.5 + 0.28 * len(names)))
    shades = ListedColormap([_OBSERVED, COLOURS[0]])
    ax.pcolormesh(cells, cmap=shades, vmin=0, vmax=1, edgecolors="white", linewidth=1.5)
    counts = [f"{count:,}" for count in table.columns["rows"]]
    upright = 90 * (len(counts) * max(map(len, counts)) > 50)
    ax.set_xticks(np.arange(len(counts)) + 0.5, counts, rotation=upright)
    labels = shorten_labels(names, 30, 1)
    ax.set_yticks(np.arange(len(names)) + 0.5, labels, **canvas.font("".join(labels)))
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    canvas.label(ax, x="Rows with this pattern")
    keys = [ax.fill([], [], color=each)[0] for each in (COLOURS[0], _OBSERVED)]
    canvas.legend(ax, list(zip(keys, ("Missing", "Observed"), strict=True)))
    return canvas.finish()


def imputed_values(
    canvas: Canvas, name: str, values: Array | Sequence[str], observed: Floats, imputed: Floats
) -> Figure:
    """Each value's share. `values` are numbers in order, or the names of levels."""
    ax = canvas.axes((WIDE[0], 3.2))
    if isinstance(values, np.ndarray) and len(values) > _BINS:
        edges = np.histogram_bin_edges(values, _BINS)
        first, second = (np.histogram(values, edges, weights=x)[0] for x in (observed, imputed))
        keys = [
            ax.stairs(first, edges, fill=True, color=_OBSERVED),
            ax.stairs(second, edges, color=COLOURS[0], linewidth=1.8),
        ]
    else:
        x, labels = (
            np.arange(len(values)),
            [f"{each:g}" if not isinstance(each, str) else each for each in values],
        )
        keys = [
            ax.bar(x + shift, shares, 0.4, color=colour)[0]
            for shift, shares, colour in ((-0.2, observed, _OBSERVED), (0.2, imputed, COLOURS[0]))
        ]
        labels = shorten_labels(labels, 20, 1)
        upright = 90 * (len(labels) * max(map(len, labels)) > 60)
        ax.set_xticks(x, labels, rotation=upright, **canvas.font("".join(labels)))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    canvas.label(ax, x=name, y="Share of values")
    canvas.legend(ax, list(zip(keys, ("Observed", "Imputed"), strict=True)))
    return canvas.finish()


def chains(canvas: Canvas, traces: Mapping[str, Floats]) -> Figure:
    """A panel for each title, with a line for each imputation: `traces` are (m, cycles)."""
    panels = canvas.panels(len(traces), (WIDE[0], 1 + 1.3 * len(traces)), "constrained")
    for ax, (title, trace) in zip(panels, traces.items(), strict=True):
        cycles = np.arange(1, trace.shape[1] + 1)
        each = ax.plot(cycles, trace[:_MAX_CHAINS].T, color=GREY, linewidth=0.6, alpha=0.6)[0]
        (mean,) = ax.plot(cycles, trace.mean(axis=0), color=COLOURS[0], linewidth=2)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        canvas.label(ax, x="Cycle" * (ax is panels[-1]), y=title)
    canvas.legend(panels[0], [(each, "One imputation"), (mean, "Mean of all")])
    return canvas.finish()
