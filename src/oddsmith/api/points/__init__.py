"""Models of whole points: risk scores and credit scorecards."""

from oddsmith.api.points.points_model import PointsModel
from oddsmith.api.points.searches import risk_score, scorecard

__all__ = ["PointsModel", "risk_score", "scorecard"]
