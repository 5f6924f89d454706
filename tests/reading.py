"""What a source holds, as plain Python values with None for a gap."""

import math

from oddsmith.core.batch import Kind
from oddsmith.io.open_source import open_source


def column(data, name, kind=None):
    source = open_source(data)
    kind = kind or source.field(name).kind
    return [cell for batch in source.batches({name: kind}) for cell in _cells(batch.columns[name])]


def everything(data):
    source = open_source(data)
    return {name: column(source, name) for name in source.names}


def _cells(column):
    values = column.values.tolist()
    if column.kind is Kind.TEXT:
        return [None if code < 0 else column.labels[code] for code in values]
    gaps = map(math.isnan, values) if column.missing_mask is None else column.missing_mask
    return [None if gap else value for value, gap in zip(values, gaps, strict=True)]
