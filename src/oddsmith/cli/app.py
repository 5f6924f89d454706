"""From the arguments to the command that they name."""

import pkgutil
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from oddsmith.cli import commands
from oddsmith.core.errors import OddsmithError
from oddsmith.version import __version__


def dispatch(arguments: list[str]) -> None:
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
