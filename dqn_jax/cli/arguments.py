"""The command line, with a flag for each setting."""

import argparse
import re
import types
import typing
from typing import Annotated, Any, Literal

from dqn_jax.study.settings import (
    Checked,
    GeneratedOptions,
    LearnerOptions,
    MazeOptions,
    StudyOptions,
)

MAZES = "a file, or classic, dyna, cliff, four-rooms, frozen-lake, frozen-lake-8x8"


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="dqn-jax", description="Deep Q-learning in JAX, graded against the exact answer."
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str, *models: type[Checked]) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=about, description=about, allow_abbrev=False, usage="%(prog)s [options]"
        )
        sub._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)")  # so that -1e-3 is a value
        sub.add_argument("--json", action="store_true", help="print one JSON object, nothing else")
        for model in models:
            group = sub.add_argument_group(description=model.__doc__)
            for setting, field in model.model_fields.items():
                default = f" (default {field.default})" if field.default else ""
                about = f"{field.description}{default}".replace("%", "%%")
                flag = "--" + setting.replace("_", "-")
                group.add_argument(flag, **_flag(setting, field.annotation, about))
        return sub

    def positional(sub: argparse.ArgumentParser, name: str, about: str, **options: Any) -> None:
        metavar = {"out": "DIR", "study": "STUDY.toml"}.get(name, name.upper())
        sub.add_argument(name, metavar=metavar, help=about, **options)
        sub.usage = f"{sub.usage} {f'[{metavar}]' if options else metavar}"

    solve = command("solve", "the exact values and the optimal policy", MazeOptions)
    positional(solve, "maze", MAZES, nargs="?", default="classic")
    everything = (StudyOptions, MazeOptions, GeneratedOptions, LearnerOptions)
    train = command("train", "train many seeds of one agent, and grade them", *everything)
    positional(train, "maze", f"{MAZES}, generated:SIZE, gymnax:ID", nargs="?", default="classic")
    compare = command("compare", "run a study file: mazes x agents x settings x seeds")
    positional(compare, "study", "a study file, or a run folder's config.toml")
    resume = command("resume", "finish a stopped run from its checkpoint")
    report = command("report", "draw a run's figures and report.html again")
    evaluate = command(
        "evaluate", "grade trained networks on a maze", MazeOptions, GeneratedOptions
    )
    for sub in (resume, report, evaluate):
        positional(sub, "out", "a run folder")
    positional(evaluate, "maze", f"{MAZES}, generated:SIZE")
    for sub in (train, compare):
        sub.add_argument("--out", metavar="DIR", help="a new run folder (default: under runs/)")
    for sub in (train, compare, resume):
        hosts = sub.add_argument_group(description="Several hosts. Run the same command on each.")
        hosts.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
        hosts.add_argument("--processes", type=int, metavar="N", help="how many there are")
        hosts.add_argument("--process-id", type=int, metavar="I", help="this one's number, from 0")
        hosts.add_argument("--slurm", action="store_true", help="take those three from Slurm")
    return root


def _flag(name: str, kind: Any, about: str) -> dict[str, Any]:
    """How argparse reads a setting of type `kind`. The settings check the value themselves."""
    origin, inside = typing.get_origin(kind), typing.get_args(kind)
    if name in ("start", "goal"):
        return dict(type=cell, metavar="X1,X2", help=about)
    if origin in (Annotated, typing.Union, types.UnionType):
        return _flag(name, inside[0], about)
    if origin is list:
        return _flag(name, inside[0], about) | dict(nargs="+")
    if origin is Literal:
        return dict(metavar="NAME", help=f"{about}: {', '.join(inside)}")
    if kind is bool:
        return dict(action=argparse.BooleanOptionalAction, help=about)
    return dict(
        type=integer if kind is int else kind, metavar={int: "N", float: "X"}.get(kind), help=about
    )


def cell(text: str) -> list[int]:
    x1, x2 = text.strip("() ").split(",")
    return [int(x1), int(x2)]


def integer(text: str) -> int:
    """Also in the form 1e6."""
    return int(float(text)) if "e" in text and float(text).is_integer() else int(text)
