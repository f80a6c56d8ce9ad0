"""Many iterations, in blocks whose randomness is drawn at once.

A block ends where the target is copied, which keeps that condition out of the inner loop. An
accelerator waits for the host on each trip of a loop whose length is not fixed, so there whole
blocks have a loop of their own. A CPU gains nothing by that, and compiles only the general one.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from dqn_jax.learn.draws import Draws, draw_iteration
from dqn_jax.learn.learner import Learner, Metrics, State

BLOCK = 32  # the most steps or updates whose randomness is drawn at once


class Carry(NamedTuple):
    state: State
    metrics: Metrics

    @classmethod
    def fresh(cls, state: State) -> Self:
        return cls(state, Metrics(jnp.float32(0), jnp.float32(0)))


class Cursor(NamedTuple):
    iteration: jax.Array  # the next one
    carry: Carry


def iterate(
    learner: Learner, carry: Carry, start: jax.Array, stop: jax.Array, in_whole_blocks: bool = False
) -> Carry:
    """Iterations `start` to `stop` - 1. `in_whole_blocks` says that `are_block_ends` holds."""
    warmup = jnp.int32(learner.lengths.warmup)
    if learner.warmup:
        carry = Phase(learner, jnp.minimum(stop, warmup), learns=False).run(start, carry, False)
    return Phase(learner, stop, learns=True).run(jnp.maximum(start, warmup), carry, in_whole_blocks)


def block_size(learner: Learner, period: int) -> int:
    """The iterations in a block: as many as fit the target's period best, if there is one."""
    sizes = range(1, max(BLOCK // max(learner.rollout, learner.updates), 1) + 1)
    return min(sizes, key=lambda size: sum(divmod(period, size))) if period else sizes[-1]


def are_block_ends(learner: Learner, iterations: Iterable[int]) -> bool:
    """Whether learning can go from each of these to any later one in whole blocks."""
    period = block_period(learner)
    learned = [max(iteration - learner.warmup_iterations, 0) for iteration in iterations]
    return all(count % block_size(learner, period) == 0 for count in (period, *learned))


def block_period(learner: Learner) -> int:
    """The period that blocks keep to. A copy after every iteration needs no condition, so none."""
    return 0 if learner.copy_period == 1 else learner.target_iterations


class Phase:
    """The warm-up or the learning, up to iteration `stop`."""

    def __init__(self, learner: Learner, stop: jax.Array, learns: bool) -> None:
        self.learner, self.stop, self.learns = learner, stop, learns
        self.period = block_period(learner) if learns else 0
        self.size = block_size(learner, self.period)
        # Under `jit`, they are traced once for all the loops that call them.
        self.draw, self.step = jax.jit(self._draw), jax.jit(self._step)

    def run(self, start: jax.Array, carry: Carry, in_whole_blocks: bool) -> Carry:
        def any_blocks(cursor: Cursor) -> Cursor:
            return jax.lax.while_loop(self._goes_on, self._block, cursor)

        def whole_blocks(cursor: Cursor) -> Cursor:
            return jax.lax.while_loop(self._is_whole, partial(self._block, is_whole=True), cursor)

        def mostly_whole_blocks(cursor: Cursor) -> Cursor:
            return jax.lax.while_loop(self._goes_on, lambda c: self._block(whole_blocks(c)), cursor)

        cursor = Cursor(start, carry)
        if self.size == 1:
            return whole_blocks(cursor).carry
        on_accelerators = whole_blocks if in_whole_blocks else mostly_whole_blocks
        return jax.lax.platform_dependent(cursor, cpu=any_blocks, default=on_accelerators).carry

    def _goes_on(self, cursor: Cursor) -> jax.Array:
        return cursor.iteration < self.stop

    def _is_whole(self, cursor: Cursor) -> jax.Array:
        return self._end(cursor.iteration) - cursor.iteration == self.size

    def _end(self, first: jax.Array) -> jax.Array:
        end = jnp.minimum(first + self.size, self.stop)
        if not self.period:
            return end
        since_copy = (first - self.learner.lengths.warmup) % self.period
        return jnp.minimum(end, first - since_copy + self.period)

    def _block(self, cursor: Cursor, is_whole: bool = False) -> Cursor:
        first, end = cursor.iteration, self._end(cursor.iteration)
        draws = self.draw(cursor.carry.state.key, first)

        def one(place: jax.Array, loop: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
            state, sums = loop
            own = jax.tree.map(lambda x: x[jnp.uint32(place)], draws)
            state, metrics = self.step(state, first + place, own)
            return state, sums + jnp.stack(metrics)  # as one array, which takes one kernel

        loop = cursor.carry.state, jnp.stack(cursor.carry.metrics)
        state, sums = jax.lax.fori_loop(0, self.size if is_whole else end - first, one, loop)
        if self.period:
            state = self.learner.copy_target(state, end - 1)
        return Cursor(end, Carry(state, Metrics(*sums)))

    def _draw(self, key: jax.Array, first: jax.Array) -> Draws:
        return jax.vmap(partial(draw_iteration, self.learner, key))(first + jnp.arange(self.size))

    def _step(self, state: State, iteration: jax.Array, draws: Draws) -> tuple[State, Metrics]:
        """`Learner.step`, without a copy that has a condition."""
        state, rollout = self.learner.collect(draws.stepping, state, iteration)
        state = self.learner.remember(state, rollout, iteration)
        if not self.learns:
            return state, Carry.fresh(state).metrics
        state, metrics = self.learner.learn(draws.learning, state, iteration)
        if self.learner.copy_period == 1:
            state = state._replace(target=self.learner.freeze(state.params))
        return state, metrics
