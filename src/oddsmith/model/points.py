"""Whole points that add up to a model's log odds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Points:
    """The log odds are `at_zero + per_point * total`."""

    at_zero: float
    per_point: float
