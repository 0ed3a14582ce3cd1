"""scikit-learn estimators over the engine. Changing one import replaces scikit-learn's own."""

from gpukmeans.backend.extras import require

require("sklearn", "sklearn", "An estimator such as gpukmeans.KMeans")

from gpukmeans.estimators.balanced import BalancedKMeans  # noqa: E402
from gpukmeans.estimators.bisecting import BisectingKMeans  # noqa: E402
from gpukmeans.estimators.kmeans import KMeans  # noqa: E402
from gpukmeans.estimators.medoids import KMedoids  # noqa: E402
from gpukmeans.estimators.minibatch import MiniBatchKMeans  # noqa: E402

__all__ = ["BalancedKMeans", "BisectingKMeans", "KMeans", "KMedoids", "MiniBatchKMeans"]
