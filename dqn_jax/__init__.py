"""Deep Q-learning in pure JAX, graded against the exact answer.

Names load when first used, so importing this changes no JAX setting and starts no back end.
"""

import importlib
from typing import Any

_EXPORTS = {
    "api": "run compare resume redraw evaluate make_learner",
    "envs.files": "load_maze",
    "envs.generators": "generate",
    "envs.gymnax": "load_gymnax",
    "envs.encodings": "with_encoding",
    "envs.maze": "ACTIONS Maze MazeState stack_mazes",
    "envs.protocol": "Environment Outcome reset step",
    "errors": "InputError Stopped",
    "exact.chains": "policy_values",
    "exact.grades": "grade",
    "exact.solver": "Solution solve",
    "learn.batch": "Batch QValues",
    "learn.episodes": "greedy_returns",
    "learn.exploration": "EpsilonGreedy Softmax Uniform",
    "learn.learner": "Learner",
    "learn.loop": "advance init train",
    "learn.losses": "CategoricalHead QuantileHead ValueHead td_loss",
    "learn.networks": "QNetwork",
    "learn.replay": "PrioritizedReplay Replay",
    "learn.update": "update",
    "study.devices": "join_cluster use_all_cores",
    "study.results": "Results load_run",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dqn_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dqn_jax.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
