"""A points model's tables: its card, the risk at each total, and each row's reason codes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.analysis.covariate_patterns import connected_components, possible_patterns
from oddsmith.analysis.labels import DisplayLabels
from oddsmith.core.batch import Array, Batch, Floats, Mask
from oddsmith.core.errors import join_words
from oddsmith.core.stream import Stream
from oddsmith.core.table import DisplayColumn, Format, TableData
from oddsmith.families.binary.likelihood import sigmoid
from oddsmith.formula.tree import Call, Node, OperatorChain, Unary, columns_in, is_call, unparse
from oddsmith.model.model import FittedModel
from oddsmith.model.points import SPARSE_BIN, Points, reachable_totals
from oddsmith.model.prediction import Predictor, UnscoredRows

_NEGLIGIBLE_POINTS = 1e-9
_MAX_PATTERNS = 100_000
_COUNTS = (
    DisplayColumn("events/n", "events", Format.COUNT, denominator="n"),
    DisplayColumn("rate", "rate", Format.PERCENT),
)


def information_value_by_bin(n: ArrayLike, events: ArrayLike, woe: ArrayLike) -> Floats:
    """Each bin's (share of non-events - share of events) times its weight of evidence."""
    yes = np.asarray(events)
    no = np.asarray(n) - yes
    return np.asarray((no / no.sum() - yes / yes.sum()) * np.asarray(woe))


def fixed_decimals(
    heading: str, column: str, values: Iterable[float], decimals: int = 3, group: str = ""
) -> DisplayColumn:
    """Weights of evidence, information values and PSI are printed so, however small."""
    texts = {at: f"{x:z,.{decimals}f}" if x == x else "-" for at, x in enumerate(values)}
    return DisplayColumn(heading, column, Format.NUMBER, overrides=texts, group=group)


def whole_counts(heading: str, column: str, values: Iterable[float]) -> DisplayColumn:
    """Weighted counts are rounded, unless they are few."""
    texts = {at: f"{x:,.0f}" for at, x in enumerate(values) if x >= 10}
    return DisplayColumn(heading, column, Format.COUNT, overrides=texts)


def _counts(
    model: FittedModel, n: Floats, events: Floats
) -> tuple[dict[str, Array], tuple[str, ...]]:
    """The columns of `_COUNTS`, and a note if they are weighted."""
    rate = np.divide(events, n, out=np.full(len(n), np.nan), where=n > 0)
    weights = model.design.plan.special.weights
    notes = (f"Counts are weighted by {weights}.",) if weights else ()
    return {"n": n, "events": events, "rate": rate}, notes


def _with_unweighted(table: TableData, n: Sequence[float], events: Sequence[float]) -> TableData:
    """A weighted card prints each line's unweighted counts beside its weighted rate."""
    if not n:
        return table
    columns = {"unweighted_n": np.array(n), "unweighted_events": np.array(events)}
    texts = {at: f"{yes:,.0f}/{n[at]:,.0f}" for at, yes in enumerate(events)}
    unweighted = replace(_COUNTS[0], overrides=texts)
    shown = tuple(unweighted if each == _COUNTS[0] else each for each in table.display)
    note = f"{table.notes[-1].replace('Counts', 'Rates', 1)} Events/n are the unweighted rows."
    return replace(
        table, columns={**table.columns, **columns}, display=shown, notes=(*table.notes[:-1], note)
    )


def scale_sentence(points: Points) -> str:
    scale = points.scaling
    assert scale is not None
    return (
        f"At {scale.base_score:g} points the good:bad odds are {scale.base_odds:g} to 1, and each "
        f"{scale.pdo:g} more points double them."
    )


def bin_columns(
    binned: Sequence[tuple[str, Sequence[str], Sequence[float], Sequence[float], Sequence[float]]],
) -> tuple[dict[str, Array], tuple[DisplayColumn, ...]]:
    """A table's columns, from each variable's name and its bins' labels, n, bads and WoE."""
    names = [name for name, labels, *_ in binned for _ in labels]
    n, bads, woe = (
        np.array([x for each in binned for x in each[at]], np.float64) for at in (2, 3, 4)
    )
    iv = np.array([x for each in binned for x in information_value_by_bin(*each[2:])])
    columns: dict[str, Array] = {
        "column": np.array(names, object),
        "bin": np.array([label for _, labels, *_ in binned for label in labels], object),
        "n": n,
        "events": bads,
        "goods": n - bads,
        "bads": bads,
        "share": n / sum(binned[0][2]) if binned else n,
        "rate": np.divide(bads, n, out=np.full(len(n), np.nan), where=n > 0),
        "woe": woe,
        "iv": iv,
    }
    repeats = {at: "" for at in range(1, len(names)) if names[at] == names[at - 1]}
    return columns, (
        DisplayColumn("column", "column", overrides=repeats),
        DisplayColumn("bin", "bin"),
        whole_counts("goods", "goods", n - bads),
        whole_counts("bads", "events", bads),
        DisplayColumn("bad rate", "rate", Format.PERCENT),
        fixed_decimals("WoE", "woe", woe),
        fixed_decimals("IV", "iv", iv),
    )


def scorecard_table(model: FittedModel, points: Points) -> TableData:
    pairs = zip(model.design.factors, points.items, strict=True)
    everyone = (
        "(all rows)",
        ["any"],
        [model.statistics.n],
        [sum(points.totals.event_weights)],
        [0.0],
    )
    columns, shown = bin_columns(
        [(f.name, f.levels, f.n, f.events, x.woe) for f, x in pairs] or [everyone]
    )
    columns["points"] = np.array([x for item in points.items for x in item.points] or [points.base])
    notes = [f"Add one bin's points from each column. {scale_sentence(points)}"]
    others = (
        (x.name, x.node.argument("other")) for x in model.design.factors if isinstance(x.node, Call)
    )
    if hosts := [f"{unparse(level)} in {name}" for name, level in others if level is not None]:
        notes.append(f"A level that is not listed is scored as {join_words(hosts, 100)}.")
    if 0 in columns["n"]:
        notes.append("A bin that had no rows gets the points of average risk, a WoE of 0.")
    if np.isin(columns["rate"], (0, 1)).any():
        notes.append("A bin with only goods or only bads has its WoE drawn toward 0, to be finite.")
    n, bads = columns["n"], columns["bads"]
    if any(item.n for item in points.items):
        n = columns["unweighted_n"] = np.concatenate([item.n for item in points.items])
        bads = columns["unweighted_events"] = np.concatenate([x.events for x in points.items])
        real = (
            fixed_decimals("goods", "goods", n - bads, 0),
            fixed_decimals("bads", "events", bads, 0),
        )
        shown = (*shown[:2], *real, *shown[4:])
    if points.items and ((n > 0) & (np.minimum(bads, n - bads) < SPARSE_BIN)).any():
        notes.append(
            f"A bin with fewer than {SPARSE_BIN} goods or bads may have its points drawn toward "
            "those of average risk."
        )
    if weights := model.design.plan.special.weights:
        how = "the population's" if points.population else f"weighted by {weights}"
        notes.append(f"Bad rates are {how}. Goods and bads are the unweighted rows.")
    shown = (*shown, DisplayColumn("points", "points", Format.COUNT))
    return TableData("Scorecard", columns, shown, tuple(notes))


def risk_score_table(model: FittedModel, points: Points) -> TableData:
    factors = model.design.factors
    counts, notes = _counts(
        model, np.array([x.n[1] for x in factors]), np.array([x.events[1] for x in factors])
    )
    columns = {
        "condition": np.array([factor.name for factor in factors], object),
        "points": np.array([item.points[1] for item in points.items], np.int64),
    }
    short = {
        at: text for at, x in enumerate(factors) if (text := short_condition(x.node)) != x.name
    }
    shown = (
        DisplayColumn("condition", "condition", overrides=short),
        DisplayColumn("points", "points", Format.COUNT),
        *_COUNTS,
    )
    guide = "Add the points of each condition that holds."
    if short:
        guide += " A missing value meets only a condition that says so."
    table = TableData("Risk score", columns | counts, shown, (guide, *notes))
    weighted = [item for item in points.items if item.n]
    return _with_unweighted(table, [x.n[1] for x in weighted], [x.events[1] for x in weighted])


def short_condition(node: Node) -> str:
    """`age >= 65` for `age >= 65 and not missing(age)`."""
    match node:
        case OperatorChain((test, Unary("not", missing)), ("and",)) if is_call(missing, "missing"):
            return unparse(test)
    return unparse(node)


def _possible_totals(model: FittedModel, points: Points) -> Array:
    """The totals that logic allows. Only terms that share a column can exclude each other."""
    factors = model.design.factors
    choices: list[Array] = []
    for columns, members in connected_components(
        set(columns_in(factor.node)) for factor in factors
    ):
        item_points = [np.array(points.items[at].points) for at in members]
        if len(columns) == 1 or prod(map(len, item_points)) <= _MAX_PATTERNS:
            patterns = possible_patterns(model.design, [factors[at] for at in members])
            item_points = [np.sum(list(map(np.take, item_points, patterns.T)), axis=0)]
        choices += item_points
    return points.base + reachable_totals(choices)


def risks_table(model: FittedModel, points: Points, step: int) -> TableData:
    """With a `step` above 1: the bands that have rows, each with the mean risk of its rows."""
    totals, yes = np.array(points.totals.points), np.array(points.totals.event_weights)
    n = yes + points.totals.non_event_weights
    listed = (n > 0) | np.isin(totals, _possible_totals(model, points))
    totals, yes, n = totals[listed], yes[listed], n[listed]
    risk = sigmoid(points.log_odds_at_zero + points.log_odds_per_point * totals)
    columns: dict[str, Array] = {"points": totals}
    shown = [DisplayColumn("points", "points", Format.COUNT)]
    if step > 1:
        starts, band = np.unique(totals[n > 0] // step * step, return_inverse=True)
        sums: list[Array] = [np.bincount(band, each[n > 0]) for each in (yes, n, n * risk)]
        yes, n, risk = sums[0], sums[1], sums[2] / sums[1]
        columns = {"points": starts, "up_to": starts + step - 1}
        shown.append(DisplayColumn("up to", "up_to", Format.COUNT))
    counts, notes = _counts(model, n, yes)
    if points.scaling:
        columns |= {"probability": risk, **counts, "goods": n - yes, "bads": yes}
        shown += [
            whole_counts("goods", "goods", n - yes),
            whole_counts("bads", "bads", yes),
            DisplayColumn("actual", "rate", Format.PERCENT, group="Bad rate"),
            DisplayColumn("expected", "probability", Format.PERCENT, group="Bad rate"),
        ]
        return TableData("Score bands", columns, tuple(shown), notes)
    shown.append(DisplayColumn("risk" if step == 1 else "mean risk", "probability", Format.PERCENT))
    shown += [replace(each, group="Observed") for each in _COUNTS]
    return TableData("Risk by total", columns | {"probability": risk} | counts, tuple(shown), notes)


def information_table(model: FittedModel, points: Points) -> TableData:
    rows = [
        (factor.name, float(information_value_by_bin(factor.n, factor.events, item.woe).sum()), "")
        for factor, item in zip(model.design.factors, points.items, strict=True)
    ]
    rows += [(each.column, each.iv, each.reason) for each in points.left_out]
    names, iv, reasons = zip(*sorted(rows, key=lambda row: -row[1]), strict=True)
    columns: dict[str, Array] = {
        "column": np.array(names, object),
        "iv": np.array(iv),
        "kept": np.array([not reason for reason in reasons]),
        "reason": np.array(reasons, object),
    }
    left_out = {each.column: each for each in points.left_out}
    for name, kind in (("chi2", np.float64), ("displaced_by", object), ("correlation", np.float64)):
        columns[name] = np.array([getattr(left_out.get(x), name, None) for x in names], kind)
    shown = (
        DisplayColumn("column", "column"),
        fixed_decimals("IV", "iv", iv),
        DisplayColumn("left out because", "reason"),
    )
    note = "Chi-squared, on 1 degree of freedom, tests adding the column to those on the card."
    tested = not np.isnan(columns["chi2"]).all()
    return TableData("Information value", columns, shown, (note,) * tested)


def total_points(predictor: Predictor, batch: Batch) -> tuple[Floats, UnscoredRows]:
    levels, _, bad, unscored = predictor.factor_values(batch)
    return summed_points(predictor.model, levels, bad, batch.n_rows), unscored


def summed_points(model: FittedModel, levels: list[Array], bad: Mask | None, rows: int) -> Floats:
    """NaN in the `bad` rows."""
    totals = np.full(rows, float(model.origin_as(Points).base))
    for item, each in zip(model.origin_as(Points).items, levels, strict=True):
        totals += np.array(item.points, np.float64).take(each)
    if bad is not None:
        totals[bad] = np.nan
    return totals


def reason_codes(
    model: FittedModel, batches: Stream[Batch], most: int, against: str, labels: DisplayLabels
) -> tuple[TableData, UnscoredRows]:
    """Every level of every term is ranked once, so that a row only needs its lowest ranks."""
    factors, costs = model.design.factors, _points_lost(model, against)
    flat = np.concatenate([*costs, [0.0]])  # The last stands for no reason.
    order = np.argsort(-flat, kind="stable")
    ranks = np.argsort(order).astype(np.min_scalar_type(len(flat)))
    *by_term, (none,) = np.split(ranks, list(accumulate(map(len, costs))))
    parts = list(batches.map(partial(_lowest_ranks, Predictor(model), by_term, none, most)))
    totals, lowest, unscored = zip(*parts, strict=True)

    names = np.array([*(labels.of(x.name) for x in factors), None], object)
    names = names.repeat([*map(len, costs), 1])
    names, flat = names[order], flat[order]
    no_reason = flat <= _NEGLIGIBLE_POINTS
    names[no_reason], flat[no_reason] = None, np.nan
    found = ((names.take(x), flat.take(x)) for x in np.concatenate(lowest, axis=1))
    return _reasons_table(model, np.concatenate(totals), found, against), sum(
        unscored, UnscoredRows()
    )


def _points_lost(model: FittedModel, against: str) -> list[Floats]:
    """The points by which each level of each term raises the risk."""
    direction, costs = np.sign(model.origin_as(Points).log_odds_per_point), []
    for item, factor in zip(model.origin_as(Points).items, model.design.factors, strict=True):
        own = direction * (np.array(item.points) - item.points[0])
        costs.append(own - (own.min() if against == "best" else own @ factor.n / sum(factor.n)))
    return costs


def _lowest_ranks(
    predictor: Predictor, by_term: list[Array], none: np.integer, most: int, batch: Batch
) -> tuple[Floats, Array, UnscoredRows]:
    levels, _, bad, unscored = predictor.factor_values(batch)
    lowest = np.full((most, batch.n_rows), none)
    for count, (ranks, each) in enumerate(zip(by_term, levels, strict=True), 1):
        # An insertion sort, run on all the rows at once.
        passed_on = ranks.take(each)
        for kept in lowest[:count]:
            passed_on, kept[:] = np.maximum(kept, passed_on), np.minimum(kept, passed_on)
    if bad is not None:
        lowest[:, bad] = none
    return summed_points(predictor.model, levels, bad, batch.n_rows), lowest, unscored


def _reasons_table(
    model: FittedModel, totals: Floats, found: Iterable[tuple[Array, Floats]], against: str
) -> TableData:
    points = model.origin_as(Points)
    columns: dict[str, Array] = {"points": totals}
    shown = [DisplayColumn("points", "points", Format.COUNT)]
    style = Format.COUNT if against == "best" else Format.NUMBER
    heading = "lost" if points.scaling else "adds"
    for rank, (names, costs) in enumerate(found, 1):
        columns[f"reason_{rank}"], columns[f"points_{rank}"] = names, costs
        shown.append(DisplayColumn(f"reason {rank}", f"reason_{rank}"))
        shown.append(DisplayColumn(heading, f"points_{rank}", style, nan_text=""))
    if points.scaling:
        rule = f"Columns, by the points that the row lost against each one's {against} points."
    else:
        above = "" if against == "best" else " above the average"
        rule = f"Conditions, by the points that they add{above}."
    return TableData("Reasons", columns, tuple(shown), (f"{rule} Ties go in the card's order.",))
