"""K-means with exact labels and repeatable bits, on the CPU and on NVIDIA GPUs."""

from gpukmeans.clustering import Clustering, load
from gpukmeans.fitting import ConvergenceWarning, fit
from gpukmeans.history import Iteration

__all__ = ["Clustering", "ConvergenceWarning", "Iteration", "fit", "load"]
__version__ = "0.1.0"
