"""A model's predictions, streamed to a file beside the input's own columns."""

from typing import Any

from oddsmith.api.base import ModelBase
from oddsmith.api.predict import check_threshold, classify, warn_unscored
from oddsmith.core.batch import Batch, Floats
from oddsmith.core.errors import warn
from oddsmith.core.temporary_files import PathLike
from oddsmith.io.open_source import open_source
from oddsmith.model.points import Points
from oddsmith.model.prediction import Predictor, UnscoredRows
from oddsmith.present.progress_bar import showing_progress


class WritePredictionsMixin(ModelBase):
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
        scorer, points = Predictor(self._record), isinstance(self._record.origin, Points)

        def score(batch: Batch) -> tuple[dict[str, Floats], UnscoredRows]:
            probability, unscored = scorer.probabilities(batch)
            columns = {"probability": probability, "class": classify(probability, threshold)}
            if points:
                columns["points"] = total_points(scorer, batch)[0]
            return columns, unscored

        names = ["probability", "class", *(["points"] if points else [])]
        kinds = self._record.design.plan.predictors
        with showing_progress():
            source = open_source(data).with_missing_rules(self._record.gaps)
            written = write_with_columns(source, kinds, score, names, path, whole=names[1:])
        for note in written.notes:
            warn(note)
        warn_unscored(sum(written.extras, UnscoredRows()))
