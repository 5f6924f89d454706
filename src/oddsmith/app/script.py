"""A Python script that repeats the analysis. Users' text enters it only as string literals."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from textwrap import wrap

from oddsmith.api.report.call import call_text
from oddsmith.app.comparison import comparable, shared_options, side_by_side
from oddsmith.app.result import DRAGGED, Result
from oddsmith.core.errors import OddsmithError
from oddsmith.version import __version__

_DRAGGED_TITLE = "Logistic regression with thresholds chosen from the data (p-values not adjusted)"


def script_text(file_name: str, results: list[Result]) -> str:
    lines = [
        f"# Written by Oddsmith {__version__}. Run it beside the data file.",
        "import oddsmith as om",
        "",
        "models = {}",
    ]
    reading = None
    for result in results:
        if result.kept.reading != reading:
            reading = result.kept.reading
            lines.append(f"data = {_call('om.source', reading.arguments(), repr(file_name))}")
        lines += ["", *_model_lines(result), ""]
    if len(compared := comparable(results)) > 1:
        names = [each.kept.name for each in compared]
        chosen = "models" if compared == results else f"{{x: models[x] for x in {names!r}}}"
        with suppress(OddsmithError):  # Models that cannot be compared must not stop the script.
            side_by_side(compared)
            lines.append(f"print({_call('om.side_by_side', shared_options(compared), chosen)})")
    return "\n".join(lines).rstrip() + "\n"


def _model_lines(result: Result) -> Iterator[str]:
    options = result.options
    if result.dragged:
        yield from (f"# {line}" for line in wrap(f"A threshold below was {DRAGGED}", 70))
    yield f"model = models[{result.kept.name!r}] = {call_text(result.model._record.spec)}"
    yield f"print({_call('model.summary', {'labels': result.labels} if result.labels else {})})"
    if options.keys() - {"labels"}:
        yield f"print({_call('model.odds_ratios', options)})"
    calls = {
        "Table 1": _call("om.table_one", result.table_one_call or {}, "data=data"),
        "Subgroups": _call("model.subgroups", result.subgroup_call or {}),
        "Validation": "model.validate()",
    }
    first = [repr(f"{result.file_stem}.docx")]
    if extras := result.extras():
        yield from ("tables = [", *(f"    {calls[tab]}," for tab in extras), "]")
        yield 'print(*tables, sep="\\n\\n")'
        first.append("tables=tables")
    title = {"title": _DRAGGED_TITLE} if result.dragged else {}
    yield _call("model.report", options | title, *first)


def _call(function: str, options: Mapping[str, object], *first: str) -> str:
    arguments = [*first, *(f"{name}={value!r}" for name, value in options.items())]
    return f"{function}({', '.join(arguments)})"
