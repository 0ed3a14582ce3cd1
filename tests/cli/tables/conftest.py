import pytest

pytest.importorskip("polars")

from gpukmeans.cli.tables import features
from gpukmeans.cli.tables.columns import Columns
from gpukmeans.cli.tables.reading import read_table
from gpukmeans.cli.tables.table import Hints


@pytest.fixture
def read(tmp_path):
    """Return a function from a file's contents to its `Table`."""

    def read(contents, **hints):
        path = tmp_path / "input"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_table([str(path)], Hints(**hints))

    return read


@pytest.fixture
def find(read):
    """Return a function from a file's contents to its `Features`."""

    def find(contents, columns=(), **hints):
        table = read(contents, **hints)
        chosen = features.find_columns(table, columns, "--columns")
        return features.choose_features(Columns(table, Hints(**hints)), chosen, {})

    return find
