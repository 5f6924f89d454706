"""A model, the choices of `Model.report`, and what follows from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from oddsmith.analysis.labels import DisplayLabels
from oddsmith.api.analyses import Analyses
from oddsmith.api.plots import Plots
from oddsmith.api.provenance import analyses_so_far
from oddsmith.core.lazy import lazy
from oddsmith.core.table import TableData
from oddsmith.present.plots.canvas import Canvas, Fonts
from oddsmith.present.report.analysis import Analysis
from oddsmith.present.report.document import Picture

# Past these a table or plot would run over many pages, or take a fit for each of its lines.
_MAX_PATTERNS, _MAX_TERMS = 32, 100


@dataclass(frozen=True)
class ReportContext:
    model: Analyses
    labels: Mapping[str, str] | None
    level: float
    ratios: TableData
    data: Any
    validate: bool
    rows: bool
    fonts: Fonts
    per: Mapping[str, float | str] | str | None

    @property
    def few_terms(self) -> bool:
        return 0 < len(self.model._record.design.terms) <= _MAX_TERMS

    @property
    def few_patterns(self) -> bool:
        few = 1 < self.model.n_patterns <= _MAX_PATTERNS
        return few and self.model.supports("odds_table") and not self.model.supports("card")

    @lazy
    def variance_tables(self) -> list[TableData]:
        return self.model._inference.variance_tables(self.level)

    @lazy
    def names(self) -> DisplayLabels:
        return DisplayLabels(self.model._record.design, self.labels)

    @lazy
    def plots(self) -> Plots:
        return Plots(self.model, self.fonts)

    def note(self, name: str, table: TableData | None) -> None:
        """Tell the Methods paragraph of a table that no public member made."""
        given = {} if self.data is None else {"data": True}
        analyses_so_far().append(Analysis(name, self.model._record, table, given))

    def picture(self, plot: Callable[..., Figure], *shown: object, caption: str) -> Picture:
        """One of the functions that draw a table, on a canvas of the report's."""
        return Picture(partial(plot, Canvas(fonts=self.fonts), *shown), caption)
