"""Seeded inputs of the kinds on which k-means libraries go wrong, with what is known of each."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

CUBE = np.array(list(itertools.product([0.0, 1.0], repeat=3)))


@dataclass(frozen=True)
class Case:
    X: np.ndarray
    k: int
    init: np.ndarray | None = None  # None: the default seeding
    weights: np.ndarray | None = None
    query: np.ndarray | None = None  # further rows for predict
    truth: np.ndarray | None = None  # the right partition of the rows with weight, up to renaming
    inertia: float | None = None
    filled: int | None = None  # clusters with weight, where there must be fewer than k

    def shrunk(self, rows):
        """Return the case on about `rows` rows, which keep every true cluster and k of the rest."""
        n, rows = len(self.X), max(rows, self.k)
        query = None if self.query is None else self.query[:rows]
        if n <= rows:
            return replace(self, query=query)
        keep = np.linspace(0, n - 1, rows).astype(int)
        if self.truth is not None:
            keep = np.union1d(keep, np.unique(self.truth, return_index=True)[1])
        weights, truth = (None if a is None else a[keep] for a in (self.weights, self.truth))
        return replace(self, X=self.X[keep], weights=weights, truth=truth, query=query)


CASES = {}
LARGE_CASES = {}


def case(make):
    CASES[make.__name__] = make
    return make


def large_case(make):
    LARGE_CASES[make.__name__] = make
    return make


def blobs(centers, sigma, dtype=np.float32, each=250):
    """Return shuffled round blobs that start from their true centres."""
    rng, centers = np.random.default_rng(0), np.asarray(centers, np.float64)
    k, d = centers.shape
    truth = rng.permutation(k * each) % k
    X = rng.normal(centers[truth], sigma, (k * each, d))
    return Case(X.astype(dtype), k, init=centers.astype(dtype), truth=truth)


def mixture(n, d, k, dtype=np.float32, seed=0):
    """Return overlapping blobs that start from k rows, so that labels keep moving."""
    rng = np.random.default_rng(seed)
    count = k // 2 + 2
    modes = rng.normal(0, 2, (count, d)) / np.sqrt(1 + np.arange(d) / 4)
    X = (modes[(rng.random(n) ** 2 * count).astype(int)] + rng.normal(size=(n, d))).astype(dtype)
    return Case(X, k, init=X[:k].copy())


def _with_far_row(value, dtype):
    base = blobs(CUBE, 0.05, dtype)
    row = np.full((1, 3), value, dtype)
    X, init = np.concatenate([base.X, row]), np.concatenate([base.init, row])
    return Case(X, 9, init=init, truth=np.append(base.truth, 8))


def _astride_a_bisector(d, gap, dtype):
    rng = np.random.default_rng(1)
    base = blobs(rng.normal(size=(2, d)), 0, dtype)
    a, b = base.init.astype(np.float64)
    normal = (b - a) / np.linalg.norm(b - a)
    offsets = rng.normal(size=(2000, d))
    offsets += (rng.choice([-gap, gap], 2000) - offsets @ normal)[:, None] * normal
    return replace(base, query=((a + b) / 2 + offsets).astype(dtype))


# Cancellation in ‖x‖² − 2x·c + ‖c‖².


@case
def plain_blobs():
    return blobs(CUBE, 0.05)


@case
def offset_float32():
    return blobs(CUBE + 1e4, 0.05)


@case
def offset_float64():
    return blobs(CUBE + 1e12, 0.05, np.float64)


@case
def city_coordinates():
    corners = np.array(list(itertools.product(range(3), repeat=2)))
    return blobs([35, 135] + corners / 100, 0.001, each=220)


@case
def far_groups():
    """Centring is no help."""
    return blobs(np.concatenate([CUBE + 1e4, CUBE - 1e4]), 0.05, each=125)


@case
def far_groups_float64():
    return blobs(np.concatenate([CUBE + 1e12, CUBE - 1e12]), 0.05, np.float64, each=125)


@case
def far_groups_wide():
    """The same where half-precision products are the filter."""
    centers = np.random.default_rng(7).normal(size=(16, 64))
    return blobs(centers + np.resize([1e4, -1e4], 16)[:, None], 0.05, each=40)


@case
def sentinel_row():
    return _with_far_row(1e9, np.float32)


@case
def sentinel_float32_max():
    return _with_far_row(np.finfo(np.float32).max, np.float32)


@case
def sentinel_float64():
    return _with_far_row(-1e100, np.float64)


@case
def sentinel_wide():
    base = mixture(600, 64, 8)
    base.X[-1] = base.init[-1] = -np.finfo(np.float32).max
    return base


@case
def unequal_columns():
    base = mixture(1500, 64, 12)
    scales = np.logspace(-12, 6, 64, dtype=np.float32)
    return Case(base.X * scales, 12, init=base.init * scales)


@case
def near_ties():
    """TF32 and float16 products cannot tell these queries' sides."""
    return _astride_a_bisector(64, 1e-4, np.float32)


@case
def near_ties_float64():
    """Nor can float32, or float64 in matrix form."""
    return _astride_a_bisector(64, 1e-15, np.float64)


@case
def near_ties_narrow():
    return _astride_a_bisector(3, 1e-8, np.float32)


@case
def far_queries():
    base = plain_blobs()
    scales = np.logspace(-30, 30, 200)[:, None]
    query = np.random.default_rng(8).normal(size=(200, 3)) * scales
    return replace(base, query=query.astype(np.float32))


# Range and accumulation.


@case
def huge_float32():
    """Squares overflow float32."""
    return blobs(CUBE * 1e20, 5e18)


@case
def huge_float64():
    return blobs(CUBE * 1e130, 5e128, np.float64)


@case
def tiny_float32():
    """Squares underflow float32."""
    return blobs(CUBE * 1e-30, 5e-32)


@case
def subnormal_float32():
    return blobs(CUBE * 1e-40, 5e-42)


@case
def tiny_float64():
    return blobs(CUBE * 1e-120, 5e-122, np.float64)


@case
def tiny_wide():
    return blobs(np.random.default_rng(9).normal(0, 1e-25, (8, 64)), 1e-26, each=60)


@case
def float16_pixels():
    """Squared norms and sums overflow float16."""
    return blobs(50 + 180 * CUBE, 5, np.float16, each=500)


@case
def float16_extremes():
    """Even differences overflow float16."""
    return blobs(np.random.default_rng(10).choice([-6e4, 6e4], (8, 64)), 500, np.float16, each=60)


@case
def wide_integers():
    return blobs(2.0**40 + 1000 * CUBE, 50, np.int64)


@case
def long_sums():
    """A float32 sum of a million rows keeps few digits."""
    return blobs([[100.3], [900.7]], 1, each=1_000_000)


@large_case
def count_past_2_24():
    """A float32 count stops at 2**24."""
    X = np.resize(np.float32([0.5, 1.5]), (20_001_000, 1))
    X[-1000:] = -1000
    init, truth = np.float32([[1], [-1000]]), (X[:, 0] < 0).astype(np.int8)
    return Case(X, 2, init=init, truth=truth, inertia=20_000_000 / 4)


@large_case
def n_times_k_past_2_31():
    init = np.float32(list(itertools.product(range(-91, 91), repeat=2)))
    X, truth = np.concatenate([init - 0.125, init + 0.125]), np.tile(np.arange(len(init)), 2)
    return Case(X, len(init), init=init, truth=truth, inertia=len(X) / 32)


@large_case
def n_times_d_past_2_31():
    """A view that would take 8.6 GB if it were copied."""
    truth = np.repeat(np.int8([0, 1]), [2**21, 1000])
    X = np.broadcast_to(np.float32(truth)[:, None], (len(truth), 1024))
    return Case(X, 2, init=X[[0, -1]], truth=truth, inertia=0.0)


# Ties.


@case
def no_structure():
    return Case(np.random.default_rng(2).random((20_000, 8), np.float32), 32)


@case
def exact_ties():
    base = blobs(np.arange(0, 40, 2)[:, None], 0, each=50)
    return replace(base, query=np.resize(np.arange(1, 38, 2, np.float32), (950, 1)), inertia=0.0)


@case
def lattice():
    """Rows lie midway between two, four or eight centres, which are in no order."""
    rng = np.random.default_rng(11)
    X = rng.permutation(np.float32(list(itertools.product(range(9), repeat=3))))
    init = rng.permutation(np.float32(list(itertools.product(range(1, 9, 2), repeat=3))))
    return Case(X, len(init), init=init)


@case
def bit_vectors():
    X = np.random.default_rng(12).integers(0, 2, (800, 64)).astype(np.float32)
    return Case(X, 70, init=X[:70].copy())


@case
def many_way_tie():
    """The first queries are equally far from all 128 centres."""
    base = blobs(np.concatenate([np.eye(64), -np.eye(64)]), 0, each=2)
    query = np.concatenate([np.zeros((3, 64)), np.tril(np.ones((64, 64)))[:, ::-1]])
    return replace(base, query=query.astype(np.float32), inertia=0.0)


# Empty clusters, duplicates and seeding.


@case
def unreachable_init():
    base = plain_blobs()
    base.init[5:] += 100
    return replace(base, truth=None)


@case
def far_away_init():
    base = mixture(1000, 3, 8)
    return replace(base, init=base.init * np.float32(1e30))


@case
def far_away_init_wide():
    base = mixture(600, 64, 8)
    return replace(base, init=base.init + np.float32(1e7))


@case
def duplicate_centers():
    base = mixture(1000, 64, 70)
    return replace(base, init=base.init[np.arange(70) % 3])


@case
def identical_centers():
    return replace(mixture(1000, 3, 20), init=np.zeros((20, 3), np.float32))


@case
def stale_labels():
    """The last step refills a cluster."""
    X, init = np.array([[9.0], [6], [0], [9], [6]]), np.array([[16.0], [17], [0]])
    return Case(X, 3, init=init, truth=np.array([2, 1, 0, 2, 1]), inertia=0.0)


@case
def exactly_k_distinct():
    truth = np.random.default_rng(3).permutation(np.repeat(np.arange(8), [1930, *[10] * 7]))
    return Case(np.float32(CUBE)[truth], 8, truth=truth, inertia=0.0)


@case
def fewer_distinct_than_k():
    truth = np.arange(900) % 3
    X = np.array([[0.1, 0.7], [0.3, 0.2], [0.9, 0.6]])[truth]
    return Case(X, 8, truth=truth, inertia=0.0, filled=3)


@case
def all_zero():
    return Case(np.zeros((300, 3), np.float32), 4, inertia=0.0, filled=1)


@case
def rare_cluster():
    """Subsampling would miss the ten far rows."""
    rng = np.random.default_rng(4)
    truth = rng.permutation(np.repeat(np.arange(3), [25_000, 24_990, 10]))
    X = rng.normal(np.array([[0, 0], [10, 0], [0, 2000]])[truth], 0.5)
    return Case(X.astype(np.float32), 3, truth=truth)


@case
def separated_blobs():
    centers = np.random.default_rng(5).normal(0, 100, (20, 16))
    return replace(blobs(centers, 1, each=100), init=None)


# Weights.


@case
def zero_weight_outliers():
    base = blobs([[0, 0], [1, 0], [500, 500]], 0.05, each=150)
    return Case(base.X, 2, weights=np.float32(base.truth < 2), truth=base.truth)


@case
def integer_weights():
    return replace(plain_blobs(), weights=np.random.default_rng(6).integers(0, 6, 2000))


@case
def constant_weights():
    return replace(plain_blobs(), weights=np.full(2000, 7, np.float32))


@case
def weights_of_all_sizes():
    """Whole clusters weigh from 1e-35 to 1e35, and the lightest still has the right mean."""
    base = plain_blobs()
    jitter = np.random.default_rng(13).uniform(0.5, 2, 2000)
    return replace(base, weights=jitter * 10.0 ** (10 * base.truth - 35))


@case
def weights_wide():
    return replace(mixture(700, 64, 9), weights=np.random.default_rng(14).lognormal(0, 3, 700))


# Layouts and edge shapes.


@case
def read_only():
    base = replace(plain_blobs(), weights=np.resize(np.float32([1, 2]), 2000))
    for array in (base.X, base.init, base.weights):
        array.flags.writeable = False
    return base


@case
def fortran_order():
    base = plain_blobs()
    return replace(base, X=np.asfortranarray(base.X), init=np.asfortranarray(base.init))


@case
def mixed_dtypes():
    base = plain_blobs()
    return replace(base, query=np.random.default_rng(15).random((500, 3)))


@case
def float32_queries_of_a_float64_model():
    base = blobs(CUBE, 0.05, np.float64)
    return replace(base, query=np.random.default_rng(16).random((500, 3), np.float32))


@case
def one_cluster():
    return Case(plain_blobs().X, 1, truth=np.zeros(2000, int))


@case
def one_row():
    return Case(np.float32([[1, 2, 3]]), 1, inertia=0.0)


@case
def k_equals_n():
    return Case(mixture(21, 3, 4).X, 21, truth=np.arange(21), inertia=0.0)


@case
def single_column():
    return blobs(np.arange(7)[:, None], 0.05, each=101)


# (n, d, k): each width of a vector's tail, and centres on either side of a tile's edge.
SHAPES = [
    *((257 + 31 * d, d, 2 + 3 * d) for d in range(1, 10)),
    (127, 17, 17),
    (515, 130, 33),
    (301, 300, 20),
    (131, 770, 10),
    *((1001 + k, d, k) for d in (3, 64) for k in (63, 64, 65, 129, 300)),
]


WIDE_METRICS = ("euclidean", "cosine", "manhattan", "chebyshev")  # that take rows of any width
