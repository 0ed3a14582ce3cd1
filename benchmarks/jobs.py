"""What each job times. Every library goes through the same steps."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field
from typing import Any

from .data import Problem
from .libraries import Fit, Gpukmeans, Library
from .meters import HostMeter, cutoff
from .quality import judge, settled_centers

JOBS = ("iterate", "default", "predict", "seed", "small")
STEPS = 25
WARM_STEPS = 3
# Enough rows for a warm-up to reach the code that large inputs use.
WARM_ROWS = 50_000
SMALL_SEEDS = 20

Figures = dict[str, Any]


@dataclass
class Jobs:
    """The jobs of one library in one process; each method is named after its job."""

    library: Library
    meter: HostMeter
    repeats: int
    seeds: int
    limit: float | None = None  # seconds after which an "iterate" call is stopped
    _rehearsed: set[str] = field(default_factory=set)

    def iterate(self, problem: Problem) -> Figures:
        """Time `STEPS` iterations from given centres, as one whole call."""

        def call(steps: int = STEPS) -> Fit:
            with cutoff(self.limit):
                return self.library.iterate(problem, steps)

        # A slow host call is timed once, so code that only late iterations reach must be loaded.
        if not self.library.gpu and self._first_time("iterate", problem):
            self.library.iterate(_head(problem), STEPS)
        if not self.library.stoppable:
            self.library.iterate(problem, WARM_STEPS)
        return self._measure(problem, call)

    def default(self, problem: Problem, seeds: int | None = None) -> Figures:
        """Time a fit with default settings; the figures are means over the seeds."""
        if self._first_time("default", problem):
            self.library.default(_head(problem), 0)
        fits = [
            self._measure(problem, lambda seed=seed: self.library.default(problem, seed))
            for seed in range(seeds or self.seeds)
        ]
        means = ("seconds", "objective", "mislabelled", "n_iter")
        return {
            **{key: statistics.fmean(fit[key] for fit in fits) for key in means},
            "runs": [run for fit in fits for run in fit["runs"]],
            "memory": max((f["memory"] for f in fits if f["memory"] is not None), default=None),
        }

    def small(self, problem: Problem) -> Figures:
        """Time default fits of a small table, one seed straight after another."""

        def fits() -> list[Fit]:
            return [self.library.default(problem, seed) for seed in range(SMALL_SEEDS)]

        figures = self.default(problem, SMALL_SEEDS)
        for _ in range(WARM_STEPS):
            fits()
        timing = self.meter.time(fits, self.repeats)
        runs = [seconds / SMALL_SEEDS for seconds in timing.runs]
        return figures | {"seconds": timing.seconds / SMALL_SEEDS, "runs": runs}

    def predict(self, problem: Problem) -> Figures:
        """Time labelling every row by given centres."""
        centers = settled_centers(problem)
        predict = self.library.predictor(centers)
        predict(problem.X)
        return self._measure(problem, lambda: Fit(centers, predict(problem.X), 0))

    def seed(self, problem: Problem) -> Figures:
        """Time our seeding: one iteration with it, less one from given centres."""
        library = self.library
        assert isinstance(library, Gpukmeans)
        if self._first_time("seed", problem):
            library.fit(_head(problem), max_iter=1, random_state=0)
        library.iterate(problem, WARM_STEPS)
        seeded, given, iterations = (
            self.meter.time(call, self.repeats).seconds
            for call in (
                lambda: library.fit(problem, max_iter=1, random_state=0),
                lambda: library.fit(problem, init=problem.centers, max_iter=1),
                lambda: library.iterate(problem, STEPS),
            )
        )
        return {"seconds": max(0.0, seeded - given), "iterate_seconds": iterations}

    def compile(self, job: str, problem: Problem) -> None:
        """Run a job briefly and untimed, to fill the compilers' disk caches."""
        if job in ("default", "small"):
            self.library.default(problem, 0)
        elif job == "predict":
            self.library.predictor(problem.centers)(problem.X)
        else:
            self.library.iterate(problem, WARM_STEPS)
            if job == "seed" and isinstance(self.library, Gpukmeans):
                self.library.fit(problem, max_iter=1, random_state=0)
        self.meter.synchronize()

    def _measure(self, problem: Problem, call: Any) -> Figures:
        self.meter.reset_peak()
        timing = self.meter.time(call, self.repeats)
        memory = self.meter.peak() if self.library.pooled else None
        centers, labels, n_iter = timing.result
        if labels is None:
            labels = self.library.predictor(centers)(problem.X)
        objective, mislabelled = judge(problem, centers, labels)
        return {
            "seconds": timing.seconds,
            "runs": timing.runs,
            "memory": memory,
            "objective": objective,
            "mislabelled": mislabelled,
            "n_iter": n_iter,
        }

    def _first_time(self, job: str, problem: Problem) -> bool:
        key = f"{job} {problem.X.dtype} {problem.weights is None}"
        first = key not in self._rehearsed
        self._rehearsed.add(key)
        return first


def _head(problem: Problem) -> Problem:
    weights = None if problem.weights is None else problem.weights[..., :WARM_ROWS]
    return Problem(problem.X[..., :WARM_ROWS, :], problem.centers, weights)
