"""Trained networks on a maze of the user's choice."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dqn_jax.envs import maze_set
from dqn_jax.envs.files import load_layout
from dqn_jax.envs.layout import build_maze
from dqn_jax.errors import InputError
from dqn_jax.exact.grids import action_names, maze_map
from dqn_jax.study import devices, problems
from dqn_jax.study.plan import Variant
from dqn_jax.study.problems import DYNAMICS, Episodes, ManyMazes, OneMaze
from dqn_jax.study.results import Results
from dqn_jax.study.settings import Settings, check


def evaluate(results: Results, maze: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Each run's grades on `maze`, and the first run's policy and grids."""
    study, grades = results.study, {}
    array = hasattr(maze, "shape")
    asked = check(Settings, options | {"maze": "array" if array else maze})
    if unknown := asked.model_fields_set - problems.PROBLEM_SETTINGS:
        raise InputError(f"{min(unknown)} is not a maze option")

    @functools.cache
    def target(trained: problems.Problem) -> tuple[OneMaze, OneMaze]:
        variant = next(v for v in study.variants if v.problem is trained)
        return _target(variant, asked, maze)

    values = jax.jit(problems.whole_maze_values, compiler_options=devices.compiler_options())
    for run, params in results.all_params():
        variant = study.variant(run)
        graded, shown = target(variant.problem)
        if isinstance(mazes := graded.maze, maze_set.MazeSet):
            learner = variant.learner.replace(env=None)
            q = np.asarray(values(learner, params, mazes.planes, mazes.square))
        else:
            q = np.asarray(variant.learner.q_values(params, jnp.arange(mazes.num_cells)))
        grades[run] = graded.grade(q[None]) | {
            "final_return": graded.conclude(q[None])["final_return"]
        }
        if run == 0:
            policy = action_names(shown.maze, q[: shown.cells].argmax(-1))
            drawn = maze_map(shown.maze, shown.solution, q)
    if len(grades) < study.runs:
        raise InputError(f"{results.folder}/checkpoint lacks the parameters of some runs")
    figures = {name: [grades[run][name].item() for run in range(study.runs)] for name in grades[0]}
    return figures | {"policy": policy, "map": drawn}


def _target(variant: Variant, asked: Settings, source: Any) -> tuple[OneMaze, OneMaze]:
    """What to grade on, and the maze of it to show."""
    trained, settings = variant.problem, variant.settings
    if isinstance(trained, Episodes) or asked.maze.startswith("gymnax:"):
        raise InputError("evaluate applies networks that were trained on mazes, to mazes")
    generated = not problems.is_one_maze(asked.maze)
    if generated and isinstance(trained, OneMaze):
        raise _tied(settings)
    if generated or asked.maze == settings.maze:  # what is not given stays as in training
        given = asked.model_dump(exclude_none=True)
        asked = settings.model_copy(update={"time_limit": None} | given)
    if isinstance(trained, ManyMazes) and generated:
        grids = problems.generated_grids(asked, maze_set.TEST, trained.grids)
        options = asked.model_dump(include=set(DYNAMICS))
        first = build_maze(maze_set.to_layout(grids[0]), **options)
        return OneMaze(maze_set.build_set(grids, **options)), OneMaze(first)
    layout = load_layout(source, asked.format, asked.legend)
    problem = problems.make_problem(asked, {asked.maze: layout})
    assert isinstance(problem, OneMaze)
    if isinstance(trained, ManyMazes):
        problems.check_view(problem.maze.shape)
        return OneMaze(maze_set.as_set(problem.maze)), problem
    assert isinstance(trained, OneMaze)
    for table in ("position", "next_cell", "is_goal"):
        if not np.array_equal(getattr(problem.maze, table), getattr(trained.maze, table)):
            raise _tied(settings)
    return problem, problem


def _tied(settings: Settings) -> InputError:
    return InputError(
        f"this network is tied to the maze it was trained on, {settings.maze}: it sees only the "
        "position, not the walls or the goal. For one that takes any maze, train on generated:15"
    )
