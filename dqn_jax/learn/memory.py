"""What turns collected steps into batches, and the memories that work without replay."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from dqn_jax.learn.batch import Batch, Transition
from dqn_jax.learn.targets import lambda_returns


class Moment(NamedTuple):
    """Where the learner stands after collecting a rollout."""

    iteration: jax.Array  # rollouts collected before this one
    progress: jax.Array  # from 0 to 1 over the run
    discount: Any
    observation: jax.Array  # (environments, ...): what each sees now
    values: Callable[[jax.Array], jax.Array]  # today's Q for (rows, ...) observations


class Memory(struct.PyTreeNode):
    """Rollouts go in as a `Transition` of (steps, environments, ...) arrays; batches come out."""

    # If set, a batch is this many equal runs of rows, each from one environment.
    groups: int | None = struct.field(pytree_node=False, default=None, kw_only=True)

    def init(self, rollout: Transition) -> Any:
        """The empty state, from the shapes of one rollout."""
        raise NotImplementedError

    def draw(self, key: jax.Array, updates: int, rollout_size: int) -> jax.Array:
        """The randomness of `updates` batches, along the first axis."""
        return jnp.zeros(updates)

    def add(self, state: Any, rollout: Transition, now: Moment) -> Any:
        raise NotImplementedError

    def sample(self, state: Any, draw: jax.Array, now: Moment) -> tuple[Batch, Any]:
        """A batch, and the slots that it came from."""
        raise NotImplementedError

    def reprioritize(self, state: Any, slots: Any, priority: jax.Array) -> Any:
        return state


def flatten(tree: Any) -> Any:
    """Merge the steps and environments axes."""
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), tree)


def _fixed_targets(observation: Any, action: Any, target: Any, weight: Any = None) -> Batch:
    return Batch(observation, action, target, jnp.zeros_like(target), observation, weight)


class LatestSteps(Memory):
    """Tabular Q-learning's memory: the steps just taken.

    The weights make one SGD step on a table Q(s,a) += rate * error, with the mean error where
    several environments took the same action in the same cell.
    """

    cells: int = struct.field(pytree_node=False)
    num_actions: int = struct.field(pytree_node=False)

    def init(self, rollout: Transition) -> Transition:
        return flatten(rollout)

    def add(self, state: Transition, rollout: Transition, now: Moment) -> Transition:
        return flatten(rollout)

    def sample(self, state: Transition, draw: jax.Array, now: Moment) -> tuple[Batch, None]:
        pair = state.observation * self.num_actions + state.action
        count = jnp.zeros(self.cells * self.num_actions, jnp.float32).at[pair].add(1)[pair]
        discount = jnp.where(state.terminated, 0, now.discount)
        rows = (state.observation, state.action, state.reward, discount, state.next_observation)
        return Batch(*rows, weight=0.5 / count), None


class StoredTargets(Memory):
    """The latest target of each cell and action. A batch is those of the cells now stood in."""

    cells: int = struct.field(pytree_node=False)
    num_actions: int = struct.field(pytree_node=False)

    def init(self, rollout: Transition) -> jax.Array:
        return jnp.full((self.cells, self.num_actions), jnp.nan, jnp.float32)

    def add(self, state: jax.Array, rollout: Transition, now: Moment) -> jax.Array:
        steps = flatten(rollout)
        later = jnp.where(steps.terminated, 0, now.values(steps.next_observation).max(-1))
        return state.at[steps.observation, steps.action].set(steps.reward + now.discount * later)

    def sample(self, state: jax.Array, draw: jax.Array, now: Moment) -> tuple[Batch, None]:
        cell = jnp.repeat(now.observation, self.num_actions)
        action = jnp.tile(jnp.arange(self.num_actions), len(now.observation))
        target = state[now.observation].ravel()
        known = ~jnp.isnan(target)
        return _fixed_targets(cell, action, jnp.where(known, target, 0), known.astype("f4")), None


class LambdaRollouts(Memory):
    """Q(lambda) returns of the latest rollout, in shuffled minibatches (Gallici et al. 2025)."""

    batch_size: int = struct.field(pytree_node=False)
    trace: Any

    def init(self, rollout: Transition) -> tuple[jax.Array, ...]:
        return flatten((rollout.observation, rollout.action, rollout.reward))

    def draw(self, key: jax.Array, updates: int, rollout_size: int) -> jax.Array:
        rows = updates * self.batch_size
        epochs = jax.random.split(key, -(-rows // rollout_size))
        order = jax.vmap(lambda key: jax.random.permutation(key, rollout_size))(epochs)
        return order.ravel()[:rows].reshape(updates, self.batch_size)

    def add(self, state: Any, rollout: Transition, now: Moment) -> tuple[jax.Array, ...]:
        value = now.values(flatten(rollout.next_observation)).max(-1).reshape(rollout.reward.shape)
        discount = jnp.where(rollout.terminated, 0, now.discount)
        returns = lambda_returns(rollout.reward, discount, rollout.truncated, value, self.trace)
        return flatten((rollout.observation, rollout.action, returns))

    def sample(self, state: Any, draw: jax.Array, now: Moment) -> tuple[Batch, None]:
        return _fixed_targets(*(column[draw] for column in state)), None
