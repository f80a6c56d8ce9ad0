"""The host loop: compiled chunks, with grades, progress, checkpoints and signals between them."""

import contextlib
import dataclasses
import shlex
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from dqn_jax.errors import InputError, Stopped
from dqn_jax.study import devices
from dqn_jax.study.checkpoints import Arrays, Checkpoints
from dqn_jax.study.groups import RUNS, Group
from dqn_jax.study.plan import Study
from dqn_jax.study.record import Callback, Record

CHUNK_SECONDS = 0.4
GRADING_SECONDS = 2.0  # grades wait this long, because many at once cost little more than one

Progress = Callable[[float], None]  # takes the share of the study's steps that is done


@dataclasses.dataclass
class Timings:
    compile_seconds: float = 0.0
    train_seconds: float = 0.0
    checkpoint_seconds: float = 0.0  # part of `train_seconds`
    programs: int = 0  # training loops compiled by this process
    resumed_from_step: int = 0  # the mean over the runs


class Runner:
    """Takes a study's runs from wherever its folder's checkpoints leave them to their end."""

    def __init__(
        self, study: Study, folder: Path, callbacks: list[Callback], progress: Progress
    ) -> None:
        self.study, self.folder, self.callbacks, self.progress = study, folder, callbacks, progress
        self.checkpoints = Checkpoints(folder, study.fingerprint)
        self.signal, self.done = 0, set[int]()
        saved = list(self.checkpoints.finished("seconds"))
        self.done.update(run for wave in saved for run in wave["runs"].tolist())
        self.running = self.checkpoints.running(self.done)
        steps = [v.learner.iterations * v.learner.iteration_steps for v in study.variants]
        self.total_steps = sum(steps) * study.options.seeds
        self.done_steps = earlier = sum(steps[run // study.options.seeds] for run in self.done)
        if self.running:
            saved.append(notes := self.running[0])
            size = study.variant(int(notes["runs"][0])).learner.iteration_steps
            earlier += len(notes["runs"]) * int(notes["iteration"]) * size
        seconds = np.max([np.zeros(3), *(wave["seconds"] for wave in saved)], axis=0).tolist()
        self.timings = Timings(*seconds)
        self.timings.resumed_from_step = earlier // study.runs

    def run(self, groups: list[Group]) -> Timings:
        with self._catching_signals():
            self.saved_at = time.perf_counter()
            for group in groups:
                self._run_group(group)
        return self.timings

    def _run_group(self, group: Group) -> None:
        pending = [run for run in group.runs.tolist() if run not in self.done]
        waves, size = [], group.wave_size
        if self.running and self.running[0]["runs"][0] in pending:
            waves.append(self.running[0]["runs"])
            size = max(size, group.fitted(len(waves[0])))  # other devices may have saved it
            pending = sorted(set(pending) - set(waves[0].tolist()))
        waves += [np.array(pending[first : first + size]) for first in range(0, len(pending), size)]
        if not waves:
            return
        began = time.perf_counter()
        group.compile(np.resize(waves[0], size))
        self.counted_to, self.chunk = time.perf_counter(), 16
        self.timings.compile_seconds += self.counted_to - began
        self.timings.programs += 1
        for runs in waves:
            self._run_wave(group, runs, size)
        self._seconds()

    def _run_wave(self, group: Group, runs: np.ndarray, size: int) -> None:
        learner = group.learner
        inputs = group.inputs(np.resize(runs, size))  # repeats fill the last wave
        record = Record(self.study, runs, self.callbacks)
        iteration, carry = self._begin(group, record, inputs, size)
        graded_at = time.perf_counter()
        while iteration < learner.iterations:
            point = int(np.searchsorted(record.edges, iteration, side="right"))
            stop = min(iteration + self.chunk, record.edges[point])
            span = np.array([iteration, stop, iteration == record.edges[point - 1]], np.int32)
            began = time.perf_counter()
            carry = group.advance(*inputs, carry, span)
            if began - graded_at > GRADING_SECONDS or record.is_full:  # while the devices work
                record.grade_pending()
                graded_at = time.perf_counter()
            jax.block_until_ready(carry[1])
            seconds = time.perf_counter() - began
            if stop == record.edges[point]:
                record.add(group.measure(*inputs, carry, span))
            save, interrupt = self._agree(stop - iteration, seconds)
            iteration = stop
            steps = len(runs) * iteration * learner.iteration_steps
            self.progress((self.done_steps + steps) / self.total_steps)
            if iteration == learner.iterations:
                self._save_finished(record, carry[0].params)
                self.done_steps += steps
            elif save or interrupt:
                self._save_running(record, iteration, carry)
            if interrupt:
                message = (
                    f"Stopped and saved. To go on: dqn-jax resume {shlex.quote(str(self.folder))}"
                )
                raise Stopped(message, interrupt)

    def _begin(self, group: Group, record: Record, inputs: Any, size: int) -> tuple[int, Any]:
        if not self.running or self.running[0]["runs"][0] != record.runs[0]:
            return 0, group.init(*inputs)
        (notes, leaves), self.running = self.running, None
        expected = jax.tree.leaves(group.carry)
        if [(x.shape[1:], x.dtype) for x in leaves] != [(x.shape[1:], x.dtype) for x in expected]:
            raise InputError(
                "the checkpoint's arrays do not have the shapes that config.toml gives"
            )
        record.restore(notes)
        rows = np.resize(np.arange(len(record.runs)), size)
        carry = jax.tree.unflatten(jax.tree.structure(group.carry), [leaf[rows] for leaf in leaves])
        return int(notes["iteration"]), group.place(carry, RUNS)

    def _agree(self, iterations: int, seconds: float) -> tuple[bool, int]:
        """Settle the next chunk's length, whether to save, and whether a signal ends the study."""
        chunk = min(max(int(iterations * CHUNK_SECONDS / seconds), 1), 16 * self.chunk, 2**24)
        due = time.perf_counter() - self.saved_at >= self.study.options.checkpoint_seconds
        votes = devices.from_all_hosts([chunk, due, self.signal])
        self.chunk = int(votes[:, 0].min())
        return bool(votes[0, 1]), int(votes[:, 2].max())

    def _save_finished(self, record: Record, params: Any) -> None:
        wave = record.arrays(final=True)
        flat = traverse_util.flatten_dict(devices.to_host(params), sep="/")
        wave |= {name: leaf[: len(record.runs)] for name, leaf in flat.items()}
        with self._saving():
            self.checkpoints.save_finished(wave | self._seconds())

    def _save_running(self, record: Record, iteration: int, carry: Any) -> None:
        notes = record.arrays() | {"iteration": np.array(iteration)}
        with self._saving():
            self.checkpoints.save_running(notes | self._seconds(), carry)

    @contextlib.contextmanager
    def _saving(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.saved_at = time.perf_counter()
        self.timings.checkpoint_seconds += self.saved_at - began

    def _seconds(self) -> Arrays:
        """Bring `train_seconds` up to now; the timings as a checkpoint keeps them."""
        earlier, self.counted_to = self.counted_to, time.perf_counter()
        self.timings.train_seconds += self.counted_to - earlier
        return {"seconds": np.array(dataclasses.astuple(self.timings)[:3])}

    @contextlib.contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """The first Ctrl-C or SIGTERM stops after this chunk. A second one stops at once."""
        previous: dict[int, Any] = {}

        def restore() -> None:
            for number, handler in previous.items():
                signal.signal(number, handler or signal.SIG_DFL)

        def note(number: int, frame: Any) -> None:
            self.signal = number
            restore()

        if threading.current_thread() is threading.main_thread():
            previous.update({n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM)})
        try:
            yield
        finally:
            restore()
