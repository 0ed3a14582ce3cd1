"""Users' table files: read them, decide which rows and columns are features, write them back."""

from gpukmeans.backend.extras import require

require("polars", "cli", "Reading and writing tables")
