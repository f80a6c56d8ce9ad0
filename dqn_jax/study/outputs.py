"""The files that a finished study leaves beside its checkpoints."""

import csv
import dataclasses
import importlib.metadata
import io
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dqn_jax.envs.maze import Maze
from dqn_jax.exact.grids import maze_map
from dqn_jax.study.checkpoints import Arrays, Checkpoints, replacing
from dqn_jax.study.plan import FORMAT_VERSION, Study
from dqn_jax.study.problems import ManyMazes, OneMaze
from dqn_jax.study.record import metrics_of
from dqn_jax.study.runner import Timings
from dqn_jax.study.strict_json import to_json
from dqn_jax.study.summary import summarize

LIBRARIES = ("dqn-jax", "jax", "jaxlib", "flax", "optax", "numpy", "scipy")
FIRST_COLUMNS = ("step", "loss", "td_error", "regret", "return", "solved")


def write_outputs(study: Study, folder: Path, timings: Timings) -> None:
    """summary.json comes last: a folder that has it is complete."""
    seeds = study.options.seeds
    of_run: list[Arrays] = [{} for _ in range(study.runs)]
    for wave in Checkpoints(folder, study.fingerprint).finished("metrics/", "final_return", "q"):
        for row, run in enumerate(wave["runs"]):
            of_run[run] = {name: values[row] for name, values in wave.items()}
    variants = [
        {
            name: np.stack([run[name] for run in of_run[first : first + seeds]])
            for name in of_run[first]
        }
        for first in range(0, study.runs, seeds)
    ]
    metrics = [metrics_of(variant) for variant in variants]
    summary = summarize(study, metrics, np.stack([v["final_return"] for v in variants]))
    _write_metrics(study, folder / "metrics.csv", metrics)

    problems = [v.problem for v in study.variants if isinstance(v.problem, OneMaze)]
    if len(problems) == len(variants) and len({v.settings.maze for v in study.variants}) == 1:
        grids = [_grids(p.maze, v["q"]) for p, v in zip(problems, variants, strict=True)]
        with replacing(folder / "q_values.npy") as file:
            np.save(file, np.concatenate(grids))
    maps: Arrays = {}
    for number in (n for numbers in summary["ranking"].values() for n in numbers):
        if isinstance(problem := study.variants[number].problem, OneMaze | ManyMazes):
            worst = summary["variants"][number]["worst_seed"] - study.options.seed
            drawn = maze_map(
                problem.shown.maze, problem.shown.solution, variants[number]["q"][worst]
            )
            maps |= {f"{number}/{name}": values for name, values in drawn.items()}
    with replacing(folder / "maps.npz") as file:
        np.savez_compressed(file, allow_pickle=False, **maps)

    summary |= dataclasses.asdict(timings) | {
        "format_version": FORMAT_VERSION,
        "versions": {name: importlib.metadata.version(name) for name in LIBRARIES},
        "device": {
            "kind": jax.devices()[0].device_kind,
            "count": jax.device_count(),
            "hosts": jax.process_count(),
        },
    }
    with replacing(folder / "summary.json") as file:
        file.write(to_json(summary, indent=1).encode())


def _grids(maze: Maze, q: np.ndarray) -> np.ndarray:
    return np.moveaxis(maze.to_grid(q[:, : maze.num_cells].swapaxes(0, 1)), 2, 0)


def _write_metrics(study: Study, path: Path, metrics: list[Arrays]) -> None:
    present = {name for variant in metrics for name in variant}
    names = [name for name in FIRST_COLUMNS if name in present] + sorted(present - {*FIRST_COLUMNS})
    empty = np.full((study.options.seeds, study.points), np.nan)
    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        writer = csv.writer(text)
        writer.writerow([*study.identify(0), *names])
        for run in range(study.runs):
            number, seed = divmod(run, study.options.seeds)
            identity = [_cell(value) for value in study.identify(run).values()]
            columns = [
                map(_cell, metrics[number].get(name, empty)[seed].tolist()) for name in names
            ]
            writer.writerows([*identity, *row] for row in zip(*columns, strict=True))
        text.detach()


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would run what looks like a formula
        return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return "" if value != value else int(value) if isinstance(value, bool) else value
