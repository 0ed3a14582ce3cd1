"""Time whole processes, as a new user starts them, beside scikit-learn's.

Run it with the Python of an installed wheel: `python benchmarks/first_run.py`. Each process gets no
home directory and writes no bytecode, so nothing is cached from one to the next.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

RUNS = 5
OURS = "import numpy as np, gpukmeans as gk; X = np.load('x.npy'); "
THEIRS = (
    "import pickle, numpy as np; from sklearn.cluster import KMeans; "
    "from sklearn.metrics import silhouette_score; X = np.load('x.npy'); "
)
SCORE = "silhouette_score(X, {}, sample_size=min(len(X), 10_000), random_state=0)"
# Each job's arguments to Python. Later jobs read the models that the first one saves.
JOBS = {
    "`fit` and a silhouette": (
        OURS + "m = gk.fit(X, 10, random_state=0); m.save('m.npz'); gk." + SCORE.format("m.labels"),
        THEIRS
        + "m = KMeans(10, random_state=0).fit(X); pickle.dump(m, open('m.pkl', 'wb')); "
        + SCORE.format("m.labels_"),
    ),
    "`predict` with a loaded model": (
        OURS + "gk.load('m.npz').predict(X)",
        "import pickle, numpy as np; pickle.load(open('m.pkl', 'rb')).predict(np.load('x.npy'))",
    ),
    "`choose_k`": (
        OURS + "gk.choose_k(X, silhouette_rows=min(len(X), 10_000), random_state=0)",
        THEIRS
        + f"[{SCORE.format('KMeans(k, random_state=0).fit(X).labels_')} for k in range(2, 11)]",
    ),
    "The command on a CSV file": (
        "from gpukmeans.cli import main; "
        "raise SystemExit(main('fit x.csv -k 10 --seed 0 --out o.csv'.split()))",
        THEIRS.removesuffix("X = np.load('x.npy'); ")
        + "import pandas as pd; t = pd.read_csv('x.csv'); X = ((t - t.mean()) / t.std()).values; "
        + "t['cluster'] = KMeans(10, random_state=0).fit(X).labels_; t.to_csv('o.csv'); "
        + SCORE.format("t['cluster']"),
    ),
}


def seconds(code: str, folder: str) -> float:
    """Return how long a new Python takes to run `code` in `folder`."""
    homeless = {"PATH": os.environ["PATH"], "HOME": os.devnull}
    start = time.perf_counter()
    command = [sys.executable, "-B", "-c", code]
    subprocess.run(command, cwd=folder, env=homeless, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    """Print a table of median seconds, for mixtures of 20 Gaussians in 32 columns."""
    rng = np.random.default_rng(0)
    print("| Job | Rows | gpukmeans | scikit-learn | Ratio |\n|---|--:|--:|--:|--:|")
    for n in (3000, 100_000):
        X = 2 * rng.normal(size=(20, 32))[rng.integers(20, size=n)] + rng.normal(size=(n, 32))
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "x.npy"), X.astype(np.float32))
            header = ",".join(f"x{j}" for j in range(32))
            np.savetxt(Path(folder, "x.csv"), X, "%.4f", ",", header=header, comments="")
            for job, codes in JOBS.items():
                runs = [[seconds(code, folder) for code in codes] for _ in range(RUNS)]
                ours, theirs = map(statistics.median, zip(*runs, strict=True))
                print(f"| {job} | {n:,} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}× |")


if __name__ == "__main__":
    main()
