"""The penalty under which a model was fitted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Penalty:
    strength: float
    mix: float  # 0 for ridge, 1 for lasso.
    standardize: bool
    folds: int = 0  # Of the cross-validation that chose the strength; 0 if it was given.
    seed: int = 0
