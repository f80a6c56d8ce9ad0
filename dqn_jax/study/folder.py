"""Start or resume a study in its run folder, which one process writes at a time."""

import contextlib
import datetime
import importlib.util
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from dqn_jax.errors import InputError
from dqn_jax.study import devices
from dqn_jax.study.checkpoints import replacing
from dqn_jax.study.groups import Group, make_groups
from dqn_jax.study.outputs import write_outputs
from dqn_jax.study.plan import Study, read_study
from dqn_jax.study.record import Callback
from dqn_jax.study.runner import Progress, Runner, Timings


def prepare(study: Study) -> list[Group]:
    """The study's groups, or the reason why it cannot run here. Nothing is written."""
    if study.options.tensorboard and not importlib.util.find_spec("tensorboardX"):
        raise InputError("tensorboard needs its extra: pip install 'dqn-jax[tensorboard]'")
    return make_groups(study)


def default_folder(name: str) -> Path:
    """A folder under runs/ that does not exist yet."""
    stem = re.sub(r"[^\w.-]+", "-", name) + f"-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    paths = (Path("runs", stem + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


def open_study(folder: Path) -> Study:
    if not (folder / "config.toml").is_file():
        raise InputError(f"{folder} is not a run folder: it has no config.toml")
    return read_study(folder / "config.toml")


@contextlib.contextmanager
def claimed(folder: Path, new: Study | None = None) -> Iterator[None]:
    """Hold the folder's lock. With `new`, the folder must hold nothing, and gets its config."""
    with contextlib.ExitStack() as stack:
        refusal = None
        try:
            if devices.is_leader():
                _claim(folder, new, stack)
        except InputError as error:
            refusal = error
        if devices.from_all_hosts(np.int32(refusal is not None)).any():
            raise refusal or InputError(f"the first host could not use {folder}")
        if not (folder / "config.toml").is_file():
            raise InputError(f"{folder} must be on a file system that all hosts share")
        yield


def _claim(folder: Path, new: Study | None, stack: contextlib.ExitStack) -> None:
    def refuse_to_overwrite() -> None:
        leftovers = {folder / "checkpoint", lock, folder / "config.toml.partial"}
        inside = itertools.chain(folder.glob("*"), folder.glob("checkpoint/*"))
        if new and (folder.is_file() or any(path not in leftovers for path in inside)):
            raise InputError(
                f"{folder} already exists, and a run is never overwritten; choose another --out, "
                "or go on with an unfinished run by dqn-jax resume"
            )

    lock = folder / "checkpoint" / "lock"
    refuse_to_overwrite()
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        stack.enter_context(filelock.FileLock(lock, timeout=0))
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another process") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    refuse_to_overwrite()  # another process may have come and gone before the lock was taken
    if new:
        with replacing(folder / "config.toml") as file:
            file.write(new.to_toml().encode())


def complete(
    study: Study, groups: list[Group], folder: Path, callback: Callback | None, progress: Progress
) -> Timings:
    """Run what is left of the study in its claimed folder, and write its results."""
    callbacks = [callback] if callback else []
    with contextlib.ExitStack() as stack:
        if study.options.tensorboard and devices.is_leader():
            callbacks.append(stack.enter_context(_tensorboard(study, folder)))
        timings = Runner(study, folder, callbacks, progress).run(groups)
    if devices.is_leader():
        write_outputs(study, folder, timings)
    return timings


@contextlib.contextmanager
def _tensorboard(study: Study, folder: Path) -> Iterator[Callback]:
    from tensorboardX import SummaryWriter

    identity = list(study.identify(0))

    def log(row: dict[str, Any]) -> None:
        run = "/".join(f"{name}_{row[name]}" for name in identity)
        for name in row.keys() - {*identity, "step"}:
            if np.isfinite(row[name]):
                writer.add_scalar(re.sub(r"[^\w./-]", "_", f"{name}/{run}"), row[name], row["step"])

    with SummaryWriter(str(folder / "tensorboard")) as writer:
        yield log
