"""A summary's figures as rows of text, for the terminal and the page alike."""

from collections.abc import Iterable
from typing import Any

Row = dict[str, Any]
Table = tuple[list[str], list[list[str]]]

PICKED = (
    "Where an agent was swept, its best setting is shown. It was picked on these same seeds, so "
    "its figures are optimistic."
)
INTERVALS = (
    "Brackets are 95% intervals over seeds. There is none for one seed, nor where the seeds agree "
    "too closely to show a spread; that is not certainty."
)


def number(value: float | None, digits: int = 3) -> str:
    return "not finite" if value is None else f"{value:.{digits}g}"


def percent(value: float) -> str:
    """Never rounded up to 100%."""
    return f"{min(value, 0.9999) if value < 1 else 1:.2%}".replace(".00", "")


def estimate(figure: Row, digits: int = 3) -> str:
    interval = figure["interval"]
    bounds = f" [{number(interval[0], digits)}, {number(interval[1], digits)}]" if interval else ""
    return number(figure["value"], digits) + bounds


def setting_of(row: Row, rows: Iterable[Row]) -> str:
    """The swept values that tell `row` from the other variants of its label."""
    others = [r["swept"] for r in rows if all(r[key] == row[key] for key in ("problem", "label"))]
    varied = [name for name, value in row["swept"].items() if any(o[name] != value for o in others)]
    return ", ".join(f"{name}={row['swept'][name]}" for name in varied)


def grades(row: Row) -> dict[str, str]:
    """A variant's figures by their titles, the most telling first."""
    if "solved" not in row:
        return {
            "IQM return": estimate(row["iqm_return"], 4),
            "mean return": estimate(row["mean_return"], 4),
            "worst seed": f"{number(row['worst_return'], 4)} (seed {row['worst_seed']})",
            "diverged": str(row["diverged"]),
        }
    share, steps = row["solved"], row["steps_until_optimal"]
    bounds = " [{:.0%}, {:.0%}]".format(*share["interval"]) if share["interval"] else ""
    figures = {
        "solved": f"{round(share['value'] * row['seeds'])}/{row['seeds']}{bounds}",
        "mean regret": estimate(row["regret"]),
        "worst regret": f"{number(row['worst_regret'])} (seed {row['worst_seed']})",
        "diverged": str(row["diverged"]),
        "optimal actions": percent(row["optimal_actions"]),
        "optimal paths": percent(row["optimal_paths"]),
        "largest Q error (median)": number(row["max_q_error"]),
        "signed Q error": estimate(row["mean_q_error"], 2),
        "steps until optimal (median)": "not reached" if steps is None else f"{steps:,.0f}",
        "mean return": estimate(row["mean_return"]),
    }
    if "train_optimal_paths" in row:
        figures["optimal paths on training mazes"] = percent(row["train_optimal_paths"])
    return figures


def variants(summary: Row, numbers: Iterable[int], columns: int | None = None) -> Table:
    """The first `columns` figures of some variants of one problem."""
    rows = [summary["variants"][n] for n in numbers]
    names = [f"{row['label']} {setting_of(row, summary['variants'])}".strip() for row in rows]
    cells = [list(grades(row).values())[:columns] for row in rows]
    header = ["agent", *list(grades(rows[0]))[:columns]]
    return header, [[name, *values] for name, values in zip(names, cells, strict=True)]


def comparisons(summary: Row, problem: str) -> Table:
    pairs = [pair for pair in summary["comparisons"] if pair["problem"] == problem]
    metric = pairs[0]["metric"] if pairs else ""
    return ["A", "B", f"paired difference in {metric}, A - B", "chance that A is better"], [
        [
            p["first"],
            p["second"],
            estimate(p["difference"]),
            estimate(p["probability_of_improvement"], 2),
        ]
        for p in pairs
    ]


def notes(summary: Row) -> list[str]:
    was_swept = sum(map(len, summary["ranking"].values())) < len(summary["variants"])
    return [INTERVALS, PICKED] if was_swept else [INTERVALS]


def exploration(settings: Row) -> str:
    """How a variant explored, from its resolved settings."""
    how = "random actions"
    if settings["exploration"] == "softmax":
        how = f"softmax at temperature {settings['temperature']:g}"
    if settings["exploration"] == "epsilon-greedy":
        how = (
            f"epsilon-greedy, epsilon from {settings['epsilon_start']:g} to {settings['epsilon']:g}"
        )
        how += f" over the first {settings['epsilon_fraction']:.0%} of the run"
    how += ", and noisy layers" if settings.get("noisy") else ""
    if "episode_steps" not in settings:
        return how
    origin = "the fixed start" if settings.get("fixed_start") else "random cells"
    return f"{how}; episodes of at most {settings['episode_steps']:,} steps from {origin}"
