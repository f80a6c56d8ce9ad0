"""The grades and metrics of one wave of runs, as they come in. Each host grades its own."""

import itertools
import operator
from collections.abc import Callable

import jax
import numpy as np

from dqn_jax.execute import hosts
from dqn_jax.execute.checkpoints import rows_of
from dqn_jax.execute.footprint import size_of
from dqn_jax.execute.program import Measurement
from dqn_jax.execute.study import Study
from dqn_jax.results.files import FILM, metrics_of
from dqn_jax.types import Arrays, PyTree, Row

Callback = Callable[[Row], None]  # takes one row of metrics.csv
EARLY_FRAMES = 9
SLICE_BYTES = 2**26  # of measurements: the most that wait, and that are graded at once


class Record:
    """`own_runs` are those among `runs` that this host trains. Its measurements begin with them."""

    def __init__(
        self, study: Study, runs: np.ndarray, own_runs: np.ndarray, callbacks: list[Callback]
    ) -> None:
        self.study, self.runs, self.own_runs, self.callbacks = study, runs, own_runs, callbacks
        self.learner = study.variant(runs[0]).learner
        self.edges = study.edges(self.learner)
        self.metrics: Arrays = {}  # each (runs, points so far)
        self.pending: list[Measurement] = []
        self.film: dict[int, dict[int, np.ndarray]] = {}  # for a run, its `q` at some iterations

    @property
    def points(self) -> int:
        """Those measured so far."""
        return (self.metrics["step"].shape[1] if self.metrics else 0) + len(self.pending)

    def frames(self, next_stop: Callable[[int], int]) -> list[int]:
        """The iterations at which each variant's first seed is filmed. Early ones lie close."""
        firsts = self.runs[self.runs % self.study.options.seeds == 0].tolist()
        if not any(self.study.variant(run).grader.is_filmed for run in firsts):
            return []
        first, last = self.learner.warmup_iterations, self.learner.iterations
        tenths = [last * tenth // 10 for tenth in range(1, 11)]  # the usual grading points
        early = np.geomspace(1, max((last - first) // 10, 1), EARLY_FRAMES)
        spaced = [*(first + round(n) for n in early), *(n for n in tenths if n > first)]
        return sorted({0, *(min(next_stop(n), last) for n in spaced)})

    @property
    def frames_at_once(self) -> int:
        """How many may wait on the devices. Each is a measurement of the whole wave."""
        size = len(self.runs) * self.study.variant(self.runs[0]).grader.measured_bytes
        return max(SLICE_BYTES // max(size, 1), 1)

    def add_frame(self, iteration: int, measurement: Measurement) -> None:
        measured = np.asarray(measurement.measured)
        for row in np.flatnonzero(self.own_runs % self.study.options.seeds == 0):
            self.film.setdefault(int(self.own_runs[row]), {})[iteration] = measured[row].copy()

    def add(self, measurement: Measurement) -> None:
        """Take the next grading point's, which may still be on the devices."""
        self.pending.append(measurement)

    @property
    def is_full(self) -> bool:
        return size_of(self.pending) > SLICE_BYTES

    def grade_pending(self) -> None:
        if not self.pending:
            return
        points = range(self.points - len(self.pending), self.points)
        new = hosts.joined(self._grade_own(points))
        if self.metrics:
            new = {name: np.hstack([self.metrics[name], values]) for name, values in new.items()}
        new["diverged"] = np.logical_or.accumulate(new["diverged"], axis=1)
        for score in self.study.variant(self.runs[0]).scoring.scores:
            if score.statistic == "share":  # a run that has diverged is no success
                new[score.column] &= ~new["diverged"]
        self.metrics = new
        for callback, point in itertools.product(self.callbacks, points):
            for row, run in enumerate(self.runs.tolist()):
                figures = {name: values[row, point].item() for name, values in new.items()}
                callback(self.study.identify(run) | figures)

    def arrays(self, final: bool = False) -> Arrays:
        """All that a checkpoint keeps of this."""
        self.grade_pending()
        arrays = {"runs": self.runs}
        arrays |= {f"metrics/{name}": values for name, values in self.metrics.items()}
        own = {}
        for run, frames in self.film.items():
            own[f"{FILM}{run}/step"] = np.array(list(frames)) * self.learner.iteration_steps
            own[f"{FILM}{run}/q"] = np.stack(list(frames.values()))
        arrays |= hosts.joined(own)
        if final:
            arrays |= hosts.joined(self._by_problem("conclude", self.latest, 1))
        return arrays

    def restore(self, notes: Arrays) -> None:
        rows = rows_of(self.runs, notes["runs"])
        self.metrics = {name: values[rows] for name, values in metrics_of(notes).items()}
        for run in self.own_runs.tolist():
            if f"{FILM}{run}/q" in notes:
                iterations = notes[f"{FILM}{run}/step"] // self.learner.iteration_steps
                self.film[run] = dict(
                    zip(iterations.tolist(), notes[f"{FILM}{run}/q"], strict=True)
                )

    def _grade_own(self, points: range) -> Arrays:
        """The (own runs, points) figures of the pending measurements."""
        runs, pending, self.pending = len(self.own_runs), jax.device_get(self.pending), []
        stacked = jax.tree.map(lambda *x: np.stack(x, 1)[:runs], *pending)
        self.latest = jax.tree.map(lambda x: x[:, -1], stacked.measured)
        if not runs:
            return {}
        edges = np.array(self.edges[points.start : points.stop + 1])
        updates = np.diff(np.maximum(edges, self.learner.warmup_iterations)) * self.learner.updates
        new: Arrays = {"step": np.tile(edges[1:] * self.learner.iteration_steps, (runs, 1))}
        for name, total in stacked.sums._asdict().items():
            new[name] = total / np.where(updates, updates, np.nan)
        rows = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), stacked.measured)
        grades = self._by_problem("grade", rows, len(points))
        return new | stacked.own | {name: x.reshape(runs, -1) for name, x in grades.items()}

    def _by_problem(self, method: str, rows: PyTree, rows_per_run: int) -> Arrays:
        """Call `method` of each run's grader on its rows, in slices, and join the results."""
        graders = [self.study.variant(run).grader for run in self.own_runs]
        parts, first = [], 0
        for grader, stretch in itertools.groupby(graders):
            last = first + len(list(stretch)) * rows_per_run
            at_once = max(SLICE_BYTES // max(grader.measured_bytes, 1), 1)
            for start in range(first, last, at_once):
                some = operator.itemgetter(slice(start, min(start + at_once, last)))
                parts.append(getattr(grader, method)(jax.tree.map(some, rows)))
            first = last
        names = parts[0] if parts else ()
        return {name: np.concatenate([part[name] for part in parts]) for name in names}
