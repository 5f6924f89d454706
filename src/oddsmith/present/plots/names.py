"""Long names shortened for a plot, so that different names still read differently."""

from collections import Counter
from collections.abc import Sequence

from oddsmith.present.cells import safe_text
from oddsmith.present.plots.canvas import folded


def shortened(names: Sequence[str], width: int, most_lines: int) -> list[str]:
    """Each name folded into `most_lines`. Any that would read as another one is kept whole."""
    short = {name: folded(name, width, most_lines) for name in names}
    readings = {name: "".join(text.split()) for name, text in short.items()}
    uses = Counter(readings.values())
    return [
        short[name] if uses[readings[name]] == 1 else folded(name, width, len(safe_text(name)))
        for name in names
    ]
