"""Read rows a block at a time from files, memory maps and array stores."""

from gpukmeans.datasets.dataset import Dataset
from gpukmeans.datasets.opening import as_dataset, open_dataset

__all__ = ["Dataset", "as_dataset", "open_dataset"]
