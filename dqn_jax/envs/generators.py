"""Random mazes as pure functions of a key, for use under `jit` and `vmap`."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp

from dqn_jax.envs.maze import OFFSETS

OPEN, BLOCKED, GOAL, PIT = range(4)  # the squares of a generated grid
EXTRA_OPENINGS = 0.2  # the share of a perfect maze's inner walls that `loops` removes
OBSTACLES, PITS = 0.2, 0.05  # shares of the squares
MIX = ("perfect", "loops", "rooms")

Shape = tuple[int, int]


def generate(key: jax.Array, shape: Shape, generators: Sequence[str] = MIX) -> jax.Array:
    """A (rows, columns) grid from one of `generators`, each as likely. Sides are at least 3.

    It has one goal, and a path leads there from each of its open squares.
    """
    choice_key, grid_key, goal_key = jax.random.split(key, 3)
    choice = jax.random.randint(choice_key, (), 0, len(generators))
    grid = jax.lax.switch(
        choice, [partial(GENERATORS[n], shape=shape) for n in generators], grid_key
    )
    is_open = grid == OPEN
    score = jax.random.uniform(goal_key, shape) + (is_open & _beside(is_open))
    goal = (jnp.arange(grid.size) == score.argmax()).reshape(shape)

    def spread(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        reached = state[0] | (_beside(state[0]) & is_open)
        return reached, (reached != state[0]).any()

    reached, _ = jax.lax.while_loop(lambda state: state[1], spread, (goal, jnp.bool(True)))
    return jnp.select([goal, is_open & ~reached], [GOAL, BLOCKED], grid).astype(jnp.int8)


def perfect(key: jax.Array, shape: Shape) -> jax.Array:
    """One path between any two squares, carved by a depth-first walk: long, winding corridors."""
    return _spanning_tree(key, shape, newest_first=True)


def prim(key: jax.Array, shape: Shape) -> jax.Array:
    """A perfect maze grown from random points of its frontier: many short dead ends."""
    return _spanning_tree(key, shape, newest_first=False)


def loops(key: jax.Array, shape: Shape) -> jax.Array:
    """A perfect maze with some walls between its junctions removed."""
    tree_key, opening_key = jax.random.split(key)
    row, column = jnp.indices(shape)
    opened = ((row + column) % 2 == 1) & jax.random.bernoulli(opening_key, EXTRA_OPENINGS, shape)
    return jnp.where(opened, OPEN, perfect(tree_key, shape))


def rooms(key: jax.Array, shape: Shape) -> jax.Array:
    """Rooms of 2 to 5 squares a side, with a door in each wall."""
    size_key, door_key = jax.random.split(key)
    period = jax.random.randint(size_key, (2, 1, 1), 3, 7)
    room, place = jnp.divmod(jnp.indices(shape), period)
    extent = jnp.minimum(period - 1, jnp.array(shape)[:, None, None] - room * period)
    door = jax.random.uniform(door_key, (2, *shape))[:, room[0], room[1]] * extent
    wall = (place == period - 1) & (place != door.astype(jnp.int32))[::-1]
    return jnp.where(wall.any(0), BLOCKED, OPEN)


def obstacles(key: jax.Array, shape: Shape) -> jax.Array:
    """Scattered walls and pits."""
    chance = jax.random.uniform(key, shape).at[0, :2].set(1)  # a goal and a start always fit
    return jnp.select([chance < PITS, chance < PITS + OBSTACLES], [PIT, BLOCKED], OPEN)


def _spanning_tree(key: jax.Array, shape: Shape, newest_first: bool) -> jax.Array:
    """Join the squares of even row and column, one at a time, to the newest or any joined one."""
    rows, columns = ((side + 1) // 2 for side in shape)
    first_key, order_key = jax.random.split(key)
    rank = jax.random.uniform(order_key, (4, rows, columns))
    first = jax.random.randint(first_key, (), 0, rows * columns)
    joined = (jnp.arange(rows * columns) == first).astype(jnp.int32).reshape(rows, columns)
    offsets = jnp.array(OFFSETS)

    def join(turn: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        joined, grid = state  # the turn at which each junction was joined, or 0
        parent = neighbours(joined)
        score = jnp.where((joined == 0) & (parent > 0), 0.5 * rank + newest_first * parent, -1)
        move, row, column = jnp.unravel_index(score.argmax(), score.shape)
        grid = grid.at[2 * row + offsets[move, 0], 2 * column + offsets[move, 1]].set(OPEN)
        return joined.at[row, column].set(turn), grid

    grid = jnp.full(shape, BLOCKED).at[::2, ::2].set(OPEN)
    return jax.lax.fori_loop(2, rows * columns + 1, join, (joined, grid))[1]


def neighbours(grid: jax.Array) -> jax.Array:
    """(4, rows, columns, ...): what lies one move away in each direction, zero past the edge."""
    rows, columns = grid.shape[:2]
    padded = jnp.pad(grid, [(1, 1), (1, 1)] + [(0, 0)] * (grid.ndim - 2))
    return jnp.stack([padded[1 + r : 1 + r + rows, 1 + c : 1 + c + columns] for r, c in OFFSETS])


def _beside(mask: jax.Array) -> jax.Array:
    return neighbours(mask).any(0)


GENERATORS: dict[str, Callable[..., jax.Array]] = {
    function.__name__: function for function in (perfect, prim, loops, rooms, obstacles)
}
