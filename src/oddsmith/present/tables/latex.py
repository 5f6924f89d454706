"""A table as LaTeX in the booktabs style, to `\\input` into a paper."""

import re
from pathlib import Path

from oddsmith.present.cells import Cells, spans, table_cells
from oddsmith.present.wrapping import WORDS, widest, wrap
from oddsmith.table import TableData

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


def write(table: TableData, path: Path) -> None:
    cells = table_cells(table)
    rows = [
        [
            [cell] if numeric else wrap(cell, _TEXT_WIDTH)
            for cell, numeric in zip(row, cells.numeric, strict=True)
        ]
        for row in cells.rows
    ]
    body = [widest([line for row in rows for line in row[i]]) for i in range(len(cells.headings))]
    widths = [max(pair) for pair in zip(body, (widest([h]) for h in cells.headings), strict=True)]
    if _length(widths) > _SIZES[r"\small"]:
        words = (min(widest([heading], WORDS), _TEXT_WIDTH) for heading in cells.headings)
        widths = [max(*pair, 1) for pair in zip(body, words, strict=True)]
    size = next((name for name, room in _SIZES.items() if _length(widths) <= room), None)
    head = _head(cells, widths)
    lines = [_row(row, cells.numeric, "t") for row in rows]
    is_long = sum(max(map(len, row)) for row in rows) > _FLOAT_LINES
    text = "\n".join((_long if is_long else _float)(cells, size, head, lines)) + "\n"
    if re.search("[\u0370-\u1fff\u2100-\U0010ffff]", text):
        text = "% Needs XeLaTeX or LuaLaTeX, with a font that has these characters.\n" + text
    path.write_text(text, encoding="utf-8")


def _length(widths: list[int]) -> int:
    return sum(widths) + len(widths)


def _float(cells: Cells, size: str | None, head: list[str], rows: list[str]) -> list[str]:
    lines, columns = [*head, *rows, r"\bottomrule"], _alignments(cells)
    if size:
        opening = rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}{columns}@{{}}}}"
        lines = [opening, *lines, r"\end{tabular*}"]
    else:
        opening = rf"\resizebox{{\linewidth}}{{!}}{{\begin{{tabular}}{{@{{}}{columns}@{{}}}}"
        lines = [opening, *lines, r"\end{tabular}}"]
    return [
        rf"% Needs \usepackage{{booktabs{'' if size else ',graphicx'}}}",
        r"\begin{table}[htbp]",
        r"\setlength{\belowcaptionskip}{4pt}",
        rf"\caption{{{_escaped(cells.title)}}}",
        (size or r"\small") + r"\setlength{\tabcolsep}{2.5pt}",
        *lines,
        *_notes(cells),
        r"\end{table}",
    ]


def _long(cells: Cells, size: str | None, head: list[str], rows: list[str]) -> list[str]:
    columns = _alignments(cells)
    return [
        r"% Needs \usepackage{booktabs,longtable}",
        r"\begingroup" + (size or r"\tiny") + r"\setlength{\tabcolsep}{2.5pt}",
        r"\setlength{\LTleft}{0pt}\setlength{\LTright}{0pt}\setlength{\LTpost}{0pt}",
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
        r"\par\endgroup",
    ]


def _alignments(cells: Cells) -> str:
    return "".join("r" if numeric else "l" for numeric in cells.numeric)


def _head(cells: Cells, widths: list[int]) -> list[str]:
    lines = [r"\toprule"]
    if any(cells.groups):
        runs = spans(cells.groups)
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


def _notes(cells: Cells) -> list[str]:
    return [rf"\par\smallskip\noindent{{\footnotesize {_escaped(n)}\par}}" for n in cells.notes]


def _escaped(text: str, is_number: bool = False) -> str:
    if is_number:
        text = _MINUS.sub("−", text)
    text = _LIGATURE.sub(r"\1{}", text.translate(_ESCAPES))
    # An apostrophe may curl, but one that opens a quotation would curl the wrong way.
    text = re.sub(r"(?<!\w)'|'(?!\w)", r"\\textquotesingle{}", text)
    # After the \\ that ends a line, [ or * would be read as its argument.
    return "{}" + text if text.lstrip().startswith(("[", "*", "(")) else text
