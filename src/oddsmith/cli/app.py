"""From the arguments to the command that they name."""

import pkgutil
import re
from importlib import import_module
from itertools import pairwise

from cyclopts import App, CycloptsError, Parameter

from oddsmith.cli import commands
from oddsmith.core.errors import OddsmithError
from oddsmith.version import __version__

_MAY_BE_EMPTY = ("--missing", "--event", "--title", "--order")


def dispatch(arguments: list[str]) -> None:
    # An empty value is most often a shell's variable that was never set.
    for flag, value in [*pairwise(arguments), *(x.split("=", 1) for x in arguments if "=" in x)]:
        if not value and re.fullmatch(r"--?[a-z-]+", flag) and flag not in _MAY_BE_EMPTY:
            raise OddsmithError(f"{flag} has an empty value. Give it one, or leave it out.")
    app = App(
        name="oddsmith",
        help="Logistic regression you can read and trust.",
        version=__version__,
        default_parameter=Parameter(negative=(), allow_leading_hyphen=False),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    names = [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]
    for name in set(arguments[:1]) & set(names) or names:
        module = import_module(f"{commands.__name__}.{name.replace('-', '_')}")
        app.command(module.command, name=name)
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        raise OddsmithError(str(error)) from error
