"""A Python script that repeats the analysis. Users' text enters it only as string literals."""

from collections.abc import Iterator, Mapping
from textwrap import wrap

from oddsmith.api.report.call import call_text
from oddsmith.app.result import DRAGGED, Result
from oddsmith.version import __version__


def script_text(file_name: str, results: list[Result]) -> str:
    lines = [
        f"# Written by Oddsmith {__version__}. Run it in the folder that holds the data file.",
        "import oddsmith as om",
        "",
        "models = {}",
    ]
    reading = None
    for result in results:
        if result.kept.reading != reading:
            reading = result.kept.reading
            options = _arguments(reading.arguments())
            lines.append(f"data = om.source({file_name!r}{', ' * bool(options)}{options})")
        lines += ["", *_model_lines(result), ""]
    if len(compared := comparable(results)) > 1:
        names, labels = [each.kept.name for each in compared], shared_labels(compared)
        chosen = "models" if compared == results else f"{{x: models[x] for x in {names!r}}}"
        lines.append(f"print(om.side_by_side({chosen}{f', labels={labels!r}' * bool(labels)}))")
    return "\n".join(lines).rstrip() + "\n"


def comparable(results: list[Result]) -> list[Result]:
    """The models whose odds ratios can stand side by side."""
    return [each for each in results if not each.model.supports("card")]


def shared_labels(results: list[Result]) -> dict[str, str]:
    return {name: label for each in results for name, label in each.labels.items()}


def _model_lines(result: Result) -> Iterator[str]:
    model, options = result.model, _arguments(result.options)
    if result.dragged:
        yield from (f"# {line}" for line in wrap(f"A threshold below was {DRAGGED}", 86))
    yield f"model = models[{result.kept.name!r}] = {call_text(model._record.spec)}"
    yield f"print(model.summary({_arguments({'labels': result.labels} if result.labels else {})}))"
    if result.options.keys() - {"labels"}:
        yield f"print(model.odds_ratios({options}))"
    if call := result.table_one_call:
        yield f"print(om.table_one(data=data, {_arguments(call)}))"
    if call := result.subgroup_call:
        yield f"print(model.subgroups({_arguments(call)}))"
    if result.kept.validated:
        yield "print(model.validate())"
    name = f"{result.file_stem}.docx"
    yield f"model.report({name!r}{', ' * bool(options)}{options})"


def _arguments(arguments: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in arguments.items())
