"""`oddsmith subgroups`."""

from functools import partial

import oddsmith as om
from oddsmith.cli.imputation_options import ImputeOptions
from oddsmith.cli.options import (
    DataPath,
    FamilyOptions,
    FileOptions,
    FormulaText,
    MethodOptions,
    RowOptions,
    warn_of_notes,
    warn_of_unused_seed,
)
from oddsmith.cli.paper_options import RatioOptions
from oddsmith.core.temporary_files import atomic_write

_FIGURE_FORMATS = ("png", "pdf", "svg", "eps", "tif", "tiff")


def command(
    data: DataPath,
    formula: FormulaText,
    /,
    *,
    exposure: str,
    by: list[str],
    overall: bool = False,
    plot: str | None = None,
    seed: int = 0,
    ratios: RatioOptions = RatioOptions(),
    row_options: RowOptions = RowOptions(),
    family: FamilyOptions = FamilyOptions(),
    method: MethodOptions = MethodOptions(),
    imputation: ImputeOptions = ImputeOptions(),
    reading: FileOptions = FileOptions(),
) -> None:
    """Show an exposure's odds ratio in subgroups, with tests of interaction.

    Args:
        exposure: The term of the formula whose odds ratio is wanted.
        by: A category, a 0/1 column or a condition such as "age >= 65". Repeat it for more.
        overall: Add a row for the whole model.
        plot: Save the forest plot to this .png, .pdf, .svg, .eps or .tif file.
        seed: For the imputations.
    """
    options, suffix = ratios.arguments(data), (plot or "").rpartition(".")[2].lower()
    if plot is not None and suffix not in _FIGURE_FORMATS:
        raise om.OddsmithError(f"--plot cannot write {plot!r}. Use .png, .pdf, .svg, .eps or .tif.")
    warn_of_unused_seed(seed, used=imputation.impute)
    source = reading.open(data)
    model = om.fit(
        formula,
        source,
        method=method.chosen(seed),
        **family.arguments(),
        **imputation.arguments(seed),
        **row_options.arguments(),
    )
    table = model.subgroups(exposure, by, overall=overall, **options)
    warn_of_notes(source)
    ratios.write(table, partial(_save_plot, table, plot, suffix))


def _save_plot(table: "om.Table", path: str | None, suffix: str) -> None:
    if path is not None:
        from oddsmith.present.plots.canvas import Canvas, Fonts
        from oddsmith.present.plots.subgroups import draw_subgroups

        with atomic_write(path) as scratch:
            figure = draw_subgroups(Canvas(fonts=(fonts := Fonts())), table.data)
            figure.savefig(scratch, format=suffix, dpi=300)
        fonts.warn_of_missing_glyphs()
