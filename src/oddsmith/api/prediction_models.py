"""Planning a prediction model's sample, and comparing two models on the same rows."""

from typing import Any, Unpack

from oddsmith.analysis.performance.comparison import comparison_table
from oddsmith.analysis.performance.evaluation_data import OutcomeColumns, new_evaluation_data
from oddsmith.analysis.performance.level_measures import measures_of
from oddsmith.analysis.sample_size import sample_size_table
from oddsmith.api.base import ModelBase
from oddsmith.api.provenance import analyses_so_far, traced
from oddsmith.api.scorecard_evidence import SampleColumns, ScorecardEvidence
from oddsmith.api.table import Table
from oddsmith.core.errors import OddsmithError, warn
from oddsmith.io.open_source import open_source
from oddsmith.io.source import Source, normalize_name
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points
from oddsmith.present.progress_bar import showing_progress
from oddsmith.present.report.analysis import Analysis


@traced
def sample_size(
    parameters: int,
    prevalence: float,
    auc: float | None = None,
    *,
    r2: float | None = None,
    shrinkage: float = 0.9,
    margin: float = 0.05,
) -> Table:
    """The least sample for developing a model of a binary outcome, by Riley and others (2020).

    Args:
        parameters: The candidate coefficients, without the intercept.
        prevalence: The expected share of events.
        auc, r2: One of these: the expected AUC, or Cox and Snell's R-squared.
        shrinkage: The least expected calibration slope.
        margin: The 95% margin of error of the overall risk.

    >>> om.sample_size(24, 0.174, r2=0.288)["n"]
    array([623, 662, 221, 662])
    """
    return Table(sample_size_table(parameters, prevalence, auc, r2, shrinkage, margin))


@traced
def compare_performance(
    first: ModelBase,
    second: ModelBase,
    data: Any,
    *,
    level: float = 0.95,
    **columns: Unpack[SampleColumns],
) -> Table:
    """The second model's AUC, Gini, Brier score and log loss less the first's, with paired tests.

    The rows are those of `data` that both can score. See `performance` for the other options,
    and a scorecard's `gains` for `oversampled=`.

    >>> simple = om.fit("(species == 'virginica') ~ sepal_length", "examples/iris.csv")
    >>> om.compare_performance(simple, iris_model, "examples/iris.csv")["estimate"][0].round(2)
    np.float64(0.11)
    """
    for each in (first, second):
        if not isinstance(each, ModelBase):
            raise OddsmithError("compare_performance takes two models, then the data to test on.")
        each._require("compare_performance()")
    models = [first._record, second._record]
    analyses_so_far().extend(Analysis("fit", each) for each in models)
    _check_same_outcome(*models, named=columns.get("outcome") is not None)
    source, named = _sample(first, second, open_source(data), columns)
    with showing_progress(), new_evaluation_data(models, source, named) as rows:
        table = comparison_table(measures_of(models[0]), rows, level)
    if rows.warnings:
        warn(" ".join(rows.warnings))
    return Table(table)


def _sample(
    first: ModelBase, second: ModelBase, source: Source, given: SampleColumns
) -> tuple[Source, OutcomeColumns]:
    """The test rows, with the counts, weights, clusters and strata that either model used."""
    columns, present = given.copy(), set(map(normalize_name, source.names))
    for option in ("counts", "weights", "cluster", "strata"):
        names = {
            special.unit if option == "cluster" else getattr(special, option)
            for special in (first._record.spec.special, second._record.spec.special)
        }
        found = sorted(x for x in names if x and normalize_name(x) in present)
        if len(found) > 1 and option not in given:
            raise OddsmithError(
                f"The models were fitted with different {option}=: {found[0]!r} and {found[1]!r}. "
                f"Name the one for these rows with {option}=."
            )
        if found:
            columns.setdefault(option, found[0])  # type: ignore[misc]
    cards = {
        population: each
        for each in (first, second)
        if isinstance(each, ScorecardEvidence)
        and (population := each._record.origin_as(Points).population)
    }
    weighted = [card._weighted(source, columns) for card in cards.values()]
    if len(weighted) > 1 and any(rows is not source for rows, _ in weighted):
        raise OddsmithError(
            "The cards have different population or sample bad rates, so they would weight "
            "oversampled rows differently. Put the rows' weights in a column and name it with "
            "weights=; or give oversampled=False if the rows stand for the population."
        )
    if not weighted and columns.pop("oversampled", None):
        raise OddsmithError("oversampled=True needs a card with a population_rate. Take it out.")
    return weighted[0] if weighted else (source, columns)


def _check_same_outcome(first: FittedModel, second: FittedModel, *, named: bool) -> None:
    designs = first.design, second.design
    kinds = [x.response and (x.plan.family, x.response.levels) for x in designs]
    if kinds[0] != kinds[1]:
        raise OddsmithError(
            "These models cannot be compared: they must both be binary, or of one family with the "
            "same outcome levels in the same order. Use each one's performance(data)."
        )
    names = list(dict.fromkeys(x.plan.outcome.name for x in designs if x.plan.outcome))
    if len(names) > 1 and not named:
        raise OddsmithError(
            f"The models predict different outcomes: {names[0]} and {names[1]}. To test both on "
            "one, name it with outcome=."
        )
