"""Check that the extra named as the argument works, and that each missing one names itself.

This writes its files to the current folder.
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import gpukmeans as gk

WITH_CLI = {"hdf5", "parquet", "plot", "sklearn"}
BRINGS = {"cli": WITH_CLI, "all": {"cli", "dask", *WITH_CLI}}
INSTALLED = {name for extra in sys.argv[1:] for name in (extra, *BRINGS.get(extra, ()))}
X = np.array([[0.0, 1.5], [1.0, 0.5], [10.0, 7.5], [11.0, 8.5]])


def command(line: str) -> None:
    """Run the installed command, and raise its complaint as Python would."""
    program = Path(sys.executable).with_name("gpukmeans")
    done = subprocess.run([program, *line.split()], capture_output=True, text=True)
    if done.returncode:
        assert "Traceback" not in done.stderr, done.stderr
        raise ImportError(done.stderr)


def _estimator() -> None:
    assert gk.KMeans(2, random_state=0).fit(X).inertia_ == 2


def _parquet() -> None:
    Path("rows.parquet").write_bytes(b"PAR1")
    if "parquet" in INSTALLED:
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table({"a": X[:, 0], "b": X[:, 1]}), "rows.parquet")
    assert gk.fit(gk.open_dataset("rows.parquet"), 2, random_state=0).inertia == 2


def _hdf5() -> None:
    Path("rows.h5").touch()
    if "hdf5" in INSTALLED:
        import h5py

        with h5py.File("rows.h5", "w") as file:
            file["rows"] = X
    assert gk.fit(gk.open_dataset("rows.h5"), 2, random_state=0).inertia == 2


def _plot() -> None:
    gk.plot.clusters(gk.fit(X, 2, random_state=0), X).figure.savefig("plot.png")


def _image() -> None:
    Path("image.ppm").write_bytes(b"P6 4 4 255\n" + bytes(range(48)))
    command("quantize image.ppm -k 2 --out image.png")


def _tables() -> None:
    # Two marks might be the delimiter, and the encoding is not UTF-8.
    lines = ["größe;höhe, cm", *(f"{a};{b}".replace(".", ",") for a, b in X)]
    Path("table.csv").write_text("\n".join(lines), "cp1252")
    command("fit table.csv -k 2 --out table.xlsx --plot table.png --model model.npz")
    command("predict model.npz table.xlsx --out table.parquet")


def _dask() -> None:
    import dask.array
    from distributed import Client

    with Client(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None):
        result = gk.fit(dask.array.from_array(X, (2, 2)), init=X[::2], n_clusters=2)
        assert result.labels.compute().tolist() == [0, 0, 1, 1]


def check(extra: str, use: Callable[[], None]) -> None:
    """Check that `use` works if its extra is installed, and gives the install command if not."""
    if extra in INSTALLED:
        return use()
    complaint = "no error"
    try:
        use()
    except ImportError as error:
        complaint = str(error)
    assert f'pip install "gpukmeans[{extra}]"' in complaint, f"Without {extra}: {complaint}"
    return None


command("info")
check("sklearn", _estimator)
check("parquet", _parquet)
check("hdf5", _hdf5)
check("plot", _plot)
check("plot", _image)
check("cli", _tables)
if "dask" in INSTALLED:  # without Dask, nobody has a Dask array to pass
    _dask()
