"""The Markov chains that policies make of a maze, and their exact values. All in float64."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from dqn_jax.envs.maze import SIDEWAYS, Maze
from dqn_jax.errors import InputError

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
        self.shape, self.chance, size = policies.shape, model.chance, policies.size
        self.pair = policies + 4 * np.arange(self.shape[1])  # of each cell and its action
        self.reward = self.expected(model.reward)
        # A row has an entry for each move that its action can make.
        width = np.count_nonzero(model.chance, axis=1).max()
        moves = np.argsort(-model.chance, axis=1)[:, :width]
        weight = model.carry[:, moves] * np.take_along_axis(model.chance, moves, 1)
        to = self._chosen(model.next_cell[:, moves]).reshape(len(policies), -1)
        to = to + self.shape[1] * np.arange(len(policies))[:, None]
        rows = (self._chosen(weight).ravel(), to.ravel(), np.arange(size + 1) * width)
        self.matrix = sparse.csr_matrix(rows, (size, size)).tocsc()
        self.matrix.sum_duplicates()
        self.matrix.eliminate_zeros()  # to `reaches`, a stored zero would be a move

    def expected(self, per_move: np.ndarray) -> np.ndarray:
        """The mean of a (cells, moves) quantity over the moves that each policy makes."""
        return self._chosen(per_move @ self.chance.T)

    def _chosen(self, per_action: np.ndarray) -> np.ndarray:
        return per_action.reshape(-1, *per_action.shape[2:]).take(self.pair, axis=0)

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
    if policies.shape[-1:] != (maze.num_cells,) or not np.isin(policies, range(4)).all():
        raise InputError(f"a policy is an action from 0 to 3 for each of {maze.num_cells} cells")
    chains = Chains(model_of(maze), policies.reshape(-1, maze.num_cells).astype(np.int8))
    return chain_values(maze, chains).reshape(policies.shape)


def chain_values(maze: Maze, chains: Chains) -> np.ndarray:
    """`policy_values`, from the chains that the policies make of `maze`."""
    values = chains.values()
    if maze.discount == 1:
        at_rest = ~chains.reaches(chains.expected(np.abs(maze.reward)) > 0)
        may_exit = chains.expected(maze.terminal) > 0
        values[chains.reaches(~chains.reaches(at_rest | may_exit))] = -np.inf
    return values


def mean_returns(maze: Maze, policies: np.ndarray) -> np.ndarray:
    """Each of (policies, cells)' mean undiscounted return from the start, within the time limit."""
    model, starts, cells = model_of(maze), np.atleast_1d(maze.start), maze.num_cells
    # Only the cells that an episode may now be in are followed, as policy * cells + cell.
    place = (np.arange(len(policies))[:, None] * cells + starts).ravel()
    mass, total = np.full(len(place), 1 / len(starts)), np.zeros(len(policies))
    steps, left, seen = 0, int(maze.time_limit), (0, place, mass, total)
    while left and len(place):
        policy, cell = np.divmod(place, cells)
        flow = mass[:, None] * model.chance[policies[policy, cell]]
        total = total + np.bincount(policy, (flow * model.reward[cell]).sum(-1), len(policies))
        goes_on = (flow > NEGLIGIBLE) & ~maze.terminal[cell]
        reached = (policy[:, None] * cells + model.next_cell[cell])[goes_on]
        place, slot = np.unique(reached, return_inverse=True)
        mass = np.bincount(slot, flow[goes_on])
        steps, left = steps + 1, left - 1
        # Policies that are stuck come back to an earlier state, and all later laps pay the same.
        then, old_place, old_mass, old_total = seen
        if np.array_equal(place, old_place) and np.array_equal(mass, old_mass):
            laps, left = divmod(left, steps - then)
            total = total + laps * (total - old_total)
        elif steps > 2 * then:  # ever longer gaps catch a lap of any length (Brent 1980)
            seen = steps, place, mass, total
    return total
