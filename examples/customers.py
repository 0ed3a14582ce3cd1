"""Segment customers from a data frame whose columns are in different units. Needs Polars."""

import numpy as np
import polars as pl

import gpukmeans as gk

# Made-up customers of three kinds: their number, and their usual age, yearly spend and visits.
rng = np.random.default_rng(0)
kinds = [(500, [24, 320, 12]), (350, [66, 870, 7]), (150, [45, 2400, 3])]
rows = np.vstack([rng.normal(usual, np.multiply(usual, 0.12), (n, 3)) for n, usual in kinds])
customers = pl.DataFrame(rows.round(), ["age", "spend", "visits"]).with_row_index("customer_id")

# Without scaling, spend would decide alone, since its numbers are the largest.
result = gk.fit(customers.drop("customer_id"), 3, scale="zscore", random_state=0)

with pl.Config(tbl_cols=-1, float_precision=2, ascii_tables=True, tbl_width_chars=120):
    print(result.profile(customers))  # in the original units

    # Columns are matched by name, so their order and any others do not matter.
    new = pl.DataFrame(
        {"name": ["Ada", "Bo"], "visits": [11, 2], "spend": [300, 2600], "age": [22, 47]}
    )
    print(new.with_columns(segment=result.predict(new)))
