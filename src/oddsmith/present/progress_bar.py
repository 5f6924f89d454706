"""The progress of one public call: a bar on standard error, or the caller's own function."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from time import monotonic

from oddsmith.core.progress import Reporter, chosen_reporter, current_display, use_display

_DELAY_SECONDS = 1.0  # A quicker call shows no bar.
_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 24


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the work inside the block as the caller chose, unless an outer call shows it already."""
    show = chosen_reporter.get()
    if show is False or current_display.get() is not None:
        yield
        return
    bar = _Bar()
    try:
        with use_display(_OutermostStage(bar.draw if show is True else show, bar.wipe)):
            yield
    finally:
        bar.wipe()  # A traceback can keep a stage alive, so that it never ends.


class _OutermostStage:
    """Reports the folds of a validation, say, and not the passes over the rows within each."""

    def __init__(self, report: Reporter, on_end: Callable[[], None]) -> None:
        self._report, self._on_end = report, on_end
        self._stage: tuple[str, int, int | None] | None = None

    @contextmanager
    def __call__(self, description: str, total: int | None) -> Iterator[Callable[[], None]]:
        if self._stage is not None:
            yield lambda: self._advance(0)  # Keeps the outer stage's clock running.
            return
        self._stage = description, 0, total
        try:
            self._advance(0)
            yield lambda: self._advance(1)
        finally:
            self._stage = None
            self._on_end()

    def _advance(self, steps: int) -> None:
        if self._stage is not None:
            description, done, total = self._stage
            self._stage = description, done + steps, total
            self._report(*self._stage)


class _Bar:
    """One line, redrawn after a carriage return: Rich's live display needs widgets in Jupyter."""

    def __init__(self) -> None:
        self._started = monotonic()
        self._due, self._width = self._started + _DELAY_SECONDS, 0

    def draw(self, description: str, done: int, total: int | None) -> None:
        now = monotonic()
        if now >= self._due and _is_watched():
            self._due = now + _REDRAW_SECONDS
            self._write(_rendered(description, done, total, now - self._started))

    def wipe(self) -> None:
        if self._width:
            self._width += len("^C")
            self._write("")

    def _write(self, line: str) -> None:
        padded, self._width = line.ljust(self._width), len(line)
        with suppress(OSError):  # A lost terminal must not stop the work.
            print(f"\r{padded}", end="\r", file=sys.stderr, flush=True)


def _rendered(description: str, done: int, total: int | None, seconds: float) -> str:
    from rich.console import Console
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    line = Table.grid(padding=(0, 1))
    bar = [ProgressBar(total, done, _BAR_WIDTH)] if total else []
    count = f"{min(done / total, 1):.0%}" if total else f"{done:,} done"
    line.add_row(description, *bar, count, str(timedelta(seconds=int(seconds))))
    console = Console(stderr=True, force_jupyter=False, color_system=None, markup=False)
    # A line that wrapped could not be drawn over.
    first = console.render_lines(line, console.options.update_width(console.width - 3))[0]
    return "".join(segment.text for segment in first).rstrip()


def _is_watched() -> bool:
    stream = sys.stderr
    if stream is None or stream.closed:
        return False
    return stream.isatty() or type(stream).__module__.startswith("ipykernel")
