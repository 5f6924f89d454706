"""A resample's rows for a model in which each group has an intercept of its own."""

from dataclasses import replace

import numpy as np

from oddsmith.core.batch import Column, Kind
from oddsmith.design.model_frame import RowCounts, Rows
from oddsmith.formula.levels import as_levels
from oddsmith.model.resampling.unit_index import ResampleCounts


def as_separate_groups(rows: Rows, counts: ResampleCounts) -> Rows:
    """A group that was drawn twice becomes two groups, and not one of twice the size."""
    times = np.rint((counts.yes[0] + counts.no[0]) / rows.case_weights()).astype(np.intp)
    drawn = rows.take(np.repeat(np.arange(len(rows)), times))
    copy = np.arange(len(drawn)) - np.repeat(np.cumsum(times) - times, times)
    groups, most = as_levels(drawn.special["group"]), int(times.max(initial=0))
    labels = tuple(f"{number} {name}" for name in groups.labels for number in range(most))
    column = Column(Kind.TEXT, (groups.values * most + copy).astype(np.int32), labels=labels)
    n = float(drawn.case_weights().sum())
    tally = RowCounts(len(drawn), n=n, events=float(drawn.response.sum()), weight=n)
    return replace(drawn, special={**drawn.special, "group": column}, row_counts=tally)
