"""Long names shortened for a plot, so that different names still read differently."""

from collections import Counter
from collections.abc import Sequence

from oddsmith.present.cells import safe_text
from oddsmith.present.wrapping import wrap


def wrap_label(text: str, width: int, most: int = 3) -> str:
    """Text in lines of `width` letters. Past `most` lines it keeps its end, which names a level."""
    lines = wrap(safe_text(text), max(width, 12))
    if len(lines) > most:
        lines = [*lines[: most - 1], "\N{HORIZONTAL ELLIPSIS}" + lines[-1]]
        if len(lines[-1]) < width // 2:
            lines[-1] = "\N{HORIZONTAL ELLIPSIS}" + wrap(safe_text(text)[::-1], width)[0][::-1]
    return "\n".join(lines)


def shortened(names: Sequence[str], width: int, most_lines: int) -> list[str]:
    """Each name folded into `most_lines`. Any that would read as another one is kept whole."""
    short = {name: wrap_label(name, width, most_lines) for name in names}
    readings = {name: "".join(text.split()) for name, text in short.items()}
    uses = Counter(readings.values())
    return [
        short[name] if uses[readings[name]] == 1 else wrap_label(name, width, len(safe_text(name)))
        for name in names
    ]
