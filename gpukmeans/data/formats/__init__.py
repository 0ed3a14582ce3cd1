"""Read rows a block at a time from files, memory maps and array stores."""

from gpukmeans.data.formats.dataset import Dataset
from gpukmeans.data.formats.opening import as_dataset, open_dataset

__all__ = ["Dataset", "as_dataset", "open_dataset"]
