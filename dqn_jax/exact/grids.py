"""Solutions and policies as grids, top row first."""

import numpy as np

from dqn_jax.envs.maze import ACTIONS, Maze
from dqn_jax.exact.solver import Solution

Grids = dict[str, np.ndarray]


def maze_map(maze: Maze, solution: Solution, q: np.ndarray | None = None) -> Grids:
    """A maze, its exact solution and one run's values as grids: all that a drawing needs."""
    row, column = maze.shape[0] - maze.position[:, 1], maze.position[:, 0] - 1
    squares = np.full(maze.shape, "#")
    squares[row, column] = np.select([maze.is_goal, maze.is_exit], ["G", "X"], ".")
    squares[row[maze.start], column[maze.start]] = "S"
    blocked = maze.to_grid(maze.next_cell == np.arange(maze.num_cells)[:, None], False)
    cell = squares != "#"
    grids = {
        "squares": squares,
        # Thin walls, between two cells.
        "wall_right": (blocked[:, :-1, 1] | blocked[:, 1:, 2]) & cell[:, :-1] & cell[:, 1:],
        "wall_below": (blocked[:-1, :, 3] | blocked[1:, :, 0]) & cell[:-1] & cell[1:],
        "exact": maze.to_grid(solution.q),
        "policy": maze.to_grid(np.where(solution.graded, solution.policy, -1), -1),
        "optimal": maze.to_grid(solution.optimal | ~solution.graded[:, None], True),
    }
    return grids if q is None else grids | {"q": maze.to_grid(q[: maze.num_cells])}


def action_names(maze: Maze, policy: np.ndarray) -> list[list[str | None]]:
    """A grid of action names, with None at walls and exits."""
    return maze.to_grid(np.array(ACTIONS, object)[policy], None).tolist()
