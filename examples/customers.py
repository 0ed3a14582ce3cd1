"""Segment customers, from a messy file to next month's labels. Needs Polars and Matplotlib.

The customers are synthetic. docs/tutorial.md explains the results, and shows the command.

Usage: python examples/customers.py [folder to keep the files in]
"""

import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

import gpukmeans as gk

KINDS = [  # share, usual age, spend and visits, likeliest region, and chance of having lapsed
    (0.42, 26, 180, 22, "South", 0.10),
    (0.27, 66, 600, 5, "North", 0.05),
    (0.18, 38, 45, 2, "East", 0.55),
    (0.13, 44, 5200, 16, "West", 0.08),
]


def write_synthetic(path, n, seed, unit=1):
    """Write customers of the four KINDS, with skewed money, gaps and a typing error."""
    rng = np.random.default_rng(seed)
    shares, *usual = map(np.array, zip(*KINDS, strict=True))
    kind = rng.choice(len(KINDS), n, p=shares)
    age, spend, visits, region, leaving = (figures[kind] for figures in usual)
    anywhere = rng.choice(["North", "South", "East", "West"], n)
    table = pl.DataFrame(
        {
            "customer_id": 10_000 * seed + np.arange(n),
            "age": rng.normal(age, 0.11 * age).round().astype(int),
            "spend": [f"${amount:,.2f}" for amount in unit * rng.lognormal(np.log(spend), 0.4)],
            "visits": 1 + rng.poisson(visits - 1),
            "region": np.where(rng.random(n) < 0.65, region, anywhere),
            "status": np.where(rng.random(n) < leaving, "lapsed", "active"),
        }
    )
    table[rng.choice(n, n // 20, replace=False), "age"] = None
    table[17, "age"] = 440
    table.write_csv(path, null_value="n/a")


def read(path):
    """Return a file's table, with its money as numbers."""
    table = pl.read_csv(path, null_values="n/a")
    return table.with_columns(pl.col("spend").str.replace_all("[$,]", "").cast(float))


def segment(folder):
    """Fit this month's customers, explain the segments, and label next month's."""
    # 1. Read the file.
    write_synthetic(folder / "customers.csv", 3000, seed=1)
    customers = read(folder / "customers.csv")

    # 2. Choose k.
    selection = gk.choose_k(
        customers,
        columns=["age", "spend", "visits", "region"],  # text that is named here is a category
        scale="power",  # or else the few large spenders would decide alone
        missing="partial",  # a row without an age is measured by its other columns
        trim=0.005,  # the farthest rows, such as an age of 440, join no segment
        random_state=0,
    )
    print(selection)
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    gk.plot.elbow(selection, left)
    gk.plot.silhouette_by_k(selection, right)
    figure.savefig(folder / "choosing.png")
    model = selection.best

    # 3. Explain the segments, also by a column that played no part in finding them.
    profile = model.profile(customers, describe_by=["status"])
    print(profile.select("cluster", "size", "description", "spend_median", "spend_overall_median"))
    gk.plot.profile(model, customers, describe_by=["status"]).figure.savefig(folder / "profile.png")
    typical, _ = model.exemplars(customers, 1)
    print("The most typical customers:", customers[typical[:, 0]])
    print("In no segment:", customers.filter(model.labels == -1).sort("age").tail(3))
    model.save(folder / "segments.npz")

    # 4. Label next month's customers.
    model = gk.load(folder / "segments.npz")
    write_synthetic(folder / "next_month.csv", 400, seed=2)
    new = read(folder / "next_month.csv")
    new.with_columns(segment=model.predict(new)).write_csv(folder / "next_month_labelled.csv")

    # 5. A later export is in cents. Its labels would be wrong, so treat the warning as an error.
    write_synthetic(folder / "in_cents.csv", 400, seed=3, unit=100)
    try:
        with warnings.catch_warnings(action="error", category=gk.DriftWarning):
            model.predict(read(folder / "in_cents.csv"))
    except gk.DriftWarning as warning:
        print(warning)


with (
    tempfile.TemporaryDirectory() as scratch,
    pl.Config(ascii_tables=True, fmt_str_lengths=80, tbl_width_chars=140, float_precision=0),
):
    segment(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
