"""The fitted ranges that a model file keeps."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oddsmith as om
from answers import quietly
from oddsmith.model.ranges import ColumnRange, rounded_outward

NUMBERS = st.floats(-1e100, 1e100)
FORMULA = "y ~ log(weight) + (smoker == 1) + share + year(seen)"
RANGES = {
    "weight": ColumnRange(40, 180),
    "smoker": ColumnRange(0, 1, zero_one=True),
    "share": ColumnRange(0, 1),
    "seen": ColumnRange(17897, 18992),  # 2019-01-01 and 2021-12-31.
}


def people():
    random = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "y": (random.random(200) < 0.4).astype(float),
            "weight": np.linspace(43.7, 171.3, 200),
            "smoker": random.integers(0, 2, 200),
            "share": random.choice([0, 0.5, 1], 200),
            "seen": pd.date_range("2019-03-04", "2021-08-09", 200).floor("D"),
        }
    )
    data.loc[5, ["y", "weight"]] = np.nan, 999  # A row that the fit drops.
    return data


@settings(derandomize=True, deadline=None)
@given(NUMBERS, NUMBERS)
def test_a_range_holds_its_rows_and_little_more(first, second):
    low, high = sorted((first, second))
    below, above = rounded_outward(low, high)
    assert below <= low and high <= above
    assert max(low - below, above - high) <= 0.26 * (high - low or abs(high)) + 1e-15 * abs(high)
    assert below >= 0 or low < 0


def test_a_saved_model_keeps_rounded_ranges_of_the_rows_used(tmp_path):
    model = quietly(om.fit, FORMULA, people())
    model.save(tmp_path / "m.json")
    loaded = om.load(tmp_path / "m.json")
    loaded.save(tmp_path / "again.json")
    for each in (loaded, om.load(tmp_path / "again.json"), pickle.loads(pickle.dumps(model))):
        assert each._record.ranges == RANGES


@pytest.mark.parametrize("subset", [None, "weight > 0"])
def test_a_large_file_is_not_read_again_for_its_ranges(subset, tmp_path, monkeypatch):
    monkeypatch.setattr("oddsmith.io.formats.parquet.WHOLE_CELLS", 0)
    monkeypatch.setattr("oddsmith.io.frames.streamed.SMALL_BYTES", 0)
    monkeypatch.setattr("oddsmith.io.tabular._BATCH_ROWS", 16)
    # Sorted, so that the first batches hold only a share of 0, and only the later ones tell.
    people().sort_values("share").to_parquet(path := tmp_path / "d.parquet", index=False)
    model = quietly(om.fit, FORMULA, path, subset=subset)
    path.unlink()
    model.save(tmp_path / "m.json")
    assert om.load(tmp_path / "m.json")._record.ranges == RANGES


def test_a_model_whose_file_has_gone_is_still_saved(tmp_path):
    people().to_csv(tmp_path / "d.csv", index=False)
    model = quietly(om.fit, "y ~ weight", tmp_path / "d.csv")
    (tmp_path / "d.csv").unlink()
    model.save(tmp_path / "m.json")
    assert om.load(tmp_path / "m.json").coef == model.coef


@pytest.mark.parametrize(
    "ranges", [{"weight": {"low": 2, "high": 1}}, {"other": {"low": 1, "high": 2}}]
)
def test_a_damaged_range_is_refused(ranges, tmp_path):
    quietly(om.fit, "y ~ weight", people()).save(path := tmp_path / "m.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"ranges": ranges}))
    with pytest.raises(om.OddsmithError, match=r"damaged.*range"):
        om.load(path)
