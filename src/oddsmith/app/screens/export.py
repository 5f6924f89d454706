"""Export: the report, each table and figure, the model, the script, and the whole analysis."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from oddsmith.app.files import ANALYSIS_SUFFIX, save_analysis
from oddsmith.app.screens import predict, results
from oddsmith.app.screens.actions import action
from oddsmith.app.script import script_text
from oddsmith.app.workspace import Workspace
from oddsmith.core.table import TableData
from oddsmith.present.report import report_writer_for
from oddsmith.present.report.document import Picture
from oddsmith.present.tables import save_table

DIALECTS = {
    "postgresql": "PostgreSQL",
    "sqlite": "SQLite",
    "duckdb": "DuckDB",
    "spark": "Spark",
    "ansi": "Standard SQL",
}


def view(workspace: Workspace) -> dict[str, Any]:
    if not workspace.choices.models:
        return {"result": None}
    result = workspace.result()
    ansi = result.model.supports("to_sql('ansi')")
    dialects = {name: words for name, words in DIALECTS.items() if ansi or name != "ansi"}
    if workspace.choices.dialect not in dialects:
        workspace.choices.dialect = "postgresql"
    return {
        "result": result,
        "dialects": dialects,
        "script": partial(_script, workspace),
        "items": partial(_items, workspace),
    }


def _items(workspace: Workspace) -> list[tuple[str, int, TableData | Picture]]:
    """The report's tables and figures, then those that the user has asked for, by tab and place."""
    tabs = [tab for tab in results.tabs(workspace) if tab not in results.OWN_TABS]
    return [
        (tab, at, part)
        for tab in (*tabs, *workspace.result().extras())
        for at, part in enumerate(results.parts(workspace, tab))
        if isinstance(part, TableData | Picture)
    ]


def _script(workspace: Workspace) -> str:
    assert workspace.file is not None
    return script_text(workspace.file.name, results.all_results(workspace))


def download(workspace: Workspace, what: str, *which: Any) -> tuple[str, Callable[[Path], object]]:
    """A file's name, and a function that writes it."""
    file = workspace.file
    assert file is not None
    match what:
        case "analysis":
            return f"{file.stem}{ANALYSIS_SUFFIX}", partial(save_analysis, workspace)
        case "data":
            return file.name, partial(shutil.copyfile, file)
        case "script":
            return "analysis.py", lambda path: path.write_text(_script(workspace), "utf-8")
        case "scored":
            scored = predict.scored(workspace)["path"]
            return scored.name, partial(shutil.copyfile, scored)
    result = workspace.result()
    model, stem = result.model, result.file_stem
    match what:
        case "model":
            return f"{stem}.json", model.save
        case "sql":
            sql = model.to_sql(workspace.choices.dialect, points=bool(which))
            return f"{stem}{'_points' * bool(which)}.sql", lambda path: path.write_text(
                sql, "utf-8"
            )
        case "report":
            report = result.report(list(result.extras().values()))
            return f"{stem}.{which[0]}", lambda path: report_writer_for(path)(report, path)
    tab, at, suffix = which
    part = results.parts(workspace, tab)[at]
    name = f"{stem}_{tab.lower().replace(' ', '_')}_{at + 1}.{suffix}"
    if isinstance(part, Picture):
        return name, lambda path: path.write_bytes(part.image(suffix)[0])
    assert isinstance(part, TableData)
    return name, partial(save_table, part)


@action
def set_dialect(workspace: Workspace, _: None, dialect: str) -> None:
    workspace.choices.dialect = dialect
