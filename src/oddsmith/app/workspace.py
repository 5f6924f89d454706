"""One browser tab's analysis. It lives in the server, so that reloading the page loses nothing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Lock
from typing import Any, TypeVar

from msgspec import json

import oddsmith as om
from oddsmith.app.choices import Choices, KeptModel, Reading
from oddsmith.app.dataset import Dataset
from oddsmith.app.fitting import fit_recipe
from oddsmith.app.result import Result

T = TypeVar("T")

_MAX_REMEMBERED = 200
_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


def record_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    """For `warnings.showwarning`. `catch_warnings` would mix the warnings of two tabs' threads."""
    if not issubclass(category, om.OddsmithWarning):
        print(f"{category.__name__}: {message}", file=sys.stderr)
    elif (recorded := _warnings.get()) is not None:
        recorded.append(str(message))


@contextmanager
def recording_warnings() -> Iterator[list[str]]:
    recorded: list[str] = []
    token = _warnings.set(recorded)
    try:
        yield recorded
    finally:
        _warnings.reset(token)


@dataclass(frozen=True)
class Problem:
    place: str  # The id of the card in which it is shown.
    message: str


class Workspace:
    def __init__(self, file: Path | None = None, choices: Choices | None = None) -> None:
        self.file, self.choices = file, choices or Choices()
        self.to_score: Path | None = None
        self.score_reading = Reading()
        self.problem: Problem | None = None
        self.progress: tuple[str, int, int | None] = ("", 0, None)
        self.cancel = Event()
        self._lock = Lock()
        self._remembered: dict[bytes, Any] = {}

    def copy(self) -> "Workspace":
        other = Workspace(self.file, deepcopy(self.choices))
        other.to_score, other.score_reading = self.to_score, deepcopy(self.score_reading)
        return other

    @contextmanager
    def working(self) -> Iterator[None]:
        """One piece of work at a time, which reports its progress and can be cancelled."""
        with self._lock:
            self.cancel.clear()
            self.progress = ("", 0, None)
            with om.progress(lambda *step: setattr(self, "progress", step), cancel=self.cancel):
                yield

    def remembered(self, key: object, make: Callable[[], T]) -> T:
        """What `make` gives, kept for as long as it is among the latest that were asked for."""
        encoded = json.encode(key)
        value: T = self._remembered.pop(encoded) if encoded in self._remembered else make()
        self._remembered[encoded] = value
        if len(self._remembered) > _MAX_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        return value

    @property
    def data(self) -> Dataset:
        return self._data_by(self.choices.reading)

    def _data_by(self, reading: Reading) -> Dataset:
        if (file := self.file) is None:
            raise om.OddsmithError("Open a data file first.")
        return self.remembered(("data", reading), lambda: Dataset(file, reading))

    @property
    def labels(self) -> dict[str, str]:
        return self.choices.labels

    @property
    def kept(self) -> KeptModel:
        if not self.choices.models:
            raise om.OddsmithError("Fit a model first.")
        return self.choices.models[self.choices.current]

    def result(self, kept: KeptModel | None = None) -> Result:
        kept = kept or self.kept
        data = self._data_by(kept.reading)
        model = self.remembered(
            ("model", kept.reading, kept.recipe), lambda: fit_recipe(kept.recipe, data)
        )
        return self.remembered(self.key(kept), lambda: Result(kept, model, data, self.labels))

    def key(self, kept: KeptModel) -> tuple[object, ...]:
        """All that a model's tables and figures depend on."""
        return "result", id(kept), kept.reading, kept.recipe, kept.crude, self.labels
