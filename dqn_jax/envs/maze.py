"""A maze as arrays, and its dynamics."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from dqn_jax.envs.bits import random_bits, random_index, random_unit
from dqn_jax.envs.protocol import Environment, Outcome, lookup

ACTIONS = ("up", "right", "left", "down")
OFFSETS = ((-1, 0), (0, 1), (0, -1), (1, 0))  # (row, column), with the top row first
SIDEWAYS = ((1, 2), (0, 3), (0, 3), (1, 2))


class MazeState(NamedTuple):
    cell: jax.Array  # an index into the maze's arrays
    time: jax.Array  # steps taken in this episode


class Maze(Environment):
    """Per cell and move: the next cell, the reward, and whether the episode ends.

    Cells are the squares that are not walls, numbered in reading order. An exit's own moves end
    the episode at no reward. A loaded maze holds float64 NumPy arrays, which the exact solver
    uses as they are and the dynamics round to float32.
    """

    next_cell: Any  # (cells, 4)
    reward: Any  # (cells, 4)
    terminal: Any  # (cells, 4)
    living_reward: Any  # already part of `reward`
    slip: Any
    time_limit: Any
    start: Any  # the cell from which the start's value and the final return are measured
    starts: Any  # (cells,): episodes begin in one of the first `num_starts` of these
    num_starts: Any
    position: Any  # (cells, 2): (x1, x2), from 1, from the bottom left; (0, 0) in padding
    is_exit: Any  # (cells,)
    is_goal: Any  # (cells,)
    features: Any  # (cells, ...): what a network sees of each cell
    shape: tuple[int, int] = struct.field(pytree_node=False)  # rows, columns

    @property
    def num_actions(self) -> int:
        return len(ACTIONS)

    @property
    def num_cells(self) -> int:
        return int(self.next_cell.shape[-2])

    def draw(self, key: jax.Array, count: int) -> jax.Array:
        return random_bits(key, count)

    def reset(self, key: jax.Array) -> MazeState:
        return MazeState(lookup(self.starts, random_index(key, self.num_starts)), jnp.int32(0))

    def step(
        self, key: jax.Array, state: MazeState, action: jax.Array
    ) -> tuple[MazeState, Outcome]:
        move = slipped(key, action, self.slip)
        time = state.time + 1
        outcome = Outcome(
            reward=lookup(self.reward, state.cell, move).astype(jnp.float32),
            terminated=lookup(self.terminal, state.cell, move),
            truncated=time >= self.time_limit,
        )
        return MazeState(lookup(self.next_cell, state.cell, move), time), outcome

    def observe(self, state: MazeState) -> jax.Array:
        return state.cell

    def encode(self, observations: jax.Array) -> jax.Array:
        return lookup(self.features, observations)

    def all_inputs(self) -> jax.Array:
        return jnp.asarray(self.features)

    def to_grid(self, values: Any, fill: Any = np.nan) -> np.ndarray:
        """(cells, ...) as (rows, columns, ...), top row first. Walls and exits get `fill`."""
        values = np.asarray(values)
        grid = np.full(self.shape + values.shape[1:], fill, values.dtype)
        free = ~np.asarray(self.is_exit)
        x1, x2 = np.asarray(self.position)[free].T
        grid[self.shape[0] - x2, x1 - 1] = values[free]
        return grid


def slipped(bits: jax.Array, action: jax.Array, slip: Any) -> jax.Array:
    """The move made: `action`, or with probability `slip` one to either side of it."""
    chance = random_unit(bits)
    vertical = (action == 0) | (action == 3)
    side = jnp.where(chance < slip / 2, jnp.where(vertical, 1, 0), jnp.where(vertical, 2, 3))
    return jnp.where(chance < slip, side, action).astype(jnp.int32)


def pad(maze: Maze, cells: int) -> Maze:
    """The same maze with unreachable exits added, so that it stacks with one of `cells` cells."""
    fills = dict(next_cell=0, reward=0, terminal=True, starts=0, position=0)
    fills |= dict(is_exit=True, is_goal=False, features=0)

    def grow(array: np.ndarray, fill: int) -> np.ndarray:
        widths = [(0, cells - len(array))] + [(0, 0)] * (array.ndim - 1)
        return np.pad(array, widths, constant_values=fill)

    return maze.replace(**{name: grow(getattr(maze, name), fill) for name, fill in fills.items()})


def stack_mazes(mazes: list[Maze]) -> Maze:
    """One pytree with a leading axis to `vmap` over. Layouts, slip and rewards may differ."""
    cells = max(maze.num_cells for maze in mazes)
    rows, columns = np.max([maze.shape for maze in mazes], axis=0).tolist()
    padded = [pad(maze, cells).replace(shape=(rows, columns)) for maze in mazes]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *padded)
