"""The command as a process: pipes, encodings, interruptions and start-up."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpukmeans as gk
from gpukmeans.cli.tables import writing
from tests.support.processes import ROOT, run_python


def process(line, stdin, stdout=subprocess.PIPE, **environment):
    return subprocess.run(
        [sys.executable, "-m", "gpukmeans", *line.split()],
        input=stdin,
        stdout=stdout,
        stderr=subprocess.PIPE,
        cwd=ROOT,
        env=os.environ | environment,
        timeout=240,
    )


def test_help_imports_no_library():
    script = """
        import sys
        from gpukmeans.cli import main
        try:
            main(["fit", "--help"])
        except SystemExit:
            print(sorted({"numpy", "polars"} & set(sys.modules)))
    """
    output = run_python(script)
    assert "--columns" in output
    assert output.endswith("[]")


def test_a_piped_table_reaches_an_ascii_terminal():
    done = process("fit -k 2", "größe\n1.5\n2\n9\n".encode(), PYTHONIOENCODING="ascii")
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"gr\xf6\xdfe" in done.stdout


def test_a_piped_array():
    file = io.BytesIO()
    np.save(file, np.array([[1.0], [2], [9]]))
    assert sorted(json.loads(process("fit - -k 2 --json", file.getvalue()).stdout)["sizes"]) == [
        1,
        2,
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports a closed pipe differently")
def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = process("fit -k 1 --out -", b"1.5\n2\n", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_interruption_leaves_the_earlier_output(command, customers, monkeypatch):
    def interrupted(file, *_):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(writing, "_write_text", interrupted)
    Path("o.csv").write_text("earlier")
    done = command.run("fit customers.csv -k 1 --out o.csv")
    assert (done.status, done.err) == (130, "gpukmeans: error: Interrupted.\n")
    assert Path("o.csv").read_text() == "earlier"
    assert sorted(path.name for path in Path().iterdir()) == ["customers.csv", "o.csv"]


@pytest.mark.skipif(sys.flags.dev_mode, reason="shows the traceback on purpose")
def test_an_unforeseen_failure_is_one_line_too(command, customers, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("two\nlines")

    monkeypatch.setattr(gk, "fit", fail)
    assert "RuntimeError: two lines" in command.error("fit customers.csv -k 3")


@pytest.mark.filterwarnings("always::gpukmeans.ConvergenceWarning")
def test_a_warning_is_one_line(command):
    Path("t.csv").write_text("x\n1.5\n1.5\n1.5\n")
    done = command.run("fit t.csv -k 2")
    assert (done.status, done.err.count("\n")) == (0, 1)
    assert done.err.startswith("gpukmeans: warning: ")
    assert "-k 1" in done.err


def test_names_cannot_steer_the_terminal(command):
    Path("t.csv").write_text("\x1b[2Jx\n1.5\n2\n")
    assert "\x1b" not in command.text("fit t.csv -k 1")


def test_errors_name_flags_and_leave_the_users_words_alone(command):
    Path("t.csv").write_text("a,b metric=x at row 0\n1,2\n,3\n4,1e200\n5,6\n")
    error = command.error("fit t.csv -k 2 --scale none")
    assert "The input has 1e+200 at t.csv, line 4, column 'b metric=x at row 0'" in error
    assert "--tol -1.0 must be" in command.error("fit t.csv -k 2 --columns a --tol=-1")
    assert "tol=1.csv: no such file" in command.error("fit tol=1.csv")
