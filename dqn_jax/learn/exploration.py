"""How actions are picked while learning."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from dqn_jax.envs.bits import random_unit


class Exploration(struct.PyTreeNode):
    def weights(self, q: jax.Array, progress: Any) -> jax.Array:
        """Each action's probability, up to a factor. `progress` runs from 0 to 1 over the run."""
        raise NotImplementedError

    def act(self, bits: jax.Array, q: jax.Array, progress: Any) -> jax.Array:
        """One action for each row of `q`, from 32 random bits a row."""
        weights = self.weights(q, progress)
        *edges, total = itertools.accumulate(weights[..., a] for a in range(q.shape[-1]))
        point = random_unit(bits) * total
        return sum((point >= edge for edge in edges), jnp.zeros(bits.shape, jnp.int32))


class Uniform(Exploration):
    """Random actions. Acting then needs no pass through the network."""

    def weights(self, q: jax.Array, progress: Any) -> jax.Array:
        return jnp.ones(q.shape)


class EpsilonGreedy(Exploration):
    """Epsilon falls linearly over the first `fraction` of the run. Ties are broken at random."""

    start: Any = 1.0
    end: Any = 0.1
    fraction: Any = 0.5

    def epsilon(self, progress: Any) -> jax.Array:
        return self.start + (self.end - self.start) * jnp.minimum(progress / self.fraction, 1)

    def weights(self, q: jax.Array, progress: Any) -> jax.Array:
        epsilon = self.epsilon(progress)
        best = (q == q.max(-1, keepdims=True)).astype(jnp.float32)
        return epsilon / q.shape[-1] * best.sum(-1, keepdims=True) + (1 - epsilon) * best


class Softmax(Exploration):
    """Actions in proportion to exp(Q / temperature)."""

    temperature: Any = 1.0

    def weights(self, q: jax.Array, progress: Any) -> jax.Array:
        return jnp.exp((q - q.max(-1, keepdims=True)) / self.temperature)
