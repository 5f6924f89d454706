"""The model that users hold: its analyses, with its plots, report and exports."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from oddsmith.analysis.performance.evaluation_data import OutcomeColumns
from oddsmith.api.analyses import Analyses
from oddsmith.api.capabilities import rows_of
from oddsmith.api.provenance import analyses_of, analyses_so_far
from oddsmith.api.table import Table
from oddsmith.core.errors import OddsmithError, warn
from oddsmith.core.temporary_files import PathLike, atomic_write
from oddsmith.model.origin import Recalibrated

if TYPE_CHECKING:
    from oddsmith.api.plots import Plots  # Matplotlib is loaded on use.


class Model(Analyses):
    """A logistic regression, from `fit`, `find_conditions`, `from_odds` or `load`. Print it.

    >>> iris_model.n, iris_model.method
    (150, 'ml')
    """

    @property
    def plot(self) -> "Plots":
        """The model's plots. Each returns a Matplotlib figure, and draws on `ax=` if given one.

        >>> iris_model.plot.forest().savefig("forest.png", dpi=300)
        """
        from oddsmith.api.plots import Plots

        return Plots(self)

    def recalibrate(
        self, data: Any, slope: bool = True, **columns: Unpack[OutcomeColumns]
    ) -> "Model":
        """A new model, with the intercept refitted to `data`, and with `slope` the slope too.

        The slope multiplies every other coefficient. See `performance` for the columns.

        >>> published = om.from_odds(0.1, {"petal_length >= 5": 16, "petal_width >= 1.7": 15})
        >>> updated = published.recalibrate("examples/iris.csv", outcome="species == 'virginica'")
        >>> updated.coef["petal_width >= 1.7"] > published.coef["petal_width >= 1.7"]
        True
        """
        from oddsmith.analysis.performance.recalibration import check_recalibrable, recalibrated

        check_recalibrable(self._record, slope)
        if data is None:
            raise OddsmithError("Give the new rows to recalibrate to: recalibrate(data).")
        for name in ("cluster", "strata"):
            if columns.get(name) is not None:
                raise OddsmithError(f"{name}= is for intervals, and this has none. Take it out.")
        with self._evaluation_data(data, {**columns, "cluster": None, "strata": None}) as rows:
            record = recalibrated(self._record, rows, slope)
        if record.origin_as(Recalibrated).slope < 0:
            warn(record.warnings[-1])
        return Model(replace(record, ranges=self._ranges))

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
        from oddsmith.api.report.context import ReportContext
        from oddsmith.api.report.sections import build_report
        from oddsmith.present.plots.canvas import Fonts
        from oddsmith.present.report import report_writer_for

        write, fonts = report_writer_for(path), Fonts()
        given = [tables] if isinstance(tables, Table) else list(tables)
        if not all(isinstance(each, Table) for each in given):
            raise OddsmithError("tables= takes a list of tables, such as [model.effects('age')].")
        if rows:
            rows_of("rows=True", self._record, self._fit)
        if data is not None and self._record.design.plan.outcome is None:
            raise OddsmithError(
                "A model from known odds has no outcome to test on data=. "
                "Use tables=[model.performance(data, outcome='died')]."
            )
        own = [each.data for each in given]
        analyses_so_far().extend(x for each in given for x in analyses_of(each))
        with atomic_write(path) as scratch, self._with_rows_open() as model:
            ratios = next((each for each in own if each.title == "Odds ratios"), None)
            if ratios is None:
                ratios = model.odds_ratios(crude, interval, level, per=per, labels=labels).data
                # A scorecard's report has odds ratios only where an option asks for them.
                own += [ratios] if self.supports("gains") and (crude or interval or per) else []
            context = ReportContext(model, labels, level, ratios, data, validate, rows, fonts, per)
            write(build_report(context, title, own), scratch)
        fonts.warn_of_missing_glyphs()

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, with none of its rows. `om.load` reads it back.

        >>> iris_model.save("model.json")
        >>> om.load("model.json").coef == iris_model.coef
        True
        """
        from oddsmith.model.persist.file import save_model

        save_model(self._record_to_save(), path)

    def to_sql(
        self,
        dialect: str,
        *,
        points: bool = False,
        outcome: object = None,
        reasons: bool | int = False,
        table: str | None = None,
        quote: bool = False,
    ) -> str:
        """One SQL expression for the probability, which is NULL where `predict` gives NaN.

        `dialect` is "duckdb", "sqlite", "postgresql" or "spark". With `points`, a risk score or a
        scorecard gives the total of its points. A multinomial or ordinal model gives a select list,
        with the columns `probability_mild` and so on, or the expression for one `outcome`.

        "ansi" is short standard SQL for typed, clean columns, and quotes only the names that need
        it unless `quote` is true. With `reasons`, true for four or else their number, it gives a
        query of `table` ("applications") that adds the points, probability and reason codes.

        >>> import duckdb
        >>> query = f"SELECT {iris_model.to_sql('duckdb')} FROM 'examples/iris.csv'"
        >>> round(duckdb.sql(query).fetchall()[-1][0], 3)
        0.998
        """
        from oddsmith.model.export.ansi import ansi_sql
        from oddsmith.model.export.sql import to_sql

        if points:
            self._require("to_sql(points=True)")
        if outcome is not None:
            self._require("to_sql(outcome=)")
        if str(dialect).strip().lower() == "ansi":
            self._require("to_sql('ansi')")
            if reasons is not False:
                self._require("to_sql(reasons=True)")
            return ansi_sql(self._record, points, reasons, table, quote)
        if reasons or table is not None or quote:
            raise OddsmithError("reasons=, table= and quote= are for standard SQL. Use 'ansi'.")
        return to_sql(self._record, dialect, points=points, outcome=outcome)
