import errno
import io
import tempfile

import pytest

from oddsmith.batch import Kind
from oddsmith.errors import OddsmithError
from oddsmith.sources import sequential
from oddsmith.sources.opening import source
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
        path.unlink()
        for _ in range(2):
            assert [value for part in parts for value in part] == list(range(20_000))
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_a_clear_error(path, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    file = Full()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: file)
    with pytest.raises(OddsmithError, match=r"No space left.*TMPDIR"), numbers(path).cached():
        pass
    assert file.closed


def test_a_changed_file_is_an_error_unless_it_was_kept(path):
    data = source(path)
    kept = data.keep(["x"])
    path.write_text("x,y\n1,a\n")
    assert column(kept, "x") == list(range(20_000))
    with pytest.raises(OddsmithError, match="has changed"):
        column(data, "x")
