from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

import oddsmith as om
from contract.kinds import DATA, model_of


def test_a_function_is_told_of_the_outermost_stage_only():
    model, steps = model_of("found"), []
    with om.progress(lambda *step: steps.append(step)):
        model.validate(folds=3)
    folds = [step for step in steps if step[0] == "Cross-validating"]
    assert sorted(set(folds)) == [("Cross-validating", done, 3) for done in range(4)]
    assert steps[steps.index(folds[0]) :] == folds


def test_a_worker_thread_is_cancelled_from_another_which_works_on():
    model, started, cancel = model_of("ml"), Event(), Event()

    def show(stage, done, total):
        started.set()
        cancel.wait(10)

    def work():
        with om.progress(show, cancel=cancel):
            return model.validate(bootstrap=50)

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(work)
        assert started.wait(10)
        cancel.set()
        with pytest.raises(om.Cancelled):
            job.result()
        assert len(model.validate(folds=2)) == len(pool.submit(model.validate, folds=2).result())


def test_a_cancelled_call_leaves_no_file(tmp_path):
    model, cancel = model_of("ml"), Event()
    with om.progress(lambda *_: cancel.set(), cancel=cancel), pytest.raises(om.Cancelled):
        model.write_predictions(DATA, tmp_path / "scored.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [{"show": "bar"}, {"cancel": True}])
def test_wrong_arguments_are_refused(options):
    with pytest.raises(om.OddsmithError, match=next(iter(options))), om.progress(**options):
        pass
