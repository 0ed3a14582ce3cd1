"""Matplotlib plots. Each draws on the axes given, or on a new figure, and returns the axes."""

from gpukmeans.plot.curves import convergence, elbow, silhouette, silhouette_by_k
from gpukmeans.plot.points import clusters
from gpukmeans.plot.profiles import profile

__all__ = ["clusters", "convergence", "elbow", "profile", "silhouette", "silhouette_by_k"]
