"""`oddsmith document`."""

import oddsmith as om
from oddsmith.cli.options import FileOptions, name_and_value, parse_pairs, warn_of_notes
from oddsmith.cli.output import refuse_to_overwrite


def command(
    output: str,
    /,
    *models: str,
    data: str | None = None,
    table_one: str | None = None,
    median: list[str] | None = None,
    terms: list[str] | None = None,
    forest: bool = False,
    title: str | None = None,
    labels: list[str] | None = None,
    reading: FileOptions = FileOptions(),
) -> None:
    """Write Methods, Table 1 and saved models' odds ratios as one .docx or .html file.

    Args:
        output: The file to write.
        models: Model files from fit --save, each as FILE or NAME=FILE. Several go side by side.
        data: The data for --table-one.
        table_one: The formula of a first table, as "arm ~ age + sex".
        median: A variable of that table to show as median (IQR). Repeat it for more.
        terms: A term whose odds ratios to show. Repeat it for more. By default, all.
        forest: Add the last model's forest plot.
        title: The document's heading.
        labels: NAME=LABEL for a variable, or NAME[LEVEL]=LABEL. Repeat it for more.
    """
    from oddsmith.analysis.labels import labels_for
    from oddsmith.formula.tokenizer import tokenize

    if (data is None) != (table_one is None) or ((median or reading != FileOptions()) and not data):
        raise om.OddsmithError("Table 1 and its options need both --data and --table-one.")
    if (terms or forest) and not models:
        raise om.OddsmithError("--terms and --forest need a model file, from fit --save.")
    names, items = parse_pairs(labels, "--labels age=Age") or {}, list[object]()
    if data and table_one:
        refuse_to_overwrite(data, output, "the data")
        words = {token.value for token in tokenize(table_one)}
        own = {x: label for x, label in names.items() if x.partition("[")[0] in words}
        source, medians = reading.open(data), median == ["."] or median or False
        items.append(om.table_one(table_one, source, median=medians, labels=own))
        warn_of_notes(source)
    loaded = {
        name if path else f"Model {at}": om.load(path or name)
        for at, (name, path) in enumerate(map(name_and_value, models), 1)
    }
    if len(loaded) < len(models):
        raise om.OddsmithError("Two models have the same name. Give each its own, as NAME=FILE.")
    shares = [labels_for(each._record.design, names) for each in loaded.values()]
    if loaded:
        shown = {x: label for share in shares for x, label in share.items()}
        items.append(om.side_by_side(loaded, terms, labels=shown))
    if forest:
        items.append([*loaded.values()][-1].plot.forest(terms=terms, labels=shares[-1]))
    used = {x for share in shares for x in share} | (own.keys() if data else set())
    for name in names.keys() - used:
        raise om.OddsmithError(
            f"--labels names {name!r}, which is in no table. Check its spelling."
        )
    om.document(output, items, title=title)
