import numpy as np
import pytest
from scipy.spatial.distance import cdist

import gpukmeans as gk


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
def test_centres_are_rows_and_distances_are_not_squared(metric):
    X = np.random.default_rng(0).normal(size=(80, 3))
    model = gk.KMedoids(4, metric=metric, random_state=0).fit(X)
    np.testing.assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    distances = cdist(X, model.cluster_centers_, metric.replace("manhattan", "cityblock"))
    np.testing.assert_allclose(model.transform(X), distances, atol=1e-12)
    assert [model.inertia_, -model.score(X)] == pytest.approx([distances.min(axis=1).sum()] * 2)
