"""What a maze and a finite MDP share: exact grades in every cell, and defaults from the terrain."""

import functools
import math

import jax.numpy as jnp
import numpy as np

from dqn_jax.envs.finite import Finite
from dqn_jax.errors import InputError
from dqn_jax.exact.grades import final_returns, grade
from dqn_jax.exact.solver import Solution, solve
from dqn_jax.learn.fitted import FittedHead
from dqn_jax.learn.learner import Learner
from dqn_jax.learn.scales import LinearScale, LogScale, Scale
from dqn_jax.problems import budgets, scores
from dqn_jax.problems.base import Problem
from dqn_jax.problems.scores import HIGHER, LOWER, Curve, Score, Scoring
from dqn_jax.problems.terrain import Terrain, survey
from dqn_jax.types import Arrays, Key, Params, PyTree, Row, Values

SCORING = Scoring(
    scores=(
        Score(
            "solved", "solved", "Runs whose greedy policy is optimal from every cell.",
            "share", "solved", HIGHER, 0, 1,
        ),
        Score(
            "regret", "mean regret", "V* less the greedy policy's exact value, over all cells.",
            "mean", "regret", LOWER, low=0,
        ),
        Score("worst_regret", "worst regret", "The worst seed's regret.", "worst", "regret", LOWER),
        scores.DIVERGED,
        Score(
            "optimal_actions", "optimal actions", "Cells whose greedy action ties with the best.",
            "average", "optimal_actions", HIGHER, 0, 1, is_percent=True,
        ),
        Score(
            "optimal_paths", "optimal paths", "Cells from which only optimal actions follow.",
            "average", "optimal_paths", HIGHER, 0, 1, is_percent=True,
        ),
        Score(
            "max_q_error", "largest Q error (median)", "The largest |Q - Q*| of a run.",
            "median", "max_q_error", LOWER,
        ),
        Score(
            "mean_q_error", "signed Q error", "The mean of Q - Q*; above 0 is an overestimate.",
            "mean", "mean_q_error", digits=2,
        ),
        Score(
            "steps_until_optimal", "steps until optimal (median)",
            "The step from which a run is solved and stays so.", "lasting", "solved", LOWER,
        ),
        *(s._replace(title=s.title * (s.name == "mean_return")) for s in scores.RETURN_SCORES),
        Score("start_regret", "", "The regret at the start.", "average", "start_regret", LOWER),
        *scores.TRAINING_SCORES,
    ),
    curves=(
        Curve("solved", "share of seeds solved", 0, 1),
        Curve("regret", "regret", low=0),
        Curve("max_q_error", "largest |Q - Q*|", low=0),
        *scores.TRAINING_CURVES,
    ),
    ranking=("solved", "diverged", "regret", "steps_until_optimal", "max_q_error"),
    headline=("solved", "regret"),
    lead="regret",
    lead_better=LOWER,
    tie_break="max_q_error",
    common="optimal_actions",
)  # fmt: skip


class Solvable[Env: Finite](Problem):
    takes: tuple[str, ...] = (
        "discount", "time_limit", "fixed_start", "episode_steps", "per_cell", "target_table",
        "baseline", "value_scale",
    )  # fmt: skip
    networks = ("mlp", "table")
    scoring = SCORING

    def pose(self, env: Env, *dynamics: str) -> None:
        self.env, self.cells = env, env.num_cells
        self.measured_bytes = 4 * env.num_cells * env.num_actions
        self.resolved = {name: np.asarray(getattr(env, name)).item() for name in dynamics}

    @functools.cached_property
    def solution(self) -> Solution:
        return solve(self.env)

    @functools.cached_property
    def terrain(self) -> Terrain:
        return survey(self.env)

    def suits_a_network(self) -> bool:
        """Whether `fitted` gets one without being asked."""
        return False

    def agents(self, given: Values) -> list[str]:
        sampled = ["advantage", "dqn"]
        if self.terrain.cells <= budgets.TINY and self.terrain.discount <= 0.9:
            sampled = ["dqn"]
        elif not budgets.sampled_network_suffices(self.terrain):
            sampled = ["tabular", *sampled]
        # `fitted` counts on even coverage, so it is not picked where the user says how to explore.
        explores = given.get("fixed_start") or given.get("exploration", "uniform") != "uniform"
        return [*sampled, "fitted"] if explores else ["fitted", *sampled]

    def defaults(self, given: Values) -> Values:
        if given["memory"] == "counts":
            is_asked = bool(given.keys() & {"hidden", "encoding", "layer_norm", "optimizer"})
            network = "mlp" if is_asked or self.suits_a_network() else "table"
            values = budgets.for_counts(self.terrain, given, network)
        else:
            values = budgets.for_steps(self.terrain, given)
        if given.get("fixed_start"):
            values = dict(exploration="epsilon-greedy") | values
            values["episode_steps"] = int(self.env.time_limit)
        return values

    def check(self, values: Values) -> None:
        check_actions_differ(self.env)
        if values.get("baseline") and self.env.discount == 1:
            raise InputError("baseline and value_scale = 'log' need a discount below 1")
        if values.get("value_scale") == "log" and not (values["baseline"] and self.terrain.fading):
            raise InputError(
                "value_scale = 'log' needs the baseline, a discount above 0, and an exit that is "
                "worth more than never exiting"
            )

    def return_range(self) -> tuple[float, float]:
        env, terrain = self.env, self.terrain
        horizon = min(1 / max(1 - env.discount, 1e-9), int(env.time_limit))
        exits = env.reward[env.terminal] if env.terminal.any() else np.zeros(1)
        steps = env.reward[~env.terminal]
        staying = env.living_reward * horizon
        low = staying + exits.min() if env.discount == 1 else min(staying, exits.min())
        # A penalty such as the cliff's comes on top. With slip, it can come again.
        penalty = steps.min(initial=env.living_reward) - env.living_reward
        low += penalty * (2 if terrain.is_random else 1)
        high = max(exits.max(), steps.max(initial=env.living_reward) * horizon, low + 1e-3)
        return float(low), float(high)

    def fitted_head(self, settings: Values) -> FittedHead:
        terrain = self.terrain
        shift = terrain.forever if settings.get("baseline") else 0
        scale: Scale = LinearScale(terrain.best - shift, terrain.step)
        if settings["value_scale"] == "log":
            reach = 1.25 * terrain.depth + 2 / terrain.rate
            scale = LogScale(terrain.best - shift, terrain.rate, reach)
        return FittedHead(
            scale, lowest=terrain.lowest - shift, ceiling=0.0 if terrain.is_bound else math.inf
        )

    @staticmethod
    def measure(learner: Learner, probe: PyTree, params: Params, key: Key) -> PyTree:
        return learner.q_values(params, jnp.arange(learner.env.num_observations or 0))

    def grade(self, measured: PyTree) -> Arrays:
        return grade(self.env, self.solution, measured[:, : self.env.num_cells])

    def conclude(self, measured: PyTree) -> Arrays:
        returns = final_returns(self.env, measured[:, : self.env.num_cells])
        return {"final_return": returns, "q": measured}

    def possible_returns(self, metrics: Arrays) -> tuple[float, float]:
        env = self.env
        exits, steps = env.reward[env.terminal], env.reward[~env.terminal] * int(env.time_limit)
        low = exits.min(initial=0) + steps.min(initial=0)
        return low, exits.max(initial=0) + steps.max(initial=0)

    def advice(self, row: Row, settings: Values) -> str | None:
        unsolved = row["seeds"] - round(row["solved"]["value"] * row["seeds"])
        if not unsolved:
            return None
        spread = np.ptp(self.solution.values[self.solution.graded])
        more_steps = f"--steps {4 * row['steps']}"
        if row["diverged"]:
            remedy = f"Values diverged; try --learning-rate {settings['learning_rate'] / 4:.2g}."
        elif self.terrain.is_random and row["regret"]["value"] <= 0.005 * spread:
            remedy = (
                f"Little is lost: sampling noise decides between close actions. Try {more_steps}."
            )
        elif settings["memory"] == "counts" and settings["network"] == "table":
            remedy = f"Some cells need more samples; try {more_steps}, from random starts."
        else:
            remedy = "Try more --steps, or --agent fitted --network table."
        return f"{unsolved} of {row['seeds']} runs did not find the optimal policy. {remedy}"

    def final_grades(self, q: np.ndarray) -> Arrays:
        return self.grade(q[None]) | self.conclude(q[None])


def check_actions_differ(env: Finite) -> None:
    if np.float32(env.discount) < 1:
        return
    outcomes = env.outcomes()
    is_free = (outcomes.mean(outcomes.reward) == 0) & ~outcomes.ends.any(-1)
    # Keep the actions that can go on at no cost for ever.
    while (leaves := is_free & (outcomes.mean(~is_free.any(-1)[outcomes.next_cell]) > 0)).any():
        is_free &= ~leaves
    if is_free.any():
        raise InputError(
            "at discount 1 with no living reward, waiting costs nothing, so an action that never "
            "exits ties with the best and no learner can tell them apart; give a step a cost "
            "(--living-reward -0.01) or lower the discount (--discount 0.99)"
        )
