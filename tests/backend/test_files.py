import subprocess
import sys

from gpukmeans.backend.files import replacing

KILLED = """
import os, sys
from gpukmeans.backend.files import replacing
with replacing(sys.argv[1]) as file:
    file.write(b"half")
    os._exit(1)
"""


def test_the_next_write_removes_the_draft_of_a_killed_one(tmp_path):
    path = tmp_path / "out.csv"
    subprocess.run([sys.executable, "-c", KILLED, path], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    assert not path.exists()
    with replacing(path) as file:
        file.write(b"whole")
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_that_is_under_way_keeps_its_draft(tmp_path):
    path = tmp_path / "out.csv"
    with replacing(path) as slow:
        slow.write(b"slow")
        with replacing(path) as quick:
            quick.write(b"quick")
    assert path.read_bytes() == b"slow"
