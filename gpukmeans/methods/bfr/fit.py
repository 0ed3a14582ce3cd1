"""`fit_bfr`: summarise the rows in one pass, and cluster the summaries."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, to_device_of, to_host
from gpukmeans.backend.devices import working_on
from gpukmeans.backend.progress import Progress
from gpukmeans.data import queries, validation
from gpukmeans.data.budget import too_small
from gpukmeans.data.kinds import as_features
from gpukmeans.data.kinds.base import Setup
from gpukmeans.data.problem import Problem, make_problem
from gpukmeans.data.sources.blocks import NoDirectionError, make_block, zero_rows
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.data.support import Needs
from gpukmeans.kernels.choice import choose_kernels
from gpukmeans.lloyd.loop import Solution
from gpukmeans.lloyd.rules import Rules
from gpukmeans.lloyd.search import search
from gpukmeans.lloyd.seeding import kmeans_plusplus
from gpukmeans.methods.batches import each_problem
from gpukmeans.methods.bfr.loads import Load, evened, is_stream, peek, read, read_blocks
from gpukmeans.methods.bfr.sets import Limits, Sets
from gpukmeans.methods.kmeans import USUAL_PASSES
from gpukmeans.metrics.base import Metric
from gpukmeans.model.clustering import Clustering, stacked
from gpukmeans.model.drift import usual_range
from gpukmeans.model.results import measure, warn_if_unfilled
from gpukmeans.model.unlabelled import unlabelled_model

NEEDS = Needs.COORDINATES | Needs.MEANS | Needs.DENSE | Needs.LOCAL
# More summaries come closer to a full fit, and each row is compared with them all. Both effects
# favour many in few dimensions. The number a cluster is SUMMARY_VALUES / (d + 16), within these.
SUMMARY_VALUES, FEWEST_A_CLUSTER, MOST_A_CLUSTER, SUMMARIES_BESIDES = 512, 8, 24, 192
# Larger loads repay the work on the summaries better, and take more memory.
CPU_LOAD, GPU_LOAD, LOAD_A_SUMMARY = 8192, 131072, 4
# The retained set may be this much larger than a load, which makes for better summaries.
RETAINED_VALUES, RETAINED_ROWS = 2**20, 2**15
# Copies in float64 that are alive at the worst moment, of a summary's mean and of a retained row.
SUMMARY_COPIES, ROW_COPIES = 16, 10
# Without a `memory_limit`, those copies get these bytes and as many as the rows so far take. So
# wide rows start with fewer summaries and smaller loads. Not all copies are alive at once.
FIRST_ROOM = 110_000_000
# Rows that correct the inertia, to a few parts in a thousand; at most twice those first retained.
SAMPLED_ROWS = 8192
# By default there is one more run for every so many summarised rows a point, few or many.
MOST_RUNS, FEW_POINTS, ROWS_A_POINT = 4, 8192, (2, 8)


@each_problem(stacked, unless=is_stream)
def fit_bfr(
    X: Any,
    n_clusters: int = 8,
    *,
    acceptance: float = 0.99,
    max_summaries: int | None = None,
    n_init: int | None = None,
    compute_labels: bool = True,
    device: str | None = None,
    metric: str = "euclidean",
    scale: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str = "error",
    sample_weight: Any = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    kernels: str = "auto",
    memory_limit: int | str | None = None,
    progress: bool | str = "auto",
) -> Clustering:
    """Cluster rows that are read once, in any order, with the Bradley-Fayyad-Reina algorithm.

    Rows near a summary by Mahalanobis distance are added to it and discarded. The others are
    retained, and compressed into new summaries when there are many. At the end, k-means clusters
    the summaries and the retained rows. Memory is bounded, however many rows come. Arguments not
    listed here are as in `fit`.

    Parameters
    ----------
    X : array, table or dataset of shape (n, d), or an iterator of such blocks
        A list or another iterable of blocks counts as an iterator. How the rows are cut into
        blocks does not affect the centres.
    n_clusters : int
    acceptance : float
        Sets the Mahalanobis radius, as the share of a Gaussian's rows that lie within it.
    max_summaries : int, optional
        In the discard and compressed sets together; by default 192 and, for each cluster, from 24
        in few dimensions to 8 in many. More come closer to a full fit, and take longer. Wide rows
        start with fewer, to save memory.
    n_init : int, optional
        Runs on the summaries; the best is kept. By default up to 4, as the rows outnumber them.
    compute_labels : bool
        Read X a second time, for labels and exact figures. An iterator never is.
    scale, missing : str, optional
        Take passes of their own, so they cannot be used with an iterator.
    sample_weight : array of shape (n,), or for an iterator an iterable with an array a block
    memory_limit : int or str, optional
        Fewer rows are then taken in at a time, which can change the result.

    Returns
    -------
    Clustering
        Without the second pass, `labels` is None, and `sizes` are those of the partition in which
        each row of weight above 0 stays with its summary. `inertia` is then an estimate: that
        partition's, less what rows save by going to a nearer centre, as judged from a random sample
        of up to 8,192. It is exact where no summary straddles a border. `n_iter` is 1.

    Examples
    --------
    >>> blocks = ([[x], [x + 1.0]] for x in (0.0, 10.0))
    >>> result = fit_bfr(blocks, 2, random_state=0)
    >>> sorted(result.centers[:, 0].tolist()), result.inertia, result.labels
    ([0.5, 10.5], 1.0, None)
    """
    streaming = is_stream(X)
    k = validation.check_count(n_clusters, "n_clusters")
    n_init = None if n_init is None else validation.check_count(n_init, "n_init")
    if max_summaries is not None and validation.check_count(max_summaries, "max_summaries") < 2 * k:
        raise ValueError(
            f"max_summaries={max_summaries} is too few for n_clusters={k}. Use at least {2 * k}."
        )
    if not (isinstance(acceptance, numbers.Real) and 0 < acceptance < 1):
        raise ValueError(f"acceptance={acceptance!r} is not between 0 and 1. The default is 0.99.")
    validation.check_option(compute_labels, "compute_labels", (True, False))
    validation.check_option(progress, "progress", ("auto", True, False))
    rules = Rules(seed=(validation.check_seed(random_state),))
    options: dict[str, Any] = {"device": device, "metric": metric, "kernels": kernels}
    options["memory_limit"] = memory_limit
    if streaming and missing != "error":
        raise ValueError(
            f"missing={missing!r} cannot be used with an iterator of blocks. It is read only once: "
            "drop or fill each block's gaps yourself."
        )
    if streaming:
        problem, loads = _stream_problem(iter(X), scale, columns, sample_weight, options)
    else:
        data = as_features(X, columns)
        validation.check_count(k, "n_clusters", data.shape[1], "rows of X")
        problem = make_problem(
            "fit_bfr",
            data,
            NEEDS,
            scale=scale,
            missing=missing,
            sample_weight=sample_weight,
            **options,
        )
        loads = read(problem.data, problem.weights, _halved(problem.setup))
    data, setup = problem.data, problem.setup
    one_pass = streaming or not compute_labels
    d = setup.view.width(data.shape[2])
    plan = functools.partial(_plan, setup, k, d, max_summaries, float(acceptance))
    first = plan(0)
    sample_size = min(SAMPLED_ROWS, 2 * first.retained) if one_pass else 0
    sets = Sets(d, first, sample_size, rules, setup.kernels)

    with working_on(setup.gpu), closing(Progress(progress)) as bar:
        like, zero_count, zero_weight = _summarise(sets, loads, plan, setup, k, bar)
        found = _cluster(sets, like, setup, k, n_init, rules, bar)
        centers = setup.view.undo(found.centers, data.dtype)
        if one_pass:
            labels = None
            inertia, sizes = _partition(sets, centers, setup)
            inertia += zero_weight
            sizes[0, 0] += zero_count
        else:
            labels, _, inertia, sizes = measure(problem, centers)
            labels = data.give_back(labels)
        warn_if_unfilled(found.weights, sizes)
        model = unlabelled_model(problem, data, centers, inertia[0], sizes[0], 1, data.columns)
        usual = None if one_pass else usual_range(data, setup.metric, centers, sizes)
    return replace(model, labels=labels, converged=bool(found.converged[0]), _usual=usual)


def _stream_problem(
    blocks: Iterator[Any], scale: str | None, columns: Any, weights: Any, options: dict[str, Any]
) -> tuple[Problem, Iterator[Load]]:
    """Return the problem of the first block, and the rows of all."""
    if scale is not None:
        raise ValueError(
            f"scale={scale!r} cannot be used with an iterator of blocks. It is read only once: "
            "scale each block yourself."
        )
    if weights is not None and (
        getattr(weights, "ndim", 2) < 2 or not isinstance(weights, Iterable)
    ):
        raise TypeError(
            "sample_weight must give an array for each block of an iterator. Pass a list or an "
            "iterator of arrays."
        )
    make_problem(
        "fit_bfr", np.ones((1, 2)), NEEDS, **options
    )  # a bad option must not use up a block
    first, blocks = peek(blocks, columns)
    problem = make_problem("fit_bfr", first, NEEDS, **options)
    weights = None if weights is None else iter(weights)
    return problem, read_blocks(blocks, weights, first, _halved(problem.setup))


def _halved(setup: Setup) -> Setup:
    """Return the setup for reading, which leaves half of the memory to the sets."""
    return replace(setup, memory_limit=setup.memory_limit and setup.memory_limit // 2)


def _plan(
    setup: Setup, k: int, d: int, summaries: int | None, acceptance: float, read_bytes: int
) -> Limits:
    """Return the limits of a pass that has read so many bytes of rows."""
    row, least = 8 * (d + 8), SUMMARY_COPIES + 2 * ROW_COPIES
    rows = (FIRST_ROOM + read_bytes) // row
    if summaries is None:
        each = min(max(SUMMARY_VALUES // (d + 16), FEWEST_A_CLUSTER), MOST_A_CLUSTER)
        summaries = SUMMARIES_BESIDES + each * k
        if setup.memory_limit is None:
            summaries = max(2 * k, min(summaries, rows // least))
    summaries = int(summaries)
    if setup.memory_limit is not None:
        rows = setup.memory_limit // (2 * row)  # reading gets the other half
        if rows < least * summaries:
            reason = f"it must hold {summaries:,} summaries and twice as many rows"
            raise too_small(setup.memory_limit, 2 * row * least * summaries, reason)
    room = max(2 * summaries, (rows - SUMMARY_COPIES * summaries) // ROW_COPIES)
    load = min(room, max(CPU_LOAD if setup.gpu is None else GPU_LOAD, LOAD_A_SUMMARY * summaries))
    retained = min(room, max(load, min(RETAINED_VALUES // d, RETAINED_ROWS)))
    return Limits(summaries, load, retained, acceptance)


def _summarise(
    sets: Sets,
    loads: Iterable[Load],
    plan: Callable[[int], Limits],
    setup: Setup,
    k: int,
    bar: Progress,
) -> tuple[Array, int, float]:
    """Check the rows and add those with weight to the sets.

    Return an array of their library, and the number and weight of those with no direction.
    """

    def next_size(read_bytes: int) -> int:
        sets.limits = plan(read_bytes)
        return sets.limits.load

    count, zero_count, zero_weight = 0, 0, 0.0
    for number, load in enumerate(evened(loads, next_size)):
        rows = load.rows
        weights = load.weights
        xp = namespace(load.rows)
        kernels = choose_kernels(setup.kernels, rows, len(sets.summaries), 1 + number)
        try:
            block = make_block(rows, None, kernels, view=setup.view, naming=load.naming)
        except NoDirectionError:
            rows = setup.keeping_zeros().view.apply(rows)
            block = make_block(rows, None, kernels, naming=load.naming)
            zero = zero_rows(rows)
            weights = xp.ones(zero.shape, dtype=xp.float64) if weights is None else weights
            zero_count += int(xp.count_nonzero(weights[zero]))
            zero_weight += float(xp.sum(weights[zero]))
            weights = xp.where(zero, 0.0, weights)
        if weights is not None and not bool(xp.all(weights > 0)):
            (kept,) = xp.nonzero(weights[0, :] > 0)
            block = replace(block, X=xp.take(block.X, kept, axis=1))
            weights = xp.take(weights, kept, axis=1)
        if block.X.shape[1]:
            sets.add(block, weights, kernels)
        count += block.X.shape[1]
        bar.iterated(np.array([len(load)]))
    validation.check_count(k, "n_clusters", count, "rows of X that have weight")
    return block.origin, zero_count, zero_weight


def _cluster(
    sets: Sets, like: Array, setup: Setup, k: int, n_init: int | None, rules: Rules, bar: Progress
) -> Solution:
    """Return the k-means of the summaries and retained rows."""
    points, weights = sets.points(like)
    each = points.shape[1] * ROWS_A_POINT[points.shape[1] > FEW_POINTS]
    n_init = n_init or min(MOST_RUNS, 1 + int(sets.summaries.sizes.sum()) // each)
    metric = setup.metric_for(points, k, n_init * USUAL_PASSES)
    source = MemorySource.of(*metric.stand_ins(points, weights), metric, "float64")
    return search(
        source,
        lambda rng: kmeans_plusplus(source, k, rng, bar.seeding),
        rules,
        n_init=n_init,
        observe=(lambda _: bar.seeding()) if bar.may_show else None,
    )


def _partition(sets: Sets, centers: Array, setup: Setup) -> tuple[HostArray, HostArray]:
    """Return the estimated inertia, and the sizes if each summary goes whole to one centre."""
    points, weights = sets.points(centers)
    k, held = centers.shape[1], sets.summaries
    centers = setup.view.apply(centers)
    kernels = choose_kernels(setup.kernels, points, k, 1)
    plain = Metric(kernels)
    labels, costs = queries.labels_and_costs(plain, make_block(points, None, kernels), centers)
    inertia = np.einsum("bn,bn->b", to_host(costs), to_host(weights)) + held.scatter.sum()
    labels = to_host(labels)[0]
    rows, owners, masses = sets.discarded.rows()
    if len(rows):
        block = make_block(to_device_of(rows[None], points), None, kernels)
        nearest, least = (to_host(v)[0] for v in queries.labels_and_costs(plain, block, centers))
        astray = np.flatnonzero(nearest != labels[owners])
        gaps = rows[astray] - to_host(centers)[0][labels[owners[astray]]]
        saving = np.sum(masses[astray] * (np.einsum("nd,nd->n", gaps, gaps) - least[astray]))
        # Where the saving is nearly all, its error could leave nothing.
        inertia = inertia - saving if saving < inertia[0] else np.sum(masses * least, keepdims=True)
    sizes = np.concatenate([held.sizes, np.ones(points.shape[1] - len(held), np.int64)])
    share = setup.metric.inertia_share
    return inertia * share, np.bincount(labels, sizes, k).astype(np.int64)[None]
