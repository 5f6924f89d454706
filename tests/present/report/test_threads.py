"""Reports built at the same time."""

from concurrent.futures import ThreadPoolExecutor

import matplotlib

from drawn import birthwt_model, iris_model


def test_reports_on_threads_equal_those_built_one_by_one(tmp_path):
    models = [iris_model(), birthwt_model(), birthwt_model("low ~ spline(lwt)")]

    def report(number):
        models[number % len(models)].report(path := tmp_path / f"{number}.html")
        return path.read_bytes()

    with matplotlib.rc_context({"axes.facecolor": "pink"}):
        expected = list(map(report, range(3)))
        settings = matplotlib.rcParams.copy()
        with ThreadPoolExecutor(6) as pool:
            found = list(pool.map(report, range(6)))
        assert matplotlib.rcParams.copy() == settings
    assert [a == b for a, b in zip(found, expected * 2, strict=True)] == [True] * 6
