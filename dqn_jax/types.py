"""Names for what is passed around. Python's types cannot describe a pytree, so those are `Any`."""

from typing import Any

import jax
import numpy as np

type Array = jax.Array | np.ndarray
type Key = jax.Array  # as `jax.random.key` makes it
type Number = Any  # a scalar leaf: a float, or under `jit` and `vmap` an array
type Leaf = Any  # a NumPy array or number on the host, and a JAX array under `jit`

type PyTree = Any
type Params = PyTree  # what a network's `init` returns
type Inputs = PyTree  # what a network takes, with a leading axis of rows
type EnvState = PyTree  # what an environment's `reset` returns
type MemoryState = PyTree  # what a memory's `init` returns
type Drawn = PyTree  # a key, or random numbers that were drawn from one in advance

type Values = dict[str, Any]  # settings by name, as a study file holds them
type Arrays = dict[str, np.ndarray]
type Row = dict[str, Any]  # one variant's figures in summary.json, or a row of metrics.csv
