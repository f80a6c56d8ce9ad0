"""Curves, the ranking, and sensitivity to swept values, for one problem of a study."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dqn_jax.report import tables
from dqn_jax.report.tables import Row
from dqn_jax.study import statistics
from dqn_jax.study.results import Results

TITLES = {
    "regret": "regret",
    "return": "return",
    "optimal_paths": "optimal paths: unseen mazes; training mazes dashed",
    "loss": "loss",
    "td_error": "mean |TD error|",
}


def curves(results: Results, numbers: list[int]) -> Figure:
    """The mean over seeds of each variant in `numbers`, with its interval as a band."""
    rows, seeds = results.summary["variants"], results.config["seeds"]
    names = ["regret" if "solved" in rows[numbers[0]] else "return", "loss", "td_error"]
    if "train_optimal_paths" in rows[numbers[0]]:
        names.insert(0, "optimal_paths")
    figure, panels = _panels(len(names), len(numbers))
    for axes, name in zip(panels, names, strict=True):
        heights = []
        for number in numbers:
            runs, style = slice(number * seeds, (number + 1) * seeds), _style(rows, number)
            steps = results.metrics["step"][runs][0]
            lowest = -np.inf if name == "return" else 0
            points = [statistics.mean(column, lowest) for column in results.metrics[name][runs].T]
            mean, (low, high) = _with_intervals(points)
            axes.plot(steps, mean, markersize=3, **style)
            axes.fill_between(steps, low, high, color=style["color"], alpha=0.18, linewidth=0)
            if name == "optimal_paths":
                seen = results.metrics["train_optimal_paths"][runs].mean(0)
                axes.plot(steps, seen, "--", color=style["color"])
                axes.set_ylim(-0.03, 1.03)
            heights.append(mean)
        if name not in ("return", "optimal_paths"):
            _log_if_wide(axes, np.concatenate(heights))
        axes.set_title(TITLES[name], fontsize=10)
        axes.set_xlabel("environment steps")
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    _legend(figure, rows, numbers)
    return figure


def ranking(results: Results, numbers: list[int]) -> Figure:
    rows = results.summary["variants"]
    figure = Figure((11, 1.0 + 0.36 * len(numbers)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (key, title) in zip(panels, _scores(rows[numbers[0]]).items(), strict=True):
        for place, number in enumerate(numbers):
            (value,), ((low,), (high,)) = _with_intervals([rows[number][key]])
            style = _style(rows, number)
            axes.plot([low, high], [place, place], color=style["color"])
            axes.plot(value, place, clip_on=False, **style)
        axes.set_title(title, fontsize=10)
    if "solved" in rows[numbers[0]]:
        panels[0].set_xlim(-0.02, 1.02)
        panels[1].set_xlim(left=-0.03 * panels[1].get_xlim()[1])
    panels[0].set_yticks(range(len(numbers)), [_short(rows[n]["label"]) for n in numbers])
    panels[0].set_ylim(len(numbers) - 0.5, -0.5)
    return figure


def sensitivity(results: Results, numbers: list[int], key: str) -> Figure | None:
    """Each label's scores along one swept key, with its other settings held at its best."""
    rows, lines = results.summary["variants"], {}

    def without_key(row: Row) -> Any:
        return row["maze"], row["label"], row["swept"] | {key: None}

    for best in numbers:
        line = [row for row in rows if without_key(row) == without_key(rows[best])]
        if len(line) > 1 and line[0]["problem"] == rows[best]["problem"]:  # drawn only once
            lines[best] = line
    if not lines:
        return None
    values = [row["swept"][key] for line in lines.values() for row in line]
    numeric = all(type(value) in (int, float) for value in values)
    ticks = {repr(value): value for value in (sorted(values) if numeric else values)}
    figure, panels = _panels(2, len(lines))
    scores = _scores(rows[numbers[0]])
    if "train_optimal_paths" in rows[numbers[0]]:
        scores = {"optimal_paths": TITLES["optimal_paths"], "regret": scores["regret"]}
    for axes, (score, title) in zip(panels, scores.items(), strict=True):
        for offset, (best, line) in enumerate(lines.items()):
            x = np.array([list(ticks).index(repr(row["swept"][key])) for row in line], float)
            order, style = x.argsort(), _style(rows, best)
            x += 0.3 * (offset - (len(lines) - 1) / 2) / len(lines)
            if score == "optimal_paths":
                mean, seen = np.array([[row[score], row[f"train_{score}"]] for row in line]).T
                axes.plot(x[order], seen[order], "--", color=style["color"])
            else:
                mean, (low, high) = _with_intervals([row[score] for row in line])
                axes.vlines(x, low, high, color=style["color"])
            axes.plot(x[order], mean[order], **style)
        labels = [f"{v:g}" if numeric else str(v) for v in ticks.values()]
        axes.set_xticks(range(len(ticks)), labels, rotation=45 if len(ticks) > 8 else 0)
        axes.set_xlabel(key)
        axes.set_title(title, fontsize=10)
    if "solved" in rows[numbers[0]]:
        panels[0].set_ylim(-0.03, 1.03)
        panels[1].set_ylim(bottom=-0.03 * panels[1].get_ylim()[1])
    _legend(figure, rows, list(lines), named=False)
    return figure


def _scores(row: Row) -> dict[str, str]:
    if "solved" in row:
        return {"solved": "share of runs solved", "regret": "mean regret"}
    return {"iqm_return": "interquartile mean return", "mean_return": "mean return"}


def _panels(count: int, lines: int) -> tuple[Figure, Any]:
    figure = Figure((max(4.0 * count, 11), 3.2 + 0.22 * -(-lines // 3)), layout="constrained")
    return figure, figure.subplots(1, count)


def _style(rows: list[Row], number: int) -> dict[str, Any]:
    """A label keeps its colour and marker in every figure."""
    place = list(dict.fromkeys(row["label"] for row in rows)).index(rows[number]["label"])
    return {"color": colormaps["tab10"](place % 10), "marker": "os^Dv"[place // 10 % 5]}


def _legend(figure: Figure, rows: list[Row], numbers: list[int], named: bool = True) -> None:
    handles = [figure.axes[0].plot([], [], **_style(rows, n))[0] for n in numbers]
    settings = [tables.setting_of(rows[n], rows) if named else "" for n in numbers]
    labels = [_short(f"{rows[n]['label']} {s}") for n, s in zip(numbers, settings, strict=True)]
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)


def _short(label: str) -> str:
    return textwrap.fill(label, 45, max_lines=2, placeholder="…")


def _with_intervals(points: list[Row]) -> tuple[np.ndarray, np.ndarray]:
    """Values and (low, high), with NaN, which is not drawn, for what is missing or infinite."""
    table = np.array([[p["value"], *(p["interval"] or [None, None])] for p in points], float).T
    table[~np.isfinite(table)] = np.nan
    return table[0], table[1:]


def _log_if_wide(axes: Axes, heights: np.ndarray) -> None:
    """A scale that is logarithmic down to the smallest height, and still shows zero."""
    positive = heights[heights > 0]
    if len(positive) and positive.max() > 30 * positive.min():
        floor = 10 ** np.floor(np.log10(max(positive.min(), positive.max() * 1e-9)))
        axes.set_yscale("symlog", linthresh=floor, linscale=0.5)
        axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axes.set_ylim(0 if (heights < floor).any() else floor, 2 * positive.max())
    elif (heights <= 0).any():
        axes.set_ylim(bottom=-0.03 * axes.get_ylim()[1])
