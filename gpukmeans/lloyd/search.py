"""A whole fit: for each restart, seed, converge, refine and converge again."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.data.sources.base import Assignment, Source
from gpukmeans.lloyd.crossover import Parents, child, child_runs, with_run
from gpukmeans.lloyd.loop import Solution, conclude, iterate
from gpukmeans.lloyd.refine import Round, refine_once, regroup_once, search_table
from gpukmeans.lloyd.regrouping import can_regroup
from gpukmeans.lloyd.restarts import better, followed
from gpukmeans.lloyd.rules import Rules
from gpukmeans.lloyd.tables import is_table
from gpukmeans.lloyd.trace import Trace

MOST_ROUNDS = 12  # of refinement; each makes many moves at once, and takes about ten passes
SEEDING, REFINING = 0, 2  # purposes of random numbers


@dataclass
class State:
    """How far a search has come. From a copy, it goes on to the very same result."""

    restart: int = 0
    best: Solution | None = None  # of the restarts before
    parents: Parents | None = None  # likewise, if children are to follow
    solution: Solution | None = None  # of this restart, once Lloyd's algorithm has converged
    round: int = 0
    active: HostArray | None = None  # problems that get another round
    improved: HostArray | None = None  # problems that must converge again
    centers: Array | None = None  # of the run of Lloyd's algorithm that is under way
    trace: Trace | None = None
    learnt: HostArray | None = None  # see `Update.learnt`


@dataclass(frozen=True)
class Step:
    """An iteration that has just ended. Figures are (batch,) arrays."""

    number: int
    centers: Array
    shift: HostArray
    moved: HostArray
    inertia: Callable[[], HostArray]  # may take a pass over the rows


def search(
    source: Source,
    start: Callable[[np.random.Generator], Array],
    rules: Rules,
    *,
    n_init: int = 1,
    refine: bool = True,
    observe: Callable[[Step], None] | None = None,
    state: State | None = None,
    save: Callable[[State], None] | None = None,
) -> Solution:
    """Return the best of `n_init` runs, each from the centres that `start` draws.

    With `refine`, runs from the children of the best of them follow.
    `save` is called whenever `state`, from which the search goes on, could be resumed.
    """
    run = _Run(source, state or State(), refine, observe, save)
    while True:
        restart, parents = run.state.restart, run.state.parents
        if restart >= n_init and parents is not None:
            start = functools.partial(child, source, parents)
        solution = run.solve(start, replace(rules, seed=(*rules.seed, restart)))
        best = solution if run.state.best is None else better(run.state.best, solution)
        children = child_runs(source, solution.weights.shape[1], n_init) if refine else 0
        if restart + 1 >= n_init + children:
            return best
        run.state = State(restart + 1, best, with_run(parents, solution) if children else None)


@dataclass
class _Run:
    source: Source
    state: State
    refine: bool
    observe: Callable[[Step], None] | None
    save: Callable[[State], None] | None

    def solve(self, start: Callable[[np.random.Generator], Array], rules: Rules) -> Solution:
        """Take one restart from wherever it stands to its end."""
        state = self.state
        if state.solution is None:
            if state.centers is None:
                state.centers = start(rules.generator(SEEDING))
            everyone = np.ones(self.source.shape[0], bool)
            state.solution = self._converge(rules, everyone, done=0)
            k = state.solution.weights.shape[1]
            movable = self.refine and (k > 2 or bool(self._first_rounds(k)))
            state.active = state.solution.converged & (state.solution.inertia > 0) & movable
            state.improved = ~everyone
        assert state.active is not None
        assert state.improved is not None
        first = self._first_rounds(state.solution.weights.shape[1])
        # A round counts as an iteration, and leaves one for converging.
        while np.count_nonzero(
            active := state.active & (state.solution.n_iter < rules.max_iter - 1)
        ):
            self._saved()
            own = replace(rules, seed=(*rules.seed, REFINING, state.round))
            improve = first[state.round] if state.round < len(first) else refine_once
            state.solution, won, again = improve(self.source, state.solution, active, own)
            state.round += 1
            again = active if state.round < len(first) else again
            state.active, state.improved = again & (state.round < MOST_ROUNDS), state.improved | won
            if self.observe is not None and np.count_nonzero(won):
                last = state.solution.history[np.arange(len(won)), state.solution.n_iter - 1]
                shift, moved = last[:, 1] * won, last[:, 2].astype(np.int64) * won
                number = int(state.solution.n_iter.max())
                inertia = state.solution.inertia
                self.observe(Step(number, state.solution.centers, shift, moved, inertia.copy))
        if not np.count_nonzero(state.improved):
            return state.solution
        if state.centers is None:
            state.centers = state.solution.centers
        done = int(state.solution.n_iter[state.improved].max())
        return followed(state.solution, self._converge(rules, state.improved, done), state.improved)

    def _first_rounds(self, k: int) -> list[Round]:
        """Return the rounds that come before any of merges and splits."""
        rounds: list[Round] = [regroup_once] if can_regroup(self.source, k) else []
        return [*rounds, search_table] if is_table(self.source, k) else rounds

    def _converge(self, rules: Rules, running: HostArray, done: int) -> Solution:
        """Run Lloyd's algorithm from the state's centres, after `done` iterations."""
        state, source = self.state, self.source
        assert state.centers is not None
        rules = replace(rules, max_iter=rules.max_iter - done)
        trace = state.trace = state.trace or Trace.start(running)

        def observe(trace: Trace, centers: Array, assignment: Assignment) -> None:
            if self.observe is not None:
                shift, moved = trace.shifts[-1], trace.moved[-1]

                def inertia() -> HostArray:
                    return assignment.inertia(centers)[0] * source.inertia_unit

                self.observe(Step(done + len(trace), centers, shift, moved, inertia))
            if self.save is not None:
                # A new assignment counts every row as moved, in place of those that did move.
                idle = assignment.update(centers, np.zeros_like(running))
                pending = idle.report().moved - trace.counted
                resumed = replace(trace, counted=source.shape[1] - pending)
                learnt = None if idle.learnt is None else idle.learnt()
                self.save(replace(state, centers=centers, trace=resumed, learnt=learnt))

        watching = None if self.observe is None and self.save is None else observe
        self._saved()
        assignment = rules.assign(source, state.centers.shape[1])
        assignment.step(state.centers)
        if state.learnt is not None:
            learn = assignment.update(state.centers, np.zeros_like(running)).learn
            assert learn is not None
            learn(state.learnt)
        centers = iterate(source, assignment, state.centers, rules, trace, watching)
        state.centers = state.trace = state.learnt = None
        return conclude(source, assignment, centers, rules, trace, by_cluster=self.refine)

    def _saved(self) -> None:
        if self.save is not None:
            self.save(self.state)
