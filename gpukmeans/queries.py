"""What a model can be asked about each row. See `inputs.base.Query`."""

from __future__ import annotations

from gpukmeans.arrays import Array, namespace
from gpukmeans.kernels.base import Block, Kernels
from gpukmeans.sources.memory import inertia_share


def labels(kernels: Kernels, block: Block, centers: Array) -> tuple[Array]:
    """Return each row's nearest centre."""
    assigner = kernels.assigner(block, centers.shape[1])
    assigner.assign(centers)
    return (assigner.labels,)


def labels_and_costs(kernels: Kernels, block: Block, centers: Array) -> tuple[Array, Array]:
    """Return each row's nearest centre, and what the row adds to the inertia at a weight of 1."""
    assigner = kernels.assigner(block, centers.shape[1])
    assigner.assign(centers)
    return as_inertia(kernels, assigner.labels, assigner.costs(centers))


def as_inertia(kernels: Kernels, labels: Array, costs: Array) -> tuple[Array, Array]:
    """Return `labels_and_costs`, from the kernels' own costs."""
    share = inertia_share(kernels.metric)
    return labels, costs if share == 1 else costs * share


def distances(dtype: str, kernels: Kernels, block: Block, centers: Array) -> tuple[Array]:
    """Return each row's distance to every centre."""
    return (kernels.distances(block, centers, getattr(namespace(centers), dtype)),)


def nearest(
    count: int, dtype: str, kernels: Kernels, block: Block, centers: Array
) -> tuple[Array, Array]:
    """Return the indices and distances of each row's `count` nearest centres."""
    xp = namespace(centers)
    if count > 1:
        return kernels.nearest(block, centers, count, getattr(xp, dtype))
    indices, costs = labels_and_costs(kernels, block, centers)
    costs = xp.sqrt(costs) if kernels.metric == "euclidean" else costs
    return indices[..., None], xp.astype(costs, getattr(xp, dtype))[..., None]
