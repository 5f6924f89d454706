"""A model, the choices of `Model.report`, and what follows from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.api.plots import Plots
from oddsmith.core.lazy import lazy
from oddsmith.core.table import TableData
from oddsmith.families.family import FIRTH_METHODS
from oddsmith.model.points import Points
from oddsmith.model.search_record import SearchRecord
from oddsmith.present.plots.canvas import Canvas, Fonts
from oddsmith.present.report.document import Picture

if TYPE_CHECKING:
    from oddsmith.api.model import Model

# Past these a table or plot would run over many pages, or take a fit for each of its lines.
_MAX_PATTERNS, _MAX_TERMS = 32, 100


@dataclass(frozen=True)
class ReportContext:
    model: "Model"
    labels: Mapping[str, str] | None
    level: float
    ratios: TableData
    data: Any
    validate: bool
    rows: bool
    fonts: Fonts

    @property
    def has_rows(self) -> bool:
        return self.model._fit is not None

    @property
    def is_classical(self) -> bool:
        """Whether the rows are here, and tests of the likelihood's peak mean what they say."""
        record = self.model._record
        plain = not isinstance(record.origin, SearchRecord) and not isinstance(
            record.origin, Points
        )
        return self.has_rows and plain and record.method in ("ml", *FIRTH_METHODS)

    @property
    def few_terms(self) -> bool:
        return 0 < len(self.model._record.design.terms) <= _MAX_TERMS

    @property
    def few_patterns(self) -> bool:
        return 1 < self.model.n_patterns <= _MAX_PATTERNS and not isinstance(
            self.model._record.origin, Points
        )

    @lazy
    def names(self) -> DisplayLabels:
        return DisplayLabels(self.model._record.design, self.labels)

    @lazy
    def plots(self) -> Plots:
        return Plots(self.model, self.fonts)

    def picture(self, plot: Callable[..., Figure], *shown: object, caption: str) -> Picture:
        """One of the functions that draw a table, on a canvas of the report's."""
        return Picture(partial(plot, Canvas(fonts=self.fonts), *shown), caption)
