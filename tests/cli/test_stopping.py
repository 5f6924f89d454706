import signal
import subprocess
import sys

import pytest

import oddsmith as om
from answers import IRIS_FILE
from oddsmith.cli import main
from oddsmith.model.prediction import Predictor


def test_a_stopped_command_leaves_no_file(tmp_path, monkeypatch, capsys):
    model, data = tmp_path / "model.json", tmp_path / "data.csv"
    om.from_odds(0.1, {"x": 2}).save(model)
    data.write_text("x\n1\n2\n")
    monkeypatch.setattr(Predictor, "probabilities", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert main(["predict", str(model), str(data), "-o", str(tmp_path / "scored.csv")]) == 130
    assert capsys.readouterr().err == "Stopped.\n"
    assert set(tmp_path.iterdir()) == {model, data}


# NumPy's compiled part imports `datetime`, and reports any failure there as an error of its own.
@pytest.mark.parametrize("module", ["cyclopts", "numpy", "datetime", "pyarrow.lib"])
def test_ctrl_c_during_the_imports_leaves_no_traceback(module):
    code = f"""
import runpy, signal, sys
class Interrupting:
    def find_spec(self, name, *_):
        if name == {module!r}:
            signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupting())
runpy.run_module("oddsmith", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", code, "inspect", IRIS_FILE], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr.strip()) == (130, b"", b"Stopped.")


@pytest.mark.parametrize(("data", "status"), [(IRIS_FILE, 0), ("absent.csv", 2)])
def test_a_process_ends_with_its_status_and_all_its_output(data, status, capsys, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = [sys.executable, "-m", "oddsmith", "inspect", data]
    done = subprocess.run(command, capture_output=True, text=True)
    assert main(["inspect", data]) == done.returncode == status
    assert (done.stdout, done.stderr) == tuple(capsys.readouterr())
