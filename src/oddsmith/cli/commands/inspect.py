"""`oddsmith inspect`."""

from json import dumps

from oddsmith.cli.options import DataPath, FileOptions


def command(data: DataPath, /, *, json: bool = False, reading: FileOptions = FileOptions()) -> None:
    """Show the columns, their kinds, levels and missing values, and the first rows.

    Args:
        json: Print one JSON object in place of the text.
    """
    from oddsmith.api.inspect_data import columns_and_first_rows

    columns, first = columns_and_first_rows(reading.open(data))
    whole = {"columns": columns.to_dict(), "first_rows": first.to_dict(), "notes": columns.notes}
    print(dumps(whole) if json else f"{columns}\n\n{first}")
