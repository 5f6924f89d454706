"""The plots of a scorecard's scores."""

from collections.abc import Callable
from typing import Any, Unpack, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oddsmith.analysis.scorecard.counts import ScoreCounts
from oddsmith.api.plots.plots_base import PlotsBase
from oddsmith.api.scorecard_evidence import SampleColumns, ScorecardEvidence
from oddsmith.present.plots import score_plots
from oddsmith.present.plots.canvas import Canvas


class ScorePlots(PlotsBase):
    def scores(
        self, data: Any = None, *, ax: Axes | None = None, **columns: Unpack[SampleColumns]
    ) -> Figure:
        """A scorecard's distributions of scores, for goods and for bads. See `gains`.

        >>> card = om.scorecard("(species == 'virginica') ~ sepal_length", "examples/iris.csv")
        >>> figure = card.plot.scores()
        """
        return self._of_scores(score_plots.distributions, data, ax, columns)

    def ks(
        self, data: Any = None, *, ax: Axes | None = None, **columns: Unpack[SampleColumns]
    ) -> Figure:
        """The cumulative shares of goods and bads by score, and their widest gap. See `gains`.

        >>> card = om.scorecard("(species == 'virginica') ~ sepal_length", "examples/iris.csv")
        >>> figure = card.plot.ks()
        """
        return self._of_scores(score_plots.ks, data, ax, columns)

    def gains(
        self, data: Any = None, *, ax: Axes | None = None, **columns: Unpack[SampleColumns]
    ) -> Figure:
        """The share of the bads against that of all rows, from the lowest score up.

        >>> card = om.scorecard("(species == 'virginica') ~ sepal_length", "examples/iris.csv")
        >>> figure = card.plot.gains()
        """
        return self._of_scores(score_plots.gains, data, ax, columns)

    def cutoffs(
        self,
        data: Any = None,
        gain: float = 1,
        loss: float = 5,
        *,
        ax: Axes | None = None,
        **columns: Unpack[SampleColumns],
    ) -> Figure:
        """The approval rate, bad rate and profit at each cut-off. `ax` holds the rates alone.

        >>> card = om.scorecard("(species == 'virginica') ~ sepal_length", "examples/iris.csv")
        >>> len(card.plot.cutoffs().axes)
        2
        """
        table = self._card.cutoffs(data, gain, loss, step=1, **columns)
        return score_plots.cutoffs(self._canvas(ax), table.data, sample_name(data))

    @property
    def _card(self) -> ScorecardEvidence:
        return cast(ScorecardEvidence, self._model)

    def _of_scores(
        self,
        plot: Callable[[Canvas, ScoreCounts, str], Figure],
        data: Any,
        ax: Axes | None,
        columns: SampleColumns,
    ) -> Figure:
        counts = self._card._sample(data, columns).overall
        return plot(self._canvas(ax), counts, sample_name(data))


def sample_name(data: Any) -> str:
    return "Development sample" if data is None else "Validation sample"
