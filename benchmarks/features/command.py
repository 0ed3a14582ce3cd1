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


def _python(*arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["inertia"]


@case("Command: CSV in, labelled CSV out", [1_000, 100_000, 1_000_000])
def csv_file(n: int, folder: Path) -> Contest:
    """An id, a text column and some measurements. Ours also reports a silhouette."""
    import polars as pl

    values = (mixture(n, FEATURES, K, "float64") * 10.0 ** np.arange(FEATURES)).round(2)
    towns = pl.Series(["Malmö", "Köln", "León", "Besançon"]).sample(
        n, with_replacement=True, seed=0
    )
    table = pl.DataFrame({"customer_id": np.arange(n), "town": towns})
    source, out = folder / "customers.csv", folder / "labelled.csv"
    table.hstack(pl.from_numpy(values, orient="row")).write_csv(source)
    return Contest(
        f"{n:,} × {FEATURES + 2}, k = {K}",
        lambda: _python("-m", "gpukmeans", "fit", source, "-k", K, "--seed=0", "--json", "-o", out),
        {"pandas + scikit-learn": lambda: _python("-c", SCRIPT, source, out)},
        loss=float,
    )
