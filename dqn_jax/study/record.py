"""The grades and metrics of one wave of runs, as they come in."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from dqn_jax.study import devices
from dqn_jax.study.checkpoints import Arrays
from dqn_jax.study.plan import Study

Callback = Callable[[dict[str, Any]], None]  # takes one row of metrics.csv
PENDING_BYTES = 2**26


class Record:
    def __init__(self, study: Study, runs: np.ndarray, callbacks: list[Callback]) -> None:
        self.study, self.runs, self.callbacks = study, runs, callbacks
        self.learner = study.variant(runs[0]).learner
        points = study.points
        self.edges = [self.learner.iterations * n // points for n in range(points + 1)]
        self.metrics: Arrays = {}  # each (runs, points so far)
        self.pending: list[Any] = []

    def add(self, measurement: Any) -> None:
        """Take the next grading point's (measured, summed metrics), still on the devices."""
        self.pending.append(measurement)

    @property
    def is_full(self) -> bool:
        return sum(leaf.nbytes for leaf in jax.tree.leaves(self.pending)) > PENDING_BYTES

    def grade_pending(self) -> None:
        if not self.pending:
            return
        stacked = jax.tree.map(lambda *x: np.stack(x, 1), *devices.to_host(self.pending))
        measured, sums = jax.tree.map(lambda x: x[: len(self.runs)], stacked)
        first, count = self.metrics["step"].shape[1] if self.metrics else 0, len(self.pending)
        self.pending, self.latest = [], jax.tree.map(lambda x: x[:, -1], measured)

        edges = np.array(self.edges[first : first + count + 1])
        updates = np.diff(np.maximum(edges, self.learner.warmup_iterations)) * self.learner.updates
        steps = edges[1:] * self.learner.iteration_steps
        new: Arrays = {"step": np.tile(steps, (len(self.runs), 1))}
        for name, total in sums._asdict().items():
            new[name] = total / np.where(updates, updates, np.nan)
        rows = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), measured)
        new |= {n: x.reshape(-1, count) for n, x in self._by_problem("grade", rows, count).items()}
        if self.metrics:
            new = {name: np.hstack([self.metrics[name], values]) for name, values in new.items()}
        new["diverged"] = np.logical_or.accumulate(new["diverged"], axis=1)
        if "solved" in new:
            new["solved"] &= ~new["diverged"]
        self.metrics = new
        for callback, point in itertools.product(self.callbacks, range(first, first + count)):
            for row, run in enumerate(self.runs.tolist()):
                callback(
                    self.study.identify(run) | {n: x[row, point].item() for n, x in new.items()}
                )

    def arrays(self, final: bool = False) -> Arrays:
        """All that a checkpoint keeps of this."""
        self.grade_pending()
        arrays = {"runs": self.runs}
        arrays |= {f"metrics/{name}": values for name, values in self.metrics.items()}
        return arrays | (self._by_problem("conclude", self.latest, 1) if final else {})

    def restore(self, arrays: Arrays) -> None:
        self.metrics = metrics_of(arrays)

    def _by_problem(self, method: str, rows: Any, rows_per_run: int) -> Arrays:
        """Call `method` of each stretch of runs' problem on its rows, and join the results."""
        problems, parts, first = (self.study.variant(run).problem for run in self.runs), [], 0
        for problem, stretch in itertools.groupby(problems):
            own = slice(first, first := first + len(list(stretch)) * rows_per_run)
            parts.append(getattr(problem, method)(jax.tree.map(operator.itemgetter(own), rows)))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def metrics_of(arrays: Arrays) -> Arrays:
    return {n.removeprefix("metrics/"): x for n, x in arrays.items() if n.startswith("metrics/")}
