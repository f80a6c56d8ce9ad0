"""The host loop: compiled chunks, with grades, progress, checkpoints and signals between them."""

import collections
import contextlib
import dataclasses
import itertools
import shlex
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from dqn_jax.errors import EnvironmentFailed, Stopped
from dqn_jax.execute import hosts
from dqn_jax.execute.checkpoints import Checkpoints, iteration_of
from dqn_jax.execute.compiling import Compiler
from dqn_jax.execute.groups import Group
from dqn_jax.execute.program import Span, Wave
from dqn_jax.execute.record import Callback, Record
from dqn_jax.execute.signals import Signals
from dqn_jax.execute.study import Study
from dqn_jax.learn.blocks import are_block_ends
from dqn_jax.results.files import named_leaves
from dqn_jax.types import Arrays

CHUNK_SECONDS = 0.4
GRADING_SECONDS = 2.0  # grades wait this long, because many at once cost little more than one
GROUPS_AT_ONCE = 16  # that are compiled before any of them trains

Progress = Callable[[float], None]  # takes the share of the study's steps that is done


@dataclasses.dataclass
class Timings:
    compile_seconds: float = 0.0
    train_seconds: float = 0.0
    checkpoint_seconds: float = 0.0  # the part of `train_seconds` in which training waited
    programs: int = 0  # training loops compiled by this process
    resumed_from_step: int = 0  # the mean over the runs


class Due(NamedTuple):
    """What all hosts do after a chunk."""

    grade: bool
    save: bool
    signal: int  # that ends the study, or 0


class Runner:
    """Takes a study's runs from wherever its folder's checkpoints leave them to their end."""

    def __init__(
        self, study: Study, folder: Path, callbacks: list[Callback], progress: Progress
    ) -> None:
        self.study, self.folder, self.callbacks, self.progress = study, folder, callbacks, progress
        self.checkpoints, self.signals = Checkpoints(folder, study.config), Signals()
        self.total_steps = sum(variant.steps for variant in study.variants) * study.options.seeds
        self.done_steps = sum(study.variant(run).steps for run in self.checkpoints.done)
        for run, name in self.checkpoints.states.items():
            self.done_steps += iteration_of(name) * study.variant(run).learner.iteration_steps
        compiling, training, saving = self.checkpoints.seconds
        self.timings = Timings(compiling, training, saving, 0, self.done_steps // study.runs)

    def run(self, groups: list[Group]) -> Timings:
        groups = [g for g in groups if not self.checkpoints.done.issuperset(g.runs.tolist())]
        with self.signals:
            self.saved_at = self.graded_at = time.perf_counter()
            for group in groups:  # other devices may have saved a state in the middle of a block
                states = {self.checkpoints.states.get(run) for run in group.runs.tolist()}
                starts = [iteration_of(name) for name in states if name]
                group.program.in_whole_blocks &= are_block_ends(group.learner, starts)
            for first in range(0, len(groups), GROUPS_AT_ONCE):
                some = groups[first : first + GROUPS_AT_ONCE]
                self._compile(some)
                for group in some:
                    self._run_group(group)
                    group.program.compiled.clear()
                self._seconds()
        return self.timings

    def _compile(self, groups: list[Group]) -> None:
        began, compiler = time.perf_counter(), Compiler()
        compiler.compile(groups)
        self.counted_to = self.graded_at = time.perf_counter()
        self.timings.compile_seconds += self.counted_to - began
        self.timings.programs += compiler.loops

    def _run_group(self, group: Group) -> None:
        """Runs that were saved together go on together, in as many waves as these devices need."""
        by_state = collections.defaultdict(list)
        for run in group.runs.tolist():
            if run not in self.checkpoints.done:
                by_state[self.checkpoints.states.get(run)].append(run)
        self.chunk = 16
        for state, runs in by_state.items():
            for first in range(0, len(runs), group.wave_size):
                self._run_wave(group, np.array(runs[first : first + group.wave_size]), state)

    def _run_wave(self, group: Group, runs: np.ndarray, state: str | None) -> None:
        record = Record(self.study, runs, runs[hosts.own_rows(group.wave_size)], self.callbacks)
        iteration, saved = 0, None
        if state:
            record.restore(self.checkpoints.notes(state))
            iteration, saved = (
                iteration_of(state),
                self.checkpoints.leaves(state, group.own_runs(runs)),
            )
        self.program, own_runs = group.program, group.own_runs(runs)
        self.frames = record.frames(self.program.next_stop)
        wave = self.program.begin(own_runs, saved, iteration, self.checkpoints.folder)
        del saved
        with contextlib.closing(wave):
            try:
                self._run_chunks(wave, record)
            except EnvironmentFailed:
                if jax.process_count() == 1 and wave.iteration:  # other hosts would not know of it
                    self._save_running(wave, record)
                    self.checkpoints.finish_saving()
                raise

    def _run_chunks(self, wave: Wave, record: Record) -> None:
        if self.frames and not wave.iteration:
            record.add_frame(0, wave.measure(Span(np.int32(0), np.int32(0), np.True_)))
        due = Due(False, False, 0)
        while record.points < self.study.points:
            due = self._run_chunk(wave, record, due.grade)
            if record.points == self.study.points:
                self._save_finished(wave, record)
            elif due.save or due.signal:
                self._save_running(wave, record)
            if due.signal:
                self.checkpoints.finish_saving()
                command = f"dqn-jax resume {shlex.quote(str(self.folder))}"
                raise Stopped(f"Stopped and saved. To go on: {command}", due.signal)

    def _run_chunk(self, wave: Wave, record: Record, grade: bool) -> Due:
        start, (last_point, point) = wave.iteration, record.edges[record.points :][:2]
        end = min(self.program.next_stop(start + self.chunk), point)
        stops = [*(frame for frame in self.frames if start < frame < end), end]
        stops = stops[: record.frames_at_once]
        stop, began, frames = stops[-1], time.perf_counter(), {}
        for first, last in itertools.pairwise([start, *stops]):  # all queued at once
            span = Span(np.int32(first), np.int32(last), np.bool_(first == last_point))
            wave.advance(span)
            if last in self.frames:
                frames[last] = wave.measure(span)
        if grade or record.is_full:  # while the devices work
            record.grade_pending()
            self.graded_at = time.perf_counter()
        wave.wait()
        seconds = time.perf_counter() - began
        if stop == point:
            record.add(frames[stop] if stop in frames else wave.measure(span))
        for iteration, measurement in frames.items():
            record.add_frame(iteration, measurement)
        self.done_steps += len(record.runs) * (stop - start) * record.learner.iteration_steps
        self.progress(self.done_steps / self.total_steps)
        return self._agree(stop - start, seconds)

    def _agree(self, iterations: int, seconds: float) -> Due:
        """Settle the next chunk's length, and what happens before it."""
        now, is_saving = time.perf_counter(), self.checkpoints.writing is not None
        votes = hosts.numbers(
            chunk=min(max(int(iterations * CHUNK_SECONDS / seconds), 1), 16 * self.chunk, 2**24),
            grade=now - self.graded_at >= GRADING_SECONDS,
            save=now - self.saved_at >= self.study.options.checkpoint_seconds and not is_saving,
            written=self.checkpoints.is_written,
            signal=self.signals.received,
        )
        self.chunk = int(votes["chunk"].min())
        if votes["written"].all():
            with self._saving():
                self.checkpoints.finish_saving()
        return Due(any(votes["grade"]), any(votes["save"]), int(votes["signal"].max()))

    def _save_finished(self, wave: Wave, record: Record) -> None:
        arrays, own = record.arrays(final=True), len(record.own_runs)
        arrays |= hosts.joined({name: x[:own] for name, x in named_leaves(wave.params()).items()})
        with self._saving():
            self.checkpoints.save_finished(arrays | self._seconds())

    def _save_running(self, wave: Wave, record: Record) -> None:
        notes = record.arrays() | self._seconds()
        with self._saving():
            self.checkpoints.finish_saving()
            self.checkpoints.start_saving(notes, wave.iteration, record.own_runs, wave.snapshot())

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
