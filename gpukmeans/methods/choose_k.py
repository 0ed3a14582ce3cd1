"""`choose_k`: fit each number of clusters, and compare the fits."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray, take_rows, to_host
from gpukmeans.backend.progress import Progress
from gpukmeans.backend.public import public
from gpukmeans.data import queries, validation
from gpukmeans.data.kinds import as_features
from gpukmeans.data.problem import Problem, make_problem
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.blocks import make_block
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.lloyd.loop import Solution
from gpukmeans.lloyd.one_column import optimal_centers
from gpukmeans.lloyd.rules import check_rules
from gpukmeans.lloyd.search import search
from gpukmeans.lloyd.starts import check_init, check_refine, is_drawn, starting_centers
from gpukmeans.lloyd.trimming import untrimmed_rows
from gpukmeans.methods.batches import each_problem
from gpukmeans.methods.kmeans import USUAL_PASSES
from gpukmeans.methods.scores import silhouette
from gpukmeans.methods.scores.elbow import elbow
from gpukmeans.methods.scores.score import mean_silhouettes
from gpukmeans.methods.scores.valleys import has_valley
from gpukmeans.metrics.base import Metric
from gpukmeans.metrics.partial import Partial, imputed
from gpukmeans.model.clustering import Clustering
from gpukmeans.model.history import frozen
from gpukmeans.model.results import to_model

USUAL_KS = range(2, 11)
# By default the silhouette is exact up to the first number of rows, and takes the second beyond.
# Its time grows with their square; its sampling error at 20,000 rows is about 0.002.
AUTO_ROWS = (50_000, 20_000)
SAMPLE_BYTES = 64_000_000  # of rows that are brought into memory by default
LEAST_ROWS = 1_000  # however long they are
SCORED_LABELS = 2**19  # rows × labellings at once; more share a pass, at about 50 bytes each
# Beside far outliers all other rows look like one tight cluster, with a silhouette near 1. A
# cluster is taken for outliers if it weighs at most this many average rows, and this share of all.
OUTLIER_ROWS, OUTLIER_SHARE = 5, 0.05
# One of up to this share may as well be a rare group, so it yields only to a silhouette this clear.
RARE_SHARE, CLEAR_SILHOUETTE = 0.01, 0.5
MOST_EXTRA_KS = 20  # beyond the usual ones, for the centres that outliers take
SMALLER_BY = 4  # than the average are their clusters, since any cluster of a short table is small
# Valleys between clusters are sought among this many rows. More show shallower ones, in more time.
VALLEY_ROWS = 5_000
MOST_TESTED_K = 250  # more clusters would leave each too few of those rows
DOUBTFUL_SILHOUETTE = 0.1  # below it, a valley must also show in rows that were not fitted
NO_CLUSTERS = (
    "The data show no clusters at these k: rows are about as dense between the centres as at them."
)


@public
@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The fits that `choose_k` compared. It prints as a table.

    Attributes
    ----------
    ks : int64 NumPy array
        The numbers of clusters, rising.
    inertia : float64 NumPy array
    silhouette : float64 NumPy array
        The mean silhouette of each fit. NaN where the rows fall in one cluster, as at k = 1.
    elbow_k : int or None
        Where a chart of the inertia bends. None with fewer than three `ks`.
    best_k : int
        The k of the highest silhouette outside `outlier_ks`, the smallest on a tie.
    best : Clustering
        The fit at `best_k`.
    sampled_rows : int or None
        How many random rows the silhouettes come from, or None if they are exact.
    outlier_ks : tuple of int
        The fits that were not ranked, because they only part a few outliers from all other rows.
    shows_clusters : bool
        False if the rows do not thin out between any centres of the best fit or the elbow's. Each
        k then only cuts one cloud into parts.
    """

    ks: HostArray
    inertia: HostArray
    silhouette: HostArray
    elbow_k: int | None
    best_k: int
    best: Clustering
    sampled_rows: int | None
    outlier_ks: tuple[int, ...] = ()
    shows_clusters: bool = True

    def __post_init__(self) -> None:
        for array in (self.ks, self.inertia, self.silhouette):
            frozen(array)

    def _marks(self, k: int) -> str:
        """Return what a table says beside `k`, such as "best, elbow"."""
        named = {"best": (self.best_k,), "elbow": (self.elbow_k,), "outliers": self.outlier_ks}
        return ", ".join(name for name, ks in named.items() if k in ks)

    def __repr__(self) -> str:
        """Lay the figures out as a table."""
        width = len(str(self.ks[-1]))
        lines = [f"{'k':>{width}}  {'inertia':>12}  silhouette"]
        for k, inertia, score in zip(self.ks, self.inertia, self.silhouette, strict=True):
            shown = "-" if np.isnan(score) else f"{score:.4f}"
            lines.append(f"{k:>{width}}  {inertia:>12.6g}  {shown:>10}  {self._marks(k)}".rstrip())
        if not self.shows_clusters:
            lines.append(NO_CLUSTERS)
        if self.outlier_ks:
            lines.append("Not ranked: fits that only part a few outliers from all other rows.")
        if self.sampled_rows is not None:
            lines.append(f"The silhouette is sampled, from {self.sampled_rows:,} random rows.")
        return "\n".join(lines)


@each_problem(lambda selections, _: selections)
def choose_k(
    X: Any,
    ks: Iterable[int] = USUAL_KS,
    *,
    silhouette_rows: int | str | None = "auto",
    init: Any = "auto",
    n_init: int = 1,
    refine: bool | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    stop: str = "shift",
    empty: str = "farthest",
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    progress: bool | str = "auto",
    device: str | None = None,
    metric: str = "euclidean",
    scale: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str = "error",
    trim: float = 0.0,
    sample_weight: Any = None,
    kernels: str = "auto",
    memory_limit: int | str | None = None,
) -> Selection:
    """Fit each number of clusters in `ks`, and pick the fit with the best silhouette.

    A fit that only parts a few outliers from all other rows is not ranked, whatever it scores.

    Parameters
    ----------
    X : array, table, sparse matrix, dataset or Dask array of shape (n, d)
    ks : iterable of int
        By default 2 to 10, or to n − 1 if that is less, and one more for each centre that far
        outliers take. It may include 1, which has no silhouette.
    silhouette_rows : "auto", int or None
        The most rows that the silhouette is taken from; None for all. "auto" takes all of up to
        50,000 rows and else a sample of 20,000, or fewer if they must be loaded.
    init, n_init, refine, max_iter, tol, stop, empty, random_state, progress
        As in `fit`, except that `init` cannot hold centres.
    device, metric, scale, columns, missing, trim, sample_weight, kernels, memory_limit
        As in `fit`. The silhouette uses the same metric, scaling and weights, and leaves out the
        same rows. With missing="partial" a gap takes its value from the row's centre in the
        fit of most clusters.

    Returns
    -------
    Selection
        For a batch, a list with one for each problem. Its `best` is what `fit(X, best_k)` returns
        with the same options and seed.

    Examples
    --------
    >>> choose_k([[0], [1], [10], [11], [20], [21]], range(1, 5))
    k       inertia  silhouette
    1         401.5           -
    2         101.5      0.6267
    3           1.5      0.8981  best, elbow
    4             1      0.5963
    """
    data = as_features(X, columns)
    counts = _check_ks(ks, data.shape[1])
    if isinstance(silhouette_rows, str):
        validation.check_option(silhouette_rows, "silhouette_rows", ("auto",))
    elif silhouette_rows is not None:
        validation.check_count(silhouette_rows, "silhouette_rows")
    n_init = validation.check_count(n_init, "n_init")
    rules = check_rules(max_iter, tol, stop, empty, random_state)
    validation.check_option(progress, "progress", ("auto", True, False))
    refine = check_refine(refine, init, data.kind == "sparse")
    if not is_drawn(init):
        raise ValueError("init holds centres, which fixes k. Name a method instead, or use fit.")
    check_init(init, data, counts[-1])
    problem = make_problem(
        "choose_k",
        data,
        device=device,
        metric=metric,
        scale=scale,
        missing=missing,
        trim=trim,
        takes_partial=True,
        sample_weight=sample_weight,
        kernels=kernels,
        memory_limit=memory_limit,
    )
    rules = replace(rules, assign=problem.assign)
    refine = refine and not trim  # as in `fit`

    def fit(source: Source, k: int) -> Solution:
        seeding = optimal.get(k, init)
        start = functools.partial(starting_centers, seeding, problem, source, k, tick=bar.seeding)
        options: dict[str, Any] = {"n_init": n_init, "refine": bool(refine)}
        options |= {"n_init": 1, "refine": False} if optimal else {}
        solution = search(source, start, rules, observe=lambda s: bar.iterated(s.moved), **options)
        return replace(solution, labels=None)  # they take little time to find again

    def trial(source: Source, k: int) -> Solution:
        seeding = "auto" if k > 1 else "random"
        start = functools.partial(starting_centers, seeding, problem, source, k, tick=bar.seeding)
        return replace(search(source, start, rules, refine=bool(refine) and k > 1), labels=None)

    # For choosing kernels. The silhouette is worth many assignments to as many centres as rows.
    pairs = min(data.shape[1], AUTO_ROWS[1]) * silhouette.PASSES // counts[-1]
    passes = n_init * min(max_iter + 1, USUAL_PASSES) * len(counts) + pairs
    fits: list[Solution] = []
    scores = np.empty(0)
    present = _rows_with_weight(problem)
    with closing(Progress(progress)) as bar:
        while len(fits) < len(counts):
            optimal = optimal_centers(problem, init, counts[len(fits) :], bar.seeding)
            with problem.source(counts[-1], passes) as source:
                new = [fit(source, k) for k in counts[len(fits) :]]
                found, sampled = _score(problem, source, new, silhouette_rows, rules.seed[0])
                fits = fits + new
                scores = np.concatenate([scores, found])
                if ks is USUAL_KS:
                    counts = _extended(fits, present)
                if len(fits) == len(counts):
                    unranked = _only_outliers(fits, scores, present)
                    best = int(np.argmax(np.where(unranked | np.isnan(scores), -np.inf, scores)))
                    inertia = np.concatenate([f.inertia for f in fits])
                    bend = _elbow(counts, inertia, functools.partial(trial, source, 1))
                    named = [
                        f for k, f in zip(counts, fits, strict=True) if k in (counts[best], bend)
                    ]
                    seed = rules.seed[0]
                    shown = _shows_clusters(problem, source, named, scores[best], trial, seed)
            del source  # frees its caches for the next pass
    model = to_model(problem, fits[best], warn=empty != "keep")
    inertia += problem.fixed_inertia
    inertia[best] = model.inertia
    tried = np.array(counts)
    outlier_ks = tuple(tried[unranked].tolist())
    return Selection(tried, inertia, scores, bend, counts[best], model, sampled, outlier_ks, shown)


def _check_ks(ks: Any, n: int) -> list[int]:
    """Return the numbers of clusters in rising order, each once."""
    if ks is USUAL_KS:
        if n <= ks[0]:
            raise ValueError(f"X has {n} rows, too few to choose k. Pass at least {ks[0] + 1}.")
        return [k for k in ks if k < n]
    if isinstance(ks, numbers.Number | str) or not isinstance(ks, Iterable):
        raise TypeError(f"ks={ks!r} does not list numbers of clusters. Pass such as range(2, 11).")
    counts = {validation.check_count(k, "k in ks", n, "rows of X") for k in ks}
    if not counts:
        raise ValueError("ks is empty. Pass numbers of clusters, such as range(2, 11).")
    return sorted(counts)


def _rows_with_weight(problem: Problem) -> int:
    weights = problem.weights
    return problem.data.shape[1] if weights is None else int(np.count_nonzero(to_host(weights)))


def _small(fit: Solution, share: float) -> int:
    """Return how many clusters have some weight, but no more than this share."""
    weights = fit.weights[0]
    return int(np.count_nonzero((weights > 0) & (weights <= share * weights.sum())))


def _one_group(fit: Solution, share: float) -> bool:
    """Return whether there are several clusters, and all but one are this small."""
    return 0 < _small(fit, share) == int(np.count_nonzero(fit.weights)) - 1


def _outlier_share(n: int) -> float:
    return min((OUTLIER_ROWS + 0.5) / n, OUTLIER_SHARE)  # the half keeps rounding out of it


def _extended(fits: list[Solution], n: int) -> list[int]:
    """Return the usual ks, and if outliers are parted first, one more for each centre they take."""
    last = fits[-1].weights.shape[1]
    share = _outlier_share(n)
    if _one_group(fits[0], share) and fits[-1].weights.all():
        extra = min(_small(fits[-1], min(share, 1 / (SMALLER_BY * last))), MOST_EXTRA_KS)
        last = max(last, min(USUAL_KS[-1] + extra, n - 1))
    return list(range(USUAL_KS[0], last + 1))


def _only_outliers(fits: list[Solution], scores: HostArray, n: int) -> HostArray:
    """Return which fits are left out of the ranking. None are, unless another has a score."""
    for share, needed in [(RARE_SHARE, CLEAR_SILHOUETTE), (0.0, -1.0)]:
        lopsided = np.array([_one_group(fit, max(share, _outlier_share(n))) for fit in fits])
        if (scores[~lopsided] >= needed).any():
            return lopsided
    return np.zeros(len(fits), bool)


def _score(
    problem: Problem, source: Source, fits: list[Solution], wanted: Any, seed: int
) -> tuple[HostArray, int | None]:
    """Return each fit's mean silhouette, and the size of the sample if one was drawn."""
    n = source.shape[1]
    count = _auto_rows(problem, source) if isinstance(wanted, str) else wanted or n
    rows = silhouette.sample_rows(n, problem.weights, count, seed)
    scored = source.subset(None if rows is None else rows[None])
    complete = _imputed(scored, fits[-1]) if isinstance(scored.metric, Partial) else scored
    step = max(1, SCORED_LABELS // scored.shape[1])
    means = []
    for start in range(0, len(fits), step):
        labellings = [
            to_host(queries.labels(scored.metric, scored.block, fit.centers)[0])[0]
            for fit in fits[start : start + step]
        ]
        if problem.setup.trim:  # each fit leaves out other rows
            for own, fit in zip(labellings, fits[start : start + step], strict=True):
                kept = untrimmed_rows(scored, fit.centers, problem.setup.trim)[0]
                some = kept if rows is None else rows[kept]
                means.append(
                    mean_silhouettes(problem, complete.subset(kept[None]), some, [own[kept]])
                )
        else:
            means.append(mean_silhouettes(problem, complete, rows, labellings))
    scores = np.concatenate(means)
    if rows is not None and np.isnan(scores).all() and np.count_nonzero(fits[-1].weights) > 1:
        raise ValueError(
            f"The {len(rows):,} rows sampled for the silhouette fall in one cluster at every k. "
            "Raise silhouette_rows, or drop outliers first."
        )
    return scores, None if rows is None else len(rows)


def _imputed(source: MemorySource, fit: Solution) -> MemorySource:
    """Return rows that have marked gaps as plain ones, since two of them may share no column.

    Each gap takes the value of the row's centre. A column's mean would blur the clusters.
    """
    (labels,) = queries.labels(source.metric, source.block, fit.centers)
    rows = imputed(source.block.X, take_rows(fit.centers, labels))
    kernels = source.metric.kernels
    block = make_block(rows, source.block.weights, kernels)
    return MemorySource(block, Metric(kernels), source.dtype, source.weight_unit)


def _auto_rows(problem: Problem, source: Source) -> int:
    _, n, d = source.shape
    exact, sample = AUTO_ROWS
    count = n if n <= exact else sample
    if not source.streamed:
        return count
    room = min(SAMPLE_BYTES, (problem.setup.memory_limit or np.inf) / 4)
    return min(count, max(LEAST_ROWS, int(room) // (8 * d)))


def _elbow(ks: list[int], inertia: HostArray, fit_one: Callable[[], Solution]) -> int | None:
    """Return the elbow. A curve that starts at k = 2 could not bend there without k = 1."""
    if ks[0] == 2 and len(ks) >= 3:
        return elbow(np.array([1, *ks]), np.concatenate([fit_one().inertia, inertia]))
    return elbow(np.array(ks), inertia)


def _shows_clusters(
    problem: Problem,
    source: Source,
    fits: list[Solution],
    score: float,
    refit: Callable[[Source, int], Solution],
    seed: int,
) -> bool:
    """Return whether the rows thin out between the centres of one of these fits."""
    ks = [fit.weights.shape[1] for fit in fits]
    if not 1 < max(ks) <= MOST_TESTED_K:
        return True
    count = min(VALLEY_ROWS, _auto_rows(problem, source))
    rows = silhouette.sample_rows(source.shape[1], problem.weights, count, seed)
    sample = source.subset(None if rows is None else rows[None])
    if not any(has_valley(sample, fit.centers) for fit in fits):
        return False
    n = min(sample.shape[1], _rows_with_weight(problem))
    if not score < DOUBTFUL_SILHOUETTE or n < 2 * max(ks):
        return True
    # Among many columns, a fit finds valleys in noise too. Other rows do not share those.
    rng = np.random.default_rng(seed)
    order = rng.permutation(np.flatnonzero(to_host(sample.block.weights)) if sample.weighted else n)
    fitted, others = (sample.subset(np.sort(half)[None]) for half in np.array_split(order, 2))
    return any(has_valley(others, refit(fitted, k).centers) for k in ks)
