"""What the commands do, as functions. Settings are keywords with the names of a study file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dqn_jax.learn.learner import Learner
from dqn_jax.report.terminal import progress_bar
from dqn_jax.study import devices, evaluation, folder
from dqn_jax.study.checkpoints import Checkpoints
from dqn_jax.study.plan import Study, make_study, read_study
from dqn_jax.study.record import Callback
from dqn_jax.study.results import Results, load_run

Folder = str | os.PathLike[str]


def run(
    maze: Any = "classic",
    *,
    out: Folder | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    report: bool = True,
    **settings: Any,
) -> Results:
    """Train on `maze`, on every device, into the new run folder `out`. A list is a sweep.

    `callback` gets each row of metrics.csv as a dict, while training goes on. If JAX has not
    started yet, each CPU core is made a device first.
    """
    return compare(
        {"maze": maze} | settings, out=out, callback=callback, progress=progress, report=report
    )


def compare(
    study: Folder | Mapping[str, Any],
    *,
    out: Folder | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    report: bool = True,
) -> Results:
    """Run a study file, or a dict with its keys, as `run` does."""
    devices.use_all_cores()
    if isinstance(study, Mapping):
        planned = make_study(study)
        name = Path(planned.variants[0].settings.maze).stem
    else:
        planned, name = read_study(Path(study)), Path(study).stem
    path = Path(out) if out is not None else folder.default_folder(name)
    return _complete(planned, path, True, callback, progress, report)


def resume(
    out: Folder, *, callback: Callback | None = None, progress: bool = False, report: bool = True
) -> Results:
    """Finish the study in `out` from its last checkpoint."""
    devices.use_all_cores()
    return _complete(folder.open_study(Path(out)), Path(out), False, callback, progress, report)


def redraw(out: Folder) -> Path:
    """Draw a run folder's figures, as PNG and PDF, and its page again. Returns the page's path."""
    results = load_run(out)
    with folder.claimed(results.folder):
        return _draw(results, pdf=True)


def evaluate(out: Folder, maze: Any, **maze_options: Any) -> dict[str, Any]:
    """The grades of each trained run in `out` on `maze`, and the first run's `policy`."""
    return evaluation.evaluate(load_run(out), maze, maze_options)


def make_learner(maze: Any = "classic", **settings: Any) -> Learner:
    """The learner that `run` would train with these settings, for the pure `train`."""
    (variant,) = make_study({"maze": maze} | settings).variants
    return variant.learner


def _complete(
    study: Study, out: Path, is_new: bool, callback: Callback | None, progress: bool, report: bool
) -> Results:
    groups = folder.prepare(study)
    with folder.claimed(out, study if is_new else None):
        was_finished = (out / "summary.json").exists()
        if was_finished:
            list(Checkpoints(out, study.fingerprint).finished())  # refuses changed settings
        else:
            with progress_bar(study, out, shown=progress and devices.is_leader()) as advance:
                folder.complete(study, groups, out, callback, advance)
        if report and devices.is_leader() and not (out / "report.html").exists():
            _draw(load_run(out), pdf=len(study.variants) > 1)
        devices.from_all_hosts(np.int32(0))  # the other hosts wait for the first one's files
    results = load_run(out)
    if was_finished:
        steps = [row["steps"] for row in results.summary["variants"]]
        results.summary["resumed_from_step"] = sum(steps) // len(steps)
    return results


def _draw(results: Results, pdf: bool) -> Path:
    from dqn_jax.report.page import write_report  # matplotlib loads only when it is needed

    return write_report(results, pdf)
