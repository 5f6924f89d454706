"""The options of multiple imputation, and those of `fit` that it cannot be combined with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from oddsmith.core.errors import OddsmithError
from oddsmith.core.seeds import checked_seed
from oddsmith.formula.parser import parse_formula
from oddsmith.formula.tree import columns_in
from oddsmith.model.fitted import Fit
from oddsmith.model.spec import ModelSpec, ObjectSpec

_SHARED_ROW = (
    "a row would stand for several observations, and each needs its own imputed values. Give one "
    "row for each observation."
)
# By special column: why its gaps are not imputed, and what to do.
_REFUSALS = {
    "counts": _SHARED_ROW,
    "trials": _SHARED_ROW,
    "matched": "the imputation would ignore the sets. Impute elsewhere and use imputed=, or fit "
    "the complete rows.",
}


@dataclass(frozen=True)
class Impute:
    """Multiple imputation by chained equations, for `impute=`.

    Args:
        m: The number of imputations. By default at least 20, and at least 100 times the largest
            fraction of missing information.
        auxiliary: Columns outside the formula that help to predict the missing values.
        seed: The same seed gives the same imputations, at any number of threads.
        cycles: How often each imputation goes through the columns. By default 10, and more where
            over half of a column is missing.

    >>> om.Impute(m=50, auxiliary=["waist"]).m
    50
    """

    m: int | None = None
    auxiliary: Sequence[str] | None = None
    seed: int = 0
    cycles: int | None = None

    def __post_init__(self) -> None:
        checked_seed(self.seed)
        for name, value, least in (("imputations", self.m, 2), ("cycles", self.cycles, 1)):
            if value is not None and (not isinstance(value, Integral) or value < least):
                raise OddsmithError(
                    f"The number of {name} is a whole number, {least} or more, not {value!r}."
                )
        names: object = [] if self.auxiliary is None else self.auxiliary
        if isinstance(names, str | set) or not hasattr(names, "__iter__"):
            raise OddsmithError(f"auxiliary= takes a list of columns' names, not {names!r}.")


def settings_of(spec: ModelSpec) -> Impute:
    """What `impute=` asked for."""
    if spec.impute is True:
        return Impute()
    if isinstance(spec.impute, ObjectSpec) and spec.impute.name == Impute.__name__:
        return Impute(**spec.impute.arguments)
    raise OddsmithError(
        f"impute= is True, False or om.Impute(m=...), not {spec.impute!r}. For copies that are "
        "already imputed, use imputed=."
    )


def check_combination(spec: ModelSpec) -> None:
    option = "impute=" if spec.imputed is None else "imputed="
    if spec.imputed is not None and spec.impute is not False:
        raise OddsmithError(
            "Give impute= to fill the gaps here, or imputed= for copies that are already filled; "
            "not both."
        )
    if isinstance(spec.method, ObjectSpec):
        raise OddsmithError(
            f"{option} pools standard errors, so it does not work with om.{spec.method.name}(). "
            "Leave method= out, or give method='firth' to shrink the estimates."
        )
    if parse_formula(spec.formula, random_intercept=True).group is not None:
        raise OddsmithError(
            f"{option} does not work with a random intercept. Name its column with cluster= in "
            "place of the term (1 | ...)."
        )
    if spec.imputed is None:
        for name in filter(_REFUSALS.__contains__, spec.special.given):
            raise OddsmithError(f"impute= does not work with {name}=: {_REFUSALS[name]}")


def with_imputation_hint(fit: Fit) -> Fit:
    """Where impute=True would keep some dropped rows, the warning about them says so."""
    model, plan = fit.model, fit.model.design.plan
    assert plan.outcome is not None
    gapped = fit.row_counts.missing_by_column.keys() - {
        *columns_in(plan.outcome.node),
        *plan.special.given.values(),
    }
    refused = plan.special.given.keys() & {*_REFUSALS, "group"}
    if not gapped or refused or isinstance(model.spec.method, ObjectSpec):
        return fit
    hint = " Multiple imputation (impute=True) would fill the predictors' gaps."
    warnings = tuple(text + hint * text.startswith("Dropped ") for text in model.warnings)
    return replace(fit, estimate=replace(fit.estimate, model=replace(model, warnings=warnings)))
