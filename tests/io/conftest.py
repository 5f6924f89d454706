import pytest

from oddsmith.io import tabular
from oddsmith.io.formats import decoding, labelled, parquet


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def small_pieces(monkeypatch):
    """Make a few thousand rows behave as millions do."""
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 8192)
    monkeypatch.setattr(tabular, "_BATCH_ROWS", 1024)
    monkeypatch.setattr(parquet, "WHOLE_CELLS", 100)
    monkeypatch.setattr(labelled, "PIECE_CELLS", 1500)
