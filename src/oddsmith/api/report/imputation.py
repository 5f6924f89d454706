"""What a report says of multiple imputation."""

from collections.abc import Iterator
from functools import partial

from oddsmith.api.report.context import ReportContext
from oddsmith.core.errors import OddsmithError
from oddsmith.present.report.document import Picture, ReportPart

_MAX_COLUMNS = 4


def complete_cases(context: ReportContext) -> Iterator[ReportPart]:
    if context.model.supports("complete_cases") and context.few_terms:
        try:
            table = context.model.complete_cases(
                context.level, per=context.per, labels=context.labels
            )
        except OddsmithError as error:
            yield f"There is no complete-case analysis to compare with. {error}"
        else:
            yield table.data


def imputation_checks(context: ReportContext) -> Iterator[ReportPart]:
    model, plots, labels = context.model, context.plots, context.labels
    if not model.supports("imputed_values"):
        return
    yield model.imputed_values().data
    for each in model._imputed.data.by_most_gaps[:_MAX_COLUMNS]:
        yield Picture(
            partial(plots.imputed_values, each.name, labels=labels),
            f"Observed and imputed values of {context.names.of(each.name)}.",
        )
    yield Picture(
        partial(plots.imputation_trace, labels=labels),
        "The imputed values after each cycle. The chains have converged if their mean levels off.",
    )
