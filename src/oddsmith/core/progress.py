"""Long work reports how far it is, and stops if asked. The caller chooses the display."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

from oddsmith.core.errors import OddsmithError

T = TypeVar("T")

# Given a stage's description, the steps done, and the number of steps if it is known.
Reporter = Callable[[str, int, int | None], object]
# Given a stage's description and number of steps; yields what to call after each step.
Display = Callable[[str, int | None], AbstractContextManager[Callable[[], None]]]

chosen_reporter: ContextVar[Reporter | bool] = ContextVar("reporter", default=True)
current_display: ContextVar[Display | None] = ContextVar("display", default=None)
_cancel: ContextVar[Event | None] = ContextVar("cancel", default=None)


class Cancelled(Exception):
    """The call was stopped by the `cancel` event of `progress`."""


@contextmanager
def progress(show: Reporter | bool = True, *, cancel: Event | None = None) -> Iterator[None]:
    """Choose how the calls in a `with` block show their progress, and let them be cancelled.

    It applies to the thread that enters the block, so enter it in the thread that does the work.

    Args:
        show: True for a bar in a terminal or a notebook, False for none, or a function that is
            called as `show(stage, done, total)`. `total` is None where it is not known.
        cancel: A `threading.Event`. Once it is set, work raises `om.Cancelled` at its next step.

    >>> steps = []
    >>> with om.progress(lambda *step: steps.append(step)):
    ...     table = iris_model.validate(folds=5)
    >>> steps[-1]
    ('Cross-validating', 5, 5)
    """
    if not isinstance(show, bool) and not callable(show):
        raise OddsmithError(f"show is True, False or a function, not {show!r}.")
    if cancel is not None and not hasattr(cancel, "is_set"):
        raise OddsmithError(f"cancel is a threading.Event, not {cancel!r}.")
    with _setting(chosen_reporter, show), _setting(_cancel, cancel or _cancel.get()):
        yield


def use_display(display: Display | None) -> AbstractContextManager[None]:
    """Send the progress of the work inside the block to `display`."""
    return _setting(current_display, display)


def check_cancelled() -> None:
    if (cancel := _cancel.get()) is not None and cancel.is_set():
        raise Cancelled("The call was cancelled.")


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Pass `steps` through, reporting each."""
    display = current_display.get()
    with display(description, total) if display else nullcontext(lambda: None) as advance:
        check_cancelled()
        for step in steps:
            yield step
            advance()
            check_cancelled()


@contextmanager
def _setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
