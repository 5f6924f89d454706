"""From the columns of the design matrix to a model's parameters, through its layout."""

from collections.abc import Iterable

import numpy as np

from oddsmith.core.batch import Array, Floats
from oddsmith.model.model import FittedModel


def parameters_of(model: FittedModel, columns: Iterable[int]) -> Array:
    """The positions of the parameters that multiply any of these columns, in every equation."""
    wanted = set(columns)
    return np.flatnonzero([each.column in wanted for each in model.layout.parameters])


def to_columns(model: FittedModel, parameters: Floats) -> Floats:
    """Parameter vectors as multipliers of the design matrix, if there is one linear predictor."""
    columns = [each.column for each in model.layout.parameters if each.column is not None]
    assert len(columns) == model.design.n_columns
    return parameters[..., parameters_of(model, columns)[np.argsort(columns)]]
