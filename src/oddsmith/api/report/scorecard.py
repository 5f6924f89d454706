"""A scorecard's report, in the words and the order of a model-risk review."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from oddsmith.analysis.diagnostics.goodness_of_fit import MIN_EVENTS_PER_PARAMETER
from oddsmith.analysis.scorecard import card_tables, strategy
from oddsmith.analysis.scorecard.counts import ScoreCounts, ScoredSample
from oddsmith.analysis.tables.points_tables import (
    fixed_decimals,
    information_table,
    scale_sentence,
    scorecard_table,
    whole_counts,
)
from oddsmith.api.plots.score_plots import sample_name
from oddsmith.api.report.context import ReportContext
from oddsmith.api.report.methods import methods_section
from oddsmith.api.scorecard_evidence import ScorecardEvidence
from oddsmith.core.batch import Array
from oddsmith.core.errors import join_words, pluralize
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.io.open_source import open_source
from oddsmith.model.points import Points
from oddsmith.present.formatting import format_value
from oddsmith.present.plots import score_plots
from oddsmith.present.report.document import Bullets, Caution, Picture, ReportPart

_MAX_CORRELATED = 12  # A wider table of correlations does not fit a page.
_MAX_LEFT_OUT_BINS = 150
_DEFAULT_GAIN, _DEFAULT_LOSS = 1, 5
_percent = partial(format_value, format=Format.PERCENT)


def scorecard_sections(
    context: ReportContext,
    own_tables: Sequence[TableData],
    bin_plots: Iterable[ReportPart],
    calculator: Iterable[ReportPart],
) -> dict[str, Iterable[ReportPart]]:
    """One of `own_tables` takes the place of the usual table that has its title."""
    card, record, data = cast(ScorecardEvidence, context.model), context.model._record, context.data
    data = None if data is None else open_source(data)  # It is read several times.
    points, unused = record.origin_as(Points), list(own_tables)

    def table(usual: TableData) -> TableData:
        titles = [each.title for each in unused]
        own = unused.pop(titles.index(usual.title)) if usual.title in titles else usual
        return context.names.table(own)

    samples = {"Development": card._sample(None, {})}
    if data is not None:
        samples["Validation"] = card._sample(data, {})
    judged = samples.get("Validation", samples["Development"])
    drawn = judged.overall.goods.any() and judged.overall.bads.any() and points.items

    variables = [table(information_table(record, points))]
    if points.regression and points.items:
        variables.append(table(card.regression().data))
        if 1 < len(points.items) <= _MAX_CORRELATED:
            variables.append(table(card.correlations().data))
    if 0 < sum(len(each.bins) for each in points.left_out) <= _MAX_LEFT_OUT_BINS:
        variables.append(table(card.left_out().data))

    performance: list[ReportPart] = [_comparison(samples)]
    for name, sample in samples.items():
        gains = strategy.gains_table(sample, 10)
        if sample is judged and any(each.title == gains.title for each in unused):
            performance.append(table(gains))
        else:
            performance.append(replace(gains, title=f"{gains.title}: {name.lower()} sample"))
    if points.items and (data is not None or card.supports("performance(data=None)")):
        performance.append(table(card.performance(data, level=context.level).data))
    if context.validate:
        performance.append(table(card.validate().data))
    if drawn:
        performance += _score_plots(context, judged.overall)

    if context.rows and points.items:
        performance.append(
            Picture(partial(context.plots.scatter, labels=context.labels), "The goods and bads.")
        )

    stability = []
    if data is not None:
        stability = [
            table(card.stability(data).data),
            table(card_tables.card_beside(record, judged)),
        ]

    cutoffs = table(strategy.cutoffs_table(judged, _DEFAULT_GAIN, _DEFAULT_LOSS, None))
    decisions: list[ReportPart] = [cutoffs]
    if drawn:
        caption = "Approval rate, bad rate and profit by cut-off, from the table above."
        decisions.append(context.picture(score_plots.cutoffs, cutoffs, "", caption=caption))
    scorecard = [table(scorecard_table(record, points)), *bin_plots]
    by_group = [each for each in unused if "approval_ratio" in each.columns]
    others = [each for each in unused if "approval_ratio" not in each.columns]
    return {
        "Summary": _summary(context, samples, stability[:1], cutoffs),
        "Scorecard": scorecard,
        "Variables": variables,
        "Performance": performance,
        "Stability": stability,
        "Cut-offs": [*decisions, *map(context.names.table, by_group)],
        "More tables": list(map(context.names.table, others)),
        "Calculator": calculator,
        "Methods": methods_section(context),
    }


def _summary(
    context: ReportContext,
    samples: dict[str, ScoredSample],
    stability: Sequence[TableData],
    cutoffs: TableData,
) -> Iterator[ReportPart]:
    record, names = context.model._record, context.names
    points, statistics = record.origin_as(Points), record.statistics
    if context.data is None and not context.validate:
        yield Caution(
            "This report has no validation sample. The bins and points were chosen on the "
            "development sample, so the card will probably do less well on new applicants."
        )
    built, tested = (x.overall for x in (samples["Development"], [*samples.values()][-1]))
    if (
        tested is not built
        and tested.n.shape == built.n.shape
        and np.allclose([tested.n, tested.bads], [built.n, built.bads])
    ):
        yield Caution(
            "The validation sample has the same scores and outcomes as the development sample, so "
            "it is no test of the card. Give later applications as data=."
        )
    rarer = round(min(statistics.events, statistics.n - statistics.events))
    scarce = "bad" if rarer == round(statistics.events) else "good"
    if rarer < MIN_EVENTS_PER_PARAMETER * (
        bins := sum(np.count_nonzero(x.n) - 1 for x in record.design.factors)
    ):
        yield Caution(
            f"The card may be overfitted: it has {pluralize(rarer, scarce)} for "
            f"{pluralize(int(bins), 'difference')} between bins, "
            f"fewer than {MIN_EVENTS_PER_PARAMETER} for each."
        )
    yield from map(Caution, map(names.text, record.warnings))
    corrected = ""
    if points.population:
        corrected = (
            f" Scores are for a population with a bad rate of {_percent(points.population.rate)}."
        )
    yield (
        f"A bad is defined as {names.outcome}. The development sample has "
        f"{pluralize(statistics.n - statistics.events, 'good')} and "
        f"{pluralize(statistics.events, 'bad')}, a bad rate of "
        f"{_percent(statistics.events / statistics.n)}.{corrected} {scale_sentence(points)}"
    )
    kept = [names.of(each.name) for each in record.design.factors]
    tried = len(kept) + len(points.left_out)
    items = [
        (
            "Variables",
            f"{len(kept)} of {tried} are on the card{': ' * bool(kept)}{join_words(kept, 30)}.",
        )
    ]
    for name, sample in samples.items():
        counts, (gini, ks) = sample.overall, strategy.discrimination(sample.overall)
        actual, expected = (
            x / counts.n.sum() for x in (counts.bads.sum(), counts.n @ counts.predicted)
        )
        ranking = "" if np.isnan(gini) else f"Gini {gini:.3f} and KS {ks:.3f}; "
        rates = f"bad rate {_percent(actual)}, against {_percent(expected)} expected."
        items.append((f"{name} sample", ranking + rates))
    for table in (each for each in stability if "shift" in each.columns):
        psi, shift = table.columns["psi"][0], table.columns["shift"][0]
        moved = [
            f"{names.of(name)} ({each:.3f})"
            for name, each, size in zip(
                *(table.columns[x][1:] for x in ("column", "psi", "shift")), strict=True
            )
            if size != "small"
        ]
        variables = f" The shift is moderate or large in {join_words(moved, 30)}." * bool(moved)
        items.append(("Stability", f"the score's PSI is {psi:.3f}, a {shift} shift.{variables}"))
    best = {
        name: each[cutoffs.columns["profit"].argmax()] for name, each in cutoffs.columns.items()
    }
    approves = f"That approves {_percent(best['approval_rate'])}"
    approves += f", at a bad rate of {_percent(best['bad_rate'])}." if best["approved"] else "."
    items.append(("Cut-off", f"{cutoffs.notes[1][0].lower()}{cutoffs.notes[1][1:]} {approves}"))
    yield Bullets(items)


def _comparison(samples: dict[str, ScoredSample]) -> TableData:
    counts = [each.overall for each in samples.values()]
    goods, bads, expected, points = np.array(
        [[x.goods.sum(), x.bads.sum(), x.n @ x.predicted, x.n @ x.scores] for x in counts]
    ).T
    n, (gini, ks) = goods + bads, np.array(list(map(strategy.discrimination, counts))).T
    columns: dict[str, Array] = {"sample": np.array(list(samples), object), "goods": goods}
    columns |= {"bads": bads, "bad_rate": bads / n, "expected_bad_rate": expected / n}
    columns |= {"mean_points": points / n, "auc": (gini + 1) / 2, "gini": gini, "ks": ks}
    shown = (
        DisplayColumn("sample", "sample"),
        whole_counts("goods", "goods", goods),
        whole_counts("bads", "bads", bads),
        DisplayColumn("actual", "bad_rate", Format.PERCENT, group="Bad rate"),
        DisplayColumn("expected", "expected_bad_rate", Format.PERCENT, group="Bad rate"),
        fixed_decimals("mean score", "mean_points", points / n, 0),
        *(fixed_decimals(x, x.lower(), columns[x.lower()]) for x in ("AUC", "Gini", "KS")),
    )
    return TableData("Performance by sample", columns, shown)


def _score_plots(context: ReportContext, counts: ScoreCounts) -> Iterator[Picture]:
    for plot, caption in (
        (score_plots.distributions, "The scores of goods and of bads."),
        (score_plots.ks, "KS is the widest gap between the cumulative shares of bads and goods."),
        (score_plots.gains, "Gains: the share of the bads that the lowest scores hold."),
    ):
        yield context.picture(plot, counts, sample_name(context.data), caption=caption)
