"""Progress and results as text."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dqn_jax.exact.grids import Grids
from dqn_jax.report import tables

if TYPE_CHECKING:
    from dqn_jax.study.plan import Study
    from dqn_jax.study.results import Results

ARROWS = np.array(list("↑→←↓·"))  # the last, at index -1, for a cell that can reach no exit
WIDEST = 300  # squares; a wider or taller maze is not printed


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


@contextlib.contextmanager
def progress_bar(study: "Study", out: Path, shown: bool) -> Iterator[Callable[[float], None]]:
    """Say what will run; then a bar with the time left, on standard error."""
    if not shown:
        yield lambda share: None
        return
    console = _console(stderr=True)
    chosen = dict.fromkeys(
        (v.settings.maze, v.settings.agent, v.settings.steps) for v in study.variants
    )
    for maze, agent, steps in chosen:
        console.print(f"{maze}: agent {agent}, {steps:,} steps a run", soft_wrap=True)
    console.print(f"{study.runs:,} runs, saved in {out}", soft_wrap=True)
    columns = (*progress.Progress.get_default_columns(), progress.TextColumn("left"))
    with progress.Progress(*columns, console=console, refresh_per_second=2, transient=True) as bar:
        task = bar.add_task("compiling", total=None)
        yield lambda share: bar.update(task, description="training", total=1, completed=share)


def show_solution(grids: Grids, figures: dict[str, Any]) -> None:
    console = _console()
    blocks = {"optimal policy": policy_text(grids, grids["policy"])}
    if max(grids["squares"].shape) <= 13:
        values = np.char.mod("%7.4g", grids["exact"].max(-1))
        values = np.where(np.isin(grids["squares"], list("#GX")), grids["squares"], values)
        values = np.char.rjust(values, np.char.str_len(values).max())
        blocks["values"] = [Text(" ".join(row)) for row in values]
    _side_by_side(console, blocks)
    console.print(
        "From the start ({start[0]},{start[1]}): value {start_value:.6g}, shortest path "
        "{shortest_path} moves\nslip {slip:g}, living reward {living_reward:g}, discount "
        "{discount:g}".format(**figures)
    )


def show_results(results: "Results") -> None:
    console, summary = _console(), results.summary
    if len(summary["variants"]) == 1:
        row = summary["variants"][0]
        if results.maps:
            _policies(console, results.maps[0], f"learned (worst seed, {row['worst_seed']})")
        table = Table.grid(padding=(0, 2))
        table.add_row("agent", f"{row['agent']}, {row['steps']:,} steps a run")
        table.add_row("exploration", tables.exploration(results.config["variants"][0]))
        for title, value in tables.grades(row).items():
            table.add_row(title, value)
        console.print(table)
    else:
        for problem, numbers in summary["ranking"].items():
            header, rows = tables.variants(summary, numbers, columns=4)
            table = Table(*header, title=Text(problem), box=box.SIMPLE_HEAD, title_justify="left")
            table.pad_edge, table.collapse_padding = False, True
            for column in table.columns:
                column.overflow = "fold"
            table.columns[0].min_width = min(max(len(w) for r in rows for w in r[0].split()), 32)
            for cells in rows:
                table.add_row(*cells)
            console.print(table, crop=False)
    console.print("\n" + " ".join(tables.notes(summary)), style="dim")
    if summary["diverged"]:
        console.print(f"{summary['diverged']} of {summary['runs']} runs diverged.", style="red")
    console.print(
        f"Compiled in {summary['compile_seconds']:.1f} s, trained in "
        f"{summary['train_seconds']:.2f} s. Report: {results.folder / 'report.html'}",
        soft_wrap=True,
    )


def show_evaluation(grades: dict[str, Any], grids: Grids) -> None:
    console = _console()
    _policies(console, grids, "learned (first run)")
    table = Table(
        "run", "regret", "optimal actions", "optimal paths", "return", box=box.SIMPLE_HEAD
    )
    names = ("run", "regret", "final_return", "optimal_actions", "optimal_paths")
    for run, regret, total, *shares in zip(*(grades[n] for n in names), strict=True):
        table.add_row(str(run), f"{regret:.3g}", *map(tables.percent, shares), f"{total:.3g}")
    console.print(table)


def policy_text(grids: Grids, policy: np.ndarray) -> list[Text]:
    """Arrows, with those that are not optimal in red. Thin walls are drawn where there are any."""
    squares = grids["squares"]
    rows, columns = squares.shape
    if max(rows, columns) > WIDEST:
        return [Text(f"({rows} x {columns} is too large to print; use --json)")]
    free = np.isin(squares, [".", "S"])
    marks = np.where(free, ARROWS[np.where(grids["policy"] < 0, -1, policy)], squares)
    wrong = ~np.take_along_axis(grids["optimal"], policy[..., None], -1)[..., 0]
    right, below = grids["wall_right"], grids["wall_below"]
    thin = bool(right.any() or below.any())
    down, across = 1 + thin, 2 if thin or columns <= 40 else 1
    canvas = np.full(((rows - 1) * down + 1, (columns - 1) * across + 1), " ")
    canvas[::down, ::across] = marks
    if thin:
        canvas[::2, 1::2][right], canvas[1::2, ::2][below], canvas[1::2, 1::2] = "|", "-", "+"
    lines = [Text("".join(row)) for row in canvas]
    for row, column in np.argwhere(wrong).tolist():
        lines[row * down].stylize("bold red", column * across, column * across + 1)
    return lines


def _policies(console: Console, grids: Grids, title: str) -> None:
    learned, optimal = (
        policy_text(grids, grids["q"].argmax(-1)),
        policy_text(grids, grids["policy"]),
    )
    _side_by_side(console, {title: learned, "optimal": optimal})


def _side_by_side(console: Console, blocks: dict[str, list[Text]]) -> None:
    """Next to each other where they fit, otherwise one below the other. Lines never wrap."""
    columns = [[Text(title, "bold"), *lines] for title, lines in blocks.items()]
    widths = [max(map(len, column)) + 4 for column in columns]
    if sum(widths) <= console.width and len(set(map(len, columns))) == 1:
        for column, width in zip(columns[:-1], widths, strict=False):
            for line in column:
                line.pad_right(width - len(line))
        columns = [[Text().join(parts) for parts in zip(*columns, strict=True)]]
    for column in columns:
        console.print(Text("\n").join([*column, Text()]), soft_wrap=True)
