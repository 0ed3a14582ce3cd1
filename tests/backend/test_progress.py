import io

import pytest

import gpukmeans as gk
from tests.support.cases import mixture


class Pipe(io.StringIO):
    pass


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("progress", "stream", "delay", "shown"),
    [
        (True, Pipe, 1000, True),
        (False, Terminal, 0, False),
        ("auto", Pipe, 0, False),
        ("auto", Terminal, 1000, False),
        ("auto", Terminal, 0, True),
    ],
)
def test_when_the_bar_shows(monkeypatch, capsys, progress, stream, delay, shown):
    stderr = stream()
    monkeypatch.setattr("gpukmeans.backend.progress.DELAY_SECONDS", delay)
    with monkeypatch.context() as patch:
        patch.setattr("sys.stderr", stderr)
        result = gk.fit(mixture(300, 3, 8).X, progress=progress, random_state=0)
    assert f"k-means: {result.n_iter}it" in stderr.getvalue() if shown else not stderr.getvalue()
    assert not capsys.readouterr().out


def test_a_program_without_stderr_can_fit(monkeypatch):
    monkeypatch.setattr("sys.stderr", None)
    assert gk.fit([[0.0], [1.0]], 2).inertia == 0
