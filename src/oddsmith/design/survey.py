"""A survey's design: how many primary sampling units each stratum has."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.core.batch import Array, Column, Floats
from oddsmith.core.errors import OddsmithError, join_words
from oddsmith.core.stream import Stream, grouped_merge
from oddsmith.design.clusters import cluster_keys, group_keys
from oddsmith.design.special import SpecialColumns
from oddsmith.formula.levels import as_levels

_UNITS_BEFORE_MERGING = 500_000

# The special columns of some rows, and the observations in each row.
DesignColumns = tuple[Mapping[str, Column], Floats]
# The key of each unit, of its stratum, and how many units it stands for; and the strata's names.
_Units = tuple[Array, Array, Floats, dict[int, str]]


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    strata: Array  # Their keys, sorted.
    units: Floats  # In each stratum.
    lonely: tuple[str, ...]  # The names of the strata that have one unit.

    def stratum_codes(self, special: Mapping[str, Column], rows: int) -> Array:
        keys, codes = _stratum_keys(special, rows)
        return np.searchsorted(self.strata, keys).take(codes)


def survey_design(parts: Stream[DesignColumns], clustered: bool) -> SurveyDesign:
    """Count the sampling units by stratum. Unless `clustered`, each observation is a unit."""
    merged = partial(_merged, clustered)
    merge = grouped_merge(merged, lambda part: len(part[0]), _UNITS_BEFORE_MERGING)
    _, strata, counts, names = merged(parts.fold(lambda part: [_units(*part)], merge))
    keys, codes = np.unique(strata, return_inverse=True)
    units = np.bincount(codes, counts)
    lonely = sorted(names[key] for key in keys[units < 2].tolist() if key in names)
    return SurveyDesign(keys, units.astype(np.float64), tuple(lonely))


def refuse_lonely_units(design: SurveyDesign, special: SpecialColumns) -> None:
    if design.lonely:
        unit = "row" if special.cluster is None else f"sampling unit ({special.cluster!r})"
        which = "Stratum {} of {!r} has" if len(design.lonely) == 1 else "Strata {} of {!r} have"
        raise OddsmithError(
            f"{which.format(join_words(map(repr, design.lonely)), special.strata)} only one "
            f"{unit}, so the variance there cannot be estimated. If you filtered the rows, give "
            "the whole survey and choose the rows with subset=. Otherwise merge each such stratum "
            "with a similar one, or leave out strata=, which tends to widen the intervals."
        )


def _stratum_keys(special: Mapping[str, Column], rows: int) -> tuple[Array, Array]:
    if "strata" in special:
        return group_keys(special["strata"])
    return np.zeros(min(rows, 1), np.uint64), np.zeros(rows, np.intp)


def _units(special: Mapping[str, Column], totals: Floats) -> _Units:
    strata, codes = _stratum_keys(special, len(totals))
    names = {}
    if "strata" in special:
        shown = as_levels(special["strata"].take(_example_rows(codes, len(strata))))
        names = dict(zip(strata.tolist(), (shown.labels[x] for x in shown.values), strict=True))
    if "cluster" not in special:
        return strata, strata, np.bincount(codes, totals, len(strata)).astype(np.float64), names
    keys, units = cluster_keys(special)
    return keys, strata[codes[_example_rows(units, len(keys))]], np.ones(len(keys)), names


def _example_rows(codes: Array, count: int) -> Array:
    rows = np.empty(count, np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


def _merged(clustered: bool, parts: list[_Units]) -> _Units:
    units, strata, counts = (
        np.concatenate(each) for each in zip(*(x[:3] for x in parts), strict=True)
    )
    keys, first, codes = np.unique(units, return_index=True, return_inverse=True)
    # A cluster that spans chunks is still one unit; a stratum's rows add up.
    counts = counts[first] if clustered else np.bincount(codes, counts).astype(np.float64)
    return keys, strata[first], counts, {k: x for part in parts for k, x in part[3].items()}
