"""What a network sees of a cell."""

import numpy as np

from dqn_jax.envs.maze import Maze

FREQUENCIES = 64
DEVIATION = 0.5  # radians a cell


def with_encoding(maze: Maze, encoding: str) -> Maze:
    """The maze with other network inputs.

    "xy" is the raw (x1, x2). "fourier" is sines and cosines of it. "one-hot" is the cell's index,
    for a first layer that looks up a row: the product with a one-hot vector, without its cost.
    """
    match encoding:
        case "xy":
            return maze.replace(features=np.asarray(maze.position, np.float32))
        case "fourier":
            phase = np.asarray(maze.position) @ _frequencies()
            return maze.replace(features=np.hstack([np.sin(phase), np.cos(phase)], dtype="f4"))
        case "one-hot":
            return maze.replace(features=np.arange(maze.num_cells, dtype=np.int32))
    raise ValueError(f"unknown encoding {encoding!r}; choose xy, fourier or one-hot")


def _frequencies() -> np.ndarray:
    """A spiral that covers a normal distribution evenly, so that no seed draws a poor set."""
    index = np.arange(FREQUENCIES) + 0.5
    radius = DEVIATION * np.sqrt(-2 * np.log(1 - index / FREQUENCIES))
    angle = index * np.pi * (np.sqrt(5) - 1) / 2  # a half turn: w and -w give the same features
    return radius * np.stack([np.cos(angle), np.sin(angle)])
