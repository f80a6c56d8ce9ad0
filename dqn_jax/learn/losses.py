"""Losses. A head says what a network's outputs mean and how far each row is from its target."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax
from flax import struct

from dqn_jax.learn.batch import Batch, QValues
from dqn_jax.learn.targets import TargetRule, action_gap, chosen, q_learning


def td_loss(q: Any, action: Any, reward: Any, discount: Any, next_q: Any) -> jax.Array:
    """The summed squared TD error, sum (reward + discount * max next_q - q[action])^2.

    `q` and `next_q` are (batch, actions), the others (batch,). `discount` is 0 at an exit, and may
    be one number for all rows. No gradient reaches `next_q`.
    """
    q, action, reward, next_q = map(jnp.asarray, (q, action, reward, next_q))
    chex.assert_rank([q, next_q], 2)
    chex.assert_equal_shape([q, next_q])
    chex.assert_shape([action, reward], q.shape[:1])
    batch = Batch(None, action, reward, jnp.broadcast_to(jnp.asarray(discount), reward.shape), None)
    return ValueHead().losses(batch, QValues(q, next_q, q, next_q))[0].sum()


class Head(struct.PyTreeNode):
    def losses(self, batch: Batch, outputs: QValues) -> tuple[jax.Array, jax.Array]:
        """Per row: the loss and the TD error."""
        raise NotImplementedError

    def values(self, outputs: jax.Array) -> jax.Array:
        """The (..., actions) values to act on."""
        return outputs

    def estimates(self, outputs: jax.Array) -> jax.Array:
        """The (..., actions) estimates of Q*."""
        return self.values(outputs)

    def priorities(self, losses: jax.Array, errors: jax.Array) -> jax.Array:
        """How much each row is worth replaying. A distributional head ranks by its loss."""
        return losses


class ValueHead(Head):
    """One value per action, and the squared distance to `rule(batch, q, **numbers)`."""

    rule: TargetRule = struct.field(pytree_node=False, default=q_learning)
    numbers: dict[str, Any] = struct.field(default_factory=dict)
    advantage: Any = None  # the k of advantage learning (Bellemare et al. 2016)
    huber: Any = None  # the error past which the loss grows linearly

    def losses(self, batch: Batch, outputs: QValues) -> tuple[jax.Array, jax.Array]:
        target = self.rule(batch, outputs, **self.numbers)
        chex.assert_equal_shape([target, batch.reward])
        if self.advantage is not None:
            target -= self.advantage * action_gap(batch, outputs)
        error = jax.lax.stop_gradient(target) - chosen(outputs.online, batch.action)
        if self.huber is None:
            return error**2, error
        return 2 * optax.huber_loss(error, delta=self.huber), error

    def estimates(self, outputs: jax.Array) -> jax.Array:
        if self.advantage is None:
            return outputs
        best = outputs.max(-1, keepdims=True)
        return best - (1 - self.advantage) * (best - outputs)  # undo the widened gap

    def priorities(self, losses: jax.Array, errors: jax.Array) -> jax.Array:
        return jnp.abs(errors)


class DistributionHead(Head):
    """Outputs of shape (..., actions, atoms) that describe the distribution of the return."""

    double: bool = struct.field(pytree_node=False)

    def losses(self, batch: Batch, outputs: QValues) -> tuple[jax.Array, jax.Array]:
        picker = outputs.next_online if self.double else outputs.next_target
        later = jax.lax.stop_gradient(chosen(outputs.next_target, self.values(picker).argmax(-1)))
        now = chosen(outputs.online, batch.action)
        error = batch.reward + batch.discount * self.values(later) - self.values(now)
        return self.distance(now, batch.reward[:, None], batch.discount[:, None], later), error

    def distance(self, now: Any, reward: Any, discount: Any, later: Any) -> jax.Array:
        raise NotImplementedError


class CategoricalHead(DistributionHead):
    """Logits over evenly spaced returns from `low` to `high` (Bellemare et al. 2017)."""

    low: Any
    high: Any

    def values(self, outputs: jax.Array) -> jax.Array:
        support = jnp.linspace(self.low, self.high, outputs.shape[-1])
        return (jax.nn.softmax(outputs) * support).sum(-1)

    def distance(self, now: Any, reward: Any, discount: Any, later: Any) -> jax.Array:
        atoms = now.shape[-1]
        moved = reward + discount * jnp.linspace(self.low, self.high, atoms)
        place = jnp.clip((moved - self.low) / (self.high - self.low), 0, 1) * (atoms - 1)
        below = jnp.minimum(place.astype(jnp.int32), atoms - 2)
        mass, upper = jax.nn.softmax(later), place - below
        row = jnp.arange(len(now))[:, None]
        projected = jnp.zeros_like(now).at[row, below].add(mass * (1 - upper))
        return optax.softmax_cross_entropy(now, projected.at[row, below + 1].add(mass * upper))


class QuantileHead(DistributionHead):
    """Evenly spaced quantiles, under the quantile Huber loss (Dabney et al. 2018)."""

    huber: Any = 1.0

    def values(self, outputs: jax.Array) -> jax.Array:
        return outputs.mean(-1)

    def distance(self, now: Any, reward: Any, discount: Any, later: Any) -> jax.Array:
        level = (jnp.arange(now.shape[-1]) + 0.5) / now.shape[-1]
        error = (reward + discount * later)[:, :, None] - now[:, None, :]
        weight = jnp.where(error < 0, 1 - level, level)
        size = jnp.abs(error) if self.huber is None else optax.huber_loss(error, delta=self.huber)
        return (weight * size).mean(1).sum(-1)
