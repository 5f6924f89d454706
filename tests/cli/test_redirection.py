"""The command as a process, with its output sent to a file or a pipe."""

import os
import select
import subprocess
import sys

import pytest

import oddsmith as om
from answers import IRIS_FILE

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and epoll")


def run(*arguments, **options):
    command = [sys.executable, "-m", "oddsmith", *map(str, arguments)]
    return subprocess.run(command, stderr=subprocess.PIPE, **options)


@pytest.fixture(params=["inspect", "predict", "sql", "--help"])
def arguments(request, tmp_path):
    om.from_odds(0.1, {"petal_length": 2}).save(model := tmp_path / "model.json")
    rest = {
        "inspect": [IRIS_FILE],
        "predict": [model, IRIS_FILE],
        "sql": [model, "--dialect", "duckdb"],
    }
    return [request.param, *rest.get(request.param, [])]


@linux
def test_a_full_disk_is_one_message_and_status_2(arguments):
    with open("/dev/full", "wb") as full:
        done = run(*arguments, stdout=full, text=True)
    (message,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert message.startswith("Error: Could not write to standard output: No space left")


def test_a_closed_pipe_is_no_error(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        assert run(*arguments, stdout=pipe).stderr == b""


@linux
def test_einval_is_a_closed_pipe_as_on_windows():
    with select.epoll() as unwritable:  # Linux answers a write to this with EINVAL.
        done = run("inspect", IRIS_FILE, stdout=unwritable.fileno())
    assert (done.returncode, done.stderr) == (0, b"")


def test_redirected_names_survive_a_western_code_page(tmp_path):
    (data := tmp_path / "data.csv").write_text("y,年齢\n0,30\n1,40\n", encoding="utf-8")
    options = {"stdout": subprocess.PIPE, "env": os.environ | {"PYTHONIOENCODING": "cp1252"}}
    assert "年齢" in run("inspect", data, **options).stdout.decode()
    assert "体重" in run("fit", data, "y ~ 体重", **options).stderr.decode()
