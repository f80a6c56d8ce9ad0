"""Whole greedy episodes: the grade where there is no exact answer."""

from typing import Any

import jax
import jax.numpy as jnp

from dqn_jax.learn.learner import Learner


def greedy_returns(key: jax.Array, learner: Learner, params: Any, episodes: int) -> jax.Array:
    """The undiscounted return of each of `episodes` episodes, all played to their end."""
    env = learner.env

    def play(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        key, state, playing, total = carry
        key, step_key = jax.random.split(key)
        action = learner.q_values(params, jax.vmap(env.observe)(state)).argmax(-1).astype(jnp.int32)
        state, outcome = jax.vmap(env.step)(env.draw(step_key, episodes), state, action)
        ended = outcome.terminated | outcome.truncated
        return key, state, playing & ~ended, total + jnp.where(playing, outcome.reward, 0)

    key, reset_key = jax.random.split(key)
    state = jax.vmap(env.reset)(env.draw(reset_key, episodes))
    first = key, state, jnp.ones(episodes, bool), jnp.zeros(episodes, jnp.float32)
    return jax.lax.while_loop(lambda carry: carry[2].any(), play, first)[3]
