"""What the learner needs from an environment."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct


class Outcome(NamedTuple):
    """What one step paid, and whether it ended the episode. Both flags can be true."""

    reward: jax.Array
    terminated: jax.Array  # nothing follows, so nothing is bootstrapped
    truncated: jax.Array  # the time ran out; the state reached still has a value


class Environment(struct.PyTreeNode):
    """A discrete-action problem as a pytree.

    A subclass defines `num_actions`, `reset`, `step` and `observe`, each for one episode; the
    learner vmaps them and starts new episodes itself. Fields are leaves, so they can differ along
    a `vmap` axis, unless they are declared with `struct.field(pytree_node=False)`.
    """

    discount: Any

    @property
    def num_actions(self) -> int:
        raise NotImplementedError

    def reset(self, key: Any) -> Any:
        """The first state of an episode: any pytree of arrays."""
        raise NotImplementedError

    def step(self, key: Any, state: Any, action: jax.Array) -> tuple[Any, Outcome]:
        """The true next state, also where the episode ends, and the outcome."""
        raise NotImplementedError

    def observe(self, state: Any) -> jax.Array:
        """One array, in the compact type that replay should keep."""
        raise NotImplementedError

    def encode(self, observations: jax.Array) -> Any:
        """The network's input for a batch of observations."""
        return observations.astype(jnp.float32)

    def all_inputs(self) -> Any:
        """Where observations are indices 0..n-1: the network's input for each. Otherwise None."""
        return None

    def draw(self, key: jax.Array, count: int) -> Any:
        """The `key` arguments of `reset` or `step` for `count` parallel episodes.

        The learner calls this for many steps at once, outside its inner loop. An environment that
        needs one random number a step can return those numbers here in place of keys.
        """
        return jax.random.split(key, count)


def reset(key: jax.Array, env: Environment) -> Any:
    """The first state of an episode of `env`. Pure."""
    return env.reset(_draw_one(key, env))


def step(key: jax.Array, env: Environment, state: Any, action: Any) -> tuple[Any, Outcome]:
    """Take `action` in `state`: the next state and the outcome. Pure; it never resets."""
    return env.step(_draw_one(key, env), state, jnp.asarray(action))


def _draw_one(key: jax.Array, env: Environment) -> Any:
    return jax.tree.map(lambda x: x[0], env.draw(key, 1))


def lookup(table: Any, *index: Any) -> jax.Array:
    """`table[index]` for indices known to be in range, which skips the wrapping and clamping."""
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
