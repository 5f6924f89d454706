"""The addresses. A page is a shell; each control posts an action and gets its screen back."""

import logging
import os
import re
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import (
    FileResponse,
    HTMLResponse,
    JSONResponse,
    RedirectResponse,
    Response,
)
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

import oddsmith as om
from oddsmith.app.choices import Reading
from oddsmith.app.examples import EXAMPLES
from oddsmith.app.files import MAX_UPLOAD, TOO_LARGE, open_file, private_path
from oddsmith.app.rendering import render
from oddsmith.app.screens import data, explore, export, model, predict, results
from oddsmith.app.screens.actions import ACTIONS
from oddsmith.app.workspace import Problem, Workspace

SCREENS: dict[str, Callable[[Workspace], dict[str, Any]]] = {
    "data": data.view,
    "explore": explore.view,
    "model": model.view,
    "results": results.view,
    "predict": predict.view,
    "export": export.view,
}


class Site:
    def __init__(self, folder: Path, start: Workspace | None) -> None:
        self._folder, self._start = folder, start or Workspace()
        self._workspaces: dict[str, Workspace] = {}

    def application(self, token: str) -> Starlette:
        routes = [
            Route("/", self._new_tab),
            Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
            Route("/{tab}/progress", self._progress),
            Route("/{tab}/cancel", self._cancel, methods=["POST"]),
            Route("/{tab}/{screen}", self._page),
            Route("/{tab}/{screen}/copy", self._copy, methods=["POST"]),
            Route("/{tab}/{screen}/act", self._act, methods=["POST"]),
            Route("/{tab}/{screen}/example", self._example, methods=["POST"]),
            Route("/{tab}/{screen}/upload", self._upload, methods=["POST"]),
            Route("/{tab}/{screen}/download", self._download, methods=["POST"]),
        ]
        return Starlette(routes=[Mount(f"/{token}", routes=routes)])

    def cancel_all(self) -> None:
        for workspace in self._workspaces.values():
            workspace.cancel.set()

    def _added(self, workspace: Workspace) -> str:
        tab = secrets.token_hex(4)
        self._workspaces[tab] = workspace
        return tab

    def _located(self, request: Request) -> tuple[Workspace, str]:
        tab, screen = request.path_params["tab"], request.path_params.get("screen", "data")
        if tab not in self._workspaces or screen not in SCREENS:
            raise HTTPException(404, "There is no such page. Open the address that was printed.")
        return self._workspaces[tab], screen

    async def _new_tab(self, _: Request) -> Response:
        return RedirectResponse(f"{self._added(self._start.copy())}/data")

    async def _page(self, request: Request) -> Response:
        workspace, screen = self._located(request)
        name = workspace.file.name if workspace.file else None
        limit = {"bytes": MAX_UPLOAD, "message": TOO_LARGE}
        return HTMLResponse(render("page", screen=screen, screens=SCREENS, name=name, limit=limit))

    async def _progress(self, request: Request) -> Response:
        return JSONResponse(self._located(request)[0].progress)

    async def _cancel(self, request: Request) -> Response:
        self._located(request)[0].cancel.set()
        return Response()

    async def _copy(self, request: Request) -> Response:
        workspace, screen = self._located(request)
        return self._moved(workspace.copy(), screen)

    def _moved(self, workspace: Workspace, screen: str) -> Response:
        """Other data get a workspace of their own, so that Back returns to the earlier work."""
        return JSONResponse({"go": f"../{self._added(workspace)}/{screen}"})

    async def _act(self, request: Request) -> Response:
        sent = await request.json()

        def act(workspace: Workspace) -> Response | None:
            screen = ACTIONS[sent["action"]](workspace, sent.get("key"), sent.get("value"))
            return JSONResponse({"go": screen}) if screen else None

        return await self._answer(request, act if "action" in sent else None)

    async def _example(self, request: Request) -> Response:
        example = EXAMPLES[(await request.json())["key"]]
        return await self._answer(
            request, lambda _: self._moved(example.open(self._folder), example.screen)
        )

    async def _upload(self, request: Request) -> Response:
        _, screen = self._located(request)
        # The server reads no more than the declared length, so this bounds what is written.
        if int(request.headers.get("content-length", MAX_UPLOAD + 1)) > MAX_UPLOAD:
            raise HTTPException(413, TOO_LARGE)
        path = private_path(self._folder, request.query_params.get("name", ""))
        with path.open("wb") as stream:
            async for chunk in request.stream():
                stream.write(chunk)

        def use(workspace: Workspace) -> Response | None:
            if screen == "predict":
                workspace.to_score, workspace.score_reading = path, Reading()
                return None
            return self._moved(open_file(path, self._folder, MAX_UPLOAD), "data")

        return await self._answer(request, use)

    async def _download(self, request: Request) -> Response:
        key = (await request.json())["key"]

        def download(workspace: Workspace) -> Response:
            name, write = export.download(workspace, *key)
            path = private_path(self._folder, name)
            write(path)
            removal = BackgroundTask(shutil.rmtree, path.parent)
            return FileResponse(path, filename=path.name, background=removal)

        return await self._answer(request, download)

    async def _answer(
        self, request: Request, act: Callable[[Workspace], Response | None] | None
    ) -> Response:
        """Do the work in a thread. Unless it has an answer of its own, send the screen."""
        workspace, screen = self._located(request)

        def work() -> Response:
            with workspace.working():
                if act:
                    workspace.problem = None
                    try:
                        if answer := act(workspace):
                            return answer
                    except Exception as error:
                        place = request.query_params.get("place", "")
                        workspace.problem = Problem(place, self._message(error, workspace))
                        workspace.cancel.clear()
                return JSONResponse({"html": self._screen(workspace, screen)})

        return await run_in_threadpool(work)

    def _screen(self, workspace: Workspace, screen: str) -> str:
        def attempt(make: Callable[[], object]) -> dict[str, object]:
            """For a part of a screen that may fail while the rest is still of use."""
            try:
                return {"value": make(), "error": None}
            except Exception as error:
                return {"value": None, "error": self._message(error, workspace)}

        shared = {"workspace": workspace, "choices": workspace.choices, "attempt": attempt}
        try:
            if screen != "data" and workspace.file is None:
                return render("empty", needs="data", error=None, **shared)
            if screen in ("results", "predict") and not workspace.choices.models:
                return render("empty", needs="model", error=None, **shared)
            return render(screen, **shared, **SCREENS[screen](workspace))
        except Exception as error:
            return render("empty", needs=None, error=self._message(error, workspace), **shared)

    def _message(self, error: Exception, workspace: Workspace) -> str:
        if isinstance(error, om.Cancelled):
            return "Cancelled. Nothing was lost."
        if not isinstance(error, om.OddsmithError):
            logging.getLogger("oddsmith").error("The app could not finish a step.", exc_info=error)
            return (
                "Oddsmith could not finish this step, and your work is kept. "
                "The details are in the window from which you started the app."
            )
        return re.sub(rf"{re.escape(f'{self._folder}{os.sep}')}\w+[\\/]", "", str(error))
