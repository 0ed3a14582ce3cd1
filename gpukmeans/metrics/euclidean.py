"""The straight-line distance. A centre is its cluster's mean."""

from gpukmeans.metrics.base import Metric


class Euclidean(Metric):
    """The metric whose rules are the defaults."""

    name = "euclidean"
    centers_are_means = True


METRIC = Euclidean()
