"""What a reader must know before the finding, most important first."""

from collections.abc import Iterator

from oddsmith.analysis.diagnostics.goodness_of_fit import (
    MIN_EVENTS_PER_PARAMETER,
    limiting_count,
    limiting_phrase,
    n_slopes,
)
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.core.errors import join_words, pluralize
from oddsmith.core.table import TableData
from oddsmith.model.model import FittedModel
from oddsmith.model.points import Points
from oddsmith.model.search_record import SearchRecord
from oddsmith.present.formatting import p_phrase

ALPHA = 0.05  # The significance level of the tests that a report puts into words.


def report_cautions(
    model: FittedModel, multiplicativity_p: float, labels: DisplayLabels
) -> Iterator[str]:
    """Cautions that bear on every estimate come before the fit's warnings about single terms."""
    if model.statistics.converged:
        yield from _search(model)
        yield from _overfitting(model)
        if multiplicativity_p < ALPHA:
            yield (
                "The odds ratios do not multiply as the model assumes "
                f"({p_phrase(multiplicativity_p)}). Each is an average over groups that differ, "
                "and their product is wrong for some cases. The model needs an interaction."
            )
    yield from map(labels.text, model.warnings)


def proportional_odds_caution(tests: TableData | None, labels: DisplayLabels) -> Iterator[str]:
    if tests is None:
        return
    pairs = zip(tests.columns["term"], tests.columns["p"], strict=True)
    if failed := [f"{labels.of(term)} ({p_phrase(p)})" for term, p in pairs if p < ALPHA]:
        yield (
            f"The odds are not proportional, as the model assumes, for {join_words(failed)}. Such "
            "a term's odds ratio is an average over thresholds at which it differs. A multinomial "
            "model makes no such assumption."
        )


def _search(model: FittedModel) -> Iterator[str]:
    if isinstance(model.origin, SearchRecord) and model.origin.conditions:
        yield (
            "The conditions were found by searching these data. Their intervals allow for that, "
            "but new data will probably show odds ratios nearer to 1."
        )
    elif isinstance(model.origin, Points) and model.origin.items:
        chosen = "The points were" if model.origin.scaling else "The conditions and points were"
        yield (
            f"{chosen} chosen to fit these data, so the score will probably discriminate "
            "less well in new data. Judge it by validation."
        )


def _overfitting(model: FittedModel) -> Iterator[str]:
    statistics = model.statistics
    intercepts = statistics.parameters - n_slopes(model)
    slopes = (statistics.effective_df or statistics.parameters) - intercepts
    rarer = limiting_count(model)
    if slopes > 0 and rarer / slopes < MIN_EVENTS_PER_PARAMETER:
        outcome = "event" if rarer == statistics.events else "non-event"
        count = pluralize(round(rarer), outcome)
        if model.design.response:
            count = f"{pluralize(round(rarer), 'observation')} {limiting_phrase(model)}"
        noun = "effective coefficient" if statistics.effective_df else "coefficient"
        yield (
            f"The model may be overfitted: it has {count} for "
            f"{pluralize(round(slopes, 1), noun)}, "
            f"fewer than {MIN_EVENTS_PER_PARAMETER} per coefficient. "
            "Its estimates may be too extreme"
            f"{', and it will probably predict less well in new data' * (not statistics.sets)}."
        )
