"""A write that fails says why, once, and leaves what was there."""

import errno
import os
import subprocess
import sys

import pytest

import oddsmith as om

FORMULA = "(species == 'virginica') ~ petal_length"
IRIS = os.path.join(os.path.dirname(__file__), "..", "..", "examples", "iris.csv")


@pytest.mark.parametrize("name", ["model.json", "report.docx", "scored.csv", "scored.parquet"])
def test_no_room_is_one_message_and_status_2(tmp_path, name):
    resource = pytest.importorskip("resource")
    om.fit(FORMULA, IRIS).save(model := tmp_path / "saved.json")
    (target := tmp_path / name).write_text("before")
    command = {
        "model": ["fit", IRIS, FORMULA, "--save"],
        "report": ["fit", IRIS, FORMULA, "--report"],
        "scored": ["predict", model, IRIS, "-o"],
    }[target.stem]
    done = subprocess.run(
        [sys.executable, "-B", "-m", "oddsmith", *command, target],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    (message,) = done.stderr.splitlines()
    assert (done.returncode, "Free some space" in message) == (2, True)
    assert target.read_text() == "before"
    assert sorted(tmp_path.iterdir()) == sorted([model, target])


def test_a_target_that_windows_has_locked(tmp_path, monkeypatch):
    def locked(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    (target := tmp_path / "table.xlsx").write_text("before")
    monkeypatch.setattr(os, "replace", locked)  # No other system locks an open file.
    with pytest.raises(om.OddsmithError, match="close the file"):
        om.fit(FORMULA, IRIS).odds_ratios().save(target)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["before"]
