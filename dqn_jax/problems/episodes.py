"""An environment with no exact answer, graded by the mean return of whole greedy episodes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dqn_jax.envs import protocol
from dqn_jax.envs.actions import LEVELS
from dqn_jax.envs.gymnax import Gymnax, load_gymnax
from dqn_jax.envs.protocol import Environment
from dqn_jax.errors import InputError
from dqn_jax.learn.batch import masked
from dqn_jax.learn.decoupled import as_actions, by_part
from dqn_jax.learn.episodes import MOST_STEPS, greedy_returns
from dqn_jax.learn.learner import Learner
from dqn_jax.problems import recipes, scores
from dqn_jax.problems.base import Episode, Problem, Source, Trial
from dqn_jax.problems.scores import HIGHER, Curve, Scoring
from dqn_jax.types import Array, Arrays, EnvState, Key, Params, PyTree, Values

SCORING = Scoring(
    scores=(*scores.RETURN_SCORES, scores.DIVERGED, *scores.TRAINING_SCORES),
    curves=(
        Curve("return", "return of the greedy policy"),
        Curve("training_return", "return of the training episodes"),
        *scores.TRAINING_CURVES,
    ),
    ranking=("diverged", "iqm_return"),
    headline=("iqm_return", "mean_return"),
    lead="return",
    lead_better=HIGHER,
)


class Returns(NamedTuple):
    """Of one grade's episodes."""

    mean: Array
    lowest: Array
    highest: Array
    is_finite: Array  # whether the weights are


def are_finite(params: Params) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(params)]).all()


class Episodes(Problem):
    takes: tuple[str, ...] = (
        "discount", "eval_episodes", "env_options", "action_levels", "reward_clip", "standardise",
        "training_return",
    )  # fmt: skip
    scoring = SCORING

    def __init__(self, settings: Values, source: Source) -> None:
        env = load_gymnax(source.removeprefix("gymnax:")) if isinstance(source, str) else source
        assert isinstance(env, Environment)
        if isinstance(env, Gymnax):
            options, levels = settings.get("env_options", {}), settings.get("action_levels", LEVELS)
            env = env.with_options(options, levels)
        self.pose(settings, env, isinstance(env, Gymnax) and env.actions.is_continuous)
        is_image = getattr(self.inputs, "ndim", None) == 4
        self.networks = ("conv", "mlp") if is_image else ("mlp",)

    def pose(self, settings: Values, env: Environment, is_continuous: bool) -> None:
        if "action_levels" in settings and not is_continuous:
            raise InputError("action_levels does not apply: these actions are not continuous")
        # Returns are undiscounted, so the discount is only a choice of the learner's.
        fields = (field.name for field in dataclasses.fields(env) if field.name != "discount")
        self.conditions = (*fields, "env_options")
        self.resolved = {"discount": settings.get("discount", float(env.discount))}
        self.env = env.replace(**self.resolved)
        if is_continuous:
            self.resolved["action_levels"] = settings.get("action_levels", LEVELS)
        self.inputs = jax.eval_shape(self._first_inputs)

    def _first_inputs(self) -> PyTree:
        states = jax.vmap(self.env.reset)(self.env.draw(jax.random.key(0), 1))
        return self.env.encode(jax.vmap(self.env.observe)(states))

    @staticmethod
    def claims(source: Source) -> bool:
        if isinstance(source, str):
            return source.startswith("gymnax:")
        return isinstance(source, Environment)

    def agents(self, given: Values) -> list[str]:
        return ["dqn"] if "conv" in self.networks else ["d3qn", "dqn"]

    def defaults(self, given: Values) -> Values:
        if "conv" in self.networks:
            return recipes.for_grids(given) | {"training_return": True}
        return recipes.for_vectors(self.sketch, given) | {"training_return": True}

    @functools.cached_property
    def sketch(self) -> recipes.Sketch:
        size = sum(x.size for x in jax.tree.leaves(self.inputs)) + self.env.num_actions
        rewards, terminates = jax.jit(_random_steps)(self.env)
        return recipes.Sketch(size, np.asarray(rewards), bool(terminates))

    def environment(self, settings: Values) -> Environment:
        numbers = settings.get("numbers", {})
        return self.env.replace(**{n: x for n, x in numbers.items() if n in self.conditions})

    def return_range(self) -> tuple[float, float]:
        horizon = round(1 / max(1 - self.env.discount, 1e-3), 6)  # for rewards within [-1, 1]
        return -horizon, horizon

    def probe(self, settings: Values) -> PyTree:
        return np.arange(settings["eval_episodes"])

    @staticmethod
    def measure(learner: Learner, probe: PyTree, params: Params, key: Key) -> PyTree:
        returns = greedy_returns(key, learner, params, len(probe))
        return Returns(returns.mean(), returns.min(), returns.max(), are_finite(params))

    def grade(self, measured: PyTree) -> Arrays:
        return {
            "return": measured.mean.astype(np.float64),
            "lowest_episode": measured.lowest,
            "highest_episode": measured.highest,
            "diverged": ~measured.is_finite,
        }

    def conclude(self, measured: PyTree) -> Arrays:
        return {"final_return": self.grade(measured)["return"]}

    def trial(self, settings: Values, asked: Values, source: Source, is_own: bool) -> Trial:
        kept = {n: x for n, x in settings.items() if is_own or n != "env_options"}
        other = type(self)(kept | asked, source) if self.claims(source) else None
        if other is None or other._signature() != self._signature():
            raise InputError(
                f"this network was trained on {settings['maze']}, and applies only to environments "
                "with the same observations and actions"
            )
        env = other.environment(settings if is_own else kept | {"numbers": {}})
        probe, measure = other.probe(settings | asked), other.measurer()

        def run(learner: Learner, params: Params, key: Key) -> Arrays:
            measured = measure(learner.replace(env=env), probe, params, key)
            measured = jax.tree.map(lambda x: np.asarray(x)[None], measured)
            return self.grade(measured) | self.conclude(measured)

        return Trial(run, lambda grades: {})

    def measurer(self) -> Callable[[Learner, PyTree, Params, Key], PyTree]:
        """A whole measurement of one run, outside the training program."""
        return jax.jit(self.measure)

    def episode(self, settings: Values, learner: Learner, params: Params, key: Key) -> Episode:
        env, episode = learner.env, Episode()

        @jax.jit
        def step(key: Key, state: EnvState) -> tuple[EnvState, protocol.Outcome]:
            action = learner.greedy(learner.q_values(params, env.observe(state)[None]))[0]
            return protocol.step(key, env, state, action)

        state = protocol.reset(key, env)
        if (frame := env.render(state)) is None:
            raise InputError(f"{settings['maze']} has no picture: its render(state) gives none")
        episode.show(frame)
        for time in range(MOST_STEPS):
            state, outcome = step(jax.random.fold_in(key, time), state)
            episode.count(outcome.reward)
            episode.show(env.render(state))
            if outcome.terminated or outcome.truncated:
                break
        return episode

    def _signature(self) -> object:
        return self.inputs, self.env.num_actions, self.env.action_parts


class Unopened(Problem):
    """Stands for an environment whose results are only read."""

    scoring, conditions = SCORING, ("env_options",)

    def __init__(self) -> None:
        pass


def _random_steps(env: Environment) -> tuple[jax.Array, jax.Array]:
    """The rewards of 256 random steps, and whether any of them terminated."""
    parts = env.action_parts

    def one(state: EnvState, key: Key) -> tuple[EnvState, protocol.Outcome]:
        action_key, step_key, reset_key = jax.random.split(key, 3)
        allowed = env.allowed(env.observe(state)[None])
        logits = masked(jnp.zeros((1, env.num_actions)), allowed)
        action = as_actions(jax.random.categorical(action_key, by_part(logits, parts)), parts)[0]
        state, outcome = protocol.step(step_key, env, state, action)
        restart = functools.partial(jnp.where, outcome.terminated | outcome.truncated)
        return jax.tree.map(restart, protocol.reset(reset_key, env), state), outcome

    key = jax.random.key(0, impl="threefry2x32")
    _, steps = jax.lax.scan(one, protocol.reset(key, env), jax.random.split(key, 256))
    return jnp.where(jnp.isfinite(steps.reward), steps.reward, 0), jnp.any(steps.terminated)
