"""A finished run folder, as arrays."""

import csv
import functools
import json
import os
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from dqn_jax.errors import InputError, reading
from dqn_jax.study.checkpoints import Arrays, Checkpoints
from dqn_jax.study.folder import open_study
from dqn_jax.study.plan import FORMAT_VERSION, Study

KINDS = {"step": np.int64, "solved": bool, "diverged": bool}


class Results:
    """Files are read when first used. Run r is seed `r % seeds` of variant `r // seeds`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / "config.toml").is_file():
            raise InputError(f"{folder} is not a run folder: it has no config.toml")
        if not (path := folder / "summary.json").is_file():
            raise InputError(f"the run is unfinished; finish it with: dqn-jax resume {folder}")
        with reading(path):
            self.summary: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
            if self.summary.get("format_version") != FORMAT_VERSION:
                raise InputError("its format version is not known; a newer dqn-jax wrote this")

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """config.toml: every setting as resolved."""
        with reading(path := self.folder / "config.toml"):
            return tomllib.loads(path.read_text(encoding="utf-8-sig"))

    @functools.cached_property
    def metrics(self) -> Arrays:
        """Each figure of metrics.csv as (runs, points). What was not measured is NaN."""
        with reading(path := self.folder / "metrics.csv"):
            with path.open(encoding="utf-8-sig", newline="") as file:
                header, *rows = csv.reader(file)
            first = header.index("step")
            cells = [[float(cell or "nan") for cell in row[first:]] for row in rows]
            table = np.array(cells).reshape(self.summary["runs"], -1, len(header) - first)
        columns = dict(zip(header[first:], np.moveaxis(table, -1, 0), strict=True))
        return {
            n: np.nan_to_num(x).astype(KINDS[n]) if n in KINDS else x for n, x in columns.items()
        }

    @functools.cached_property
    def runs(self) -> list[dict[str, Any]]:
        """For each run: its maze, label, swept values and seed."""
        seeds = range(self.config["seed"], self.config["seed"] + self.config["seeds"])
        return [
            {"maze": row["maze"], "label": row["label"], **row["swept"], "seed": seed}
            for row in self.summary["variants"]
            for seed in seeds
        ]

    @functools.cached_property
    def q_values(self) -> np.ndarray:
        """(runs, rows, columns, actions), top row first, where the study has one maze."""
        with reading(path := self.folder / "q_values.npy"):
            return np.load(path)

    @functools.cached_property
    def maps(self) -> dict[int, Arrays]:
        """For each ranked variant on a maze: the grids of its worst run and the exact solution."""
        maps: dict[int, Arrays] = {}
        with reading(path := self.folder / "maps.npz"), np.load(path) as file:
            for key in file:
                number, name = key.split("/")
                maps.setdefault(int(number), {})[name] = file[key]
        return maps

    @functools.cached_property
    def study(self) -> Study:
        return open_study(self.folder)

    def all_params(self) -> Iterator[tuple[int, Any]]:
        """Each run's number and trained parameters, in no particular order."""
        for wave in Checkpoints(self.folder, self.study.fingerprint).finished("params/"):
            for row, run in enumerate(wave.pop("runs").tolist()):
                yield run, traverse_util.unflatten_dict({n: x[row] for n, x in wave.items()}, "/")

    def params(self, run: int = 0) -> Any:
        """One run's trained parameters."""
        for number, params in self.all_params():
            if number == run:
                return params
        raise InputError(f"{self.folder} has no run {run} among its {self.summary['runs']}")

    def policy(self, run: int = 0) -> Callable[[Any], jax.Array]:
        """One run's greedy policy: a pure function from `env.observe(state)` to an action."""
        params, learner = self.params(run), self.study.variant(run).learner
        return lambda seen: learner.q_values(params, jax.numpy.asarray(seen)[None])[0].argmax()


def load_run(folder: str | os.PathLike[str]) -> Results:
    """The results in a finished run folder."""
    return Results(Path(folder))
