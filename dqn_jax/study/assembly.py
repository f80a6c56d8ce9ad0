"""A `Learner` from resolved settings."""

from typing import Any

import optax

from dqn_jax.envs.maze_set import MazeSet
from dqn_jax.envs.protocol import Environment
from dqn_jax.learn import exploration, losses, memory, replay, targets
from dqn_jax.learn.learner import Learner
from dqn_jax.learn.networks import QNetwork, Table
from dqn_jax.learn.planning import Convolutional, Planner
from dqn_jax.study.settings import Settings

PASSED_ON = "steps num_envs rollout updates warmup learning_rate decay noisy output_scale"
PASSED_ON += " per_cell target_table"


def assemble(settings: Settings, env: Environment) -> Learner:
    """An option that is off leaves no trace in the learner, and so none in the compiled loop."""
    inputs = env.all_inputs()
    cells = 0 if inputs is None else len(inputs)
    return Learner(
        env=env,
        network=_network(settings, env, cells),
        head=_head(settings),
        memory=_memory(settings, env.num_actions, cells),
        exploration=_exploration(settings),
        optimizer=getattr(optax, settings.optimizer or "sgd"),
        clip_norm=settings.clip_norm or None,
        target_period=settings.target_period or None,
        polyak=settings.polyak or None,
        **settings.model_dump(include=set(PASSED_ON.split()), exclude_none=True),
    )


def _network(s: Any, env: Environment, cells: int) -> Any:
    if s.agent == "tabular":
        return Table(cells, env.num_actions)
    if isinstance(env, MazeSet):
        return Planner() if s.network == "planner" else Convolutional(tuple(s.hidden), s.layer_norm)
    one_hot = cells if s.encoding == "one-hot" else None
    options = s.layer_norm, s.dueling, s.noise_sigma or 0.0, s.atoms, one_hot
    network = QNetwork(env.num_actions, tuple(s.hidden), *options)
    return network if s.network == "conv" else network.clone(filters=0)


def _head(s: Any) -> losses.Head:
    if s.head == "categorical":
        return losses.CategoricalHead(bool(s.double), s.v_min, s.v_max)
    if s.head == "quantile":
        return losses.QuantileHead(bool(s.double), s.huber or None)
    head = losses.ValueHead(advantage=s.advantage or None, huber=s.huber or None)
    if s.munchausen:
        numbers = dict(temperature=s.munchausen_temperature, scale=s.munchausen)
        return head.replace(rule=targets.munchausen, numbers=numbers)
    return head.replace(rule=targets.double_q) if s.double else head


def _memory(s: Any, actions: int, cells: int) -> memory.Memory:
    if s.agent == "tabular":
        return memory.LatestSteps(cells, actions)
    if s.agent == "stored-target":
        return memory.StoredTargets(cells, actions)
    if s.q_lambda is not None:
        return memory.LambdaRollouts(s.batch_size, s.q_lambda)
    sizes = min(s.buffer_size, s.steps), s.batch_size, s.n_step  # slots past `steps` never fill
    if s.prioritized:
        return replay.PrioritizedReplay(*sizes, s.priority_exponent, s.priority_correction)
    return replay.Replay(*sizes, groups=s.batch_mazes)


def _exploration(s: Any) -> exploration.Exploration:
    if s.exploration == "epsilon-greedy":
        return exploration.EpsilonGreedy(s.epsilon_start, s.epsilon, s.epsilon_fraction)
    return (
        exploration.Softmax(s.temperature) if s.exploration == "softmax" else exploration.Uniform()
    )
