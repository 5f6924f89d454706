"""The model that users hold."""

from oddsmith.api.exporting import ExportMixin
from oddsmith.api.inference import InferenceMixin
from oddsmith.api.pictures import PlotMixin
from oddsmith.api.reading import TablesMixin
from oddsmith.api.scoring import PredictionMixin
from oddsmith.api.validation import ValidationMixin
from oddsmith.api.writing import WritePredictionsMixin


class Model(
    InferenceMixin,
    ValidationMixin,
    PlotMixin,
    ExportMixin,
    WritePredictionsMixin,
    TablesMixin,
    PredictionMixin,
):
    """A logistic regression, from `fit`, `find_conditions`, `from_odds` or `load`. Print it.

    >>> iris_model.n, iris_model.method
    (150, 'ml')
    """
