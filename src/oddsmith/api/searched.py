"""The tables of a model whose terms were chosen from the data, and what they must say of that."""

from dataclasses import replace

from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.table import TableData
from oddsmith.io.source import normalize_name
from oddsmith.model.fitted import Fit
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points
from oddsmith.model.search_record import SearchRecord

_CAVEAT = (
    "Not adjusted for the search: these figures treat the conditions as fixed in advance, so "
    "effects are optimistic, intervals too narrow and p-values not valid."
)


def has_searched_terms(model: FittedModel) -> bool:
    origin = model.origin
    if isinstance(origin, SearchRecord):
        return bool(origin.conditions)
    return isinstance(origin, Points) and bool(origin.items)


def with_caveat(model: FittedModel, table: TableData) -> TableData:
    remedy = "conditions()" if isinstance(model.origin, SearchRecord) else "validate()"
    return replace(
        table,
        title=f"{table.title} (not adjusted for the search)",
        notes=(f"{_CAVEAT} See {remedy}.", *table.notes),
    )


def unchanged(_model: FittedModel, table: TableData) -> TableData:
    """For a table that allows for the search, or that the search does not affect."""
    return table


def adjusted_odds_ratios(model: FittedModel, table: TableData) -> TableData:
    """With no crude interval for a searched term, and with a found condition's shrunken ratio."""
    from oddsmith.search.conditions.results import with_shrunken, without_crude_intervals

    if isinstance(model.origin, SearchRecord):
        return with_shrunken(model, table)
    return without_crude_intervals(table)


def without_exact_intervals(model: FittedModel, table: TableData) -> TableData:
    from oddsmith.search.conditions.results import without_intervals

    return without_intervals(model, table)


def with_fixed_bins_noted(model: FittedModel, table: TableData) -> TableData:
    """Validation repeats the search in each resample, except for bins that the user fixed."""
    if not isinstance(model.origin, Points):
        return table
    from oddsmith.search.scorecard.fit_scorecard import fixed_bins_notes

    return replace(table, notes=(*table.notes, *fixed_bins_notes(model.origin)))


def threshold_table(fit: Fit, column: str) -> TableData:
    """The profile log-likelihood of a found threshold."""
    curves = fit.estimate.tables
    for name in sorted(curves, key=lambda name: name != column):
        if normalize_name(name) == normalize_name(str(column)):
            return curves[name]
    others = f" Ask for {join_words(map(repr, curves), last='or')}." if curves else ""
    raise OddsmithError(f"No threshold was found on {column!r}.{others}")


def card_table(model: FittedModel) -> TableData:
    """The points of a scorecard's bins, or of a risk score's conditions."""
    from oddsmith.analysis.tables.points_tables import risk_score_table, scorecard_table

    points = model.origin_as(Points)
    return (scorecard_table if points.scaling else risk_score_table)(model, points)
