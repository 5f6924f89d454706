import io
import sys

import pytest

import oddsmith as om
from oddsmith.core.progress import track
from oddsmith.present import progress_bar
from oddsmith.present.progress_bar import showing_progress


class Screen(io.StringIO):
    """Standard error as a terminal, with a clock that moves only when told."""

    now = 0.0
    terminal = True

    def isatty(self):
        return self.terminal

    def work(self, steps, seconds, description="Reading", total=None):
        with showing_progress():
            for _ in track(range(steps), description, total):
                self.now += seconds

    def visible(self):
        line = ""
        for drawing in self.getvalue().split("\r"):
            line = drawing + line[len(drawing) :]
        return line.strip()


@pytest.fixture
def watch(monkeypatch):
    def start(screen=None):
        screen = screen or Screen()
        monkeypatch.setattr(sys, "stderr", screen)
        monkeypatch.setattr(progress_bar, "monotonic", lambda: screen.now)
        return screen

    monkeypatch.setenv("COLUMNS", "80")
    return start


def test_short_work_shows_nothing(watch):
    screen = watch()
    screen.work(9, 0.1)
    assert screen.getvalue() == ""


def test_long_work_shows_a_bar_and_wipes_it(watch):
    screen = watch()
    screen.work(4, 0.5, total=4)
    assert screen.getvalue().startswith(f"\rReading {'━' * 12:24} 50% 0:00:01\r")
    assert screen.visible() == ""


def test_nothing_is_written_to_a_file_or_pipe(watch):
    screen = watch()
    screen.terminal = False
    screen.work(4, 1)
    assert screen.getvalue() == ""


def test_a_notebook_is_shown_the_bar(watch):
    stream = type("OutStream", (Screen,), {"__module__": "ipykernel.iostream", "terminal": False})
    screen = watch(stream())
    screen.work(4, 1)
    assert "Reading 3 done" in screen.getvalue()


def test_the_passes_of_one_call_count_as_one_piece_of_work(watch):
    screen = watch()
    with showing_progress():
        for _ in range(3):
            screen.work(2, 0.2)
    assert "Reading" in screen.getvalue()
    screen.now += 5
    screen.work(2, 0.2, "Later")
    assert "Later" not in screen.getvalue()


def test_only_the_outermost_track_shows(watch):
    screen = watch()
    with showing_progress():
        for _ in track(range(2), "Folds", 2):
            screen.work(3, 1)
            assert screen.visible().startswith("Folds")
    assert "Reading" not in screen.getvalue()


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
@pytest.mark.parametrize("held", [False, True])
def test_an_error_wipes_the_bar_and_frees_it(watch, error, held):
    screen = watch()

    def step():
        screen.now += 2
        if screen.visible():
            raise error

    def fail():
        with showing_progress():
            for _ in track(range(5), "First"):
                step()

    def fail_holding_the_track():
        with showing_progress():
            steps = track(range(5), "First")
            for _ in steps:
                step()

    with pytest.raises(error) as caught:
        fail_holding_the_track() if held else fail()
    assert caught.traceback
    assert screen.visible() == ""
    screen.work(2, 1, "Second")
    assert "Second" in screen.getvalue()


def test_the_caller_can_turn_the_bar_off(watch):
    screen = watch()
    with om.progress(False):
        screen.work(4, 1)
    assert screen.getvalue() == ""


def test_the_line_fits_a_narrow_terminal(watch, monkeypatch):
    screen = watch()
    monkeypatch.setenv("COLUMNS", "30")
    screen.work(4, 1, "Following the penalty's path", 4)
    assert 0 < max(map(len, screen.getvalue().split("\r"))) < 30
