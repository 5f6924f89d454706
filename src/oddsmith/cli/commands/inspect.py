"""`oddsmith inspect`."""

from json import dumps

import oddsmith as om
from oddsmith.cli.options import DataPath, FileOptions, warn_of_notes


def command(
    data: DataPath,
    /,
    *,
    json: bool = False,
    gaps: bool = False,
    reading: FileOptions = FileOptions(),
) -> None:
    """Show the columns, their kinds, levels and missing values, and the first rows.

    Args:
        json: Print one JSON object in place of the text.
        gaps: Show the counts and patterns of missing values instead.
    """
    from oddsmith.api.inspect_data import columns_and_first_rows

    if gaps:
        found = om.missing_values(source := reading.open(data))
        warn_of_notes(source)
        both = {"columns": found.to_dict(), "patterns": found.patterns.to_dict()}
        print(dumps(both) if json else found)
        return
    columns, first = columns_and_first_rows(reading.open(data))
    whole = {"columns": columns.to_dict(), "first_rows": first.to_dict(), "notes": columns.notes}
    print(dumps(whole) if json else f"{columns}\n\n{first}")
