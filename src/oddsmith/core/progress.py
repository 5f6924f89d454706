"""Long work reports how far it is; whoever faces the user decides whether to show that."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

# Given a description and the number of steps, if known; yields what to call after each step.
Display = Callable[[str, int | None], AbstractContextManager[Callable[[], None]]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def use_display(display: Display | None) -> Iterator[None]:
    """Send the progress of the work inside the block to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Pass `steps` through, reporting each."""
    display = _display.get()
    if display is None:
        yield from steps
        return
    with display(description, total) as advance:
        for step in steps:
            yield step
            advance()
