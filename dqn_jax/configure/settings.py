"""Every setting, defined once: for the flags, the study file and the keywords of `run`.

A setting comes from the last of these that gives it: its default here, the problem's numbers, the
agent, the user. This module imports no JAX, so that `--help` answers at once.
"""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field

from dqn_jax.configure import conditions as when
from dqn_jax.configure.agents import AGENTS
from dqn_jax.configure.conditions import Condition
from dqn_jax.errors import InputError, suggest


def _whole(value: object) -> object:
    """1e6 is a float in TOML and in Python."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclasses.dataclass(frozen=True)
class Choices:
    """Marks a text that is one of `names`, or with `or_own` a module:name."""

    names: tuple[str, ...]
    or_own: bool = True

    def __call__(self, value: str) -> str:
        if value in self.names or (self.or_own and when.is_own(value)):
            return value
        raise ValueError(f"choose from {self.listed()}.{suggest(value, self.names)}")

    def listed(self) -> str:
        return ", ".join([*self.names, "module:name"] if self.or_own else self.names)


def _one_of(*names: str, or_own: bool = True) -> pydantic.AfterValidator:
    return pydantic.AfterValidator(Choices(names, or_own))


Count = Annotated[int, Field(ge=1, lt=2**31), pydantic.BeforeValidator(_whole)]
Natural = Annotated[int, Field(ge=0, lt=2**31), pydantic.BeforeValidator(_whole)]
Steps = Annotated[int, Field(ge=1), pydantic.BeforeValidator(_whole)]
Share = Annotated[float, Field(ge=0, le=1)]
SomeShare = Annotated[float, Field(gt=0, le=1)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0, le=1e30)]
OrOff = Annotated[float, Field(ge=0, le=1e30)]
Reward = Annotated[float, Field(ge=-1e12, le=1e12)]
Cell = Annotated[list[int], Field(min_length=2, max_length=2)]
Name = Annotated[str, Field(pattern=r"^[^\W\d]\w*$")]
Own = Annotated[str, _one_of()]
Generator = Literal["perfect", "prim", "loops", "rooms", "obstacles"]
Format = Literal["block", "lake", "movingai", "csv", "thin", "rewards"]


@dataclasses.dataclass(frozen=True)
class Use:
    """Where a setting applies, and what it is where nothing else sets it."""

    default: Any
    needs: tuple[Condition, ...]
    only: str | None  # if set, it applies to the problems that take it; this says which those are


def _about(
    description: str, default: Any = None, *needs: Condition, only: str | None = None
) -> Any:
    field: Any = Field(None, description=description)
    field.metadata.append(Use(default, needs, only))
    return field


class Checked(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        strict=True, extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True
    )


MAZES, ONE_MAZE, GENERATED = "mazes", "a single maze", "generated:SIZE"


class MazeOptions(Checked):
    """The maze. Defaults are its own."""

    slip: Share | None = _about("chance that a move goes sideways, half to each side", only=MAZES)
    living_reward: Reward | None = _about("reward of a step that enters no exit", only=MAZES)
    discount: Share | None = _about("discount of later rewards", only="any problem")
    start: Cell | None = _about("start cell: column,row from 1 from the bottom left", only=ONE_MAZE)
    goal: Cell | None = _about("goal cell, in place of any that the maze marks", only=ONE_MAZE)
    goal_reward: Reward | None = _about("reward of entering a goal", only=ONE_MAZE)
    pit_reward: Reward | None = _about("reward of entering a pit", only=ONE_MAZE)
    format: Format | None = _about("file format; by default the content tells", only=ONE_MAZE)
    legend: str | None = _about(
        "meanings of other characters, such as 'wall=%,start=P,10=A'", only=ONE_MAZE
    )
    time_limit: Count | None = _about("steps over which the final return is measured", only=MAZES)


class GeneratedOptions(Checked):
    """Generated mazes."""

    generators: Annotated[list[Generator], Field(min_length=1)] | None = _about(
        "kinds of maze, mixed evenly; obstacles has pits", only=GENERATED
    )
    training_mazes: Count | None = _about("mazes to learn from", only=GENERATED)
    test_mazes: Count | None = _about("unseen mazes to grade on", only=GENERATED)
    maze_seed: Natural | None = _about("seed of the mazes, which all runs share", only=GENERATED)


NO_ANSWER = "environments that have no exact answer"
SIMULATORS = "Gymnasium's environments that have no table"


class EpisodeOptions(Checked):
    """Other environments."""

    env_options: dict[Name, pydantic.JsonValue] | None = _about(
        "goes to the environment; may be repeated", only="gymnax, Gymnasium and your own functions"
    )
    action_levels: Annotated[int, Field(ge=2, le=256)] | None = _about(
        "choices in each dimension of a continuous action; by default 3", only=NO_ANSWER
    )
    eval_episodes: Count | None = _about("episodes per grade", only=NO_ANSWER)
    eval_epsilon: Share | None = _about("chance of a random action in those", only=SIMULATORS)


class RunOptions(Checked):
    """The run. Where no default is shown, it follows from the problem; config.toml records it."""

    agent: Annotated[str, _one_of("auto", *AGENTS, or_own=False)] | None = _about(
        "a named set of the options below; auto picks one from the problem", "auto"
    )
    steps: Steps | None = _about("environment steps per run")
    num_envs: Count | None = _about("environments stepped together")
    rollout: Count | None = _about("steps of each environment per iteration", 1, when.ITERATIONS)
    updates: Count | None = _about("updates per iteration", 1, when.ITERATIONS)
    warmup: Natural | None = _about(
        "environment steps before the first update", 0, when.ITERATIONS,
        Condition(lambda s: s["memory"] != "lambda", "Q(lambda) learns from fresh rollouts"),
    )  # fmt: skip
    fixed_start: bool | None = _about(
        "begin episodes at the start, not in a random cell", False, only=ONE_MAZE
    )
    training_return: bool | None = _about(
        "record the training episodes' returns; a simulator always does", only="JAX environments"
    )
    episode_steps: Count | None = _about(
        "steps after which a training episode is cut off", 50, only=MAZES
    )


GREEDY = when.equals("exploration", "epsilon-greedy")


class ExplorationOptions(Checked):
    """Exploration."""

    exploration: Annotated[str, _one_of("uniform", "epsilon-greedy", "softmax")] | None = _about(
        "how to act", "uniform"
    )
    epsilon: Share | None = _about("final chance of a random action", 0.1, GREEDY)
    epsilon_start: Share | None = _about("first chance of a random action", 1.0, GREEDY)
    epsilon_fraction: SomeShare | None = _about(
        "share of the run over which epsilon falls", 0.5, GREEDY
    )
    hold: Annotated[int, Field(ge=1, le=2**16)] | None = _about(
        "most steps for which a random action is held", None, GREEDY
    )
    temperature: Positive | None = _about(
        "of softmax exploration", 1.0, when.equals("exploration", "softmax")
    )


class NetworkOptions(Checked):
    """The network."""

    network: Annotated[str, _one_of("mlp", "table", "planner", "conv")] | None = _about(
        "conv is for images and generated:SIZE, planner for generated:SIZE", "mlp"
    )
    hidden: list[Count] | None = _about("widths of the hidden layers", None, *when.LAYERS)
    encoding: Literal["xy", "one-hot", "fourier", "own"] | None = _about(
        "what the network sees of a cell; own is a loaded Maze's features", None, when.NETWORK,
        only=ONE_MAZE,
    )  # fmt: skip
    centre: bool | None = _about(
        "centre and scale (x1, x2)",
        True,
        when.NETWORK,
        when.equals("encoding", "xy"),
        only=ONE_MAZE,
    )
    standardise: bool | None = _about(
        "scale inputs by their running mean and deviation", None, *when.LAYERS,
        when.equals("network", "mlp"), only=NO_ANSWER,
    )  # fmt: skip
    frame_stack: Annotated[int, Field(ge=1, le=64)] | None = _about(
        "frames of an image in one observation", only=SIMULATORS
    )
    layer_norm: bool | None = _about("LayerNorm before each ReLU", True, *when.LAYERS)
    output_scale: Positive | None = _about(
        "multiplies the outputs; about the size of the values", None, when.NETWORK,
        when.NOT_CATEGORICAL,
    )  # fmt: skip
    dueling: bool | None = _about("a value and advantages in place of Q", False, *when.LAYERS)
    stream_layers: Natural | None = _about(
        "hidden layers that each dueling stream has to itself",
        1,
        *when.LAYERS,
        when.is_on("dueling"),
    )
    noisy: bool | None = _about("layers with learned noise", False, *when.LAYERS, *when.BATCHES)
    noise_sigma: Positive | None = _about(
        "first size of that noise", 0.5, *when.LAYERS, when.is_on("noisy")
    )
    per_cell: bool | None = _about(
        "apply the network once per cell, not per row; only speed differs", None, when.NETWORK,
        only=ONE_MAZE,
    )  # fmt: skip
    target_table: bool | None = _about(
        "apply each copied target network once per cell; only speed differs", None, *when.TARGETS,
        Condition(
            lambda s: s["target_period"] and not (s["polyak"] or s["noisy"]),
            "the target's outputs change with every update",
        ),
        only=ONE_MAZE,
    )  # fmt: skip


class OptimizerOptions(Checked):
    """The optimizer."""

    optimizer: str | None = _about("any of optax's by name, or module:name", "adam")
    learning_rate: Positive | None = _about("first learning rate")
    decay: SomeShare | None = _about("last learning rate over the first; it falls exponentially")
    beta1: BelowOne | None = _about("decay of Adam's mean gradient", None, when.ADAM)
    beta2: BelowOne | None = _about("decay of Adam's mean squared gradient", None, when.ADAM)
    clip_norm: OrOff | None = _about(
        "largest norm of the summed loss's gradient; 0 is off", 0.0, when.NETWORK
    )


PRIORITIZED = (*when.REPLAY, when.is_on("prioritized"))


class MemoryOptions(Checked):
    """The memory."""

    memory: (
        Annotated[str, _one_of("replay", "counts", "lambda", "latest", "stored-targets")] | None
    ) = _about("what turns steps into batches; the agent sets it")
    batch_size: Count | None = _about(
        "rows per update", None, *when.BATCHES, when.built_in("memory")
    )
    batch_mazes: Count | None = _about(
        "generated mazes that share a batch's rows", None, *when.REPLAY, only=GENERATED
    )
    buffer_size: Count | None = _about("replay slots", None, *when.REPLAY)
    n_step: Annotated[int, Field(ge=1, le=64)] | None = _about(
        "steps of reward in a target", 1, *when.REPLAY
    )
    prioritized: bool | None = _about(
        "replay rows in proportion to their error", False, *when.REPLAY
    )
    priority_exponent: Share | None = _about(
        "0 is uniform, 1 fully proportional", 0.6, *PRIORITIZED
    )
    priority_correction: Share | None = _about(
        "first exponent of the importance weights", 0.4, *PRIORITIZED
    )
    q_lambda: Share | None = _about(
        "the lambda of Q(lambda) returns", None,
        Condition(lambda s: s["memory"] == "lambda", "it would make '{agent}' another agent, pqn"),
    )  # fmt: skip


CATEGORICAL = (*when.TARGETS, when.equals("head", "categorical"))


class TargetOptions(Checked):
    """The target and the loss."""

    target_period: Natural | None = _about(
        "updates between copies to the target network; 0: none", 20, *when.TARGETS,
        Condition(lambda s: not s["polyak"], "with polyak the target moves after every update"),
    )  # fmt: skip
    polyak: Share | None = _about(
        "share by which the target moves after each update; 0 is off", 0.0, *when.TARGETS
    )
    double: bool | None = _about(
        "the online network picks the next action", False, *when.TARGETS, when.built_in("head"),
        when.built_in("rule"), when.TAKES_MAXIMUM,
        Condition(
            lambda s: s["target_period"] or s["polyak"],
            "without a target network, both networks are the same one",
        ),
    )  # fmt: skip
    advantage: BelowOne | None = _about(
        "advantage learning's k; 0 is off", 0.0, when.ITERATIONS, *when.SINGLE_VALUES,
        when.TAKES_MAXIMUM,
        Condition(lambda s: s["memory"] != "lambda", "Q(lambda) has no target network"),
    )  # fmt: skip
    munchausen: BelowOne | None = _about(
        "log-policy scale; 0 is off", 0.0, *when.TARGETS, *when.SINGLE_VALUES, when.built_in("rule")
    )
    munchausen_temperature: Positive | None = _about(
        "of Munchausen's soft policy", 0.03, when.is_on("munchausen"), when.built_in("rule")
    )
    huber: OrOff | None = _about(
        "error past which the loss is linear; 0 is off", 0.0, when.NETWORK, when.built_in("head"),
        when.NOT_CATEGORICAL, Condition(lambda s: s["memory"] != "counts", "counts give means"),
    )  # fmt: skip
    head: Annotated[str, _one_of("value", "categorical", "quantile", "implicit")] | None = _about(
        "what the outputs describe", "value", *when.TARGETS
    )
    atoms: Annotated[int, Field(ge=2, le=1024)] | None = _about(
        "outputs per action of a distribution", None, *when.TARGETS, when.built_in("network"),
        Condition(lambda s: s["head"] != "value", "the head learns single values"),
    )  # fmt: skip
    v_min: Reward | None = _about("lowest return of the categorical head", None, *CATEGORICAL)
    v_max: Reward | None = _about("highest return of the categorical head", None, *CATEGORICAL)
    reward_clip: OrOff | None = _about(
        "largest size of a reward that is learned from; 0 is off", only=NO_ANSWER
    )
    baseline: bool | None = _about(
        "learn values around living_reward / (1 - discount), which keeps their digits", None,
        when.NOT_CATEGORICAL, only=ONE_MAZE,
    )  # fmt: skip
    value_scale: Literal["linear", "log"] | None = _about(
        "how fitted holds values; log survives long paths at low discounts", None,
        when.equals("memory", "counts"), only=ONE_MAZE,
    )  # fmt: skip


class OwnOptions(Checked):
    """Your own parts. They are named as module:name, and each module needs --import."""

    rule: Own | None = _about(
        "a target rule: rule(batch, q, **numbers)", None, *when.TARGETS, *when.SINGLE_VALUES
    )
    numbers: dict[Name, int | float] | None = _about("the numbers of your parts")
    metrics: dict[Name, Own] | None = _about("more columns: metric(learner, params, key)")


GROUPS: tuple[type[Checked], ...] = (
    MazeOptions, GeneratedOptions, EpisodeOptions, RunOptions, ExplorationOptions, NetworkOptions,
    OptimizerOptions, MemoryOptions, TargetOptions, OwnOptions,
)  # fmt: skip
PROBLEM_GROUPS = (MazeOptions, GeneratedOptions, EpisodeOptions)
PROBLEM_SETTINGS = {"maze", *(name for group in PROBLEM_GROUPS for name in group.model_fields)}
SPEED_SETTINGS = ("per_cell", "target_table")  # they change no result
PART_SETTINGS = ("maze", "rule", "head", "network", "optimizer", "memory", "exploration")


class Settings(*reversed(GROUPS)):  # type: ignore[misc]
    """What can differ between the variants of a study."""

    maze: str = "classic"
    label: str | None = None


USES: dict[str, Use] = {
    name: use
    for name, field in Settings.model_fields.items()
    for use in field.metadata
    if isinstance(use, Use)
}
DEFAULTS = {name: use.default for name, use in USES.items() if use.default is not None}


class StudyOptions(Checked):
    """The whole study."""

    seeds: Annotated[int, Field(ge=1, le=10**6)] = Field(8, description="runs of each variant")
    seed: Natural = Field(0, description="the first seed")
    points: Annotated[int, Field(ge=1, le=10**4)] = Field(10, description="grading points per run")
    checkpoint_seconds: OrOff = Field(60.0, description="time between checkpoints")
    tuning_seeds: Natural | None = Field(
        None, description="the seeds on which a swept agent's best setting is picked, and which "
        "its figures then leave out; by default half. With 0, all do both"
    )  # fmt: skip
    start_from: str | None = Field(
        None, description="a finished run folder whose trained weights the runs begin from"
    )
    memory_gb: Positive | None = Field(
        None, description="memory that the runs may fill: of each accelerator, or of the host"
    )
    tensorboard: bool = Field(False, description="also log to the folder's tensorboard/")


def check[Model: Checked](model: type[Model], values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` as `model` reads them, without those unset. An error names each wrong one."""
    try:
        given = {name: plain(value) for name, value in values.items() if value is not None}
        return model(**given).model_dump(exclude_none=True)
    except pydantic.ValidationError as error:
        raise InputError("; ".join(map(_explain, error.errors()))) from None


def plain(value: Any) -> Any:
    """Tuples, paths and NumPy values as TOML would hold them."""
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _explain(problem: Mapping[str, Any]) -> str:
    name, value = str(problem["loc"][0]), problem["input"]
    if problem["type"] == "extra_forbidden":
        if name in (*StudyOptions.model_fields, "mazes", "agents"):
            return f"{name} holds for the whole study; put it above the first [table]"
        known: Iterable[str] = [
            *Settings.model_fields,
            *StudyOptions.model_fields,
            "mazes",
            "agents",
        ]
        return f"unknown setting {name!r}.{suggest(name, known)}"
    if problem["type"] == "value_error":
        return f"unknown {name} {value!r}: {problem['ctx']['error']}"
    text = f"{name} {problem['msg'].removeprefix('Input ').removeprefix('List ')}, not {value!r}"
    if problem["type"] == "literal_error":
        choices = problem["msg"].split("'")
        return f"unknown {name} {value!r}: {text}.{suggest(str(value), choices)}"
    return text
