"""Predict: one case in the calculator, or every row of another file."""

from functools import partial
from pathlib import Path
from typing import Any

import oddsmith as om
from oddsmith.app.chain import odds_chain
from oddsmith.app.dataset import Variable
from oddsmith.app.files import private_path
from oddsmith.app.result import Result
from oddsmith.app.screens.actions import action
from oddsmith.app.workspace import Workspace, recording_warnings
from oddsmith.core.batch import Kind, date_label, number_label
from oddsmith.core.table import Format
from oddsmith.io.column_summary import first_rows
from oddsmith.present.formatting import format_value


def view(workspace: Workspace) -> dict[str, Any]:
    result = workspace.result()
    variables = [result.data[name] for name in result.predictors]
    case = {each.name: result.kept.case.get(each.name, _typical(each)) for each in variables}
    return {
        "result": result,
        "variables": variables,
        "case": case,
        "answer": partial(_answer, result, case),
        "scored": partial(scored, workspace),
    }


def _typical(variable: Variable) -> str:
    if variable.is_category and variable.counts:
        return variable.counts.most_common(1)[0][0]
    if variable.kind == Kind.DATE:
        return date_label(round(variable.middle))
    return number_label(variable.middle) if variable.is_number else ""


def _answer(result: Result, case: dict[str, str]) -> dict[str, Any]:
    model, names = result.model, result.context.names
    row = om.source({name: [text or None] for name, text in case.items()})
    answer: dict[str, Any] = dict.fromkeys(("chain", "probability", "interval", "points", "table"))
    with recording_warnings() as warned:
        if model.supports("outcomes"):
            levels = zip(model.outcomes, model.predict(row)[0], strict=True)
            answer["levels"] = [
                (x, share, format_value(share, Format.PERCENT)) for x, share in levels
            ]
            answer["table"] = names.table(model.explain(row).data)
        else:
            if isinstance(model, om.PointsModel):
                answer["points"] = format_value(model.points(row)[0], Format.COUNT)
            if model.supports("explain"):
                answer["chain"] = odds_chain(names.table(model.explain(row).data))
            if model.supports("predict"):
                answer["probability"] = format_value(model.predict(row)[0], Format.PERCENT)
            if model.supports("predict_interval") and not model.supports("conditions"):
                (limits,) = model.predict_interval(row)
                bounds = (format_value(limits[x], Format.PERCENT) for x in ("lower", "upper"))
                answer["interval"] = " to ".join(bounds)
    return {"levels": None, **answer, "outcome": names.outcome, "warnings": _distinct(warned)}


def _distinct(messages: list[str]) -> list[str]:
    return list(dict.fromkeys(messages))


def scored(workspace: Workspace) -> dict[str, Any]:
    """The other file with its predictions: where that is, its first rows, and any warnings."""
    file, reading = workspace.to_score, workspace.score_reading
    assert file is not None

    def score() -> dict[str, Any]:
        path = private_path(file.parent, f"{Path(file.stem).stem}_scored.csv")
        with recording_warnings() as warned:
            workspace.result().model.write_predictions(om.source(file, **reading.arguments()), path)
        top = first_rows(om.source(path, encoding="utf-8", delimiter=","))
        return {"path": path, "first_rows": top, "warnings": _distinct(warned)}

    return workspace.remembered((workspace.key(workspace.kept), str(file), reading), score)


@action
def set_case(workspace: Workspace, column: str, text: str) -> None:
    workspace.kept.case[column] = text
