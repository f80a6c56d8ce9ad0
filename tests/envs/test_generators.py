import hashlib

import jax
import numpy as np
import pytest
from scipy import ndimage

import dqn_jax
from dqn_jax.envs import maze_set
from dqn_jax.envs.generators import BLOCKED, GENERATORS, GOAL, MIX, OPEN, PIT
from dqn_jax.envs.maze_set import TEST, TRAINING, draw_grids


@pytest.mark.parametrize("shape", [(3, 3), (8, 8), (15, 15), (4, 13)])
def test_every_maze_can_be_solved_from_every_open_square(shape):
    for grid in draw_grids(0, TRAINING, 500, shape, list(GENERATORS)):
        assert (grid == GOAL).sum() == 1 and (grid == OPEN).any()
        assert ndimage.label((grid == OPEN) | (grid == GOAL))[1] == 1


@pytest.mark.parametrize("name", ["perfect", "prim"])
def test_a_perfect_maze_is_a_tree_over_all_junctions(name):
    free = draw_grids(0, TRAINING, 100, (9, 12), [name]) != BLOCKED
    edges = (free[:, 1:] & free[:, :-1]).sum((1, 2)) + (free[..., 1:] & free[..., :-1]).sum((1, 2))
    assert free[:, ::2, ::2].all()
    np.testing.assert_array_equal(edges, free.sum((1, 2)) - 1)


def test_the_default_mazes_are_the_same_in_every_jax():
    grids = draw_grids(0, TEST, 250, (15, 15), MIX)
    assert not (grids == PIT).any()
    assert hashlib.sha256(grids.tobytes()).hexdigest()[:16] == "cc16cb676a4f706b"


def test_no_test_maze_is_a_training_maze_even_where_mazes_are_few():
    training = draw_grids(0, TRAINING, 40, (3, 3), list(GENERATORS))
    test = draw_grids(0, TEST, 40, (3, 3), list(GENERATORS), exclude=training)
    assert not {grid.tobytes() for grid in training} & {grid.tobytes() for grid in test}
    with pytest.raises(dqn_jax.InputError, match="too few"):
        draw_grids(
            0, TEST, 10, (3, 3), ["perfect"], draw_grids(0, TRAINING, 1000, (3, 3), ["perfect"])
        )


def test_each_environment_of_a_set_keeps_to_its_own_maze():
    grids = draw_grids(0, TRAINING, 5, (8, 8), list(GENERATORS))
    mazes = jax.device_put(maze_set.build_set(grids))
    state = jax.vmap(mazes.reset)(mazes.draw(jax.random.key(0), 100))
    view, own = mazes.encode(state.cell), grids[np.arange(100) % 5]
    np.testing.assert_array_equal(view.planes[..., 4], own == GOAL)
    np.testing.assert_array_equal(view.planes[..., 5], own == PIT)
    assert (own.reshape(100, -1)[np.arange(100), view.position] == OPEN).all()
    above = np.pad(own, ((0, 0), (1, 0), (0, 0)), constant_values=BLOCKED)[:, :-1]
    np.testing.assert_array_equal(view.planes[..., 0][own == OPEN], above[own == OPEN] == BLOCKED)
