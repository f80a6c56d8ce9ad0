"""The three kinds of problem: what a run trains on, and how it is graded."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dqn_jax.envs import maze_set
from dqn_jax.envs.encodings import with_encoding
from dqn_jax.envs.gymnax import load_gymnax
from dqn_jax.envs.layout import Layout, build_maze, from_fixed_start
from dqn_jax.envs.maze import Maze, pad
from dqn_jax.envs.maze_set import TEST, TRAINING, View
from dqn_jax.envs.protocol import Environment
from dqn_jax.errors import InputError
from dqn_jax.exact.grades import final_returns, grade
from dqn_jax.exact.solver import Solution, solve
from dqn_jax.learn.episodes import greedy_returns
from dqn_jax.learn.learner import Learner
from dqn_jax.study import presets
from dqn_jax.study.settings import GeneratedOptions, MazeOptions, Settings

Grades = dict[str, np.ndarray]
DYNAMICS = ("slip", "living_reward", "discount", "time_limit")
PROBLEM_SETTINGS = {"maze", *MazeOptions.model_fields, *GeneratedOptions.model_fields}
MAX_SET_SQUARES = 2**24  # of all the training mazes, or all the test mazes, together
MAX_VIEW_SQUARES = 256 * 256  # a planner's time grows with the square of this


class Problem:
    """`measure` runs on the device beside training; `grade` turns its result into figures."""

    cells: int | None = None  # of a single maze
    networks: tuple[str, ...] = ("mlp",)  # those that can take its observations
    resolved: presets.Values  # the problem's own settings, with their defaults filled in

    def auto_agent(self, settings: Settings) -> str:
        return "dqn"

    def defaults(self, given: presets.Values) -> presets.Values:
        raise NotImplementedError

    def environment(self, settings: Settings) -> Environment:
        raise NotImplementedError

    def return_range(self) -> tuple[float, float]:
        """Bounds on the discounted return, from the rewards alone."""
        raise NotImplementedError

    def probe(self, settings: Settings) -> Any:
        """The arrays that `measure` needs."""
        return None

    @staticmethod
    def measure(learner: Learner, probe: Any, params: Any, key: jax.Array) -> Any:
        raise NotImplementedError

    def grade(self, measured: Any) -> Grades:
        """From the measurements of several runs, stacked."""
        raise NotImplementedError

    def conclude(self, measured: Any) -> Grades:
        """What is kept of the last measurement only: `final_return`, and `q` for the maps."""
        raise NotImplementedError


class OneMaze(Problem):
    """A single maze, graded in every cell."""

    def __init__(self, maze: Maze) -> None:
        self.maze, self.cells, self.padded = maze, maze.num_cells, maze.num_cells
        self.resolved = {name: getattr(maze, name).item() for name in DYNAMICS}

    @functools.cached_property
    def solution(self) -> Solution:
        return solve(self.maze)

    @property
    def shown(self) -> "OneMaze":
        """The maze whose cells come first in the `q` of `conclude`."""
        return self

    def auto_agent(self, settings: Settings) -> str:
        return presets.auto(self.maze)

    def defaults(self, given: presets.Values) -> presets.Values:
        return presets.for_maze(given, self.maze)

    def environment(self, settings: Settings) -> Environment:
        maze = from_fixed_start(self.maze) if settings.fixed_start else self.maze
        maze = with_encoding(pad(maze, self.padded), settings.encoding or "one-hot")
        return maze.replace(time_limit=np.int32(settings.episode_steps or 0))

    def return_range(self) -> tuple[float, float]:
        maze = self.maze
        horizon = min(1 / max(1 - maze.discount, 1e-9), int(maze.time_limit))
        ends = np.append(maze.reward[maze.terminal], maze.living_reward * horizon)
        low = ends.min() + (ends[:-1].min() if maze.discount == 1 else 0)
        return float(low), float(max(ends.max(), low + 1e-3))

    @staticmethod
    def measure(learner: Learner, probe: Any, params: Any, key: jax.Array) -> Any:
        return learner.q_values(params, jnp.arange(len(learner.env.all_inputs())))

    def grade(self, measured: Any) -> Grades:
        return grade(self.maze, self.solution, measured[:, : self.maze.num_cells])

    def conclude(self, measured: Any) -> Grades:
        returns = final_returns(self.maze, measured[:, : self.maze.num_cells])
        return {"final_return": returns, "q": measured}


class ManyMazes(Problem):
    """Generated mazes, graded on unseen ones and on as many of those trained on."""

    networks = ("planner", "conv")

    def __init__(self, settings: Settings) -> None:
        given = settings.model_dump(include=set(GeneratedOptions.model_fields), exclude_none=True)
        self.options = settings.model_dump(include=set(DYNAMICS))
        settings = settings.model_copy(update=presets.GENERATED_MAZES | given)
        self.grids = generated_grids(settings, TRAINING)
        self.test_grids = generated_grids(settings, TEST, self.grids)
        self.mazes = maze_set.build_set(self.grids, **self.options)
        graded = (self.test_grids, self.grids[: len(self.test_grids)])
        sets = [maze_set.build_set(grids, **self.options) for grids in graded]
        self.unseen, self.seen = map(OneMaze, sets)
        self.arrays = [(mazes.planes, mazes.square) for mazes in sets]
        self.resolved = presets.GENERATED_MAZES | given | self.unseen.resolved

    @functools.cached_property
    def shown(self) -> OneMaze:
        return OneMaze(build_maze(maze_set.to_layout(self.test_grids[0]), **self.options))

    def auto_agent(self, settings: Settings) -> str:
        """The convolutional network's error would hide the plain action gap."""
        return "advantage" if settings.network == "conv" else "dqn"

    def defaults(self, given: presets.Values) -> presets.Values:
        return presets.for_generated(given)

    def environment(self, settings: Settings) -> Environment:
        return self.mazes.replace(time_limit=np.int32(settings.episode_steps or 0))

    def probe(self, settings: Settings) -> Any:
        return self.arrays

    @staticmethod
    def measure(learner: Learner, probe: Any, params: Any, key: jax.Array) -> Any:
        return [whole_maze_values(learner, params, *mazes) for mazes in probe]

    def grade(self, measured: Any) -> Grades:
        seen = self.seen.grade(measured[1])
        kept = {f"train_{name}": seen[name] for name in ("regret", "optimal_paths")}
        return self.unseen.grade(measured[0]) | kept

    def conclude(self, measured: Any) -> Grades:
        return self.unseen.conclude(measured[0]) | {"q": measured[0][:, : self.grids[0].size]}


class Episodes(Problem):
    """A gymnax environment, graded by the mean return of whole greedy episodes."""

    def __init__(self, settings: Settings) -> None:
        discount = 0.99 if settings.discount is None else settings.discount
        self.env = load_gymnax(settings.maze.removeprefix("gymnax:"), discount)
        self.resolved = {"discount": discount}
        seen = jax.eval_shape(lambda: self.env.observe(self.env.reset(jax.random.key(0))))
        self.networks = ("conv", "mlp") if seen.ndim == 3 else ("mlp",)

    def defaults(self, given: presets.Values) -> presets.Values:
        return presets.for_gymnax(given, image="conv" in self.networks)

    def environment(self, settings: Settings) -> Environment:
        return self.env

    def return_range(self) -> tuple[float, float]:
        horizon = round(1 / max(1 - self.env.discount, 1e-3), 6)  # for rewards within [-1, 1]
        return -horizon, horizon

    def probe(self, settings: Settings) -> Any:
        return np.arange(settings.eval_episodes or 0)

    @staticmethod
    def measure(learner: Learner, probe: Any, params: Any, key: jax.Array) -> Any:
        finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(params)]).all()
        return greedy_returns(key, learner, params, len(probe)).mean(), finite

    def grade(self, measured: Any) -> Grades:
        return {"return": measured[0].astype(np.float64), "diverged": ~measured[1]}

    def conclude(self, measured: Any) -> Grades:
        return {"final_return": measured[0].astype(np.float64)}


def is_one_maze(name: str) -> bool:
    return not name.startswith(("generated:", "gymnax:"))


def problem_key(settings: Settings) -> str:
    """Equal for the variants that can share one `Problem`."""
    return settings.model_dump_json(include=PROBLEM_SETTINGS)


def make_problem(settings: Settings, layouts: Mapping[str, Layout]) -> Problem:
    if settings.maze.startswith("generated:"):
        return ManyMazes(settings)
    if settings.maze.startswith("gymnax:"):
        return Episodes(settings)
    options = settings.model_dump(include={*DYNAMICS, "start", "goal"})
    return OneMaze(build_maze(layouts[settings.maze], **options))


def generated_grids(settings: Settings, stream: int, exclude: Any = ()) -> np.ndarray:
    """The training or the test mazes of a generated:SIZE or generated:ROWSxCOLUMNS."""
    size = re.fullmatch(r"generated:(\d{1,6})(?:x(\d{1,6}))?", settings.maze)
    shape = (int(size[1]), int(size[2] or size[1])) if size else (0, 0)
    if min(shape) < 3:
        raise InputError(
            f"{settings.maze!r} needs a size of at least 3, as in generated:15 or generated:11x21"
        )
    check_view(shape)
    name = "test_mazes" if stream == TEST else "training_mazes"
    count = getattr(settings, name)
    if count * shape[0] * shape[1] > MAX_SET_SQUARES:
        raise InputError(
            f"{count:,} {name} of {shape[0]} x {shape[1]} pass the limit of {MAX_SET_SQUARES:,} "
            f"squares in all; lower {name}"
        )
    seed, generators = settings.maze_seed or 0, settings.generators or ()
    return maze_set.draw_grids(seed, stream, count, shape, generators, exclude)


def check_view(shape: tuple[int, int]) -> None:
    if shape[0] * shape[1] > MAX_VIEW_SQUARES:
        raise InputError(
            f"a network that sees whole mazes takes at most {MAX_VIEW_SQUARES:,} squares "
            f"(256 x 256), not {shape[0]} x {shape[1]}"
        )


def whole_maze_values(learner: Learner, params: Any, planes: Any, square: Any) -> jax.Array:
    """The (cells, actions) estimates of a `MazeSet`, from its planes, a few mazes at a time."""
    squares = planes.shape[1] * planes.shape[2]
    batch = min(max(4096 // squares, 16), len(planes))
    planes = jnp.pad(planes, [(0, -len(planes) % batch)] + [(0, 0)] * 3)
    everywhere = jnp.broadcast_to(jnp.arange(squares), (batch, squares))
    outputs = jax.lax.map(
        lambda some: learner.network.apply(params, View(some, everywhere)),
        planes.reshape(-1, batch, *planes.shape[1:]),
    )
    return learner.head.estimates(outputs.reshape(-1, outputs.shape[-1])[square])
