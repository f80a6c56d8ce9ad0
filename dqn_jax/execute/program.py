"""Runs that differ only in numbers, as compiled functions over this host's devices."""

from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding
from jax.stages import Compiled, Lowered

from dqn_jax.errors import InputError
from dqn_jax.execute.study import Study, Variant
from dqn_jax.learn import blocks, loop
from dqn_jax.learn.blocks import Carry
from dqn_jax.learn.learner import Learner, Metrics
from dqn_jax.results.files import as_tree
from dqn_jax.types import Arrays, Key, Number, Params, PyTree

SPLIT, COPIED = PartitionSpec("runs"), PartitionSpec()


class Job(NamedTuple):
    """A variant's arrays."""

    learner: Learner
    probe: PyTree  # for its grader


class Inputs(NamedTuple):
    """The jobs of some runs, taken apart."""

    shared: list[np.ndarray]  # the leaves in which all the variants agree
    own: list[np.ndarray]  # the others, with a row for each run
    seeds: np.ndarray
    params: Params | None  # to begin from, with a row for each run


class Span(NamedTuple):
    """The iterations of one call."""

    start: Number
    stop: Number
    is_fresh: Number  # whether the metrics' sums begin again


class Measurement(NamedTuple):
    """Each array has a row for each run."""

    measured: PyTree  # for the grader
    own: dict[str, jax.Array]  # the user's metrics
    sums: Metrics


class Snapshot(NamedTuple):
    """A copy of a wave's state, which further training leaves alone."""

    leaves: list[np.ndarray]  # with a row for each run
    files: dict[Path, Arrays]  # that outlast this checkpoint


class Wave(Protocol):
    """The runs of a `Program` that are under way on this host."""

    iteration: int

    def advance(self, span: Span) -> None:
        """Set the devices to work. `wait` returns when they are done."""

    def wait(self) -> None: ...

    def measure(self, span: Span) -> Measurement: ...

    def snapshot(self) -> Snapshot: ...

    def params(self) -> Params: ...

    def close(self) -> None:
        """Free the devices for the next wave."""


INPUT_AXES = Inputs(None, 0, 0, 0)  # type: ignore[arg-type]


class Program:
    """`init`, `advance` and `measure` of some variants: `vmap` in a device, and shards across."""

    most_per_device = 2**31

    def __init__(self, study: Study, jobs: dict[int, Job]) -> None:
        self.study, self.variant = study, study.variants[min(jobs)]
        self.structure = jax.tree.structure(jobs[min(jobs)])
        self.leaves = {number: jax.tree.leaves(job) for number, job in jobs.items()}
        self.varies = [
            any(other is not first and not np.array_equal(other, first) for other in others)
            for first, *others in zip(*self.leaves.values(), strict=True)
        ]
        learner = self.variant.learner
        self.in_whole_blocks = blocks.are_block_ends(learner, study.edges(learner))
        self.compiled: dict[str, Future[Compiled]] = {}
        self.first_run = np.array([min(jobs) * study.options.seeds])

    def job(self, run: int) -> Job:
        return jax.tree.unflatten(self.structure, self.leaves[run // self.study.options.seeds])

    def initial(self, runs: np.ndarray, single: bool = False) -> Params | None:
        """The trained weights that the runs begin from, if any: stacked, or of a `single` one."""
        if not self.study.initial:
            return None
        like = loop.state_shapes(self.variant.learner).params
        trees = [as_tree(like, self.study.initial[run]) for run in runs]
        if any(tree is None for tree in trees):
            raise InputError(
                f"the networks in {self.study.options.start_from} have other shapes than these "
                "settings give on this problem"
            )
        return trees[0] if single else jax.tree.map(lambda *leaves: np.stack(leaves), *trees)

    def inputs(self, runs: np.ndarray) -> Inputs:
        jobs = [self.leaves[run // self.study.options.seeds] for run in runs]
        return Inputs(
            shared=[leaf for leaf, varies in zip(jobs[0], self.varies, strict=True) if not varies],
            own=[np.stack([job[n] for job in jobs]) for n in np.flatnonzero(self.varies)],
            seeds=self.study.seeds(runs).astype(np.uint32),
            params=self.initial(runs),
        )

    def lower(self, devices: list[jax.Device], runs: np.ndarray) -> dict[str, Lowered]:
        """The three functions, for waves of as many runs on these devices. The slowest is first."""
        self.is_cpu = devices[0].platform == "cpu"
        mesh = Mesh(np.array(devices), ("runs",))
        self.split, copied = NamedSharding(mesh, SPLIT), NamedSharding(mesh, COPIED)
        self.placement = Inputs(copied, *[self.split] * 3)  # type: ignore[arg-type]
        inputs = jax.tree.map(placed_shapes, self.placement, self.inputs(runs))
        init = self._over_runs(self._init, mesh, INPUT_AXES).lower(inputs)
        self.carry = placed_shapes(self.split, init.out_info)
        span = placed_shapes(copied, Span(np.int32(0), np.int32(0), np.False_))
        axes = (INPUT_AXES, 0, None)
        advance = self._over_runs(self._advance, mesh, *axes, donated=(1,))
        measure = self._over_runs(self._measure, mesh, *axes)
        return {
            "advance": advance.lower(inputs, self.carry, span),
            "init": init,
            "measure": measure.lower(inputs, self.carry, span),
        }

    def check(self) -> None:
        """Trace the user's own parts, so that a wrong one is found before anything is written."""
        if not self.variant.has_own_parts:
            return

        def once(inputs: Inputs) -> Measurement:
            span = Span(np.int32(0), np.int32(1), np.True_)
            return self._measure(inputs, self._advance(inputs, self._init(inputs), span), span)

        jax.eval_shape(jax.vmap(once, (INPUT_AXES,)), self.inputs(self.first_run))

    def next_stop(self, iteration: int) -> int:
        """The first iteration from this one on at which a chunk can end."""
        learner = self.variant.learner
        if not self.in_whole_blocks or self.is_cpu or iteration < learner.warmup_iterations:
            return iteration
        size = blocks.block_size(learner, blocks.block_period(learner))
        return iteration + (learner.warmup_iterations - iteration) % size

    def begin(
        self, runs: np.ndarray, saved: list[np.ndarray] | None, iteration: int, checkpoints: Path
    ) -> Wave:
        """From the start, or from the `saved` leaves of `iteration`."""
        return DeviceWave(self, runs, saved, iteration)

    def _init(self, inputs: Inputs) -> Carry:
        job, key = self._one_run(inputs)
        return Carry.fresh(loop.init(key, job.learner, inputs.params))

    def _advance(self, inputs: Inputs, carry: Carry, span: Span) -> Carry:
        job, _ = self._one_run(inputs)
        state, sums = carry
        state = state._replace(tally=state.tally and state.tally.cleared(span.is_fresh))
        carry = Carry(state, jax.tree.map(lambda total: jnp.where(span.is_fresh, 0, total), sums))
        return blocks.iterate(job.learner, carry, span.start, span.stop, self.in_whole_blocks)

    def _measure(self, inputs: Inputs, carry: Carry, span: Span) -> Measurement:
        job, key = self._one_run(inputs)
        return measure(self.variant, job, carry, key, span.stop)

    def _one_run(self, inputs: Inputs) -> tuple[Job, Key]:
        shared, own = iter(inputs.shared), iter(inputs.own)
        leaves = [next(own if varies else shared) for varies in self.varies]
        job = jax.tree.unflatten(self.structure, leaves)
        return job, jax.random.key(inputs.seeds, impl="threefry2x32")

    @staticmethod
    def _over_runs(
        function: Callable[..., PyTree], mesh: Mesh, *axes: PyTree, donated: tuple[int, ...] = ()
    ) -> jax.stages.Wrapped:
        """An axis of 0 is the runs', and one of None is shared."""
        specs = jax.tree.map(
            lambda axis: COPIED if axis is None else SPLIT, axes, is_leaf=lambda x: x is None
        )
        sharded = jax.shard_map(
            jax.vmap(function, axes), mesh=mesh, in_specs=specs, out_specs=SPLIT, check_vma=False
        )
        return jax.jit(sharded, donate_argnums=donated, keep_unused=True)


class DeviceWave:
    """A `Wave` whose environments are on the devices too."""

    def __init__(
        self, program: Program, runs: np.ndarray, saved: list[np.ndarray] | None, iteration: int
    ) -> None:
        self.program, self.iteration = program, iteration
        self.functions = {name: future.result() for name, future in program.compiled.items()}
        self.inputs = jax.device_put(program.inputs(runs), program.placement)
        if saved is None:
            self.carry = self.functions["init"](self.inputs)
        else:
            self.carry = jax.device_put(restored(program.carry, saved), program.split)

    def advance(self, span: Span) -> None:
        self.carry = self.functions["advance"](self.inputs, self.carry, span)
        self.iteration = int(span.stop)

    def wait(self) -> None:
        jax.block_until_ready(self.carry.metrics)

    def measure(self, span: Span) -> Measurement:
        return self.functions["measure"](self.inputs, self.carry, span)

    def snapshot(self) -> Snapshot:
        leaves = jax.device_get(jax.tree.leaves(self.carry))
        return Snapshot([leaf if leaf.flags.owndata else leaf.copy() for leaf in leaves], {})

    def params(self) -> Params:
        return jax.device_get(self.carry.state.params)

    def close(self) -> None:
        del self.carry


def measure(variant: Variant, job: Job, carry: Carry, key: Key, stop: Number) -> Measurement:
    """Pure, for one run, from its own key."""
    key = jax.random.fold_in(jax.random.fold_in(key, 2**31), stop)
    params, tally = carry.state.params, carry.state.tally
    own = {"training_return": tally.mean()} if tally else {}
    for name, metric in variant.metrics.items():
        value = jnp.asarray(metric(job.learner, params, key), jnp.float32)
        if value.size != 1:
            raise InputError(f"the metric {name!r} must give one number, not {value.shape}")
        own[name] = value.reshape(())
    return Measurement(
        variant.grader.measure(job.learner, job.probe, params, key), own, carry.metrics
    )


def restored(like: PyTree, saved: list[np.ndarray]) -> PyTree:
    """A checkpoint's leaves, in the structure of `like`."""
    expected, structure = jax.tree.flatten(like)
    if [(x.shape, x.dtype) for x in saved] != [(x.shape, x.dtype) for x in expected]:
        raise InputError("the checkpoint's arrays do not have the shapes that config.toml gives")
    return jax.tree.unflatten(structure, saved)


def placed_shapes(sharding: Sharding, tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)
