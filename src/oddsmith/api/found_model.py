"""Find the conditions in the data, with statistics that allow for the search."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from oddsmith.api.model import Model
from oddsmith.api.searched import threshold_table
from oddsmith.api.table import Table
from oddsmith.core.errors import OddsmithError, warn
from oddsmith.core.seeds import checked_seed
from oddsmith.core.table import TableData
from oddsmith.design.subset import subset_of
from oddsmith.formula.parser import parse_formula
from oddsmith.io.open_source import open_source
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.search_record import SearchRecord
from oddsmith.model.spec import ModelSpec
from oddsmith.present.progress_bar import showing_progress
from oddsmith.search.conditions import results
from oddsmith.search.conditions.find_conditions import ConditionSearchSettings, fit_condition_search


def find_conditions(
    formula: str,
    data: Any,
    *,
    max_conditions: int = 5,
    min_share: float | None = None,
    alpha: float = 0.05,
    event: object = None,
    reference: Mapping[str, object] | None = None,
    counts: str | None = None,
    trials: str | None = None,
    weights: str | None = None,
    offset: str | None = None,
    cluster: str | None = None,
    small_sample: bool = True,
    subset: str | None = None,
    robust: bool = False,
    seed: int = 0,
) -> "FoundModel":
    """Choose thresholds, groups of levels and missing-value conditions jointly, and fit them.

    The arguments that are not listed here are those of `fit`.

    Args:
        formula: Each bare column is searched. Other terms stay as adjustment: `(age >= 65)`,
            `I(age)` for a number as it is, `C(race)` for a category.
        max_conditions: A ceiling. The data decide how many are kept, which may be none.
        min_share: The least share of the observations on each side of a condition. By default
            5%, but no more than 200 observations and no fewer than 5.
        alpha: A condition is kept if its p-value, allowing for the search, is at most this.
            Above 0.05 it needs `max_conditions=1`; then 1 keeps the best, however weak.
        reference: For a searched category, a level for which its conditions are false.
        seed: Nothing here is random, so every seed gives the same model.

    >>> formula = "(species == 'virginica') ~ petal_length + petal_width"
    >>> om.find_conditions(formula, "examples/iris.csv", max_conditions=1).conditions()["term"]
    array(['petal_width >= 1.8'], dtype=object)
    """
    spec = ModelSpec.from_arguments("find_conditions", locals())
    checked_seed(seed)
    parsed = parse_formula(formula)
    settings = ConditionSearchSettings(max_conditions, min_share, alpha)
    with showing_progress():
        source = subset_of(open_source(data), subset, spec.special)
        fitted = fit_condition_search(parsed, spec, settings, source).with_spec(spec)
    for message in fitted.model.warnings:
        if message not in fitted.model.origin_as(SearchRecord).remarks:
            warn(message)
    return FoundModel(fitted.model, fitted)


class FoundModel(Model):
    """A model from `find_conditions`. Its intervals and p-values allow for the search.

    Tables that cannot allow for it leave their intervals out, or say so in their titles.

    >>> found = om.find_conditions("(species == 'virginica') ~ sepal_length", "examples/iris.csv",
    ...                            max_conditions=1)
    >>> found.formula
    "(species == 'virginica') ~ (sepal_length >= 5.8)"
    """

    def __init__(self, record: FittedModel, fit: Fit | None = None) -> None:
        super().__init__(record, fit)
        searched, design = record.origin_as(SearchRecord), record.design
        conditions = {factor.name for factor in design.factors if len(factor.n) == 2}
        if (
            not record.from_data
            or not {each.name for each in searched.conditions}
            <= conditions & design.column_index.keys()
            or not {each.name for each in searched.profiles} <= design.column_index.keys()
        ):
            raise OddsmithError(
                "The model file is damaged: its search does not match its terms. Save it again."
            )

    def conditions(self, level: float = 0.95) -> Table:
        """The found conditions: each threshold's range, and odds ratios as found and shrunken.

        >>> formula = "(species == 'virginica') ~ petal_width"
        >>> table = om.find_conditions(formula, "examples/iris.csv", max_conditions=1).conditions()
        >>> table["threshold"], table["range"]
        (array([1.8]), array(['1.7 to 1.8'], dtype=object))
        """
        return Table(results.condition_table(self._record, self._inference.intervals(None, level)))

    def threshold_curve(self, column: str) -> Table:
        """The `loglik` at each `threshold` of a column, with those `chosen` and `plausible`.

        >>> formula = "(species == 'virginica') ~ petal_width"
        >>> found = om.find_conditions(formula, "examples/iris.csv", max_conditions=1)
        >>> curve = found.threshold_curve("petal_width")
        >>> curve["threshold"][curve["chosen"]]
        array([1.8])
        """
        return Table(threshold_table(self._rows, column))

    def _summary_tables(self) -> list[TableData]:
        found = results.condition_table(self._record, self._inference.intervals())
        if len(found) == len(self._record.design.terms):
            return [found]
        (every,) = super()._summary_tables()
        return [found, replace(every, notes=tuple(x for x in every.notes if x not in found.notes))]
