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
from oddsmith.model.prediction import Predictor, UnscoredRows
from oddsmith.present.summary import chain_sentence

_Scores = Callable[[Batch], tuple[Floats, UnscoredRows]]


class PredictionMixin(ModelBase):
    def predict(self, data: Any) -> Any:
        """The probability of the event in each row, in order; NaN for a row it cannot score.

        A Spark DataFrame gives itself with a column `probability`, which has null for NaN.

        >>> iris_model.predict({"petal_length": 5.1, "petal_width": 1.8}).round(3)
        array([0.998])
        """
        return self._column(data, "probability", Predictor(self._record).probabilities)

    def classify(self, data: Any, threshold: float = 0.5) -> Any:
        """1 where the probability is at least `threshold`, else 0; NaN for a row it cannot score.

        A Spark DataFrame gives itself with a column `class`, which has null for NaN.

        >>> iris_model.classify({"petal_length": [1.4, 5.1], "petal_width": [0.2, 1.8]})
        array([0., 1.])
        """
        check_threshold(threshold)
        function = partial(_classified, Predictor(self._record), threshold)
        return self._column(data, "class", function, whole=True)

    def explain(self, data: Any) -> Table:
        """For each row, the baseline odds and the factor that each term multiplies in.

        >>> iris_model.explain({"petal_length": 5.1, "petal_width": 1.8}).notes
        ('0.00947 x 171 x 281 = odds 455, so 99.8%',)
        """
        from oddsmith.analysis.tables.explain import explanation_table

        table, unscored = explanation_table(self._record, self._batches(data))
        warn_unscored(unscored)
        one = len(table) == 1 and not unscored.n_rows
        return Table(replace(table, notes=(chain_sentence(table, 0),)) if one else table)

    def predict_interval(self, data: Any, level: float = 0.95) -> Table:
        """Each row's `probability`, with the `lower` and `upper` limits of its interval.

        >>> case = {"petal_length": 5.1, "petal_width": 1.8}
        >>> iris_model.predict_interval(case)["lower"].round(2)
        array([0.96])
        """
        from oddsmith.analysis.tables.explain import interval_table, probabilities_with_intervals

        score = partial(
            probabilities_with_intervals,
            Predictor(self._record),
            critical_value(level, self._record.covariance.df),
        )
        return Table(interval_table(self._by_row(self._source(data), score), level))

    def write_predictions(self, data: Any, path: PathLike, threshold: float = 0.5) -> None:
        """Write each input row as typed, then its `probability`, `class` and any `points`.

        `path` ends in .csv, .tsv or .parquet, or is "-" for standard output. The data may be
        larger than memory. The file is written whole or not at all, and never over the input.

        >>> iris_model.write_predictions("examples/iris.csv", "scored.csv")
        >>> om.inspect("scored.csv")["column"][-2:].tolist()
        ['probability', 'class']
        """
        from oddsmith.analysis.tables.points_tables import total_points
        from oddsmith.io.writers import write_with_columns

        check_threshold(threshold)
        predictor, points = Predictor(self._record), self.supports("points")

        def score(batch: Batch) -> tuple[dict[str, Floats], UnscoredRows]:
            probability, unscored = predictor.probabilities(batch)
            columns = {"probability": probability, "class": _classes(probability, threshold)}
            if points:
                columns["points"] = total_points(predictor, batch)[0]
            return columns, unscored

        names = ["probability", "class", *(["points"] if points else [])]
        kinds = self._record.design.plan.predictors
        source = open_source(data).with_missing_rules(self._record.gaps)
        written = write_with_columns(source, kinds, score, names, path, whole=names[1:])
        for note in written.notes:
            warn(note)
        warn_unscored(sum(written.extras, UnscoredRows()))

    def _source(self, data: Any) -> Source:
        return open_source(data, one_row=True).with_missing_rules(self._record.gaps)

    def _batches(self, data: Any) -> Stream[Batch]:
        return self._source(data).batches(self._record.design.plan.predictors)

    def _by_row(self, source: Source, function: _Scores) -> Floats:
        """`function` of each batch, joined along its last axis, with one warning for NaN rows."""
        unscored_parts = []

        def parts() -> Iterator[Floats]:
            for part, unscored in source.batches(self._record.design.plan.predictors).map(function):
                unscored_parts.append(unscored)
                yield part

        values = concatenate_chunks(parts(), source.known_rows)
        warn_unscored(reduce(add, unscored_parts))
        return values

    def _column(self, data: Any, name: str, function: _Scores, *, whole: bool = False) -> Any:
        """One number for each row: an array, or on Spark the DataFrame with a new column."""
        source: Any = self._source(data)
        if not is_instance(source, "oddsmith.io.spark.dataframe", "SparkSource"):
            return self._by_row(source, function)
        kinds = self._record.design.plan.predictors
        scored = source.with_column(name, kinds, lambda batch: function(batch)[0], whole=whole)
        # Spark scores only when the result is used, which is too late to warn or to refuse.
        warn_unscored(source.batches(kinds).fold(lambda batch: function(batch)[1]))
        return scored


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
    return np.where(np.isnan(probabilities), np.nan, probabilities >= threshold)
