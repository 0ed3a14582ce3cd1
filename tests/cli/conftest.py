import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from gpukmeans.cli import main

pytest.importorskip("polars")


@dataclass
class Done:
    status: int
    out: str
    err: str


class Command:
    """Runs the command in this process, in an empty folder."""

    def __init__(self, capture):
        self._capture = capture

    def run(self, line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return Done(status, *self._capture.readouterr())

    def text(self, line):
        done = self.run(line)
        assert (done.status, done.err) == (0, "")
        return done.out

    def json(self, line):
        return json.loads(self.text(line + " --json"))

    def error(self, line):
        """Return the message, having checked that it is one line and that no file changed."""
        before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        done = self.run(line)
        assert done.status in (1, 2)
        assert (done.out, done.err.count("\n")) == ("", 1)
        assert done.err.startswith("gpukmeans: error: ")
        assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        return done.err


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def customers(command):
    """Write customers.csv, whose rows are in groups of 6, 8 and 10, and return its features."""
    usual = np.repeat([[45, 2400, 3], [66, 870, 7], [24, 320, 12]], [6, 8, 10], axis=0)
    X = (usual * np.random.default_rng(0).normal(1, 0.04, usual.shape)).round(2)
    rows = (f"{i:04},Malmö,{a:.2f},{b:.2f},{c:.2f}\n" for i, (a, b, c) in enumerate(X))
    Path("customers.csv").write_text("id,town,age,spend,visits\n" + "".join(rows), "utf-8")
    return X
