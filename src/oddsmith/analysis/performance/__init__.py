"""Discrimination, calibration and net benefit of a model's predictions."""
