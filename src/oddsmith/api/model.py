"""The model that users hold."""

from oddsmith.api.exporting import Exporting
from oddsmith.api.inference import Inference
from oddsmith.api.pictures import Pictures
from oddsmith.api.reading import Reading
from oddsmith.api.scoring import Scoring
from oddsmith.api.validation import Validation
from oddsmith.api.writing import Writing


class Model(Inference, Validation, Pictures, Exporting, Writing, Reading, Scoring):
    """A logistic regression, from `fit`, `find_conditions`, `from_odds` or `load`. Print it.

    >>> iris_model.n, iris_model.method
    (150, 'ml')
    """
