"""A Gymnasium environment, which the host steps. It is graded by its own score."""

import collections
import contextlib
import functools
import math
import os
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from dqn_jax.envs.actions import LEVELS
from dqn_jax.envs.host.makers import Maker
from dqn_jax.envs.host.simulator import Hosted, Simulator
from dqn_jax.envs.host.stepping import Policy, Stepper, play, seed_for, with_random_actions
from dqn_jax.envs.protocol import Environment
from dqn_jax.errors import EnvironmentFailed, InputError
from dqn_jax.learn.learner import Learner
from dqn_jax.problems import episodes, recipes
from dqn_jax.problems.base import Episode, Source
from dqn_jax.problems.episodes import Episodes, Returns, are_finite
from dqn_jax.problems.scores import Score
from dqn_jax.types import Array, Arrays, Key, Number, Params, PyTree, Values

PLAYERS = 8  # the episodes of a grade that are played at once
TIME_LIMIT = 10_000  # of a graded episode, where the environment states none
SLOW_SECONDS = 0.003  # a simulator is slow if even its fastest step takes this long

TERMINATED = Score(
    "terminated", "terminated", "Episodes that end before the time limit, as by a crash or a goal.",
    "average", "terminated", 0, 0, 1, is_percent=True,
)  # fmt: skip


class Protocol(NamedTuple):
    """How a grade's episodes are played."""

    episodes: int
    time_limit: int
    epsilon: float


class Played(NamedTuple):
    returns: Returns
    terminated: Number  # the share of the episodes


class Simulated(Episodes):
    takes = (*Episodes.takes[:-1], "time_limit", "eval_epsilon", "frame_stack")
    scoring = episodes.SCORING._replace(scores=(*episodes.SCORING.scores, TERMINATED))

    def __init__(self, settings: Values, source: Source) -> None:
        assert isinstance(source, Maker)
        self.simulator = Simulator(source, settings.get("action_levels", LEVELS))
        self.pose(settings, Hosted(0.99, self.simulator), self.simulator.actions.is_continuous)
        self.planes = self.simulator.observer.planes
        self.networks = ("conv",) if self.planes else ("mlp",)
        limit = self.simulator.time_limit or TIME_LIMIT
        self.resolved["time_limit"] = settings.get("time_limit", limit)

    @staticmethod
    def claims(source: Source) -> bool:
        return isinstance(source, Maker)

    def agents(self, given: Values) -> list[str]:
        return ["n-step" if self.planes else "d3qn", "dqn"]

    def defaults(self, given: Values) -> Values:
        if self.planes:
            limit = self.simulator.time_limit or 0
            return recipes.for_pixels(self.sketch, self.planes, limit, given)
        return recipes.for_vectors(self.sketch, given)

    def check(self, values: Values) -> None:
        if "frame_stack" in values and not self.planes:
            raise InputError("frame_stack does not apply: these observations hold no image")

    @functools.cached_property
    def sketch(self) -> recipes.Sketch:
        """From some random steps. If those fail, training will, with a folder to resume."""
        env = Hosted(0.99, self.simulator)
        still = np.zeros((1, env.action_parts) if env.action_parts else 1, np.int32)
        policy = with_random_actions(lambda seen: still, env, 1.0, 0)
        rewards: list[np.ndarray] = []
        fastest, terminates = math.inf, False
        with contextlib.suppress(EnvironmentFailed), contextlib.closing(Stepper(env, 1)) as stepper:
            stepper.reset(0)
            while len(rewards) < (32 if fastest > SLOW_SECONDS else 256):
                began = time.perf_counter()
                step = stepper.step(policy(stepper.observation), policy)
                fastest = min(fastest, time.perf_counter() - began)
                rewards.append(step.reward)
                terminates |= bool(step.terminated.any())
        size = self.simulator.observer.numbers + env.num_actions
        is_slow = SLOW_SECONDS < fastest < math.inf
        return recipes.Sketch(size, np.ravel(rewards or 0), terminates, is_slow)

    def environment(self, settings: Values) -> Environment:
        return self.env.replace(stack=settings.get("frame_stack", 1))

    def probe(self, settings: Values) -> PyTree:
        epsilon = settings.get("eval_epsilon", 0.0)
        return Protocol(settings["eval_episodes"], settings["time_limit"], epsilon)

    @staticmethod
    def measure(learner: Learner, probe: PyTree, params: Params, key: Key) -> PyTree:
        """The device's part. `play_episodes` does the rest."""
        return are_finite(params)

    def grade(self, measured: PyTree) -> Arrays:
        return super().grade(measured.returns) | {"terminated": measured.terminated}

    def measurer(self) -> Callable[[Learner, PyTree, Params, Key], PyTree]:
        def measure(learner: Learner, probe: Protocol, params: Params, key: Key) -> Played:
            assert isinstance(learner.env, Hosted)
            policy = _policy(learner, params)
            with contextlib.closing(Stepper(learner.env, PLAYERS)) as stepper:
                return play_episodes(stepper, policy, probe, _seed(key), are_finite(params))

        return measure

    def episode(self, settings: Values, learner: Learner, params: Params, key: Key) -> Episode:
        assert isinstance(learner.env, Hosted)
        return film(learner.env, _policy(learner, params), self.probe(settings), _seed(key))


def greedy_actions(learner: Learner, params: Params, observations: jax.Array) -> jax.Array:
    return learner.greedy(learner.q_values(params, observations))


def play_episodes(
    stepper: Stepper, greedy: Policy, protocol: Protocol, seed: int, is_finite: Array
) -> Played:
    """In rounds of one episode for each copy, so that short episodes count no more than long."""
    policy = with_random_actions(greedy, stepper.env, float(protocol.epsilon), seed)
    scores, terminated = [], []
    for number in range(math.ceil(protocol.episodes / stepper.count)):
        steps = play(stepper, policy, seed_for(seed, number), protocol.time_limit)
        (last,) = collections.deque(steps, maxlen=1)
        scores += last.score.tolist()
        terminated += (last.terminated & last.is_over).tolist()
    kept = np.array(scores[: protocol.episodes])
    returns = Returns(kept.mean(), kept.min(), kept.max(), is_finite)
    return Played(returns, np.mean(terminated[: protocol.episodes]))


def film(env: Hosted, greedy: Policy, protocol: Protocol, seed: int) -> Episode:
    simulator, episode = env.simulator, Episode(fps=env.simulator.fps)
    policy = with_random_actions(greedy, env, protocol.epsilon, seed)
    with contextlib.ExitStack() as stack:
        stepper = Stepper(env, 1, renders=not simulator.is_atari)
        stack.callback(stepper.close)
        if simulator.is_atari:  # it draws only what it observes, so a twin plays in full colour
            twin = stack.enter_context(contextlib.closing(simulator.maker.vector(1, renders=True)))
            twin.reset(seed=seed)
        for step in play(stepper, policy, seed, protocol.time_limit):
            episode.count(step.reward[0])
            if step.is_over[0] and episode.frames:  # it has been reset already
                break
            if simulator.is_atari:
                episode.show(twin.step(step.action)[0][0, 0])
            else:
                episode.show(stepper.picture())
    return episode


def draw_without_a_display() -> None:
    """MuJoCo reads this when it loads. The user's own choice takes precedence."""
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "osmesa")


def _policy(learner: Learner, params: Params) -> Policy:
    return functools.partial(jax.jit(greedy_actions), *jax.device_put((learner, params)))


def _seed(key: Key) -> int:
    return seed_for(*jax.random.key_data(key).tolist())
