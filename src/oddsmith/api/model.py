"""The model that users hold."""

from oddsmith.api.export import ExportMixin
from oddsmith.api.graphics import PlotMixin
from oddsmith.api.inference import InferenceMixin
from oddsmith.api.model_tables import TablesMixin
from oddsmith.api.predict import PredictionMixin
from oddsmith.api.predict_to_file import WritePredictionsMixin
from oddsmith.api.validation import ValidationMixin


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
