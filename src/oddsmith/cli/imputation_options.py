"""The options of multiple imputation."""

from dataclasses import dataclass
from typing import Any

from cyclopts import Parameter

import oddsmith as om
from oddsmith.cli.output import refuse_to_overwrite
from oddsmith.cli.table_options import TableOptions, labelled


@Parameter(name="*", group="Missing values")
@dataclass(frozen=True)
class ImputeOptions:
    impute: bool = False
    """Fill the gaps by multiple imputation, and pool the fits. It uses --seed."""
    imputations: int | None = None
    """With --impute: how many. By default 20, or more if much information is missing."""
    auxiliary: list[str] | None = None
    """With --impute: a column outside the formula that helps to impute. Repeat it for more."""
    cycles: int | None = None
    """With --impute: how often each imputation goes through the columns."""
    imputed: str | None = None
    """The column that numbers stacked copies of the data, imputed elsewhere."""

    def arguments(self, seed: int) -> dict[str, Any]:
        """As `om.fit` takes them."""
        if self.impute:
            settings = om.Impute(self.imputations, self.auxiliary, seed, self.cycles)
            return {"impute": settings, "imputed": self.imputed}
        for name, value in vars(self).items():
            if name != "imputed" and value is not None and value is not False:
                raise om.OddsmithError(f"--{name.replace('_', '-')} needs --impute. Add it.")
        return {"imputed": self.imputed}


@Parameter(name="*", group="Missing values")
@dataclass(frozen=True)
class ImputationOptions(ImputeOptions):
    complete_cases: bool = False
    """With --impute: show the odds ratios of the complete rows beside the pooled ones."""
    imputed_values: bool = False
    """With --impute: show the observed values beside the imputed ones."""
    save_imputations: str | None = None
    """With --impute: write the stacked copies to this .csv or .xlsx file."""

    def fit_arguments(self, data: str, seed: int) -> dict[str, Any]:
        refuse_to_overwrite(data, self.save_imputations, "the data")
        return self.arguments(seed)

    def tables(self, model: "om.Model", options: TableOptions) -> "dict[str, om.Table]":
        labels, found = options.named_labels(), {}
        if self.complete_cases:
            per = options.units()
            found["complete_cases"] = model.complete_cases(options.level, per=per, labels=labels)
        if self.imputed_values:
            found["imputed_values"] = model.imputed_values()
        return labelled(model, found, labels)

    def save(self, model: "om.Model") -> None:
        if self.save_imputations:
            model.imputations().save(self.save_imputations)
