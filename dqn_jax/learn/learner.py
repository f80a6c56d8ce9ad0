"""The algorithm: act, remember, learn, and copy to the target network."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from dqn_jax.envs.protocol import Outcome
from dqn_jax.learn.adapters import split_statistics
from dqn_jax.learn.batch import Transition
from dqn_jax.learn.decoupled import Decoupled, as_actions, by_part
from dqn_jax.learn.draws import (
    Acting,
    Draws,
    Learning,
    Stepping,
    draw_acting,
    draw_iteration,
    draw_learning,
)
from dqn_jax.learn.memory import Moment
from dqn_jax.learn.parts import Parts, Target
from dqn_jax.learn.tally import Tally
from dqn_jax.learn.update import update
from dqn_jax.types import EnvState, Key, MemoryState, Number, Params, PyTree


class State(NamedTuple):
    """One run. The iteration count is passed beside it, so that `vmap` leaves it unbatched."""

    key: jax.Array  # as raw data; never advanced: each iteration's draws follow from its number
    params: Params
    target: Target  # None without a target network
    opt_state: optax.OptState
    env_state: EnvState  # of all the environments
    memory: MemoryState
    tally: Tally | None = None


class Metrics(NamedTuple):
    """Sums over updates, of the batch's loss and of its mean absolute TD error."""

    loss: Number = 0.0
    td_error: Number = 0.0


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Learner(Parts):
    """An environment, a network and the parts that train it, as one pytree.

    Numbers are leaves, so learners that differ only in them stack under one `vmap`. All methods
    are pure. One iteration takes `rollout` steps in each environment, then `updates` updates.

    Attributes:
        env: the problem.
        network: a linen module, an adapted `Network`, or anything with Flax's `init` and `apply`.
        steps: environment steps in a run, rounded up to whole iterations.
        num_envs: environments that are stepped together.
        rollout: steps of each environment in an iteration.
        updates: updates in an iteration.
        warmup: environment steps before the first update.
        head: what the outputs mean, and the loss.
        memory: what turns steps into batches.
        exploration: how actions are picked.
        optimizer: a function such as `optax.adam`, which is given the rate's schedule and
            `optimizer_numbers`; or a ready-made optimizer, which is used as it is.
        learning_rate: the first rate; by default 0.001.
        decay: the last rate over the first; it falls exponentially. By default it is constant.
        clip_norm: the largest norm of the gradient; 0 or None is off.
        output_scale: multiplies the outputs, where values are far from 1 in size.
        target_period: updates between copies to the target network; with 0 or None there is none.
        polyak: the share by which the target moves after each update, in place of copies; 0 or
            None is off.
        per_cell: apply the network to every cell once, and index the result.
        target_table: the same for each copied target; by default as `per_cell`.
        optimizer_numbers: further arguments of `optimizer`, as leaves.
        baseline: a reward r. Values are learned around r / (1 - discount), which keeps their
            digits where most steps pay r. `q_values` adds it back.
        length_leaves: `lengths` as leaves, so that a compiled program serves any `steps`.
        reward_clip: the largest size of a reward that is learned from; 0 or None is off.
        tallies: whether the state keeps a `Tally` of the training episodes' returns.
    """

    def step(
        self, state: State, iteration: Number, draws: Draws | None = None
    ) -> tuple[State, Metrics]:
        """One whole iteration after the warm-up. `advance` runs many of them, faster.

        Args:
            state: from `init`, or from the iteration before.
            iteration: its number, from 0.
            draws: its randomness; by default drawn from the state's key.
        """
        iteration = jnp.asarray(iteration, jnp.int32)
        draws = draws or draw_iteration(self, state.key, iteration)
        state, rollout = self.collect(draws.stepping, state, iteration)  # `act` in each step
        state = self.remember(state, rollout, iteration)
        state, metrics = self.learn(draws.learning, state, iteration)
        return self.copy_target(state, iteration), metrics

    def act(
        self, key: Key | Acting, state: State, observations: jax.Array, iteration: Number
    ) -> jax.Array:
        """An exploring action for each of (rows, ...) observations.

        Args:
            key: a key, or numbers drawn from one in advance.
            state: holds the network's parameters.
            observations: each as the environment's `observe` gives it.
            iteration: its number, which sets the exploration's schedule.
        """
        parts = self.env.action_parts
        choices = len(observations) * (parts or 1)
        drawn = key if isinstance(key, Acting) else draw_acting(key, choices)
        outputs, _ = self.forward(state.params, observations, drawn.noise)
        q, allowed = by_part((outputs.read(self.head.values), self.allowed(observations)), parts)
        chosen = self.exploration.act(drawn.bits, q, self._progress(iteration), allowed)
        return as_actions(chosen, parts)

    def remember(self, state: State, rollout: Transition, iteration: Number) -> State:
        """The state with one rollout, of (rollout, num_envs, ...) arrays, in its memory."""
        outcome = Outcome(rollout.reward, rollout.terminated, rollout.truncated)
        branch = self.env.branch(
            rollout.observation, rollout.action, outcome, rollout.next_observation
        )
        now = self.moment(state, iteration)._replace(branch=branch)
        if self.reward_clip is not None:
            largest = jnp.where(jnp.greater(self.reward_clip, 0), self.reward_clip, jnp.inf)
            rollout = rollout._replace(reward=jnp.clip(rollout.reward, -largest, largest))
        if self.baseline is not None:
            usual = jnp.where(rollout.terminated, self.baseline_value, self.baseline)
            rollout = rollout._replace(reward=rollout.reward - usual)
        return state._replace(memory=self.memory.add(state.memory, rollout, now))

    def learn(self, key: Key | Learning, state: State, iteration: Number) -> tuple[State, Metrics]:
        """`updates` updates, each on a batch from the memory, and their summed metrics.

        Args:
            key: a key, or numbers drawn from one in advance.
            state: after `remember` of the same iteration.
            iteration: its number.
        """
        drawn = key if isinstance(key, Learning) else draw_learning(self, *jax.random.split(key))
        now = self.moment(state, iteration)
        prepared = self.memory.prepare(state.memory, now)
        state, metrics = _scan(partial(self._update, now, prepared), state, drawn)
        return state, jax.tree.map(jnp.sum, metrics)

    def copy_target(self, state: State, iteration: Number) -> State:
        """The state with the network copied to the target, if a period ends with this iteration."""
        if not self.target_period:
            return state
        learned = jnp.asarray(iteration) + 1 - self.lengths.warmup
        is_due = learned % self.target_iterations == 0
        if self.polyak is not None:
            is_due &= jnp.equal(self.polyak, 0)
        target = jax.lax.cond(is_due, lambda: self.freeze(state.params), lambda: state.target)
        return state._replace(target=target)

    def collect(self, drawn: Stepping, state: State, iteration: Number) -> tuple[State, Transition]:
        """Act for one rollout in every environment, and begin new episodes where they end."""
        observe = jax.vmap(self.env.observe)

        def one_step(env_state: EnvState, drawn: Stepping) -> tuple[EnvState, Transition]:
            observation = observe(env_state)
            action = self.act(drawn.acting, state, observation, iteration)
            env_state, outcome = jax.vmap(self.env.step)(drawn.transition, env_state, action)
            reward, terminated, truncated = outcome
            step = Transition(
                observation, action, jnp.float32(reward), terminated, truncated, observe(env_state)
            )
            restart = partial(jax.vmap(jnp.where), terminated | truncated)
            return jax.tree.map(restart, drawn.new_episode, env_state), step

        env_state, rollout = _scan(one_step, state.env_state, drawn)
        tally = state.tally and state.tally.add(rollout)
        return state._replace(env_state=env_state, tally=tally), rollout

    def _update(
        self, now: Moment, prepared: MemoryState | None, state: State, drawn: Learning
    ) -> tuple[State, Metrics]:
        source = state.memory if prepared is None else prepared
        batch, slots = self.memory.sample(source, drawn.batch, now)
        batch = batch._replace(
            allowed=self.allowed(batch.observation),
            next_allowed=self.allowed(batch.next_observation),
        )
        weights, statistics = split_statistics(state.params)
        parts = self.env.action_parts

        def online(key: Key, training: bool, weights: Params, seen: jax.Array) -> jax.Array:
            params = weights | statistics if statistics else weights
            outputs, _ = self.forward(params, seen, key, training, self.memory.groups)
            return self.for_head(outputs)

        params, opt_state, info = update(
            weights,
            state.params if state.target is None else state.target,
            state.opt_state,
            batch,
            apply=partial(online, drawn.loss_noise, True),
            next_apply=partial(online, drawn.pick_noise, False),
            target_apply=partial(self.target_outputs, key=drawn.target_noise),
            optimizer=self.transformation(),
            head=Decoupled(self.head, parts) if parts else self.head,
            check=False,  # the actions are the learner's own
        )
        if statistics:  # `jit` merges this pass with the loss's
            _, statistics = self.forward(
                state.params, batch.observation, drawn.loss_noise, True, self.memory.groups
            )
            params |= statistics
        memory = self.memory.reprioritize(state.memory, slots, info.priority)
        state = state._replace(params=params, opt_state=opt_state, memory=memory)
        if self.polyak is not None:
            # At 0 the target waits for its copies; without those, it is the network itself.
            share = jnp.where(jnp.equal(self.polyak, 0), 1 - bool(self.target_period), self.polyak)
            state = state._replace(target=optax.incremental_update(params, state.target, share))
        return state, Metrics(info.loss, _mean(jnp.abs(info.td_error), batch.weight))

    def _progress(self, iteration: Number) -> jax.Array:
        return jnp.asarray(iteration, jnp.float32) / self.lengths.run

    def moment(self, state: State, iteration: Number) -> Moment:
        return Moment(
            iteration=jnp.asarray(iteration, jnp.int32),
            progress=self._progress(iteration),
            discount=self.env.discount,
            observation=jax.vmap(self.env.observe)(state.env_state),
            values=partial(self.values, state.params),
            head=self.head,
        )


def _mean(values: jax.Array, weight: jax.Array | None) -> jax.Array:
    """Rows that only fill the batch have no weight, and no error to count."""
    if weight is None:
        return values.mean()
    return (weight * values).sum() / jnp.maximum(weight.sum(), 1e-30)


def _scan(function: Callable[..., PyTree], carry: PyTree, inputs: PyTree) -> tuple[PyTree, PyTree]:
    """`lax.scan`, but no loop at length 1.

    Acting and learning can then share a network pass, and a convolution's gradient stays fast: in
    any loop, a CPU takes 16 times as long for it.
    """
    if len(jax.tree.leaves(inputs)[0]) > 1:
        return jax.lax.scan(function, carry, inputs)
    carry, output = function(carry, jax.tree.map(lambda x: x[0], inputs))
    return carry, jax.tree.map(lambda x: x[None], output)
