"""The finishing of a column's bins: whole-number labels, pooled codes, gaps and unseen levels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np

from oddsmith.core.batch import Batch, Floats, date_label, number_label
from oddsmith.core.errors import OddsmithError, did_you_mean
from oddsmith.design.design import Factor
from oddsmith.formula.evaluate import Evaluator
from oddsmith.formula.functions import (
    MISSING_LEVEL,
    bin_edges,
    bin_labels,
    group_labels,
    level_groups,
)
from oddsmith.formula.levels import level_key, literal_label
from oddsmith.formula.tree import Call, ListLiteral, Node, Text, is_call, quoted_text
from oddsmith.search.candidates.binned_data import BinnedData
from oddsmith.search.scorecard.binning import Binning
from oddsmith.search.scorecard.settings import (
    MISSING_RULES,
    WORST,
    ColumnBinningSpec,
    bins_term,
)
from oddsmith.search.woe import ClassTotals


def whole_number_minima(found: BinnedData, specs: Sequence[ColumnBinningSpec]) -> dict[int, float]:
    """The least value of each candidate that holds only whole numbers, special codes apart."""
    likely = {
        at: spec
        for at, (spec, each) in enumerate(zip(specs, found.candidates, strict=True))
        if not is_call(spec.subject, "days")
        and (spec.edges is not None or len(each.values))
        and not np.mod(each.values if spec.edges is None else spec.edges, 1).any()
    }
    if unknown := [
        at for at in likely if specs[at].fixed or not found.candidates[at].one_value_per_bin
    ]:
        batches = found.source.batches(found.search.plan.kinds)
        minima: Floats = batches.fold(
            partial(_minima, [specs[at] for at in unknown]), lambda a, b: np.minimum(a, b)
        )
    read = dict(zip(unknown, minima.tolist(), strict=True)) if unknown else {}
    least = {at: read[at] if at in read else found.candidates[at].values[0] for at in likely}
    return {at: each for at, each in least.items() if np.isfinite(each)}


def _minima(specs: Sequence[ColumnBinningSpec], batch: Batch) -> Floats:
    """NaN for a column that has a fraction. Its special codes and gaps do not count."""
    evaluator, minima = Evaluator(batch), []
    for spec in specs:
        column = evaluator.value(spec.subject)
        values = (
            column.values if column.missing_mask is None else column.values[~column.missing_mask]
        )
        values = values[~np.isin(values, spec.special)] if spec.special else values
        whole = values.dtype.kind != "f" or (values == np.rint(values)).all()
        minima.append((float(values.min()) if len(values) else np.inf) if whole else np.nan)
    return np.array(minima)


def finish_bins(
    binning: Binning, spec: ColumnBinningSpec, overall: ClassTotals, least: float | None
) -> Binning:
    """`least` is the least value of a column of whole numbers."""
    node = binning.factor.node
    assert isinstance(node, Call)
    if node.function == "bins":
        return _finish_ranges(binning, node, spec, overall, least)
    if spec.missing_bin is not None:
        binning = _with_gaps_grouped(binning, node, spec, overall)
    return _with_unseen_worst(binning, overall) if spec.unseen_worst else binning


def _finish_ranges(
    binning: Binning, node: Call, spec: ColumnBinningSpec, overall: ClassTotals, least: float | None
) -> Binning:
    edges = [each.value for each in bin_edges(node)]
    options = {}
    if least is not None and edges:
        edges = list(map(ceil, edges))
        options = {"whole": "True"} | ({"lowest": "0"} if least == 0 and edges[0] == 1 else {})
    if spec.pools:
        options["special"] = f"[{', '.join(map(_pool_text, spec.pools))}]"
    if (value := spec.missing_bin) is not None:
        if isinstance(value, str):
            value = _value_in(edges, _host(binning, len(edges) + 1, value, overall), spec.special)
        dated = is_call(spec.subject, "days")
        options["missing"] = quoted_text(date_label(value)) if dated else number_label(value)
    if not options:
        return binning
    finished = bins_term(spec.subject, edges, spec.special, **options)
    return _merged(binning, finished, bin_labels(finished))


def _pool_text(pool: tuple[str | None, tuple[float, ...]]) -> str:
    name, codes = pool
    return f"[{', '.join([*([quoted_text(name)] if name else []), *map(number_label, codes)])}]"


def _value_in(edges: Sequence[float], at: int, special: Sequence[float]) -> float:
    """A number in the range at this position that is not a special code."""
    value = edges[at - 1] if at else edges[0] - 1 if edges else 0
    while value in special:
        value = (value + edges[at]) / 2 if 0 < at < len(edges) else value + (1 if at else -1)
    return value


def _host(binning: Binning, count: int, rule: str, overall: ClassTotals) -> int:
    """Which of the first `count` bins is the riskiest, or the nearest in risk to the last bin."""
    woe = overall.smoothed_woe(binning.yes, binning.no, binning.observed)
    distance = woe if rule == WORST else np.abs(woe - woe[-1])
    return int(np.where(binning.yes + binning.no > 0, distance, np.inf)[:count].argmin())


def _with_gaps_grouped(
    binning: Binning, node: Call, spec: ColumnBinningSpec, overall: ClassTotals
) -> Binning:
    groups = [[x for x in each if x != Text(MISSING_LEVEL)] for each in level_groups(node)]
    if not groups or not all(groups) or MISSING_LEVEL in group_labels(node)[0]:
        if groups:
            raise OddsmithError(
                f"The bins of {binning.factor.name!r} already place {MISSING_LEVEL}. Take it out "
                "of them, or take the column out of missing_bin=."
            )
        return binning
    place = {level_key(literal_label(x)): at for at, group in enumerate(groups) for x in group}
    wanted = str(spec.missing_bin)
    if wanted in MISSING_RULES:
        host = _host(binning, len(groups), wanted, overall)
    elif level_key(wanted) in place:
        host = place[level_key(wanted)]
    else:
        raise OddsmithError(
            f"missing_bin= names the level {wanted!r}, which {binning.factor.name!r} does not "
            f"have. {did_you_mean(wanted, place, 'level')}"
        )
    groups[host].append(Text(MISSING_LEVEL))
    members = ListLiteral(tuple(ListLiteral(tuple(each)) for each in groups))
    finished = replace(node, arguments=(node.arguments[0], members))
    labels = list(dict.fromkeys(group_labels(finished)[0].values()))
    return _merged(binning, finished, [*labels, labels[host]])


def _with_unseen_worst(binning: Binning, overall: ClassTotals) -> Binning:
    node = binning.factor.node
    assert isinstance(node, Call)
    if not (groups := level_groups(node)):
        return binning
    level = groups[_host(binning, len(groups), WORST, overall)][0]
    finished = replace(node, options=(*node.options, ("other", level)))
    return replace(binning, factor=replace(binning.factor, node=finished))


def _merged(binning: Binning, node: Node, labels: Sequence[str]) -> Binning:
    """`labels` has the new label of each of the bins. Those that share one become one bin."""
    factor = Factor(node, binning.factor.role, tuple(dict.fromkeys(labels)))
    new = factor.level_indices(labels)
    yes, no, *observed = (
        np.bincount(new, each).astype(np.float64)
        for each in (binning.yes, binning.no, *binning.observed)
    )
    factor = replace(factor, n=tuple((yes + no).tolist()), events=tuple(yes.tolist()))
    return Binning(factor, new[binning.bin_of_code], yes, no, np.array(observed), binning.optimism)
