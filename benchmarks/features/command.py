"""The `gpukmeans` command, from starting Python to the labelled file, beside the usual script."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.features import Contest, case
from benchmarks.features.inputs import mixture

K, FEATURES = 8, 4

SCRIPT = f"""
import sys
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

table = pd.read_csv(sys.argv[1])
X = StandardScaler().fit_transform(table.drop(columns=["customer_id", "town"]))
model = KMeans({K}, random_state=0).fit(X)
table.assign(cluster=model.labels_, distance=model.transform(X).min(axis=1)).to_csv(
    sys.argv[2], index=False
)
print('{{"inertia": %r}}' % float(model.inertia_))
"""


READING = """
import pickle, sys
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

table = pd.read_csv(sys.argv[1])
X = table.drop(columns=["customer_id", "town"])
"""
SAVING = f"""{READING}
model = make_pipeline(StandardScaler(), KMeans({K}, random_state=0)).fit(X)
pickle.dump(model, open(sys.argv[2], "wb"))
"""
PREDICTING = f"""{READING}
distances = pickle.load(open(sys.argv[3], "rb")).transform(X)
table.assign(cluster=distances.argmin(axis=1), distance=distances.min(axis=1)).to_csv(
    sys.argv[2], index=False
)
"""
CHOOSING = f"""{READING}
X = StandardScaler().fit_transform(X)
for k in range(2, 11):
    labels = KMeans(k, random_state=0).fit_predict(X)
    print(silhouette_score(X, labels, sample_size=min(len(X), 10_000), random_state=0))
"""


def _run(*arguments: object) -> bytes:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True).stdout


def _python(*arguments: object) -> float:
    return json.loads(_run(*arguments))["inertia"]


def _customers(n: int, folder: Path) -> tuple[Path, Path]:
    """Write an id, a text column and some measurements. Return the file, and a name for output."""
    import polars as pl

    values = (mixture(n, FEATURES, K, "float64") * 10.0 ** np.arange(FEATURES)).round(2)
    towns = pl.Series(["Malmö", "Köln", "León", "Besançon"]).sample(
        n, with_replacement=True, seed=0
    )
    table = pl.DataFrame({"customer_id": np.arange(n), "town": towns})
    source, out = folder / "customers.csv", folder / "labelled.csv"
    table.hstack(pl.from_numpy(values, orient="row")).write_csv(source)
    return source, out


@case("Command: CSV in, labelled CSV out", [1_000, 100_000, 1_000_000])
def csv_file(n: int, folder: Path) -> Contest:
    """Ours also reports a silhouette."""
    source, out = _customers(n, folder)
    return Contest(
        f"{n:,} × {FEATURES + 2}, k = {K}",
        lambda: _python("-m", "gpukmeans", "fit", source, "-k", K, "--seed=0", "--json", "-o", out),
        {"pandas + scikit-learn": lambda: _python("-c", SCRIPT, source, out)},
        loss=float,
    )


@case("Command: predict", [1_000, 100_000, 1_000_000])
def predict(n: int, folder: Path) -> Contest:
    """Each side loads its own model."""
    (source, out), ours, theirs = _customers(n, folder), folder / "m.npz", folder / "m.pickle"
    _run("-m", "gpukmeans", "fit", source, "-k", K, "--model", ours)
    _run("-c", SAVING, source, theirs)
    return Contest(
        f"{n:,} × {FEATURES + 2}, k = {K}",
        lambda: _run("-m", "gpukmeans", "predict", ours, source, "-o", out),
        {"pandas + scikit-learn": lambda: _run("-c", PREDICTING, source, out, theirs)},
    )


@case("Command: choose-k", [1_000, 20_000, 200_000])
def choose_k(n: int, folder: Path) -> Contest:
    """Both sides score 10,000 rows."""
    source, _ = _customers(n, folder)
    return Contest(
        f"{n:,} × {FEATURES + 2}, k = 2 to 10",
        lambda: _run("-m", "gpukmeans", "choose-k", source, "-k", "2-10", "--seed=0"),
        {"pandas + scikit-learn": lambda: _run("-c", CHOOSING, source)},
    )
