"""Oddsmith as scikit-learn classifiers."""

try:
    from sklearn.utils.validation import validate_data  # noqa: F401
except ImportError as error:
    raise ImportError(
        "oddsmith.sklearn needs scikit-learn 1.8 or later. "
        "Install it with: pip install 'oddsmith[sklearn]'"
    ) from error

from oddsmith.sklearn.classifier import OddsClassifier
from oddsmith.sklearn.scorecard_classifier import ScorecardClassifier

__all__ = ["OddsClassifier", "ScorecardClassifier"]
