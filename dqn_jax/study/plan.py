"""A study: its variants, each resolved and checked, from a study file or from keywords."""

import collections
import dataclasses
import difflib
import functools
import hashlib
import itertools
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic
import tomli_w

from dqn_jax.envs.files import load_layout
from dqn_jax.envs.layout import Layout, check_layout
from dqn_jax.errors import InputError, reading
from dqn_jax.learn.learner import Learner
from dqn_jax.study import presets
from dqn_jax.study.assembly import assemble
from dqn_jax.study.problems import (
    DYNAMICS,
    OneMaze,
    Problem,
    is_one_maze,
    make_problem,
    problem_key,
)
from dqn_jax.study.resolve import resolve
from dqn_jax.study.settings import Settings, StudyOptions, check, plain

FORMAT_VERSION = 1
MAX_VARIANTS, MAX_RUNS = 10**4, 10**6
LIST_SETTINGS = ("hidden", "start", "goal", "generators")
CONDITIONS = (*DYNAMICS, "start", "goal", "generators", "test_mazes", "maze_seed")


@dataclasses.dataclass(frozen=True)
class Variant:
    """One maze with one set of settings. It is run once for each seed."""

    settings: Settings
    problem: Problem

    @functools.cached_property
    def learner(self) -> Learner:
        return assemble(self.settings, self.problem.environment(self.settings))


@dataclasses.dataclass(frozen=True)
class Study:
    """Run r is seed `seed + r % seeds` of variant `r // seeds`."""

    options: StudyOptions
    variants: list[Variant]
    swept: list[str]
    layouts: dict[str, Layout]

    @property
    def runs(self) -> int:
        return len(self.variants) * self.options.seeds

    @property
    def points(self) -> int:
        return min(self.options.points, *(v.learner.iterations for v in self.variants))

    def variant(self, run: int) -> Variant:
        return self.variants[run // self.options.seeds]

    def seed(self, run: Any) -> Any:
        return self.options.seed + run % self.options.seeds

    def identify(self, run: int) -> dict[str, Any]:
        """The columns that tell a run from the others."""
        settings = self.variant(run).settings
        names = ("maze", "label", *self.swept)
        return {name: getattr(settings, name) for name in names} | {"seed": self.seed(run)}

    def to_toml(self) -> str:
        """A study file that repeats this study, and needs no other file."""
        return tomli_w.dumps(
            {"format_version": FORMAT_VERSION, "swept": self.swept}
            | self.options.model_dump(exclude_none=True)
            | {"variants": [v.settings.model_dump(exclude_none=True) for v in self.variants]}
            | {"layouts": {name: vars(layout) for name, layout in self.layouts.items()}}
        )

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes the results."""
        options = self.options.model_dump(include={"seeds", "seed", "points"})
        settings = [v.settings.model_dump(exclude_none=True) for v in self.variants]
        canonical = [sorted(values.items()) for values in (options, *settings)]
        layouts = [dataclasses.astuple(layout) for layout in self.layouts.values()]
        return hashlib.sha256(repr((canonical, layouts)).encode()).hexdigest()


def read_study(path: Path) -> Study:
    """From a study file, or a run folder's config.toml. Maze paths start from the file's folder."""
    with reading(path):
        if not (table := tomllib.loads(path.read_text(encoding="utf-8-sig"))):
            raise InputError('the file is empty: it sets no key, such as maze = "classic"')
        return make_study(table, path.parent)


def make_study(table: Mapping[str, Any], folder: Path = Path()) -> Study:
    """From the keys of a study file. Nothing is compiled or written."""
    table = {name: value for name, value in table.items() if value is not None}
    if (version := table.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"format version {version!r} is not known; a newer dqn-jax wrote this")
    options = check(
        StudyOptions, {name: table.pop(name, None) for name in StudyOptions.model_fields}
    )
    layouts = _read_layouts(table.pop("layouts", {}))
    swept: list[str] = []
    if "variants" in table:
        named, listed = table.pop("swept", []), table.pop("variants")
        rows = [table | _table(row, "variants") for row in _listed(listed, "variants")]
        swept = [name for name in named if name in Settings.model_fields]
    else:
        rows = list(itertools.islice(_expand(table, swept, layouts), MAX_VARIANTS + 1))
    if len(rows) > MAX_VARIANTS or len(rows) * options.seeds > MAX_RUNS:
        raise InputError(f"a study has at most {MAX_VARIANTS:,} variants and {MAX_RUNS:,} runs")

    problems: dict[str, Problem] = {}
    readings: dict[str, Any] = {}
    variants = []
    for settings in [check(Settings, row) for row in rows]:
        reading = settings.format, settings.legend
        if readings.setdefault(settings.maze, reading) != reading:
            raise InputError(f"{settings.maze} has two formats or legends; give each its own copy")
        if is_one_maze(settings.maze) and settings.maze not in layouts:
            layouts[settings.maze] = load_layout(
                settings.maze, settings.format, settings.legend, folder
            )
        try:
            if (key := problem_key(settings)) not in problems:
                problems[key] = make_problem(settings, layouts)
            variants.append(Variant(resolve(settings, problems[key]), problems[key]))
        except InputError as error:
            where = f"{settings.label or settings.agent} on {settings.maze}: "
            raise InputError(f"{where if len(rows) > 1 else ''}{error}") from None
    _pad_to_equal_size([p for p in problems.values() if isinstance(p, OneMaze)])
    swept += sorted({name for names in conditions(variants).values() for name in names} - {*swept})
    study = Study(options, variants, swept, layouts)
    names = [repr(study.identify(run)) for run in range(0, study.runs, options.seeds)]
    if len(set(names)) < len(names):
        raise InputError(f"the study lists {collections.Counter(names).most_common(1)[0][0]} twice")
    return study


def conditions(variants: list[Variant]) -> dict[str, list[str]]:
    """For each maze, the settings in which its variants pose different problems."""
    first: dict[str, Settings] = {}
    differing: dict[str, set[str]] = {}
    for settings in (variant.settings for variant in variants):
        other = first.setdefault(settings.maze, settings)
        # Returns are undiscounted, so on gymnax the discount is only a choice of the learner's.
        names = () if settings.maze.startswith("gymnax:") else CONDITIONS
        differing.setdefault(settings.maze, set()).update(
            name for name in names if getattr(settings, name) != getattr(other, name)
        )
    return {maze: sorted(names) for maze, names in differing.items()}


def _expand(table: dict[str, Any], swept: list[str], layouts: dict[str, Layout]) -> Iterator[Any]:
    """Mazes x agents x every list's values. The keys of the lists are added to `swept`."""
    if "maze" in table and "mazes" in table:
        raise InputError("give maze or mazes, not both")
    mazes = table.pop("mazes", table.pop("maze", "classic"))
    if not isinstance(mazes, list | tuple):
        mazes = [mazes]
    agents = _table(table.pop("agents", {None: {}}), "agents")
    if not agents:
        raise InputError("agents is empty")
    mazes = [
        dict(m) if isinstance(m, Mapping) else {"maze": m} for m in _listed(list(mazes), "mazes")
    ]
    for number, maze in enumerate(mazes, 1):
        if hasattr(source := maze.get("maze"), "shape"):
            maze["maze"] = f"array-{number}"
            layouts[maze["maze"]] = load_layout(source, legend=(table | maze).get("legend"))
    for maze, (label, own) in itertools.product(mazes, agents.items()):
        named = {"label": label} | ({"agent": label} if label in presets.AGENTS else {})
        row = table | maze | (named if label else {}) | _table(own, f"agents.{label}")
        if label and "agent" not in row:
            _check_label(label)
        row = {name: plain(value) for name, value in row.items()}
        axes = {name: _listed(value, name) for name, value in row.items() if _is_axis(name, value)}
        swept += [name for name in axes if name not in (*swept, "maze", "label")]
        for values in itertools.product(*axes.values()):
            yield row | dict(zip(axes, values, strict=True))


def _check_label(label: str) -> None:
    """A label that only looks like an agent's name would run `auto` under that name."""
    word = str(label).lower()
    close = difflib.get_close_matches(word, presets.AGENTS, 1, 0.75)
    if close := close or [name for name in presets.AGENTS if word.startswith(name)]:
        raise InputError(
            f"agents.{label} names no agent. Did you mean {close[0]!r}? To keep the label, add "
            f'agent = "{close[0]}" to its table'
        )


def _is_axis(name: str, value: Any) -> bool:
    if not isinstance(value, list):
        return False
    return name not in LIST_SETTINGS or not value or isinstance(value[0], list)


def _listed(value: Any, name: str) -> list[Any]:
    if not isinstance(value, list) or not value:
        raise InputError(f"{name} is an empty list" if value == [] else f"{name} must be a list")
    return value


def _table(value: Any, name: str) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a table, such as [agents.plain], not {value!r}")
    return dict(value)


def _read_layouts(tables: Any) -> dict[str, Layout]:
    layouts = {}
    for name, table in _table(tables, "layouts").items():
        try:
            layouts[name] = check_layout(pydantic.TypeAdapter(Layout).validate_python(table))
        except ValueError as error:
            raise InputError(f"layouts.{name}: {error}") from None
    return layouts


def _pad_to_equal_size(problems: list[OneMaze]) -> None:
    """So that the layouts of one size share a compiled program."""
    most: dict[tuple[int, int], int] = collections.defaultdict(int)
    for problem in problems:
        most[problem.maze.shape] = max(most[problem.maze.shape], problem.maze.num_cells)
    for problem in problems:
        problem.padded = most[problem.maze.shape]
