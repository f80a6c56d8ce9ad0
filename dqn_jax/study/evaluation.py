"""Trained networks on a maze of the user's choice."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dqn_jax.envs import maze_set
from dqn_jax.envs.files import load_layout
from dqn_jax.envs.layout import Layout, build_maze
from dqn_jax.errors import InputError
from dqn_jax.exact.grids import action_names, maze_map
from dqn_jax.study import devices, problems
from dqn_jax.study.plan import Variant
from dqn_jax.study.problems import DYNAMICS, Episodes, ManyMazes, OneMaze
from dqn_jax.study.results import Results
from dqn_jax.study.settings import Settings, check


def evaluate(results: Results, maze: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The grades of each run that applies to `maze`, and the first one's policy and grids."""
    study, grades = results.study, {}
    array = hasattr(maze, "shape")
    asked = check(Settings, options | {"maze": "array" if array else maze})
    if unknown := asked.model_fields_set - problems.PROBLEM_SETTINGS:
        raise InputError(f"{min(unknown)} is not a maze option")

    targets, refusals = {}, []
    for trained, variant in {v.problem: v for v in study.variants}.items():
        try:
            targets[trained] = _target(variant, study.layouts, asked, maze)
        except InputError as error:  # a study's other mazes are left out
            refusals.append(error)
    if not targets:
        raise refusals[0]
    runs = [run for run in range(study.runs) if study.variant(run).problem in targets]

    values = jax.jit(problems.whole_maze_values, compiler_options=devices.compiler_options())
    for run, params in results.all_params():
        if (variant := study.variant(run)).problem not in targets:
            continue
        graded, shown = targets[variant.problem]
        if isinstance(mazes := graded.maze, maze_set.MazeSet):
            learner = variant.learner.replace(env=None)
            q = np.asarray(values(learner, params, mazes.planes, mazes.square))
        else:
            q = np.asarray(variant.learner.q_values(params, jnp.arange(mazes.num_cells)))
        grades[run] = graded.grade(q[None]) | {
            "final_return": graded.conclude(q[None])["final_return"]
        }
        if run == runs[0]:
            policy = action_names(shown.maze, q[: shown.cells].argmax(-1))
            drawn = maze_map(shown.maze, shown.solution, q)
    if len(grades) < len(runs):
        raise InputError(f"{results.folder}/checkpoint lacks the parameters of some runs")
    figures = {name: [grades[run][name].item() for run in runs] for name in grades[runs[0]]}
    return figures | {"run": runs, "policy": policy, "map": drawn}


def _target(
    variant: Variant, layouts: Mapping[str, Layout], asked: Settings, source: Any
) -> tuple[OneMaze, OneMaze]:
    """What to grade on, and the maze of it to show."""
    trained, settings = variant.problem, variant.settings
    if isinstance(trained, Episodes) or asked.maze.startswith("gymnax:"):
        raise InputError("evaluate applies networks that were trained on mazes, to mazes")
    generated = not problems.is_one_maze(asked.maze)
    if generated and isinstance(trained, OneMaze):
        raise _tied(settings)
    as_trained = settings.model_copy(update=asked.model_dump(exclude_none=True))
    if isinstance(trained, ManyMazes) and generated:
        asked = as_trained.model_copy(update={"time_limit": asked.time_limit})
        grids = problems.generated_grids(asked, maze_set.TEST, trained.grids)
        options = asked.model_dump(include=set(DYNAMICS))
        first = build_maze(maze_set.to_layout(grids[0]), **options)
        return OneMaze(maze_set.build_set(grids, **options)), OneMaze(first)
    if asked.maze == settings.maze and not Path(asked.maze).exists():
        layout = layouts[settings.maze]
    else:
        layout = load_layout(source, as_trained.format, as_trained.legend)
    if layout == layouts.get(settings.maze):  # under any name; what is not given stays as it was
        asked = as_trained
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
