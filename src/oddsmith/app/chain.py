"""One prediction as the screens show it: baseline odds, each factor, odds and probability."""

from dataclasses import dataclass

from oddsmith.core.table import TableData
from oddsmith.present.formatting import format_table


@dataclass(frozen=True)
class Chain:
    steps: list[tuple[str, str, str]]  # A sign, a figure and its name.
    probability: str | None  # Matched sets have none.


def odds_chain(explanation: TableData) -> Chain:
    """From the one row of `Model.explain`, for an outcome of two levels."""
    cells, probability = format_table(explanation), None
    steps: list[tuple[str, str, str]] = []
    for shown, text in zip(explanation.display, cells.rows[0], strict=True):
        if shown.column == "probability":
            probability = text
        else:
            sign = "=" if shown.column == "odds" else "×"
            steps.append((sign if steps else "", text, shown.heading))
    return Chain(steps, probability)
