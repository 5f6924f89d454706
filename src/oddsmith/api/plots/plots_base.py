"""What every plot starts from."""

from collections.abc import Mapping

from matplotlib.axes import Axes

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.api.analyses import Analyses
from oddsmith.api.base import Guarded
from oddsmith.present.plots.canvas import Canvas, Fonts

LabelMap = Mapping[str, str] | None
AxisRange = tuple[float, float] | None


class PlotsBase(Guarded):
    _prefix = "plot."

    def __init__(self, model: Analyses, fonts: Fonts | None = None) -> None:
        self._model, self._record, self._fit = model, model._record, model._fit
        self._design, self._fonts, self._pooled = self._record.design, fonts, model._pooled

    def _canvas(self, ax: Axes | None) -> Canvas:
        return Canvas(ax, self._fonts)

    def _names(self, labels: LabelMap) -> DisplayLabels:
        return DisplayLabels(self._design, labels)
