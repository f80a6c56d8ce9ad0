"""The defaults where there is no exact answer: one recipe for vectors, and one for pixels."""

import math
from typing import NamedTuple

import numpy as np

from dqn_jax.types import Values

SMALL = 16  # inputs and outputs together; a problem with fewer gets the narrower network
LONG = 200_000  # steps from pixels; a longer run takes twice as many for each update
SLOW_STEPS = 10_000  # the budget of a slow simulator


class Sketch(NamedTuple):
    """The few figures of an environment that its budget and scale follow from."""

    size: int  # its inputs and outputs together
    rewards: np.ndarray  # of some random steps
    terminates: bool  # whether any of them ended an episode before its time limit
    is_slow: bool = False


def for_vectors(sketch: Sketch, given: Values) -> Values:
    width = 128 if sketch.size < SMALL else 256
    steps = SLOW_STEPS if sketch.is_slow else min(25_000 * max(sketch.size, 8), 500_000)
    values: Values = dict(steps=steps, hidden=[width, 128], standardise=True)
    values |= dict(num_envs=16, updates=4, batch_size=128, warmup=2048)
    # The early, clumsy steps leave the replay, and the policy settles at a very low last rate.
    values |= dict(buffer_size=2**17, learning_rate=1e-3, decay=0.01)
    if (sketch.rewards == np.median(sketch.rewards)).mean() > 0.9:
        # The rewards give no hint, so random actions have to get somewhere. The action gaps are
        # small, and need LayerNorm and a slow target.
        values |= dict(epsilon=0.02, epsilon_fraction=0.3, hold=32)
        values |= dict(layer_norm=True, target_period=40)
        if not sketch.terminates:  # there is nothing to learn from until a goal is found
            values |= dict(warmup=steps // 4)
    else:  # a held action only throws the agent off its way, and LayerNorm slows its learning
        values |= dict(epsilon=0.1, epsilon_fraction=0.05, layer_norm=False, target_period=20)
    if given.get("agent") == "d3qn":  # as good as a layer for each stream, at half the arithmetic
        values |= dict(stream_layers=0)
    if sketch.is_slow:  # steps are dear, and updates are cheap beside them
        values |= dict(num_envs=8, updates=8, warmup=512)
    return values | dict(output_scale=_scale(sketch.rewards)) | _for_all(given)


def for_pixels(sketch: Sketch, planes: int, time_limit: int, given: Values) -> Values:
    """Long games take long to learn. An image of several planes may be a stack already."""
    steps = min(max(40 * time_limit, 32_000), 1_000_000)
    values: Values = dict(steps=steps, num_envs=16, target_period=200)
    if steps < LONG:
        values |= dict(num_envs=8, target_period=50)
    values |= dict(network="conv", hidden=[512], frame_stack=4 if planes == 1 else 1)
    values |= dict(batch_size=32, buffer_size=2**18, warmup=2048, learning_rate=3e-4, decay=0.2)
    values |= dict(epsilon=0.01, epsilon_fraction=0.1, eval_epsilon=0.01)
    # Where most steps pay something, clipping would make a goal count no more than a step.
    if np.median(np.abs(sketch.rewards)) > 0:
        values |= dict(output_scale=_scale(sketch.rewards))
    else:
        values |= dict(reward_clip=1.0)
    return values | _for_all(given)


def for_grids(given: Values) -> Values:
    """Small images in JAX, such as MinAtar's, whose steps cost next to nothing."""
    values: Values = dict(steps=1_000_000, network="conv", hidden=[128])
    values |= dict(num_envs=32, batch_size=64, buffer_size=2**17, warmup=4096)
    values |= dict(learning_rate=1e-3, decay=0.1, target_period=50)
    return values | dict(epsilon=0.05, epsilon_fraction=0.2) | _for_all(given)


def _scale(rewards: np.ndarray) -> float:
    """A power of 2, which rounding differences between machines leave alone."""
    reward = float(np.abs(rewards).mean())
    return 2.0 ** round(math.log2(5 * reward)) if reward else 1.0


def _for_all(given: Values) -> Values:
    values: Values = dict(exploration="epsilon-greedy", eval_episodes=32)
    if given.get("head") in ("quantile", "implicit"):  # on a maze, this would bias the mean
        values |= dict(huber=1.0)
    if given.get("noisy"):
        values |= dict(epsilon_start=0.0, epsilon=0.0)
    return values
