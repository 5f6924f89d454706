"""From the columns of the design matrix to a model's parameters, through its layout."""

from collections.abc import Iterable

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.model.model import FittedModel


def parameters_of(model: FittedModel, columns: Iterable[int]) -> Array:
    """The positions of the parameters that multiply any of these columns, in every equation."""
    wanted = set(columns)
    return np.flatnonzero([each.column in wanted for each in model.layout.parameters])


def to_parameters(model: FittedModel, design_rows: Floats) -> Floats:
    """Rows of the design matrix as contrasts: 0 for a parameter that has no column."""
    positions, columns = _column_parameters(model)
    contrasts = np.zeros((*design_rows.shape[:-1], len(model.layout)))
    contrasts[..., positions] = design_rows[..., columns]
    return contrasts


def to_columns(model: FittedModel, parameters: Floats) -> Floats:
    """Parameter vectors as multipliers of the design matrix."""
    positions, columns = _column_parameters(model)
    return parameters[..., positions[np.argsort(columns)]]


def _column_parameters(model: FittedModel) -> tuple[Array, list[int]]:
    """For a model with one linear predictor: the parameters that have a column, and each's."""
    columns = [each.column for each in model.layout.parameters if each.column is not None]
    assert len(columns) == model.design.n_columns
    return parameters_of(model, columns), columns
