"""`oddsmith validate`."""

from inspect import signature
from typing import Any, Literal

import oddsmith as om
from oddsmith.cli.options import Counting, DataPath, FormulaText, Method, Reading
from oddsmith.cli.output import Output

_SEARCHES = {"find": "find_conditions", "score": "risk_score", "scorecard": "scorecard"}


def command(
    data: DataPath,
    formula: FormulaText,
    /,
    *,
    bootstrap: int | None = None,
    folds: int = 10,
    seed: int = 0,
    search: Literal["find", "score", "scorecard"] | None = None,
    max_conditions: int | None = None,
    counting: Counting = Counting(),
    method: Method = Method(),
    output: Output = Output(),
    reading: Reading = Reading(),
) -> None:
    """Fit a model, and estimate how well it will do on new rows.

    Args:
        bootstrap: Correct by this many bootstrap resamples, in place of cross-validation.
        folds: The number of folds for stratified cross-validation.
        seed: The same seed gives the same resamples.
        search: Build the model as that command does, and repeat its search in each resample.
        max_conditions: For --search find or score: the most conditions.
    """
    build = getattr(om, _SEARCHES[search] if search else "fit")
    arguments: dict[str, Any] = counting.arguments()
    if (chosen := method.chosen()) != "auto":
        arguments["method"] = chosen
    if max_conditions is not None:
        arguments["max_conditions"] = max_conditions
    for name in sorted(arguments.keys() - signature(build).parameters.keys()):
        raise om.OddsmithError(
            f"--{name.replace('_', '-')} has no meaning "
            f"{f'with --search {search}' if search else 'without --search'}. Leave it out."
        )
    with output.fitting(data):
        model = build(formula, reading.open(data), **arguments)
        validation = model.validate(bootstrap, folds, seed)
    output.write(model, {"validation": validation})
