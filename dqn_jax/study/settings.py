"""Every setting, defined once: for the flags, the study file and the keywords of `run`.

This module imports no JAX, so that `--help` answers at once.
"""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import pydantic
from pydantic import Field

from dqn_jax.errors import InputError, suggest


def _whole(value: Any) -> Any:
    """1e6 is a float in TOML and in Python."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Count = Annotated[int, Field(ge=1, lt=2**31), pydantic.BeforeValidator(_whole)]
Natural = Annotated[int, Field(ge=0, lt=2**31), pydantic.BeforeValidator(_whole)]
Steps = Annotated[int, Field(ge=1), pydantic.BeforeValidator(_whole)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, le=1e30)]
OrOff = Annotated[float, Field(ge=0, le=1e30)]
Reward = Annotated[float, Field(ge=-1e12, le=1e12)]
Cell = Annotated[list[int], Field(min_length=2, max_length=2)]
Generator = Literal["perfect", "prim", "loops", "rooms", "obstacles"]
Agent = Literal[
    "auto", "tabular", "stored-target", "dqn", "advantage", "double", "dueling", "n-step",
    "prioritized", "noisy", "c51", "qr", "munchausen", "rainbow", "pqn",
]  # fmt: skip


def _about(description: str, default: Any = None) -> Any:
    return Field(default, description=description)


class Checked(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        strict=True, extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True
    )


class MazeOptions(Checked):
    """Maze options. The defaults are the maze's own."""

    slip: Share | None = _about("chance that a move goes sideways, half to each side")
    living_reward: Reward | None = _about("reward of a step that enters no exit")
    discount: Share | None = _about("discount of later rewards")
    start: Cell | None = _about("start cell: column,row from 1 from the bottom left")
    goal: Cell | None = _about("goal cell, in place of any that the maze marks")
    format: Literal["block", "lake", "movingai", "csv", "thin"] | None = _about(
        "file format; by default the content tells"
    )
    legend: str | None = _about("meanings of other characters, such as 'wall=%,start=P,goal=.'")
    time_limit: Count | None = _about("steps over which the final return is measured")


class GeneratedOptions(Checked):
    """Options of generated:SIZE."""

    generators: Annotated[list[Generator], Field(min_length=1)] | None = _about(
        "kinds of maze, mixed evenly; obstacles has pits"
    )
    training_mazes: Count | None = _about("mazes to learn from")
    test_mazes: Count | None = _about("unseen mazes to grade on")
    maze_seed: Natural | None = _about("seed of the mazes, which all runs share")


class LearnerOptions(Checked):
    """Learner options. Defaults follow from the agent and the maze; config.toml records them."""

    agent: Agent = _about("a named set of the options below; auto picks one from the maze", "auto")
    steps: Steps | None = _about("environment steps per run")
    num_envs: Count | None = _about("environments stepped together")
    rollout: Count | None = _about("steps of each environment per iteration")
    updates: Count | None = _about("updates per iteration")
    warmup: Natural | None = _about("environment steps before the first update")
    fixed_start: bool | None = _about("begin episodes at the start, not in a random cell")
    episode_steps: Count | None = _about("steps after which a training episode is cut off")

    exploration: Literal["uniform", "epsilon-greedy", "softmax"] | None = _about("how to act")
    epsilon: Share | None = _about("final chance of a random action")
    epsilon_start: Share | None = _about("first chance of a random action")
    epsilon_fraction: Annotated[float, Field(gt=0, le=1)] | None = _about(
        "share of the run over which epsilon falls"
    )
    temperature: Positive | None = _about("of softmax exploration")

    network: Literal["mlp", "planner", "conv"] | None = _about(
        "conv is for images and generated:SIZE, planner for generated:SIZE"
    )
    hidden: list[Count] | None = _about("widths of the hidden layers")
    encoding: Literal["xy", "one-hot", "fourier"] | None = _about("what the network sees of a cell")
    layer_norm: bool | None = _about("LayerNorm before each ReLU")
    output_scale: Positive | None = _about("multiplies the outputs; about the size of the values")
    dueling: bool | None = _about("a value and advantages in place of Q")
    noisy: bool | None = _about("layers with learned noise")
    noise_sigma: Positive | None = _about("first size of that noise")
    per_cell: bool | None = _about(
        "apply the network once per cell, not per row; only speed differs"
    )
    target_table: bool | None = _about(
        "apply each copied target network once per cell; only speed differs"
    )

    optimizer: Literal["adam", "radam", "rmsprop", "sgd"] | None = _about("from optax")
    learning_rate: Positive | None = _about("first learning rate")
    decay: Annotated[float, Field(gt=0, le=1)] | None = _about(
        "last learning rate over the first; it falls exponentially"
    )
    clip_norm: OrOff | None = _about("largest norm of the summed loss's gradient; 0 is off")

    batch_size: Count | None = _about("rows per update")
    batch_mazes: Count | None = _about("generated mazes that share a batch's rows")
    buffer_size: Count | None = _about("replay slots")
    n_step: Annotated[int, Field(ge=1, le=64)] | None = _about("steps of reward in a target")
    prioritized: bool | None = _about("replay rows in proportion to their error")
    priority_exponent: Share | None = _about("0 is uniform, 1 fully proportional")
    priority_correction: Share | None = _about("first exponent of the importance weights")
    q_lambda: Share | None = _about(
        "learn from Q(lambda) returns of fresh rollouts, with this lambda"
    )

    target_period: Natural | None = _about("updates between copies to the target network; 0: none")
    polyak: Share | None = _about("share by which the target moves after each update; 0 is off")
    double: bool | None = _about("the online network picks the next action")
    advantage: Annotated[float, Field(ge=0, lt=1)] | None = _about(
        "advantage learning's k; 0 is off"
    )
    munchausen: Annotated[float, Field(ge=0, lt=1)] | None = _about("log-policy scale; 0 is off")
    munchausen_temperature: Positive | None = _about("of Munchausen's soft policy")
    huber: OrOff | None = _about("error past which the loss is linear; 0 is off")
    head: Literal["value", "categorical", "quantile"] | None = _about("what the outputs describe")
    atoms: Annotated[int, Field(ge=2, le=1024)] | None = _about(
        "outputs per action of a distribution"
    )
    v_min: Reward | None = _about("lowest return of the categorical head")
    v_max: Reward | None = _about("highest return of the categorical head")
    eval_episodes: Count | None = _about("episodes per grade of a gymnax run")


class Settings(LearnerOptions, GeneratedOptions, MazeOptions):
    """What can differ between the variants of a study."""

    maze: str = "classic"
    label: str | None = None


class StudyOptions(Checked):
    """Options of the whole study."""

    seeds: Annotated[int, Field(ge=1, le=10**6)] = _about("runs of each variant", 8)
    seed: Natural = _about("the first seed", 0)
    points: Annotated[int, Field(ge=1, le=10**4)] = _about("grading points per run", 10)
    checkpoint_seconds: OrOff = _about("time between checkpoints", 60.0)
    memory_gb: Positive | None = _about("memory that the runs on one device may fill")
    tensorboard: bool = _about("also log to the folder's tensorboard/", False)


Model = TypeVar("Model", bound=Checked)


def check(model: type[Model], values: Mapping[str, Any]) -> Model:
    """`values` as a `model`, or an `InputError` that names each wrong one."""
    try:
        return model(**{name: plain(value) for name, value in values.items() if value is not None})
    except pydantic.ValidationError as error:
        raise InputError("; ".join(map(_explain, error.errors()))) from None


def plain(value: Any) -> Any:
    """Tuples, paths and NumPy values as TOML would hold them."""
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _explain(problem: Any) -> str:
    name, value = str(problem["loc"][0]), problem["input"]
    if problem["type"] == "extra_forbidden":
        if name in (*StudyOptions.model_fields, "mazes", "agents"):
            return f"{name} holds for the whole study; put it above the first [table]"
        known = [*Settings.model_fields, *StudyOptions.model_fields, "mazes", "agents"]
        return f"unknown setting {name!r}.{suggest(name, known)}"
    text = f"{name} {problem['msg'].removeprefix('Input ').removeprefix('List ')}, not {value!r}"
    if problem["type"] == "literal_error":
        return (
            f"unknown {name} {value!r}: {text}.{suggest(str(value), problem['msg'].split(chr(39)))}"
        )
    return text
