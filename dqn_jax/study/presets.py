"""The named agents, and the numbers that suit each kind of problem.

A setting comes from the last of these that gives it: `COMMON`, the problem's numbers, the agent's
tuning for that problem, the user. What `AGENTS` lists defines the agent and cannot be switched off.
"""

from typing import Any

import numpy as np

from dqn_jax.envs.layout import moves_to
from dqn_jax.envs.maze import Maze

Values = dict[str, Any]

AGENTS: dict[str, Values] = {
    "tabular": {},  # Watkins 1989
    "stored-target": {},
    "dqn": {},  # Mnih et al. 2015
    "advantage": dict(advantage=0.9),  # Bellemare et al. 2016
    "double": dict(double=True),  # van Hasselt et al. 2016
    "dueling": dict(dueling=True, double=True),  # Wang et al. 2016
    "n-step": dict(n_step=3),  # Sutton 1988; uncorrected, as in Hessel et al. 2018
    "prioritized": dict(prioritized=True, double=True),  # Schaul et al. 2016
    "noisy": dict(noisy=True),  # Fortunato et al. 2018
    "c51": dict(head="categorical"),  # Bellemare et al. 2017
    "qr": dict(head="quantile"),  # Dabney et al. 2018
    "munchausen": dict(munchausen=0.9),  # Vieillard et al. 2020
    "rainbow": dict(  # Hessel et al. 2018
        double=True, dueling=True, n_step=3, prioritized=True, noisy=True, head="categorical"
    ),
    "pqn": dict(q_lambda=0.65, layer_norm=True),  # Gallici et al. 2025
}

COMMON: Values = dict(
    rollout=1, updates=1, warmup=0, fixed_start=False, episode_steps=50,
    exploration="uniform", epsilon=0.1, epsilon_start=1.0, epsilon_fraction=0.5, temperature=1.0,
    network="mlp", layer_norm=True, dueling=False, noisy=False, noise_sigma=0.5,
    optimizer="adam", clip_norm=0.0,
    n_step=1, prioritized=False, priority_exponent=0.6, priority_correction=0.4,
    target_period=20, polyak=0.0, double=False, advantage=0.0,
    munchausen=0.0, munchausen_temperature=0.03, huber=0.0, head="value", atoms=51,
)  # fmt: skip

GENERATED_MAZES: Values = dict(
    generators=["perfect", "loops", "rooms"], training_mazes=2000, test_mazes=1000, maze_seed=0
)

TINY, SMALL, LARGE = 12, 128, 1024  # cells
SMALLEST_GAP = 2e-4  # the cost of one wasted move in the farthest cell, over the goal's reward


def auto(maze: Maze) -> str:
    """The agent for one maze: a network wherever one can tell the actions apart."""
    if maze.num_cells <= TINY:
        return "dqn"
    moves = moves_to(maze.next_cell, maze.is_goal)
    gap = (1 - maze.discount) * maze.discount ** moves[np.isfinite(moves)].max()
    is_clear = maze.num_cells <= LARGE and maze.discount <= 0.99 and gap >= SMALLEST_GAP
    return "advantage" if is_clear else "tabular"


def for_maze(given: Values, maze: Maze) -> Values:
    """The defaults for one maze. `given` holds the agent and what it and the user have set."""
    agent, cells, slips = given["agent"], maze.num_cells, maze.slip > 0
    horizon = min(1 / max(1 - maze.discount, 1e-9), cells)
    scale = max(1, abs(maze.reward).max(), abs(maze.living_reward) * horizon / 4)
    values: Values = dict(num_envs=256, buffer_size=262_144, output_scale=float(f"{scale:.2g}"))
    if cells <= TINY:  # sampling noise decides close actions, so the rate must end very low
        values |= dict(encoding="xy", hidden=[32, 32], learning_rate=1e-2, decay=1e-3)
        values |= dict(batch_size=256, steps=1_024_000 if maze.discount <= 0.9 else 4_096_000)
        if "q_lambda" in given:  # without replay, a step is learned from only once
            values["steps"] *= 2
    else:
        # Each target must be fitted before the next, also at the last rate, or the maximum feeds
        # on the errors of the fit. And values spread only one move for each target.
        values |= dict(encoding="fourier", hidden=[64, 64], learning_rate=1e-3, decay=0.08)
        values |= dict(batch_size=1024, target_period=40, steps=5_888_000)
        if cells <= SMALL:
            values |= dict(target_period=25)
            values |= dict(decay=0.03) if slips else dict(steps=1_536_000)
    if agent == "tabular":  # values spread one cell for each visit of all cells and actions
        values |= dict(
            learning_rate=1.0, decay=1e-3 if slips else 1.0, num_envs=max(cells // 8, 256)
        )
        values |= dict(steps=min(max((12 if slips else 3) * cells**2, values["steps"]), 4 * 10**9))
    if agent == "stored-target":
        values |= dict(num_envs=1, optimizer="sgd", learning_rate=0.03, output_scale=1.0)
        values |= dict(steps=300_000, decay=1e-3) if slips else dict(steps=100_000, decay=0.03)
        values |= dict(exploration="softmax")
    if given.get("noisy"):  # here the noise is learned away too soon to do all the exploring
        values |= dict(noise_sigma=0.1, exploration="epsilon-greedy", epsilon=0.2)
    if given.get("fixed_start"):
        values = dict(exploration="epsilon-greedy", episode_steps=int(maze.time_limit)) | values
    return values | _for_options(given, values)


def for_generated(given: Values) -> Values:
    """The defaults for generated mazes: an environment for each, and short random walks."""
    mazes = given["training_mazes"]
    envs = mazes * -(-1024 // mazes)
    values: Values = dict(num_envs=envs, buffer_size=512 * envs, warmup=128 * envs, episode_steps=8)
    values |= dict(network="planner", target_period=1)
    values |= dict(
        steps=8128 * envs, batch_mazes=16, batch_size=4096, learning_rate=0.15, decay=0.05
    )
    if given["slip"]:  # sampling noise decides close actions
        values |= dict(decay=0.005)
    if given.get("network") == "conv":
        values |= dict(hidden=[32] * 6, learning_rate=1e-3, target_period=20)
    return values


def for_gymnax(given: Values, image: bool) -> Values:
    """The defaults for a gymnax environment, whose observations are vectors or images."""
    values: Values = dict(exploration="epsilon-greedy", epsilon=0.05, eval_episodes=32, warmup=4096)
    values |= dict(num_envs=32, batch_size=64, buffer_size=131_072, epsilon_fraction=0.2)
    values |= dict(hidden=[64, 64], steps=500_000, learning_rate=3e-3, decay=0.1)
    if image:
        values |= dict(network="conv", hidden=[128], steps=1_000_000)
        values |= dict(learning_rate=1e-3, target_period=50)
    if given.get("head") == "quantile":  # among a maze's small returns, this would bias the mean
        values |= dict(huber=1.0)
    values |= _for_options(given, values)
    return values | (dict(epsilon_start=0.0, epsilon=0.0) if given.get("noisy") else {})


def _for_options(given: Values, values: Values) -> Values:
    """The defaults that follow from an option, on any problem."""
    tuned: Values = {}
    # Uncorrected multi-step returns learn the value of how the agent acts, so it must act well.
    if given.get("n_step", 1) > 1 or "q_lambda" in given:
        tuned |= dict(exploration="epsilon-greedy", epsilon=0.1, epsilon_fraction=0.3)
    if "q_lambda" in given:
        envs, rollout = (values | given)["num_envs"], given.get("rollout", 8)
        batch = given.get("batch_size", max(envs, 64))
        tuned |= dict(rollout=rollout, batch_size=batch, updates=max(envs * rollout // batch, 1))
        tuned |= dict(optimizer="radam", clip_norm=10.0, warmup=0)
    if given.get("head") == "quantile":
        tuned |= dict(atoms=32)
    return tuned
