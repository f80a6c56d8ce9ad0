"""The data that passes between the learner's parts."""

from typing import Any, NamedTuple

import jax


class Transition(NamedTuple):
    """Steps as the environments made them."""

    observation: jax.Array
    action: jax.Array
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    next_observation: jax.Array  # the true one, never the first of a new episode


class Batch(NamedTuple):
    """The rows of one update."""

    observation: Any
    action: jax.Array
    reward: jax.Array
    discount: jax.Array  # 0 where the episode terminated
    next_observation: Any
    weight: jax.Array | None = None  # of each row's loss


class QValues(NamedTuple):
    """Both networks at both ends of each row, each (rows, actions).

    `jit` drops the passes whose results go unused.
    """

    online: jax.Array
    next_online: jax.Array
    target: jax.Array
    next_target: jax.Array
