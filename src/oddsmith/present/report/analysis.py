"""A record of one call that made a table or a figure."""

from collections.abc import Mapping
from typing import NamedTuple

from oddsmith.core.table import TableData
from oddsmith.model.model import FittedModel


class Analysis(NamedTuple):
    name: str  # Of the function or member: `table_one`, `subgroups`, `plot.forest`.
    model: FittedModel | None = None
    table: TableData | None = None
    arguments: Mapping[str, object] = {}  # Labels, text and numbers; True for any other given.
    model_name: str = ""  # As a table of several models heads it.
