"""A study's final figures, over seeds. Failed and diverged runs count like any other."""

import itertools
from typing import Any

import numpy as np

from dqn_jax.study import statistics
from dqn_jax.study.checkpoints import Arrays
from dqn_jax.study.plan import Study, conditions


def summarize(study: Study, metrics: list[Arrays], returns: np.ndarray) -> dict[str, Any]:
    """`metrics` holds each variant's (seeds, points) arrays, and `returns` is (variants, seeds)."""
    rows = [_variant(study, n, metrics[n], returns[n]) for n in range(len(metrics))]
    differing = conditions(study.variants)
    for row in rows:  # agents are ranked within a problem, so that the easiest one does not win
        values = [f"{name}={row['swept'][name]}" for name in differing[row["maze"]]]
        row["problem"] = ", ".join([row["maze"], *values])
    best: dict[str, dict[str, int]] = {row["problem"]: {} for row in rows}
    for number in sorted(range(len(rows)), key=lambda n: _rank(rows[n])):
        best[rows[number]["problem"]].setdefault(rows[number]["label"], number)
    ranking = {problem: list(labels.values()) for problem, labels in best.items()}
    comparisons = [
        {"problem": problem, "first": rows[a]["label"], "second": rows[b]["label"]}
        | _compare(metrics[a], metrics[b])
        for problem, numbers in ranking.items()
        for a, b in itertools.combinations(numbers, 2)
    ]
    agents = list(dict.fromkeys(row["agent"] for row in rows))
    return {
        "agent": agents[0] if len(agents) == 1 else agents,
        "runs": study.runs,
        "diverged": sum(row["diverged"] for row in rows),
        "final_return": returns.ravel().tolist(),
        "variants": rows,
        "ranking": ranking,  # each label's best variant, picked on these same seeds
        "comparisons": comparisons,
    }


def _variant(study: Study, number: int, metrics: Arrays, returns: np.ndarray) -> dict[str, Any]:
    settings, seeds = study.variants[number].settings, study.options.seeds
    last = {name: values[:, -1] for name, values in metrics.items()}
    worst = int(last["regret"].argmax() if "regret" in last else returns.argmin())
    row = {
        "maze": settings.maze,
        "label": settings.label,
        "agent": settings.agent,
        "swept": {name: getattr(settings, name) for name in study.swept},
        "seeds": seeds,
        "steps": int(last["step"][0]),
        "diverged": int(last["diverged"].sum()),
        "worst_seed": study.seed(worst),
        "mean_return": statistics.mean(returns),
        "iqm_return": statistics.interquartile_mean(returns),
        "worst_return": float(returns.min()),
        "loss": float(last["loss"].mean()),
        "td_error": float(last["td_error"].mean()),
    }
    if "regret" not in last:
        return row
    stays_solved = np.logical_and.accumulate(metrics["solved"][:, ::-1], axis=1)[:, ::-1]
    solved_at = np.where(stays_solved, metrics["step"], np.inf).min(1)
    means = (
        "start_regret",
        "optimal_actions",
        "optimal_paths",
        "train_regret",
        "train_optimal_paths",
    )
    with np.errstate(invalid="ignore"):
        return row | {
            "solved": statistics.share(last["solved"]),
            "regret": statistics.mean(last["regret"], lowest=0),
            "worst_regret": float(last["regret"][worst]),
            "max_q_error": float(
                np.median(np.nan_to_num(last["max_q_error"], nan=np.inf, posinf=np.inf))
            ),
            "mean_q_error": statistics.mean(last["mean_q_error"]),
            "steps_until_optimal": float(np.quantile(solved_at, 0.5, method="higher")),
            **{name: float(last[name].mean()) for name in means if name in last},
        }


def _rank(row: dict[str, Any]) -> tuple[float, ...]:
    if "solved" not in row:
        return row["diverged"], -np.nan_to_num(row["iqm_return"]["value"], nan=-np.inf)
    return (
        -row["solved"]["value"],
        row["diverged"],
        row["regret"]["value"],
        row["steps_until_optimal"],
        row["max_q_error"],
    )


def _compare(first: Arrays, second: Arrays) -> dict[str, Any]:
    """The same seeds of two variants. Lower regret, or a higher return, is the improvement."""
    name, sign = ("regret", -1) if "regret" in first else ("return", 1)
    a, b = first[name][:, -1], second[name][:, -1]
    with np.errstate(invalid="ignore"):
        difference = statistics.mean(a - b)
    improvement = statistics.probability_above(sign * a, sign * b)
    return {"metric": name, "difference": difference, "probability_of_improvement": improvement}
