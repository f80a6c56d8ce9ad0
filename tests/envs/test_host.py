"""Gymnasium's environments as the learner sees them."""

import contextlib

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from simulators import Counter, decode

import dqn_jax
from dqn_jax.envs.actions import action_grid
from dqn_jax.envs.host.observations import Observer
from dqn_jax.envs.host.stepping import Stepper
from dqn_jax.learn.batch import Transition


def in_mode(mode, **options):
    def make(num_envs):
        copies = [lambda: Counter(**options)] * num_envs
        return gymnasium.vector.SyncVectorEnv(copies, autoreset_mode=mode)

    return make


def collect(learner, count):
    generator = np.random.default_rng(0)

    def policy(seen):
        return generator.integers(2, size=len(seen), dtype=np.int32)

    with contextlib.closing(Stepper(learner.env, learner.num_envs)) as stepper:
        stepper.reset(0)
        return [stepper.step(policy(stepper.observation), policy) for _ in range(count)]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_every_step_is_one_that_the_environment_made(mode):
    steps = collect(dqn_jax.make_learner(in_mode(mode), num_envs=3), 60)
    for before, step in zip([None, *steps], steps, strict=False):
        episode, time = step.observation.T
        np.testing.assert_array_equal(step.next_observation.T, [episode, time + 1])
        np.testing.assert_array_equal(step.reward, 10 * time + step.action)
        np.testing.assert_array_equal(step.truncated, time + 1 == Counter.LIMIT)
        np.testing.assert_array_equal(step.terminated, (step.action == 1) & (time >= episode % 7))
        if before:  # and none is lost
            last, ended = before.next_observation, before.is_over[:, None]
            expected = np.where(ended, np.column_stack([last[:, 0] + 1, [0] * 3]), last)
            np.testing.assert_array_equal(step.observation, expected)
    assert sum(s.terminated.sum() for s in steps) > 5 < sum(s.truncated.sum() for s in steps)


@pytest.mark.parametrize(
    ("mode", "settings"),
    [
        ("SameStep", {}),
        ("NextStep", dict(rollout=3, n_step=3)),
        ("Disabled", dict(prioritized=True)),
    ],
)
def test_replay_gives_back_the_stacks_that_were_seen(mode, settings):
    sizes = dict(agent="dqn", num_envs=2, buffer_size=42, batch_size=512, hidden=[8])
    learner = dqn_jax.make_learner(in_mode(mode, pixels=True), reward_clip=1, **sizes, **settings)
    state, steps = dqn_jax.init(jax.random.key(0), learner), collect(learner, 120)
    for iteration in range(120 // learner.rollout):  # both rings go round
        some = steps[iteration * learner.rollout :][: learner.rollout]
        rollout = Transition(*map(np.array, zip(*(step[:6] for step in some), strict=True)))
        state = jax.jit(dqn_jax.Learner.remember)(learner, state, rollout, iteration)
    draw = learner.memory.draw(jax.random.key(1), 1, 2)[0]
    batch, _ = learner.memory.sample(state.memory, draw, learner.moment(state, iteration))

    (episode, time), (later_episode, later) = map(
        decode, (batch.observation, batch.next_observation)
    )
    assert (episode == episode[:, :1]).all() and (later_episode == episode).all()
    for times in (time, later):  # the first frame fills the stack
        np.testing.assert_array_equal(times, np.maximum(times[:, -1:] - [3, 2, 1, 0], 0))
    taken = later[:, -1] - time[:, -1]
    assert set(taken) == set(range(1, settings.get("n_step", 1) + 1)) and batch.weight.min() > 0
    is_cut = (later[:, -1] == Counter.LIMIT) & (batch.discount > 0)
    assert is_cut.any() and (batch.discount == 0).any()
    one = taken == 1
    np.testing.assert_array_equal(
        batch.reward[one], np.minimum(10 * time[:, -1] + batch.action, 1)[one]
    )


def test_a_million_steps_of_pixels_take_at_most_8_gb():
    learner = dqn_jax.make_learner(lambda: Counter(pixels=True), steps=1e6, buffer_size=1e6)
    memory = jax.eval_shape(dqn_jax.init, jax.random.key(0), learner).memory
    assert 7e9 < sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(memory)) <= 8e9


def test_observations_flatten_as_gymnasium_has_it():
    inner = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)])
    space = spaces.Dict(
        a=spaces.Box(-1, 1, (2, 2)), b=inner, c=spaces.MultiDiscrete([2, 4]), seed=0
    )
    samples = [space.sample() for _ in range(9)]
    utils = gymnasium.vector.utils
    batch = utils.concatenate(space, samples, utils.create_empty_array(space, 9))
    expected = [spaces.flatten(space, sample) for sample in samples]
    np.testing.assert_allclose(Observer(space, True)(batch), expected, rtol=1e-6)


@pytest.mark.parametrize("shape", [(90, 60, 3), (3, 90, 60), (90, 60), (90, 60, 1)])
def test_an_image_turns_grey_and_keeps_the_numbers_beside_it(shape):
    observer = Observer(spaces.Tuple([spaces.Box(0, 1, shape), spaces.Box(-9, 9, (1,))]), True)
    frames = observer((np.full((2, *shape), 0.2, "f4"), np.array([[np.e - 1], [0]], "f4")))
    images, numbers = observer.encode(jnp.asarray(frames)[:, None])
    assert images.shape == (2, 84, 84, 1)
    np.testing.assert_allclose(images, 0.2, atol=0.003)
    np.testing.assert_allclose(numbers, [[1], [0]], atol=1e-6)


@pytest.mark.parametrize(
    ("space", "choice", "expected"),
    [
        (spaces.Discrete(3, start=5), 2, 7),
        (spaces.MultiDiscrete([2, 4], start=[1, 0]), [1, 3], [2, 3]),
        (spaces.MultiBinary(2), [1, 0], [1, 0]),
        (spaces.Box(np.array([-1, 0], "f4"), np.array([1, 6], "f4")), [0, 1], [-1, 3]),
    ],
)
def test_actions_are_in_their_space(space, choice, expected):
    grid = action_grid(space)
    (action,) = grid.decode(np.array([choice]), grid.table())
    assert space.contains(action) and action.tolist() == expected


def test_a_table_is_solved_and_learned_exactly(command):
    assert command("solve", "gymnasium:Taxi-v4")["start_value"] == pytest.approx(6.327464)
    rainy = command("solve", "gymnasium:Taxi-v4", "--env-option", "is_rainy=true")
    assert rainy["start_value"] == pytest.approx(2.247629)
    assert (
        command("train", "gymnasium:Taxi-v4", "--seeds", 2)["variants"][0]["solved"]["value"] == 1
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("solve gymnasium:CartPole-v1", "no transition table"),
        ("solve gymnasium:Taxi-v4 --env-option fickle_passenger=True", "no transition table"),
        ("train gymnasium:CartPol-v1", "CartPole"),
        ("train gymnasium:CartPole-v1 --env-option wheels=3", "wheels"),
        ("train gymnasium:antigravity:Fly-v0", "--import antigravity"),
        ("train gymnasium:CartPole-v1 --action-levels 5", "not continuous"),
        ("train Taxi-v4", "gymnasium:Taxi-v4"),
        ("train classic --env-option a=1", "does not apply"),
    ],
)
def test_refusals(command, line, words):
    status, message = command(*line.split())
    assert status == 2 and words in message


def test_a_missing_suite_is_named(command, monkeypatch):
    from dqn_jax.envs.host import makers

    monkeypatch.setattr(makers, "SUITES", {"not_installed": "ale-py"})
    assert "pip install ale-py" in command("train", "gymnasium:ALE/Unheard-v5")[1]
