"""The options of the commands whose result is one table of odds ratios."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from json import dumps
from typing import Any, Literal

from cyclopts import Parameter

import oddsmith as om
from oddsmith.cli.output import refuse_to_overwrite
from oddsmith.cli.table_options import TableOptions
from oddsmith.core.temporary_files import written_together


@Parameter(name="*", group="The table")
@dataclass(frozen=True)
class RatioOptions:
    interval: Literal["wald", "profile"] | None = None
    """The kind of interval: by default wald, and profile for Firth's estimates."""
    level: float = 0.95
    """The intervals' level."""
    per: list[str] | None = None
    """COLUMN=10 or COLUMN=sd: the rise that a number's odds ratio is for. Repeat it for more."""
    labels: list[str] | None = None
    """NAME=LABEL: what to call a column, a term or a level. Repeat it for more."""
    output: str | None = None
    """Save the table to this .docx, .xlsx, .html, .tex, .md, .csv or .txt file."""
    json: bool = False
    """Print one JSON object, at full precision, in place of the text."""

    def arguments(self, data: str) -> Mapping[str, Any]:
        refuse_to_overwrite(data, self.output, "the data")
        parsed = TableOptions(per=self.per, labels=self.labels)
        named = {"per": parsed.units(), "labels": parsed.named_labels()}
        return {"interval": self.interval, "level": self.level, **named}

    def write(self, table: "om.Table", other_files: Callable[[], None] = lambda: None) -> None:
        with written_together():
            if self.output:
                table.save(self.output)
            other_files()
        print(dumps(table.to_dict()) if self.json else table)
