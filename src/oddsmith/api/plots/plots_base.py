"""What every plot starts from."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from oddsmith.present.plots.canvas import Canvas, Fonts

if TYPE_CHECKING:
    from oddsmith.api.model import Model

LabelMap = Mapping[str, str] | None
AxisRange = tuple[float, float] | None


class PlotsBase:
    def __init__(self, model: "Model", fonts: Fonts | None = None) -> None:
        self._model, self._record, self._fonts = model, model._record, fonts
        self._design = self._record.design

    def _canvas(self, ax: Axes | None) -> Canvas:
        return Canvas(ax, self._fonts)
