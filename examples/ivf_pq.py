"""Build an inverted-file index with product quantization (IVF-PQ), and measure its recall."""

import numpy as np

import gpukmeans as gk

N, D, QUERIES = 20_000, 64, 100
LISTS, SUBSPACES, CODES = 256, 16, 256  # a vector of 256 bytes becomes 16

rng = np.random.default_rng(0)
latent = rng.normal(size=(N + QUERIES, 12))  # like embeddings, these lie near a curved surface
data = np.tanh(latent @ rng.normal(size=(12, D)) / 3).astype(np.float32)
vectors, queries = data[:N], data[N:]

# A tree finds the lists in a time that grows with log(LISTS), and "size" keeps them about even.
coarse = gk.fit_hierarchical(vectors, LISTS, strategy="size", device="auto", random_state=0)
residuals = vectors - coarse.centers[coarse.labels]
# One call trains every codebook: a 3-D array is a batch of independent problems.
pieces = residuals.reshape(N, SUBSPACES, -1).transpose(1, 0, 2)
books = gk.fit(pieces, CODES, device="auto", max_iter=25, random_state=0)
codes = books.labels.astype(np.uint8)  # (SUBSPACES, N)
members = [np.flatnonzero(coarse.labels == cell) for cell in range(LISTS)]
print(coarse, books, sep="\n")
print(f"The lists hold {coarse.sizes.min()} to {coarse.sizes.max()} vectors.")


def search(query: np.ndarray, cells: np.ndarray, count: int = 10) -> np.ndarray:
    """Return the `count` nearest vectors in these cells, judged by their codes alone."""
    offsets = (query - coarse.centers[cells]).reshape(len(cells), SUBSPACES, 1, -1)
    tables = np.square(offsets - books.centers).sum(axis=3)  # (cells, SUBSPACES, CODES)
    distances = [
        np.take_along_axis(table, codes[:, members[cell]], axis=1).sum(axis=0)
        for cell, table in zip(cells, tables, strict=True)
    ]
    candidates = np.concatenate([members[cell] for cell in cells])
    return candidates[np.concatenate(distances).argsort()[:count]]


truth = (np.square(vectors).sum(axis=1) - 2 * queries @ vectors.T).argsort(axis=1)[:, :10]
for probes in (1, 8, 32):
    cells, _ = coarse.nearest(queries, probes)
    recall = np.mean([np.isin(truth[i], search(queries[i], cells[i])) for i in range(QUERIES)])
    scanned = coarse.sizes[cells].sum(axis=1).mean() / N
    print(
        f"Searching {probes:2} of {LISTS} lists scans {scanned:.1%} of the vectors, and finds "
        f"{recall:.0%} of the 10 nearest neighbours."
    )
