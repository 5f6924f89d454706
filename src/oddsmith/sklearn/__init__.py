"""Oddsmith as scikit-learn classifiers."""

try:
    import sklearn

    if tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 8):
        raise ImportError(f"scikit-learn is version {sklearn.__version__}")
except ImportError as error:
    raise ImportError(
        'oddsmith.sklearn needs the extra "sklearn". '
        'In a clone of Oddsmith, run: pip install ".[sklearn]"\n'
        'Anywhere else, run: pip install "scikit-learn>=1.8"'
    ) from error

from oddsmith.sklearn.classifier import OddsClassifier
from oddsmith.sklearn.scorecard_classifier import ScorecardClassifier

__all__ = ["OddsClassifier", "ScorecardClassifier"]
