"""The training loop: act, remember, update, copy the target."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from dqn_jax.envs.bits import random_bits
from dqn_jax.learn.batch import Transition
from dqn_jax.learn.learner import MAX_UPDATES, Learner
from dqn_jax.learn.memory import Moment
from dqn_jax.learn.networks import draw_noise
from dqn_jax.learn.update import update

BLOCK = 32  # the most iterations whose randomness is drawn at once


class State(NamedTuple):
    """One run. The iteration count is passed beside it, so that `vmap` leaves it unbatched."""

    key: jax.Array  # as raw data; never advanced: each iteration's draws follow from its number
    params: Any
    target: Any
    opt_state: optax.OptState
    env_state: Any
    memory: Any


class Metrics(NamedTuple):
    """Sums over updates, of the batch's loss and of its mean absolute TD error."""

    loss: Any = 0.0
    td_error: Any = 0.0


class Draws(NamedTuple):
    """All the randomness of one iteration."""

    rollout: Any  # per step and environment: the action's bits, the step's key, a new episode
    batches: Any  # per update: the memory's draw
    noise: Any  # for the online and the target network


def init(key: jax.Array, learner: Learner) -> State:
    """The state before the first iteration. `key` is a threefry key, JAX's default."""
    if learner.iterations * learner.updates > MAX_UPDATES:
        raise ValueError(f"a run has at most {MAX_UPDATES:,} updates")
    if learner.target_period and learner.polyak is None and learner.target_period % learner.updates:
        raise ValueError("target_period must be a multiple of updates")
    env = learner.env
    network_key, env_key, loop_key = jax.random.split(key, 3)
    env_state = jax.vmap(env.reset)(env.draw(env_key, learner.num_envs))
    observation = jax.vmap(env.observe)(env_state)
    params = learner.network.init(network_key, env.encode(observation[:1]))

    def zeros(dtype: Any, *shape: int) -> jax.Array:
        return jnp.zeros((learner.rollout, learner.num_envs, *shape), dtype)

    seen = zeros(observation.dtype, *observation.shape[1:])
    rollout = Transition(seen, zeros("i4"), zeros("f4"), zeros(bool), zeros(bool), seen)
    has_target = learner.target_period is not None or learner.polyak is not None
    return State(
        key=jax.random.key_data(loop_key),
        params=params,
        target=learner.freeze(params) if has_target else None,
        opt_state=learner.transformation().init(params),
        env_state=env_state,
        memory=learner.memory.init(rollout),
    )


def advance(
    learner: Learner, state: State, start: Any, stop: Any, metrics: Metrics | None = None
) -> tuple[State, Metrics]:
    """Run iterations `start` to `stop` - 1, and add their metrics to `metrics`.

    The result does not depend on how a run is cut into calls. Under `vmap`, leave `start` and
    `stop` unbatched.
    """
    start, stop = jnp.int32(start), jnp.int32(stop)
    carry = state, Metrics(*map(jnp.float32, metrics or Metrics()))
    warmup = learner.warmup_iterations
    if warmup:
        carry = _blocks(learner, carry, start, jnp.minimum(stop, warmup), learn=False)
    return _blocks(learner, carry, jnp.maximum(start, warmup), stop, learn=True)


def train(key: jax.Array, learner: Learner, points: int = 10) -> tuple[State, Metrics]:
    """One whole run: its last state, and the mean metrics of `points` equal stretches of it.

    Pure: `jit` it, and `vmap` it over keys or over stacked learners. A stretch without an update
    has NaN metrics.
    """
    edges = jnp.array([learner.iterations * point // points for point in range(points + 1)])
    state, sums = jax.lax.scan(
        lambda state, span: advance(learner, state, *span),
        init(key, learner),
        (edges[:-1], edges[1:]),
    )
    updates = jnp.diff(jnp.maximum(edges, learner.warmup_iterations)) * learner.updates
    return state, Metrics(*(total / updates for total in sums))


Carry = tuple[State, Metrics]


def _blocks(learner: Learner, carry: Carry, start: Any, stop: Any, learn: bool) -> Carry:
    """Blocks end where the target is copied, which keeps that condition out of the inner loop."""
    period = learner.copy_period if learn else None
    longest = max(BLOCK // max(learner.rollout, learner.updates), 1)
    size = -(-period // -(-period // longest)) if period else longest

    def block(loop: tuple[jax.Array, Carry]) -> tuple[jax.Array, Carry]:
        first, carry = loop
        last = jnp.minimum(first + size, stop)
        if period:
            copy_at = first + period - (first - learner.warmup_iterations) % period
            last = jnp.minimum(last, copy_at)
        draws = jax.vmap(partial(_draw, learner, carry[0]))(first + jnp.arange(size))

        def iterate(iteration: jax.Array, carry: Carry) -> Carry:
            own = jax.tree.map(lambda x: x[(iteration - first).astype(jnp.uint32)], draws)
            return _iterate(learner, carry, iteration, own, learn)

        state, metrics = jax.lax.fori_loop(first, last, iterate, carry)
        if period:
            copy = partial(learner.freeze, state.params)
            state = state._replace(target=jax.lax.cond(last == copy_at, copy, lambda: state.target))
        return last, (state, metrics)

    return jax.lax.while_loop(lambda loop: loop[0] < stop, block, (start, carry))[1]


def _draw(learner: Learner, state: State, iteration: jax.Array) -> Draws:
    env, size = learner.env, learner.iteration_steps
    key = jax.random.fold_in(jax.random.wrap_key_data(state.key, impl="threefry2x32"), iteration)
    keys = jax.random.split(key, 6)
    rollout = (
        random_bits(keys[0], size),
        env.draw(keys[1], size),
        jax.vmap(env.reset)(env.draw(keys[2], size)),
    )
    return Draws(
        rollout=jax.tree.map(lambda x: x.reshape(learner.rollout, -1, *x.shape[1:]), rollout),
        batches=learner.memory.draw(keys[3], learner.updates, size),
        noise=tuple(draw_noise(keys[n], state.params) if learner.noisy else None for n in (4, 5)),
    )


def _iterate(
    learner: Learner, carry: Carry, iteration: jax.Array, draws: Draws, learn: bool
) -> Carry:
    state, metrics = carry
    env, progress = learner.env, iteration.astype(jnp.float32) / learner.iterations

    def values(observations: jax.Array) -> jax.Array:
        return learner.head.values(learner.outputs(state.params, observations, draws.noise[0]))

    def act(env_state: Any, draw: Any) -> tuple[Any, Transition]:
        bits, step_key, new_episode = draw
        observation = jax.vmap(env.observe)(env_state)
        action = learner.exploration.act(bits, values(observation), progress)
        env_state, (reward, terminated, truncated) = jax.vmap(env.step)(step_key, env_state, action)
        reached = jax.vmap(env.observe)(env_state)
        restart = partial(jax.vmap(jnp.where), terminated | truncated)
        step = Transition(observation, action, jnp.float32(reward), terminated, truncated, reached)
        return jax.tree.map(restart, new_episode, env_state), step

    env_state, rollout = _scan(act, state.env_state, draws.rollout)
    now = Moment(iteration, progress, env.discount, jax.vmap(env.observe)(env_state), values)
    memory = learner.memory.add(state.memory, rollout, now)
    carry = state._replace(env_state=env_state, memory=memory), metrics
    if not learn:
        return carry
    return _scan(partial(_learn, learner, now, draws.noise), carry, draws.batches)[0]


def _learn(
    learner: Learner, now: Moment, noise: Any, carry: Carry, draw: Any
) -> tuple[Carry, None]:
    state, metrics = carry
    batch, slots = learner.memory.sample(state.memory, draw, now)
    params, opt_state, info = update(
        state.params,
        state.params if state.target is None else state.target,
        state.opt_state,
        batch,
        apply=partial(learner.outputs, noise=noise[0], groups=learner.memory.groups),
        target_apply=partial(learner.target_outputs, noise=noise[1]),
        optimizer=learner.transformation(),
        head=learner.head,
    )
    memory = learner.memory.reprioritize(state.memory, slots, info.priority)
    state = state._replace(params=params, opt_state=opt_state, memory=memory)
    if learner.polyak is not None:
        state = state._replace(
            target=optax.incremental_update(params, state.target, learner.polyak)
        )
    error = jnp.abs(info.td_error)
    if batch.weight is None:
        error = error.mean()
    else:  # rows that only fill the batch have no weight, and no error to count
        error = (batch.weight * error).sum() / jnp.maximum(batch.weight.sum(), 1e-30)
    return (state, Metrics(metrics.loss + info.loss, metrics.td_error + error)), None


def _scan(function: Any, carry: Any, inputs: Any) -> Any:
    """`lax.scan`, inlined at length 1 so that acting and learning can share a network pass."""
    return jax.lax.scan(function, carry, inputs, unroll=len(jax.tree.leaves(inputs)[0]) == 1)
