"""A model's plots and reports."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from oddsmith.api.base import ModelBase
from oddsmith.api.table import Table
from oddsmith.core.errors import OddsmithError
from oddsmith.core.temporary_files import PathLike, atomic_write

if TYPE_CHECKING:
    from oddsmith.api.model import Model
    from oddsmith.api.plots import Plots


class PlotMixin(ModelBase):
    @property
    def plot(self) -> "Plots":
        """The model's plots. Each returns a Matplotlib figure, and draws on `ax=` if given one.

        >>> iris_model.plot.forest().savefig("forest.png", dpi=300)
        """
        from oddsmith.api.plots import Plots

        return Plots(cast("Model", self))

    def report(
        self,
        path: PathLike,
        *,
        title: str | None = None,
        crude: bool = False,
        interval: str | None = None,
        level: float = 0.95,
        per: Mapping[str, float | str] | str | None = None,
        labels: Mapping[str, str] | None = None,
        data: Any = None,
        validate: bool = False,
        tables: Iterable[Table] = (),
        rows: bool = False,
    ) -> None:
        """Write the finding, tables, figures, checks and methods as one .html or .docx file.

        Args:
            title: In place of "Logistic regression of" and the outcome.
            crude, interval, level, per, labels: As in `odds_ratios`.
            data: New rows to measure performance on, in place of the fitting rows.
            validate: Add cross-validated performance.
            tables: More tables to hold. One with the title of a usual table takes its place.
            rows: Add the figures that show single rows: the scatter and influence plots.

        >>> iris_model.report("iris.html", title="Telling virginica from other irises")
        """
        from oddsmith.api.report.sections import build_report
        from oddsmith.api.report.subject import ReportContext
        from oddsmith.present.plots.canvas import Fonts
        from oddsmith.present.report import report_writer_for

        write, fonts = report_writer_for(path), Fonts()
        given = [tables] if isinstance(tables, Table) else list(tables)
        if not all(isinstance(each, Table) for each in given):
            raise OddsmithError("tables= takes a list of tables, such as [model.effects('age')].")
        if rows:
            self._fitted("rows=True")
        if data is not None and not self._record.from_data:
            raise OddsmithError(
                "A model from known odds has no outcome to test on data=. "
                "Use tables=[model.performance(data, outcome='died')]."
            )
        own = [each.data for each in given]
        with atomic_write(path) as scratch, cast("Model", self)._with_rows_open() as model:
            ratios = next((each for each in own if each.title == "Odds ratios"), None)
            if ratios is None:
                ratios = model.odds_ratios(crude, interval, level, per=per, labels=labels).data
            subject = ReportContext(model, labels, level, ratios, data, validate, rows, fonts)
            write(build_report(subject, title, own), scratch)
        fonts.warn_of_lacking()
