"""The options that add a searched model's validation to its tables."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cyclopts import Parameter

if TYPE_CHECKING:
    from oddsmith.api.model import Model
    from oddsmith.api.table import Table


@Parameter(name="*", group="Validation")
@dataclass(frozen=True)
class Validating:
    validate: bool = False
    """Estimate how well this model will do on new rows, repeating its search in each fold."""
    folds: int | None = None
    """Validate with this many folds, in place of 10."""
    bootstrap: int | None = None
    """Validate with this many bootstrap resamples, in place of folds."""

    def of(self, model: "Model", seed: int) -> "dict[str, Table]":
        if not self.validate and self.folds is None and self.bootstrap is None:
            return {}
        folds = 10 if self.folds is None else self.folds
        return {"validation": model.validate(self.bootstrap, folds, seed)}
