"""The parts of a learner, and the passes through its network that they need."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax

from dqn_jax.envs.protocol import Environment, check_observations, lookup
from dqn_jax.errors import InputError
from dqn_jax.learn.adapters import Module, Statistics, adapted
from dqn_jax.learn.batch import masked
from dqn_jax.learn.decoupled import aligned, as_actions, by_part
from dqn_jax.learn.exploration import EpsilonGreedy, Exploration
from dqn_jax.learn.indexing import Rows
from dqn_jax.learn.losses import Head, ValueHead
from dqn_jax.learn.memory import Memory, flatten
from dqn_jax.learn.replay import Replay
from dqn_jax.types import Key, Number, Params, PyTree

type Optimizer = optax.GradientTransformation | Callable[..., optax.GradientTransformation]
Target = PyTree  # the target network as it is kept: parameters, or a table of its outputs
DEFAULT_RATE = 1e-3


class Lengths(NamedTuple):
    """Of a run and of its warm-up, in iterations."""

    run: Number
    warmup: Number


def _static(default: Any = dataclasses.MISSING) -> Any:
    return dataclasses.field(default=default, metadata={"static": True})


@dataclasses.dataclass(frozen=True)
class Parts:
    """The fields of a `Learner`, which describes each."""

    env: Environment
    network: Module = _static()
    steps: int = _static(100_000)
    num_envs: int = _static(32)
    rollout: int = _static(1)
    updates: int = _static(1)
    warmup: int = _static(0)
    head: Head = ValueHead()
    memory: Memory = Replay()
    exploration: Exploration = EpsilonGreedy()
    optimizer: Optimizer = _static(optax.adam)
    learning_rate: Number | None = None
    decay: Number | None = None
    clip_norm: Number | None = None
    output_scale: Number | None = None
    target_period: int | None = _static(20)
    polyak: Number | None = None
    per_cell: bool = _static(False)
    target_table: bool | None = _static(None)
    optimizer_numbers: dict[str, Number] = dataclasses.field(default_factory=dict)
    baseline: Number | None = None
    length_leaves: Lengths | None = None
    reward_clip: Number | None = None
    tallies: bool = _static(False)

    def replace(self, **changes: Any) -> Self:
        """A copy with other fields. A new optimizer drops the numbers that were the old one's."""
        if "optimizer" in changes:
            dropped: dict[str, Any] = {"optimizer_numbers": {}}
            if not callable(changes["optimizer"]):
                dropped |= {"learning_rate": None, "decay": None}
            changes = dropped | changes
        return dataclasses.replace(self, **changes)

    @property
    def iteration_steps(self) -> int:
        return self.num_envs * self.rollout

    @property
    def iterations(self) -> int:
        return math.ceil(self.steps / self.iteration_steps)

    @property
    def warmup_iterations(self) -> int:
        return math.ceil(self.warmup / self.iteration_steps)

    @property
    def lengths(self) -> Lengths:
        """What the schedules and the loop go by."""
        return self.length_leaves or Lengths(self.iterations, self.warmup_iterations)

    @property
    def target_iterations(self) -> int:
        """`target_period` in iterations; 0 where there is none."""
        return max(self.target_period // self.updates, 1) if self.target_period else 0

    @property
    def copy_period(self) -> int | None:
        """The same, where the target network only changes by copies."""
        return None if self.polyak is not None else self.target_iterations or None

    def forward(
        self,
        params: Params,
        observations: jax.Array | None,
        key: Key | None = None,
        training: bool = False,
        groups: int | None = None,
    ) -> tuple[Rows, Statistics]:
        """The network's outputs and its new statistics.

        Args:
            params: the network's.
            observations: (rows, ...); or None for every cell, in order.
            key: for the network's noise; None for no noise.
            training: whether this is the pass that the loss differentiates.
            groups: if set, the rows are that many equal runs, each from one environment.
        """
        if observations is None or (self.per_cell and not groups):
            # `jit` merges the equal passes of acting and learning into one.
            inputs = None if getattr(self.network, "one_hot", None) else self.env.all_inputs()
        elif groups:
            inputs = self.env.encode(observations.reshape(groups, -1, *observations.shape[1:]))
        else:
            inputs = self.env.encode(observations)
        outputs, statistics = adapted(self.network).forward(params, inputs, key, training)
        if self.output_scale is not None:
            outputs = self.output_scale * outputs
        if groups:
            return Rows(flatten(outputs)), statistics
        return Rows(outputs, observations if self.per_cell else None), statistics

    def outputs(
        self,
        params: Params,
        observations: jax.Array | None,
        key: Key | None = None,
        training: bool = False,
        groups: int | None = None,
    ) -> jax.Array:
        """`forward`, as an array and without the statistics."""
        rows, _ = self.forward(params, observations, key, training, groups)
        return rows.read()

    def for_head(self, rows: Rows) -> Any:
        return rows if self.head.takes_rows else rows.read()

    def values(self, params: Params, observations: jax.Array | None) -> jax.Array:
        """The (rows, actions) values that targets are made of, without noise."""
        values = self.head.values(self.outputs(params, observations))
        allowed = self.allowed(observations)
        if parts := self.env.action_parts:  # each part's maximum is then the whole action's
            best = by_part(masked(values, allowed), parts).argmax(-1)
            values = aligned(by_part(values, parts), best, parts).reshape(values.shape)
        return masked(values, allowed)

    def greedy(self, q: jax.Array) -> jax.Array:
        """The best action for each row of `q_values`."""
        parts = self.env.action_parts
        return as_actions(by_part(q, parts).argmax(-1).astype(jnp.int32), parts)

    def allowed(self, observations: jax.Array | None) -> jax.Array | None:
        """The environment's (rows, actions) mask, if it has one."""
        if observations is None:
            observations = jnp.arange(self.env.num_observations or 0)
        return self.env.allowed(observations)

    def q_values(self, params: Params, observations: jax.typing.ArrayLike) -> jax.Array:
        """The (rows, actions) estimates of Q*, without noise. Their argmax is the greedy policy.

        An action that is not allowed has the value minus infinity. An observation that is no cell
        of a maze is an `InputError`, or under `jit` has the values NaN.

        Args:
            params: the network's.
            observations: (rows, ...), each as the environment's `observe` gives it.
        """
        observations = jnp.asarray(observations)
        is_valid = check_observations(self.env, observations)
        outputs, allowed = self.outputs(params, observations), self.allowed(observations)
        if allowed is not None and outputs.ndim == 2:  # a head may measure from the best action
            outputs = jnp.where(
                masked(outputs, allowed) == outputs, outputs, outputs.min(-1)[:, None]
            )
        q = self.head.estimates(outputs)
        if self.baseline is not None:
            q += self.baseline_value
        q = _break_ties(masked(q, allowed), self.head.values(outputs))
        return jnp.where(is_valid[:, None], q, jnp.nan)

    @property
    def baseline_value(self) -> jax.Array:
        """What `baseline` at every step, for ever, is worth."""
        assert self.baseline is not None
        return self.baseline / (1 - jnp.asarray(self.env.discount, jnp.float32))

    def freeze(self, params: Params) -> Target:
        return self.outputs(params, None) if self._keeps_table else params

    def target_outputs(self, target: Target, observations: jax.Array, key: Key) -> Any:
        if not self._keeps_table:
            rows, _ = self.forward(target, observations, key, groups=self.memory.groups)
            return self.for_head(rows)
        return (
            self.for_head(Rows(target, observations))
            if self.per_cell
            else lookup(target, observations)
        )

    def transformation(self) -> optax.GradientTransformation:
        """The optimizer, with this learner's rate and clipping."""
        optimizer = self.optimizer
        if callable(optimizer):
            optimizer = optimizer(self.rate, **self.optimizer_numbers)
        elif self.learning_rate is not None or self.decay is not None or self.optimizer_numbers:
            raise InputError(
                "a ready-made optimizer has its own rate, so learning_rate and decay would have no "
                "effect; leave them out, or pass the function itself, as in optimizer=optax.adam"
            )
        if self.clip_norm is None:
            return optimizer
        largest = jnp.where(jnp.greater(self.clip_norm, 0), self.clip_norm, jnp.inf)
        return optax.chain(optax.clip_by_global_norm(largest), optimizer)

    def rate(self, count: Number) -> jax.Array:
        """The learning rate after so many updates."""
        first = DEFAULT_RATE if self.learning_rate is None else self.learning_rate
        decay = 1.0 if self.decay is None else self.decay
        total = jnp.maximum(jnp.subtract(*self.lengths) * self.updates, 1)
        return first * jnp.exp(jnp.log(decay) * (count / total))

    @property
    def _keeps_table(self) -> bool:
        if self.copy_period is None:
            return False
        if self.target_table is None:  # a table would freeze the noise too
            return self.per_cell and not getattr(self.network, "noisy", False)
        return self.target_table


def _break_ties(q: jax.Array, ranking: jax.Array) -> jax.Array:
    """Where `q` ties for the best only by rounding, lower the worse actions by its last digit."""
    best = q.max(-1, keepdims=True)
    is_tied = q == best
    is_worse = ranking < jnp.where(is_tied, ranking, -jnp.inf).max(-1, keepdims=True)
    digit = jnp.maximum(jnp.abs(best) * jnp.finfo(q.dtype).eps, 4 * jnp.finfo(q.dtype).tiny)
    return jnp.where(is_tied & is_worse, best - digit, q)
