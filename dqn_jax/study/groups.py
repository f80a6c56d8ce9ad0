"""Runs that differ only in numbers, as one compiled program over all devices."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Axes

from dqn_jax.errors import InputError
from dqn_jax.learn import loop
from dqn_jax.study import devices
from dqn_jax.study.plan import Study

CACHE_BYTES = 2 * 2**20  # a core is fastest while what its runs touch in an update fits in this
RUNS = "runs"


class Group:
    """The runs of some variants, in equal waves that fit the devices.

    A job is a variant's (learner, probe). Its leaves are passed once where all variants agree, and
    once per run where they differ.
    """

    def __init__(self, study: Study, members: list[int], jobs: list[Any]) -> None:
        seeds = study.options.seeds
        self.study, self.learner = study, jobs[0][0]
        self.runs = (np.array(members)[:, None] * seeds + np.arange(seeds)).ravel()
        self.measure_one: Callable[..., Any] = study.variants[members[0]].problem.measure
        self.structure: Any = jax.tree.structure(jobs[0])
        self.leaves = dict(zip(members, map(jax.tree.leaves, jobs), strict=True))
        self.varies = [
            any(other is not first and not np.array_equal(other, first) for other in others)
            for first, *others in zip(*self.leaves.values(), strict=True)
        ]
        self.shapes = jax.eval_shape(
            loop.init, jax.random.key(0, impl="threefry2x32"), self.learner
        )
        used = jax.devices() if jax.process_count() > 1 else jax.devices()[: len(self.runs)]
        self.mesh = Mesh(np.array(used), (RUNS,))
        waves = math.ceil(len(self.runs) / (self._runs_per_device() * len(used)))
        self.wave_size = self.fitted(math.ceil(len(self.runs) / waves))

    def fitted(self, runs: int) -> int:
        """The next count that the devices divide."""
        return runs + -runs % self.mesh.size

    def place(self, tree: Any, *axis: str) -> Any:
        """Host arrays on the devices: split along `axis`, or copied to each."""
        sharding = NamedSharding(self.mesh, Axes(*axis))
        return jax.tree.map(
            lambda x: jax.make_array_from_callback(x.shape, sharding, lambda part: x[part]), tree
        )

    def inputs(self, runs: np.ndarray) -> tuple[Any, ...]:
        """What every compiled function takes first: shared leaves, each run's own, the seeds."""
        jobs = [self.leaves[run // self.study.options.seeds] for run in runs]
        shared = [leaf for leaf, varies in zip(jobs[0], self.varies, strict=True) if not varies]
        own = [np.stack([job[n] for job in jobs]) for n in np.flatnonzero(self.varies)]
        return self.place(shared), *self.place((own, self.study.seed(runs).astype("u4")), RUNS)

    def compile(self, runs: np.ndarray) -> None:
        """Set `init`, `advance` and `measure`, for waves of as many runs."""

        def init(job: Any, key: jax.Array) -> Any:
            return loop.init(key, job[0]), loop.Metrics(jnp.float32(0), jnp.float32(0))

        def advance(job: Any, key: jax.Array, carry: Any, span: jax.Array) -> Any:
            start, stop, is_fresh = span
            metrics = jax.tree.map(lambda total: jnp.where(is_fresh, 0, total), carry[1])
            return loop.advance(job[0], carry[0], start, stop, metrics)

        def measure(job: Any, key: jax.Array, carry: Any, span: jax.Array) -> Any:
            key = jax.random.fold_in(jax.random.fold_in(key, 2**31), span[1])
            return self.measure_one(*job, carry[0].params, key), carry[1]

        inputs, options = self.inputs(runs), devices.compiler_options()
        first = self._over_runs(init).lower(*inputs)
        sharding = NamedSharding(self.mesh, Axes(RUNS))
        carry = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), first.out_info
        )
        later = (*inputs, carry, np.zeros(3, np.int32))
        self.init = first.compile(options)
        self.advance = self._over_runs(advance, 2, donate_argnums=3).lower(*later).compile(options)
        self.measure = self._over_runs(measure, 2).lower(*later).compile(options)
        self.carry = carry

    def _over_runs(self, function: Callable[..., Any], extra: int = 0, **options: Any) -> Any:
        """`function(job, key[, carry, span])` for all runs: `vmap` in a device, shards across."""

        def one(shared: list[Any], own: list[Any], seed: jax.Array, *rest: Any) -> Any:
            sources = iter(shared), iter(own)
            job = self.structure.unflatten([next(sources[varies]) for varies in self.varies])
            return function(job, jax.random.key(seed, impl="threefry2x32"), *rest)

        axes = (None, 0, 0, 0, None)[: 3 + extra]
        specs = tuple(Axes() if axis is None else Axes(RUNS) for axis in axes)
        sharded = jax.shard_map(
            jax.vmap(one, axes),
            mesh=self.mesh,
            in_specs=specs,
            out_specs=Axes(RUNS),
            check_vma=False,
        )
        return jax.jit(sharded, **options)

    def _runs_per_device(self) -> int:
        """As many as fit the memory, and on a CPU its cache. Refuses a run that fits nowhere."""
        learner, state = self.learner, self.shapes
        rows = getattr(learner.memory, "batch_size", 4 * learner.num_envs)
        passed = len(learner.env.all_inputs()) if learner.per_cell else rows + learner.num_envs
        leaves = jax.tree.leaves(state.params)
        widths = sum(leaf.shape[-1] for leaf in leaves if leaf.ndim == 2)
        atoms = getattr(learner.network, "atoms", None) or 1
        hot = 5 * _bytes(state.params) + 16 * passed * widths
        hot += 64 * (rows * atoms + learner.iteration_steps)
        if learner.memory.groups:  # each maze of a batch is passed whole
            hot += 64 * learner.memory.groups * widths * _bytes(learner.env.planes[0]) // 6
        own = _bytes([x for x, v in zip(jax.tree.leaves(learner), self.varies, strict=False) if v])
        draws = loop.BLOCK * (_bytes(state.env_state) + 16 * (rows + learner.num_envs))
        needed = 2 * _bytes(state) + hot + own + draws + 16 * rows * atoms**2
        if learner.target_table:
            needed += 8 * len(learner.env.all_inputs()) * widths

        limit = self.study.options.memory_gb
        budget = int(limit * 1e9) if limit else devices.memory_per_device()
        if needed > budget:
            raise InputError(
                f"one run needs about {needed / 1e9:.3g} GB of memory, and a device has "
                f"{budget / 1e9:.3g} GB for it; lower buffer_size, batch_size, num_envs or hidden"
            )
        if devices.on_cpu():  # its devices share one memory
            shared = budget if limit else budget // jax.local_device_count()
            return max(min(shared // needed, CACHE_BYTES // hot), 1)
        return budget // needed


def make_groups(study: Study) -> list[Group]:
    """Variants share a group when their learners have the same structure and shapes."""
    members: dict[Any, dict[int, Any]] = {}
    converted: dict[int, np.ndarray] = {}

    def as_array(leaf: Any) -> np.ndarray:
        if id(leaf) not in converted:  # variants share their maze's tables
            array = np.asarray(leaf)
            converted[id(leaf)] = array.astype(
                {"f": "f4", "i": "i4"}.get(array.dtype.kind, array.dtype), copy=False
            )
        return converted[id(leaf)]

    originals = [(v.learner, v.problem.probe(v.settings)) for v in study.variants]
    for number, original in enumerate(originals):
        job = jax.tree.map(as_array, original)
        leaves, structure = jax.tree.flatten(job)
        members.setdefault((structure, *((x.shape, x.dtype) for x in leaves)), {})[number] = job
    return [Group(study, list(jobs), list(jobs.values())) for jobs in members.values()]


def _bytes(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
