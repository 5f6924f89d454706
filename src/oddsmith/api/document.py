"""A manuscript's Methods, tables and figures, from any number of models."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from oddsmith.analysis.labels import as_prose, in_prose, known_labels, labels_for, with_symbols
from oddsmith.api.model import Model
from oddsmith.api.provenance import analyses_of
from oddsmith.api.table import Table
from oddsmith.core.errors import OddsmithError
from oddsmith.core.table import TableData
from oddsmith.core.temporary_files import PathLike, atomic_write
from oddsmith.present.plain_text import PlainText
from oddsmith.present.report import report_writer_for
from oddsmith.present.report.analysis import Analysis
from oddsmith.present.report.captions import figure_caption, manuscript_note
from oddsmith.present.report.document import Picture, References, ReportPart, numbered_report
from oddsmith.present.report.methods import given_labels, model_names, write_methods

if TYPE_CHECKING:
    pass

# Our own headings, which a manuscript capitalises. Those that are the user's names stay as typed.
_HEADING = re.compile(
    r"(term|odds ratio|log odds|events/n|estimate|measure|subgroup|standard error"
    r"|chi-squared)( \(|$)"
)


def methods(*results: Any, labels: Mapping[str, str] | None = None) -> PlainText:
    """A Methods paragraph for these models, tables and figures, and its numbered references.

    A table or a figure brings its model with it, and the labels that it was given.

    >>> print(om.methods(iris_model)[:69])
    We modelled the odds of species = 'virginica' by logistic regression,
    """
    analyses = [each for result in results for each in _analyses(result, results)]
    if not results or not all(isinstance(x, Table | Model) or analyses_of(x) for x in results):
        raise OddsmithError(
            "methods() takes Oddsmith's models, tables and figures, as in "
            "om.methods(model, model.tests())."
        )
    paragraph, references = write_methods(analyses, _checked(labels))
    return PlainText("\n\n".join(filter(None, [paragraph, "\n".join(references)])))


def document(
    path: PathLike,
    items: Iterable[Any] | Mapping[str, Any],
    *,
    title: str | None = None,
    labels: Mapping[str, str] | None = None,
    methods: bool = True,
) -> None:
    """Write your own choice of tables and figures, numbered in order, as one .docx or .html file.

    Args:
        items: Tables, Matplotlib figures, models (for their odds ratios) and paragraphs of text.
            In a dict, each table or figure takes its key as its title.
        title: The document's heading.
        labels: What to call variables in the Methods, the captions and a model's odds ratios.
            Labels that the items were given are used too.
        methods: Whether to begin with the Methods paragraph of all the items, and its references.

    >>> om.document("paper.docx", [iris_model.describe(), iris_model, iris_model.plot.forest()])
    """
    write, titled = report_writer_for(path), _titled(items)
    names = given_labels(x for _, item in titled for x in analyses_of(item)) | _checked(labels)
    titled = [
        (
            own,
            x.odds_ratios(labels=labels_for(x._record.design, names))
            if isinstance(x, Model)
            else x,
        )
        for own, x in titled
    ]
    sections: dict[str, Iterable[ReportPart]] = {}
    if methods and (analyses := [each for _, item in titled for each in analyses_of(item)]):
        paragraph, references = write_methods(analyses, in_prose(names))
        sections = {
            "Methods": [paragraph],
            "References": [References(references)] * bool(references),
        }
    sections["Tables and figures" if sections else ""] = list(_parts(titled, names))
    with atomic_write(path) as scratch:
        write(numbered_report("" if title is None else str(title), sections), scratch)


def _checked(labels: object) -> dict[str, str]:
    if not isinstance(labels, Mapping | None):
        raise OddsmithError("labels= takes a dict, such as {'lwt': 'Weight', 'race[2]': 'Black'}.")
    return dict(labels or {})


def _analyses(result: object, others: Iterable[object]) -> tuple[Analysis, ...]:
    """The analyses behind a result. A model's are its odds ratios, unless `others` have them."""
    if not isinstance(result, Model):
        return analyses_of(result)
    made = (each for other in others for each in analyses_of(other))
    if any(each.name == "odds_ratios" and each.model is result._record for each in made):
        return ()
    return analyses_of(result.odds_ratios())


def _titled(items: object) -> list[tuple[str, Any]]:
    if isinstance(items, Mapping):
        titled = [(str(title), item) for title, item in items.items()]
    elif isinstance(items, Iterable) and not isinstance(items, Table | str):
        titled = [("", item) for item in items]
    else:
        titled = [("", items)]
    if not titled:
        raise OddsmithError("The document is empty. Give a list of tables and figures.")
    return titled


def _of_model(made: Sequence[Analysis], models: Mapping[int, str]) -> str:
    """What ends a title, where the document has several models."""
    name = models.get(id(made[0].model)) if made and len(models) > 1 else None
    return f": {name}" if name else ""


def _for_manuscript(
    item: Table, title: str, labels: Mapping[str, str], models: Mapping[int, str]
) -> TableData:
    """With the document's labels, capitalised headings, and the notes as one paragraph."""
    table, made = item.data, analyses_of(item)
    if made[0].model and "labels" not in made[0].arguments:
        table = known_labels(made[0].model.design, labels).table(table)
    shown, notes = list(table.display), list(table.notes)
    if made[0].name == "compare_performance":  # Its Models 1 and 2 take the document's names.
        pair = {f"Model {at}": models[id(x.model)] for at, x in enumerate(made[1:3], 1)}
        shown = [replace(x, heading=pair.get(x.heading, x.heading)) for x in shown]
        notes = [re.sub("Model [12]", lambda x: pair[x[0]], note) for note in notes]
        assert made[1].model is not None
        notes = list(map(known_labels(made[1].model.design, labels).text, notes))
    for at, column in enumerate(shown):
        heading = column.heading
        heading = heading[0].upper() + heading[1:] if _HEADING.match(heading) else heading
        texts = {row: with_symbols(text) for row, text in column.overrides.items()}
        shown[at] = replace(column, heading=heading, overrides=texts)
    return replace(
        table,
        title=title or as_prose(table.title, labels) + _of_model(made, models),
        display=tuple(shown),
        notes=(manuscript_note(notes, labels),) if notes else (),
        row_groups=list(map(with_symbols, table.row_groups)),
    )


def _parts(titled: list[tuple[str, Any]], labels: Mapping[str, str]) -> Iterator[ReportPart]:
    from matplotlib.figure import Figure

    models = model_names([each for _, item in titled for each in analyses_of(item)])
    for at, (title, item) in enumerate(titled, 1):
        if isinstance(item, Table):
            yield _for_manuscript(item, title, labels, models)
        elif isinstance(item, Figure):
            made = analyses_of(item)
            caption = figure_caption(made, title, labels, _of_model(made, models))
            yield Picture(lambda figure=item: figure, caption)  # type: ignore[misc]
        elif isinstance(item, str):
            yield f"{title}. {item}" if title else item
        else:
            raise OddsmithError(
                f"Item {at} of the document is a {type(item).__name__}. Give a table, a figure, a "
                "model or text."
            )
