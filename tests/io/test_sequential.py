import errno
import io
import tempfile
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from pyarrow.parquet import write_table

from oddsmith.core import sequential
from oddsmith.core.batch import Kind
from oddsmith.core.errors import OddsmithError
from oddsmith.io import tabular
from oddsmith.io.formats import parquet
from oddsmith.io.open_source import source
from reading import column


@pytest.fixture
def path(saved, small_pieces, monkeypatch):
    monkeypatch.setattr(sequential, "MEMORY_BYTES", 30_000)
    return saved("x,y\n" + "".join(f"{row},a\n" for row in range(20_000)))


def numbers(path):
    return source(path).batches({"x": Kind.NUMBER}).map(lambda batch: batch.columns["x"].values)


def test_a_cached_file_is_parsed_once_and_leaves_nothing(path, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with numbers(path).cached() as parts:
        for _ in range(3):
            assert [value for part in parts for value in part] == list(range(20_000))
            path.unlink(missing_ok=True)
    assert not list(tmp_path.iterdir())


def test_a_pass_that_was_left_unfinished_keeps_nothing():
    orders = iter([range(50), range(49, -1, -1)])
    stream = sequential.SequentialStream(
        lambda: (partial(int, at) for at in next(orders)), "", None
    )
    with stream.cached() as parts:
        assert next(iter(parts)) == 0
        assert list(parts) == list(parts) == list(range(49, -1, -1))


@pytest.mark.parametrize(("digits", "copied"), [(15, False), (0, True)])
def test_parquet_is_copied_unless_it_is_as_plain_as_its_copy(tmp_path, monkeypatch, digits, copied):
    values = np.random.default_rng(0).normal(size=20_000).round(digits)
    write_table(pa.table({"x": values}), tmp_path / "x.parquet")
    monkeypatch.setattr(sequential, "MEMORY_BYTES", 30_000)
    monkeypatch.setattr(parquet, "WHOLE_CELLS", 0)
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 2_000)
    made, scratch = [], sequential.ScratchFile
    monkeypatch.setattr(sequential, "ScratchFile", lambda: made.append(1) or scratch())
    with numbers(tmp_path / "x.parquet").cached() as parts:
        for _ in range(3):
            assert np.array_equal(np.concatenate(list(parts)), values)
    assert bool(made) == copied


def test_a_full_disk_is_a_clear_error(path, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    file = Full()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: file)
    with (
        pytest.raises(OddsmithError, match=r"No space left.*TMPDIR"),
        numbers(path).cached() as parts,
    ):
        parts.fold(len)
    assert file.closed


def test_a_changed_file_is_an_error_unless_it_was_kept(path):
    data = source(path)
    kept = data.retain(["x"])
    path.write_text("x,y\n1,a\n")
    assert column(kept, "x") == list(range(20_000))
    with pytest.raises(OddsmithError, match="has changed"):
        column(data, "x")
