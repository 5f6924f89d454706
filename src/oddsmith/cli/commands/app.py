"""`oddsmith app`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from oddsmith.core.errors import OddsmithError


def command(
    data: Path | None = None,
    /,
    *,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 0,
    browser: Annotated[bool, Parameter(negative="--no-browser")] = True,
) -> None:
    """Open the app, to go from a spreadsheet to a report by pointing and clicking.

    Args:
        data: A data file of any size, or a saved analysis, to start with.
        port: The port to listen on. With 0, any free one.
        browser: Whether to open the address in a browser.
    """
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise OddsmithError(
            'The app needs the extra "app". In a clone of Oddsmith, run: pip install ".[app]"\n'
            'Anywhere else, run: pip install "starlette>=1.0" "uvicorn>=0.40"'
        )
    from oddsmith.app.server import serve

    serve(data, port, browser)
