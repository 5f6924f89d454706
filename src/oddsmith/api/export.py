"""A model as a file, and as SQL."""

from dataclasses import replace

from oddsmith.api.base import ModelBase
from oddsmith.core.temporary_files import PathLike


class ExportMixin(ModelBase):
    def save(self, path: PathLike) -> None:
        """Write the model as JSON, with none of its rows. `om.load` reads it back.

        >>> iris_model.save("model.json")
        >>> om.load("model.json").coef == iris_model.coef
        True
        """
        from oddsmith.model.persist.file import save_model

        save_model(replace(self._complete_record(), ranges=self._ranges), path)

    def to_sql(self, dialect: str, *, points: bool = False) -> str:
        """One SQL expression for the probability, which is NULL where `predict` gives NaN.

        `dialect` is "duckdb", "sqlite", "postgresql" or "spark". With `points`, a risk score or a
        scorecard gives the total of its points.

        >>> import duckdb
        >>> query = f"SELECT {iris_model.to_sql('duckdb')} FROM 'examples/iris.csv'"
        >>> round(duckdb.sql(query).fetchall()[-1][0], 3)
        0.998
        """
        from oddsmith.model.export.sql import to_sql

        return to_sql(self._record, dialect, points=points)
