"""A table as LaTeX in the booktabs style, to `\\input` into a paper."""

import re
from pathlib import Path

from oddsmith.core.table import TableData
from oddsmith.present.formatting import FormattedTable, format_table, group_spans
from oddsmith.present.wrapping import PIECES, WORDS, widest, wrap

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho "
    "varsigma sigma tau upsilon varphi chi psi omega"
)
_MATHS = {chr(ord("α") + index): name for index, name in enumerate(_GREEK.split())} | {
    "Δ": "Delta",
    "Σ": "Sigma",
    "Ω": "Omega",
    "≥": "geq",
    "≤": "leq",
    "≠": "neq",
    "≈": "approx",
    "∞": "infty",
}
# Each of these prints rightly in every engine and font encoding, with no package.
_ESCAPES = str.maketrans(
    {symbol: f"$\\{name}$" for symbol, name in _MATHS.items()}
    | {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "ο": "o",
        "−": "$-$",
    }
)
_LIGATURE = re.compile(r"([-,'])(?=\1)")
_MINUS = re.compile(r"(?<![^ (<])-(?=\d|inf)")

_FLOAT_LINES = 40  # More than this would run off the page, so the table breaks across pages.
_TEXT_WIDTH = 36  # Longer labels wrap.

# The characters that a 12 cm line holds at each size.
_SIZES = {r"\small": 74, r"\footnotesize": 80, r"\scriptsize": 90}
_SIDEWAYS = 1.55  # How much longer the line of a turned page is.


def write(table: TableData, path: Path) -> None:
    cells = format_table(table)
    rows = [
        [
            [cell] if numeric else wrap(cell, _TEXT_WIDTH)
            for cell, numeric in zip(row, cells.numeric, strict=True)
        ]
        for row in cells.rows
    ]
    widths = _widths(cells, rows)
    head = _head(cells, widths)
    lines = [
        r"\quad " * indented + _row(row, cells.numeric, "t")
        for row, indented in zip(rows, cells.indented, strict=True)
    ]
    is_long = sum(max(map(len, row)) for row in rows) > _FLOAT_LINES
    text = (
        "\n".join(
            (_long_table if is_long else _floating_table)(cells, _line_length(widths), head, lines)
        )
        + "\n"
    )
    if re.search("[\u0370-\u1fff\u2100-\U0010ffff]", text):
        text = "% Needs XeLaTeX or LuaLaTeX, with a font that has these characters.\n" + text
    path.write_text(text, encoding="utf-8")


def _widths(cells: FormattedTable, rows: list[list[list[str]]]) -> list[int]:
    """Each column's characters, with the headings wrapped only as far as the line demands."""
    body = [widest([line for row in rows for line in row[i]]) for i in range(len(cells.headings))]
    body[0] += 2 * any(cells.indented)
    for unit, size in ((None, r"\small"), (WORDS, r"\scriptsize"), (PIECES, r"\scriptsize")):
        heads = [min(widest([heading], unit), _TEXT_WIDTH) for heading in cells.headings]
        widths = [max(*pair, 1) for pair in zip(body, heads, strict=True)]
        if _line_length(widths) <= _SIZES[size]:
            break
    return widths


def _line_length(widths: list[int]) -> int:
    return sum(widths) + len(widths)


def _font_size(length: float) -> str | None:
    return next((name for name, room in _SIZES.items() if length <= room), None)


def _line_fraction(length: float) -> float:
    """How much of the line to fill: a narrow table is not stretched past easy reading."""
    return min(1, max(0.5, length / 50))


def _floating_table(
    cells: FormattedTable, length: int, head: list[str], rows: list[str]
) -> list[str]:
    upright = _font_size(length)
    size, kind = upright or _font_size(length / _SIDEWAYS), "table" if upright else "sidewaystable"
    lines, columns = [*head, *rows, r"\bottomrule"], _alignments(cells)
    if size:
        opening = rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}{columns}@{{}}}}"
        lines = [opening, *lines, r"\end{tabular*}"]
    else:
        opening = rf"\resizebox{{\linewidth}}{{!}}{{\begin{{tabular}}{{@{{}}{columns}@{{}}}}"
        lines = [opening, *lines, r"\end{tabular}}"]
    return [
        rf"% Needs \usepackage{{booktabs{'' if upright else ',rotating'}}}",
        rf"\begin{{{kind}}}[htbp]",
        r"\centering\setlength{\belowcaptionskip}{4pt}",
        rf"\caption{{{_escaped(cells.title)}}}",
        rf"\begin{{minipage}}{{{_line_fraction(length):.2f}\linewidth}}",
        (size or r"\small") + r"\setlength{\tabcolsep}{2.5pt}",
        *lines,
        *_notes(cells),
        r"\end{minipage}",
        rf"\end{{{kind}}}",
    ]


def _long_table(cells: FormattedTable, length: int, head: list[str], rows: list[str]) -> list[str]:
    columns, margin = _alignments(cells), rf"{(1 - _line_fraction(length)) / 2:.2f}\linewidth"
    upright = _font_size(length)
    begin, end = (
        (r"\begingroup", r"\endgroup") if upright else (r"\begin{landscape}", r"\end{landscape}")
    )
    return [
        rf"% Needs \usepackage{{booktabs,longtable{'' if upright else ',lscape'}}}",
        begin
        + (upright or _font_size(length / _SIDEWAYS) or r"\tiny")
        + r"\setlength{\tabcolsep}{2.5pt}",
        rf"\setlength{{\LTleft}}{{{margin}}}\setlength{{\LTright}}{{{margin}}}",
        r"\setlength{\LTpost}{0pt}",
        rf"\begin{{longtable}}{{@{{\extracolsep{{\fill}}}}{columns}@{{}}}}",
        rf"\caption{{{_escaped(cells.title)}}} \\",
        *head,
        r"\endfirsthead",
        *head,
        r"\endhead",
        r"\bottomrule",
        r"\endfoot",
        *rows,
        r"\end{longtable}",
        *_notes(cells),
        r"\par" + end,
    ]


def _alignments(cells: FormattedTable) -> str:
    return "".join("r" if numeric else "l" for numeric in cells.numeric)


def _head(cells: FormattedTable, widths: list[int]) -> list[str]:
    lines = [r"\toprule"]
    if any(cells.groups):
        runs = group_spans(cells.groups)
        names = (rf"\multicolumn{{{b - a}}}{{c}}{{{_escaped(name)}}}" for name, a, b in runs)
        rules = (rf"\cmidrule(l){{{a + 1}-{b}}}" for name, a, b in runs if name)
        lines += [" & ".join(names) + r" \\", "".join(rules)]
    headings = list(map(wrap, cells.headings, widths))
    return [*lines, _row(headings, cells.numeric, "b"), r"\midrule"]


def _row(row: list[list[str]], numeric: list[bool], anchor: str) -> str:
    texts = []
    for lines, is_number in zip(row, numeric, strict=True):
        text = r"\\".join(_escaped(line, is_number) for line in lines)
        if len(lines) > 1:
            side = "r" if is_number else "l"
            text = rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
        texts.append(text)
    return " & ".join(texts) + r" \\"


def _notes(cells: FormattedTable) -> list[str]:
    return [rf"\par\smallskip\noindent{{\footnotesize {_escaped(n)}\par}}" for n in cells.notes]


def _escaped(text: str, is_number: bool = False) -> str:
    if is_number:
        text = _MINUS.sub("−", text)
    text = _LIGATURE.sub(r"\1{}", text.translate(_ESCAPES))
    # An apostrophe may curl, but one that opens a quotation would curl the wrong way.
    text = re.sub(r"(?<!\w)'|'(?!\w)", r"\\textquotesingle{}", text)
    # After the \\ that ends a line, [ or * would be read as its argument.
    return "{}" + text if text.lstrip().startswith(("[", "*", "(")) else text
