"""Which libraries exist, and which run on each device unless others are asked for."""

from __future__ import annotations

from . import gpu_peers, libraries

OURS = "gpukmeans"

LIBRARIES: dict[str, type[libraries.Library]] = {
    OURS: libraries.Gpukmeans,
    "gpukmeans-generic": libraries.GpukmeansGeneric,
    "sklearn": libraries.Sklearn,
    "intelex": libraries.Intelex,
    "faiss": libraries.Faiss,
    "superkmeans": libraries.Superkmeans,
    "rabitq": libraries.Rabitq,
    "ckdtree": libraries.KDTree,
    "sklearn-elkan": libraries.Elkan,
    "flash-kmeans": gpu_peers.FlashKmeans,
    "flashlib": gpu_peers.Flashlib,
    "cuml": gpu_peers.Cuml,
}

# Elkan comes last because its cutoff depends on the other peers' times.
USUAL = {
    "cpu": [OURS, "sklearn", "intelex", "faiss", "superkmeans", "ckdtree", "sklearn-elkan"],
    "cuda": [OURS, "flash-kmeans", "flashlib", "cuml", "sklearn"],
}


def is_peer(name: str) -> bool:
    """Tell whether a library is someone else's."""
    return not name.startswith(OURS)


def data_device(job: str, device: str) -> str | None:
    """Return where a job's data starts: a PyTorch device, or None for a NumPy array."""
    return "cuda" if device == "cuda" and job not in ("default", "small") else None


def takes_part(name: str, job: str, device: str) -> bool:
    """Tell whether a library runs a job: data on the GPU goes to GPU libraries only."""
    library = LIBRARIES[name](device)
    if job not in library.jobs:
        return False
    return not is_peer(name) or library.gpu == (data_device(job, device) is not None)
