"""A model's predictions for any rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from numbers import Real
from operator import add
from typing import Any

import numpy as np

from oddsmith.analysis.fitted_rows import concatenate_chunks
from oddsmith.api.base import ModelBase
from oddsmith.api.table import Table
from oddsmith.core.batch import Batch, Floats
from oddsmith.core.errors import OddsmithError, warn
from oddsmith.core.stream import Stream
from oddsmith.core.temporary_files import PathLike
from oddsmith.inference.distributions import critical_value
from oddsmith.io.frames.arrays import is_instance
from oddsmith.io.open_source import open_source
from oddsmith.io.source import Source
from oddsmith.model.prediction import Predictor, UnscoredRows, prediction_columns
from oddsmith.present.summary import explanation_sentence

_Scores = Callable[[Batch], tuple[Floats, UnscoredRows]]


class PredictionMixin(ModelBase):
    def predict(self, data: Any) -> Any:
        """The probability of the event in each row, in order; NaN for a row it cannot score.

        A multinomial or ordinal model gives a column for each of its `outcomes`. A Spark DataFrame
        gives itself with a column `probability`, or `probability_mild` and so on. NaN is null.

        >>> iris_model.predict({"petal_length": 5.1, "petal_width": 1.8}).round(3)
        array([0.998])
        """
        source, function = self._source(data), Predictor(self._record).probabilities
        if not _is_spark(source):
            return self._by_row(source, function).T
        return self._with_spark_columns(source, self._probability_names(), function)

    def classify(self, data: Any, threshold: float | None = None) -> Any:
        """1 where the probability is at least `threshold` (0.5), else 0; NaN if there is none.

        A multinomial or ordinal model gives the likeliest of its `outcomes`, or None.
        A Spark DataFrame gives itself with a column `class`, which has null for NaN.

        >>> iris_model.classify({"petal_length": [1.4, 5.1], "petal_width": [0.2, 1.8]})
        array([0., 1.])
        """
        function = partial(_classified, Predictor(self._record), self._threshold(threshold))
        if self._record.design.response is not None:
            return self._likeliest_levels(self._source(data), function)
        return self._column(data, "class", function, whole=True)

    def explain(self, data: Any) -> Table:
        """For each row, the baseline odds and the factor that each term multiplies in.

        Matched sets have no baseline, so their `odds` are relative, and there is no probability.
        With many outcome levels, each `row` has a line for each level or threshold: its `outcome`.

        >>> iris_model.explain({"petal_length": 5.1, "petal_width": 1.8}).notes
        ('0.00947 x 171 x 281 = odds 455, so 99.8%',)
        """
        from oddsmith.analysis.tables.explain import explanation_table, relative_odds_table

        if self._record.design.response:
            from oddsmith.analysis.tables.level_tables import level_explanation_table

            table, unscored = level_explanation_table(self._record, self._batches(data))
            warn_unscored(unscored)
            return Table(table)
        matched = self._record.design.plan.special.matched is not None
        explained = relative_odds_table if matched else explanation_table
        table, unscored = explained(self._record, self._batches(data))
        warn_unscored(unscored)
        one = len(table) == 1 and not unscored.n_rows and not matched
        return Table(replace(table, notes=(explanation_sentence(table, 0),)) if one else table)

    def predict_interval(self, data: Any, level: float = 0.95) -> Table:
        """Each row's `probability`, with the `lower` and `upper` limits of its interval.

        A multinomial or ordinal model gives a line for each `row`, counted from 1, and `outcome`.

        >>> case = {"petal_length": 5.1, "petal_width": 1.8}
        >>> iris_model.predict_interval(case)["lower"].round(2)
        array([0.96])
        """
        from oddsmith.analysis.tables.prediction_intervals import (
            interval_table,
            probabilities_with_intervals,
        )

        critical_value(level)  # Refuses a level that is not a probability.
        score = partial(probabilities_with_intervals, Predictor(self._record), level)
        return Table(interval_table(self._record, self._by_row(self._source(data), score), level))

    def write_predictions(self, data: Any, path: PathLike, threshold: float | None = None) -> None:
        """Write each input row as typed, then its `probability`, `class` and any `points`.

        The columns are those of `predict` on Spark, and the class is that of `classify`.
        `path` ends in .csv, .tsv or .parquet, or is "-" for standard output. The data may be
        larger than memory. The file is written whole or not at all, and never over the input.

        >>> iris_model.write_predictions("examples/iris.csv", "scored.csv")
        >>> om.inspect("scored.csv")["column"][-2:].tolist()
        ['probability', 'class']
        """
        from oddsmith.analysis.tables.points_tables import total_points
        from oddsmith.io.writers import write_with_columns

        cut, outcome = self._threshold(threshold), self._record.design.response
        predictor, points = Predictor(self._record), self.supports("points")
        whole = ["class", *(["points"] if points else [])]
        names = [*self._probability_names(), *whole]

        def score(batch: Batch) -> tuple[dict[str, Floats], UnscoredRows]:
            probabilities, unscored = predictor.probabilities(batch)
            columns = [*np.atleast_2d(probabilities), _classes(probabilities, cut)]
            if points:
                columns.append(total_points(predictor, batch)[0])
            return dict(zip(names, columns, strict=True)), unscored

        levels = outcome.levels if outcome else ()
        source = open_source(data).with_missing_rules(self._record.missing_rules)
        kinds = prediction_columns(self._record, source)
        written = write_with_columns(source, kinds, score, names, path, whole=whole, levels=levels)
        for note in written.notes:
            warn(note)
        warn_unscored(sum(written.extras, UnscoredRows()))

    def _probability_names(self) -> list[str]:
        outcome = self._record.design.response
        return [f"probability_{level}" for level in outcome.levels] if outcome else ["probability"]

    def _threshold(self, threshold: float | None) -> float:
        if threshold is None:
            return 0.5
        if self._record.design.response is not None:
            raise OddsmithError(
                "threshold= is for a binary outcome. This model gives each row's likeliest "
                "level; for another rule, apply it to the levels' probabilities."
            )
        check_threshold(threshold)
        return threshold

    def _source(self, data: Any) -> Source:
        return open_source(data, one_row=True).with_missing_rules(self._record.missing_rules)

    def _batches(self, data: Any) -> Stream[Batch]:
        return self._source(data).batches(self._record.design.plan.predictors)

    def _by_row(self, source: Source, function: _Scores) -> Floats:
        """`function` of each batch, joined along its last axis, with one warning for NaN rows."""
        kinds, unscored_parts = prediction_columns(self._record, source), []

        def parts() -> Iterator[Floats]:
            for part, unscored in source.batches(kinds).map(function):
                unscored_parts.append(unscored)
                yield part

        values = concatenate_chunks(parts(), source.known_rows)
        warn_unscored(reduce(add, unscored_parts))
        return values

    def _column(self, data: Any, name: str, function: _Scores, *, whole: bool = False) -> Any:
        """One number for each row: an array, or on Spark the DataFrame with a new column."""
        if _is_spark(source := self._source(data)):
            return self._with_spark_columns(source, [name], function, whole=whole)
        return self._by_row(source, function)

    def _likeliest_levels(self, source: Source, function: _Scores) -> Any:
        if not _is_spark(source):
            positions = np.nan_to_num(self._by_row(source, function), nan=-1).astype(np.intp)
            return np.array([*self.outcomes, None], object)[positions]
        from pyspark.sql.functions import array, col, lit

        scored = self._with_spark_columns(source, ["class"], function, whole=True)
        return scored.withColumn("class", array(*map(lit, self.outcomes))[col("class")])

    def _with_spark_columns(
        self, source: Any, names: list[str], function: _Scores, *, whole: bool = False
    ) -> Any:
        """The DataFrame with a new column for each row of `function`'s result."""
        kinds, extended = prediction_columns(self._record, source), source
        for at, name in enumerate(names):
            scored = extended.with_column(name, kinds, partial(_row_of, function, at), whole=whole)
            extended = self._source(scored)
        # Spark scores only when the result is used, which is too late to warn or to refuse.
        warn_unscored(source.batches(kinds).fold(lambda batch: function(batch)[1]))
        return scored


def _is_spark(source: Source) -> bool:
    return is_instance(source, "oddsmith.io.spark.dataframe", "SparkSource")


def _row_of(function: _Scores, at: int, batch: Batch) -> Floats:
    return np.asarray(np.atleast_2d(function(batch)[0])[at])


def _classified(
    predictor: Predictor, threshold: float, batch: Batch
) -> tuple[Floats, UnscoredRows]:
    probabilities, unscored = predictor.probabilities(batch)
    return _classes(probabilities, threshold), unscored


def warn_unscored(unscored: UnscoredRows) -> None:
    if unscored.n_rows:
        warn(unscored.sentence())


def check_threshold(threshold: object) -> None:
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise OddsmithError(f"threshold is a probability, from 0 to 1, not {threshold!r}.")


def _classes(probabilities: Floats, threshold: float) -> Floats:
    """Whether the event's probability reaches the threshold; or the likeliest level's position."""
    if probabilities.ndim > 1:
        return np.where(np.isnan(probabilities[0]), np.nan, probabilities.argmax(axis=0))
    return np.where(np.isnan(probabilities), np.nan, probabilities >= threshold)
