"""Pictures of a maze: values, policies and errors beside the exact ones."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from dqn_jax.envs.maze import OFFSETS
from dqn_jax.exact.grids import Grids

NUMBERS, ARROWS = 5, 48  # the longest side at which Q-values are written, and arrows drawn
WRONG = "#e00000"
MOVES = np.array(OFFSETS)[:, ::-1]  # as (x, y), with y downwards


def maze_figure(agents: dict[str, Grids]) -> Figure:
    """The exact solution, then each agent's values and policy, then each one's Q error."""
    first = next(iter(agents.values()))
    rows, columns = first["squares"].shape
    across = min(len(agents) + 1, 4) if len(agents) > 1 else 3
    down = -(-len(agents) // (across - 1)) if len(agents) > 1 else 0
    width = 4.2 if max(rows, columns) <= 24 else 6.0
    height = width * np.clip(rows / columns, 0.3, 1.6) + 0.5
    figure = Figure((across * width, max(2 * down, 1) * height + 0.7), layout="constrained")
    panels = figure.subplots(max(2 * down, 1), across, squeeze=False)
    for axes in panels.flat:
        axes.set_axis_off()
    if down:  # the exact solution heads the first column; each error lies below its policy
        policies, errors = panels[::2, 1:].ravel(), panels[1::2, 1:].ravel()
    else:
        policies, errors = panels[0, 1:2], panels[0, 2:]

    finite = first["exact"][np.isfinite(first["exact"])]
    scale = Normalize(finite.min(), finite.max())
    values = _policy(panels[0, 0], first, first["exact"], first["policy"], scale, "exact")
    bar: dict[str, Any] = dict(location="bottom", shrink=0.6, aspect=25)
    label = "Q" if max(rows, columns) <= NUMBERS else "max Q"
    figure.colorbar(values, ax=panels[1, 0] if down else panels[0, :2], label=label, **bar)
    for (title, grids), above, below in zip(agents.items(), policies, errors, strict=False):
        _policy(above, grids, grids["q"], grids["q"].argmax(-1), scale, title)
        with np.errstate(invalid="ignore"):
            error = np.where(grids["policy"][..., None] < 0, np.nan, grids["q"] - grids["exact"])
        limit = np.abs(error[np.isfinite(error)]).max(initial=1e-12)
        largest = np.take_along_axis(error, np.abs(error).argmax(-1)[..., None], -1)[..., 0]
        shown = _field(below, grids, error, largest, Normalize(-limit, limit), "RdBu_r")
        below.set_title(textwrap.fill(f"Q - Q*: {title}", 44), fontsize=10)
        figure.colorbar(shown, ax=below, label="error", **bar)
    return figure


def _policy(
    axes: Axes, grids: Grids, q: np.ndarray, policy: np.ndarray, scale: Normalize, title: str
) -> Any:
    shown = _field(axes, grids, q, q.max(-1), scale, "YlGnBu", alpha=0.65)
    row, column = np.nonzero(grids["policy"] >= 0)
    action, side = policy[row, column], max(policy.shape)
    wrong = ~grids["optimal"][row, column, action]
    if side <= ARROWS:
        axes.quiver(
            column, row, *(MOVES[action].T * (0.3 if side <= NUMBERS else 0.7)),
            color=np.where(wrong, WRONG, "#000000"), pivot="middle", angles="xy", scale_units="xy",
            scale=1, units="xy", width=0.035 if side <= NUMBERS else 0.09, headwidth=4,
        )  # fmt: skip
    else:
        mask = np.full(policy.shape, np.nan)
        mask[row[wrong], column[wrong]] = 1
        axes.imshow(mask, cmap=ListedColormap([WRONG]), interpolation="nearest")
    count = f" ({wrong.sum():,} not optimal, in red)" if wrong.any() else ""
    axes.set_title(textwrap.fill(title + count, 44), fontsize=10)
    return shown


def _field(
    axes: Axes, grids: Grids, per_action: np.ndarray, per_cell: np.ndarray, scale: Normalize,
    colours: str, alpha: float = 1.0,
) -> Any:  # fmt: skip
    """The maze, coloured by cell; a small one by action, as four numbered triangles a cell."""
    squares = grids["squares"]
    side = max(squares.shape)
    style: dict[str, Any] = dict(cmap=colours, norm=scale, alpha=alpha)
    axes.imshow(
        squares == "#", cmap=ListedColormap(["white", "#3a3a3a"]), vmax=1, interpolation="nearest"
    )
    if side > NUMBERS:
        shown: Any = axes.imshow(per_cell, interpolation="nearest", **style)
    else:
        row, column, action = np.nonzero(np.isfinite(per_action))
        centre, out = np.stack([column, row], 1), MOVES[action] / 2
        corners = np.stack([centre, centre + out + out[:, ::-1], centre + out - out[:, ::-1]], 1)
        values = per_action[row, column, action]
        shown = PolyCollection(
            list(corners), array=values, edgecolors="white", linewidths=0.6, **style
        )
        axes.add_collection(shown)
        if alpha < 1:
            for (x, y), value in zip(centre + 0.66 * out, values, strict=True):
                text = f"{value:.2f}" if abs(value) < 10 else f"{value:.3g}"
                axes.text(x, y, text, ha="center", va="center", fontsize=30 / side, in_layout=False)
    lines = [((c + 0.5, r - 0.5), (c + 0.5, r + 0.5)) for r, c in np.argwhere(grids["wall_right"])]
    lines += [((c - 0.5, r + 0.5), (c + 0.5, r + 0.5)) for r, c in np.argwhere(grids["wall_below"])]
    axes.add_collection(LineCollection(lines, colors="#3a3a3a", linewidths=min(2, 50 / side)))
    for mark, marker, colour in (("G", "*", "#f5b400"), ("X", "X", "#7a1fa2")):
        row, column = np.nonzero(squares == mark)
        axes.plot(
            column,
            row,
            marker,
            color=colour,
            markersize=np.clip(160 / side, 7, 26),
            mec="k",
            mew=0.5,
        )
    return shown
