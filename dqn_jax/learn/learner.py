"""A learner: an environment, a network and the parts that train it, as one pytree."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct

from dqn_jax.envs.protocol import Environment, lookup
from dqn_jax.learn.exploration import EpsilonGreedy, Exploration
from dqn_jax.learn.losses import Head, ValueHead
from dqn_jax.learn.memory import Memory, flatten
from dqn_jax.learn.replay import Replay

MAX_UPDATES = 2**30  # counters are int32; they count rollouts and updates, never steps


def _static(default: Any) -> Any:
    return struct.field(pytree_node=False, default=default)


class Learner(struct.PyTreeNode):
    """Numbers are leaves, so learners that differ only in them stack under one `vmap`.

    One iteration takes `rollout` steps in each of `num_envs` environments, then `updates` updates.
    """

    env: Environment
    network: Any = struct.field(pytree_node=False)  # anything with Flax's `init` and `apply`
    steps: int = _static(100_000)  # environment steps, rounded up to whole iterations
    num_envs: int = _static(32)
    rollout: int = _static(1)
    updates: int = _static(1)
    warmup: int = _static(0)  # environment steps before the first update
    head: Head = ValueHead()
    memory: Memory = Replay()
    exploration: Exploration = EpsilonGreedy()
    # An optax optimizer, used as it is; or a function from a schedule of the rate to one.
    optimizer: Any = _static(optax.adam)
    learning_rate: Any = 1e-3
    decay: Any = 1.0  # the last rate over the first; it falls exponentially
    clip_norm: Any = None
    output_scale: Any = None  # multiplies the outputs, where values are far from 1 in size
    target_period: int | None = _static(20)  # in updates; None: no target network
    polyak: Any = None  # the share by which the target moves after every update, if not copied
    noisy: bool = _static(False)  # `apply` takes a sample of `networks.draw_noise`
    per_cell: bool = _static(False)  # apply the network to every cell once, and index the result
    target_table: bool | None = _static(None)  # the same for each copied target; None: `per_cell`

    @property
    def iteration_steps(self) -> int:
        return self.num_envs * self.rollout

    @property
    def iterations(self) -> int:
        return -(-self.steps // self.iteration_steps)

    @property
    def warmup_iterations(self) -> int:
        return -(-self.warmup // self.iteration_steps)

    @property
    def copy_period(self) -> int | None:
        """The iterations between copies to the target network, where it is copied."""
        if self.target_period is None or self.polyak is not None:
            return None
        return self.target_period // self.updates

    def outputs(
        self, params: Any, observations: jax.Array, noise: Any = None, groups: int | None = None
    ) -> jax.Array:
        """The network's outputs for (rows, ...) observations, in either form.

        `groups` says that the rows are that many equal runs, each from one environment.
        """
        if groups:
            inputs = self.env.encode(observations.reshape(groups, -1, *observations.shape[1:]))
            return flatten(self._apply(params, inputs, noise))
        if self.per_cell:  # `jit` merges the equal passes of acting and learning into one
            return lookup(self._apply(params, self.env.all_inputs(), noise), observations)
        return self._apply(params, self.env.encode(observations), noise)

    def q_values(self, params: Any, observations: jax.Array) -> jax.Array:
        """The (rows, actions) estimates of Q*, without noise."""
        return self.head.estimates(self.outputs(params, observations))

    def freeze(self, params: Any) -> Any:
        """The target network as it is kept: its parameters, or only its table of outputs."""
        return self._apply(params, self.env.all_inputs(), None) if self._keeps_table else params

    def target_outputs(self, target: Any, observations: jax.Array, noise: Any) -> jax.Array:
        if self._keeps_table:
            return lookup(target, observations)
        return self.outputs(target, observations, noise, self.memory.groups)

    def transformation(self) -> optax.GradientTransformation:
        """The optimizer, with this learner's rate and clipping."""
        optimizer = self.optimizer
        if callable(optimizer):
            total = max((self.iterations - self.warmup_iterations) * self.updates, 1)
            optimizer = optimizer(
                lambda count: self.learning_rate * jnp.exp(jnp.log(self.decay) * (count / total))
            )
        if self.clip_norm is None:
            return optimizer
        return optax.chain(optax.clip_by_global_norm(self.clip_norm), optimizer)

    @property
    def _keeps_table(self) -> bool:
        wanted = self.per_cell if self.target_table is None else self.target_table
        return wanted and self.copy_period is not None and not self.noisy

    def _apply(self, params: Any, inputs: Any, noise: Any) -> jax.Array:
        outputs = self.network.apply(params, inputs, *(() if noise is None else (noise,)))
        return outputs if self.output_scale is None else self.output_scale * outputs
