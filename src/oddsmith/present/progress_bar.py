"""A progress bar on standard error, for work that keeps someone waiting."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import monotonic

from oddsmith.core.progress import use_display

_PATIENCE = 1.0  # Seconds of work before a bar appears.
_REDRAW = 0.1  # Seconds between drawings, and the least that a track lasts before its first.
_PAUSE = 0.25  # Tracks closer together than this are one piece of work, such as a fit's passes.
_BAR = 24


@dataclass
class _Bar:
    description: str
    total: int | None
    began: float  # When the piece of work began, which may be before this track did.
    due: float
    done: int = 0
    drawn: int = 0  # The characters now on the screen.
    ended: float | None = None

    def advance(self) -> None:
        self.done += 1
        self.refresh()

    def refresh(self) -> None:
        now = monotonic()
        if now < self.due or self.ended is not None:
            return
        self.due = now + _REDRAW
        if _is_watched():
            from shutil import get_terminal_size

            # A line that wrapped could not be drawn over.
            self._draw(self._line(now)[: get_terminal_size().columns - 1])

    def close(self) -> None:
        if self.ended is None:
            self.ended = monotonic()
            if self.drawn:
                self.drawn += len("^C")
                self._draw("")

    def _line(self, now: float) -> str:
        minutes, seconds = divmod(int(now - self.began), 60)
        progress = f"{self.done:,} done"
        if self.total:
            share = min(self.done / self.total, 1)
            progress = f"[{'#' * int(share * _BAR):.<{_BAR}}] {int(share * 100):3}%"
        return f"{self.description} {progress}  {minutes}:{seconds:02}"

    def _draw(self, line: str) -> None:
        # Carriage returns alone work in terminals and notebooks alike, and leave nothing to undo.
        padded, self.drawn = line.ljust(self.drawn), len(line)
        with suppress(OSError):  # A lost terminal must not stop the work.
            print(f"\r{padded}", end="\r", file=sys.stderr, flush=True)


_latest: _Bar | None = None  # There is one standard error, so one bar at a time.


@contextmanager
def display(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Show the outermost track, once the work has lasted a second, and wipe it at the end."""
    global _latest
    now = began = monotonic()
    if _latest is not None:
        if _latest.ended is None:
            yield _latest.refresh  # Inner steps keep the outer bar's clock running.
            return
        if now - _latest.ended < _PAUSE:
            began = _latest.began
    bar = _latest = _Bar(description, total, began, max(began + _PATIENCE, now + _REDRAW))
    try:
        yield bar.advance
    finally:
        bar.close()


@contextmanager
def showing_progress() -> Iterator[None]:
    """`shown_by(display)`, which also wipes a bar whose track was left unfinished.

    A traceback keeps alive any track that a variable holds, so such a track cannot end its own bar.
    """
    before = _latest
    try:
        with use_display(display):
            yield
    finally:
        if _latest is not None and _latest is not before:
            _latest.close()


def _is_watched() -> bool:
    stream = sys.stderr
    if stream is None or stream.closed:
        return False
    return stream.isatty() or type(stream).__module__.startswith("ipykernel")
