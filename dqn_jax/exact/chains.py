"""The Markov chains that policies make of a maze, and their exact values. All in float64."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from dqn_jax.envs.maze import SIDEWAYS, Maze

# Discount 1 is solved just below 1, which keeps the system regular where a policy never exits.
HIGHEST_DISCOUNT = 1 - 2e-15
NEGLIGIBLE = 1e-18  # a probability that `mean_returns` stops following


class Model(NamedTuple):
    """Per cell and move, V(cell) gets reward + carry * V(next_cell)."""

    next_cell: np.ndarray
    reward: np.ndarray
    carry: np.ndarray
    chance: np.ndarray  # (actions, moves)

    def q_values(self, values: np.ndarray) -> np.ndarray:
        return (self.reward + self.carry * values[self.next_cell]) @ self.chance.T


def model_of(maze: Maze) -> Model:
    chance = np.eye(4) * (1 - float(maze.slip))
    chance[np.arange(4)[:, None], SIDEWAYS] = float(maze.slip) / 2
    carry = min(float(maze.discount), HIGHEST_DISCOUNT) * ~np.asarray(maze.terminal)
    return Model(np.asarray(maze.next_cell), np.asarray(maze.reward, np.float64), carry, chance)


class Chains:
    """The chains of (policies, cells) actions, side by side in one sparse matrix."""

    def __init__(self, model: Model, policies: np.ndarray) -> None:
        self.shape, size = policies.shape, policies.size
        self.chance = model.chance[policies]
        self.reward = (self.chance * model.reward).sum(-1)
        weight = (self.chance * model.carry).ravel()
        to = (model.next_cell + self.shape[1] * np.arange(len(policies))[:, None, None]).ravel()
        moves = np.flatnonzero(weight)
        self.matrix = sparse.csc_matrix((weight[moves], (moves // 4, to[moves])), (size, size))

    def values(self) -> np.ndarray:
        """The solution of V = r + P V. Diagonal pivots keep the digits of tiny values."""
        system = sparse.identity(self.reward.size, format="csc") - self.matrix
        factors = linalg.splu(system, diag_pivot_thresh=0, panel_size=4, relax=1)
        return factors.solve(self.reward.ravel()).reshape(self.shape)

    def reaches(self, targets: np.ndarray) -> np.ndarray:
        """Whether each cell has a chance of coming to one where `targets` is true."""
        sources = np.flatnonzero(targets)
        moves = csgraph.dijkstra(self.matrix.T, indices=sources, unweighted=True, min_only=True)
        return np.isfinite(moves).reshape(self.shape)


def policy_values(maze: Maze, policies: np.ndarray) -> np.ndarray:
    """The exact value of every cell under each of (..., cells) policies.

    At discount 1 it is minus infinity where a policy may pay a cost for ever.
    """
    policies = np.asarray(policies)
    model = model_of(maze)
    chains = Chains(model, policies.reshape(-1, maze.num_cells))
    values = chains.values()
    if maze.discount == 1:
        at_rest = ~chains.reaches((chains.chance * np.abs(model.reward)).sum(-1) > 0)
        may_exit = (chains.chance * maze.terminal).sum(-1) > 0
        values[chains.reaches(~chains.reaches(at_rest | may_exit))] = -np.inf
    return values.reshape(policies.shape)


def mean_returns(maze: Maze, policies: np.ndarray) -> np.ndarray:
    """Each of (policies, cells)' mean undiscounted return from the start, within the time limit."""
    model, starts, cells = model_of(maze), np.atleast_1d(maze.start), maze.num_cells
    # Only the cells that an episode may now be in are followed, as policy * cells + cell.
    place = (np.arange(len(policies))[:, None] * cells + starts).ravel()
    mass, total = np.full(len(place), 1 / len(starts)), np.zeros(len(policies))
    for _ in range(int(maze.time_limit)):
        policy, cell = np.divmod(place, cells)
        flow = mass[:, None] * model.chance[policies[policy, cell]]
        total += np.bincount(policy, (flow * model.reward[cell]).sum(-1), len(policies))
        goes_on = (flow > NEGLIGIBLE) & ~maze.terminal[cell]
        reached = (policy[:, None] * cells + model.next_cell[cell])[goes_on]
        place, slot = np.unique(reached, return_inverse=True)
        mass = np.bincount(slot, flow[goes_on])
        if not len(place):
            break
    return total
