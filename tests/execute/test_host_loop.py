"""Training with a simulator, through the whole machine."""

import importlib.util
import itertools
import os
import signal
import time

import numpy as np
import psutil
import pytest
from gymnasium.spaces import flatten
from PIL import Image
from simulators import Aim, Counter, decode

import dqn_jax
from dqn_jax.execute import host_loop, runner

SMALL = dict(hidden=[32], num_envs=4, batch_size=32, updates=1, eval_episodes=8, report=False)


def test_actions_of_several_parts_are_learned(tmp_path):
    options = dict(steps=6000, seeds=3, learning_rate=1e-2, env_options={"prize": 5.0}, points=2)
    results = dqn_jax.run(Aim, out=tmp_path / "run", **SMALL, **options)
    assert results.summary["final_return"] == [5, 5, 5]
    assert (
        results.metrics["training_return"][:, 0] < results.metrics["training_return"][:, 1]
    ).all()
    seen = flatten(Aim.observation_space, {"sign": 1, "noise": np.array([1000.0])})
    assert results.policy(2)(seen).tolist() == [1, 0, -1]
    graded = dqn_jax.evaluate(tmp_path / "run", Aim, env_options={"prize": 2.0})
    assert graded["final_return"] == [2, 2, 2]


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["rainbow", "iqn", "pqn"])
def test_other_agents_learn_there_too(tmp_path, agent):
    sizes = SMALL | dict(agent=agent, steps=8000, seeds=1, points=1, learning_rate=1e-2)
    sizes |= {"rainbow": dict(v_min=-4, v_max=2, epsilon_start=1.0), "pqn": dict(rollout=2)}.get(
        agent, {}
    )
    assert dqn_jax.run(Aim, out=tmp_path / "run", **sizes).summary["final_return"] == [1]


@pytest.mark.slow
def test_a_run_depends_neither_on_its_chunks_nor_on_its_neighbours(tmp_path, monkeypatch):
    sizes = SMALL | dict(steps=1200, points=2)
    among = dqn_jax.run("gymnasium:CartPole-v1", out=tmp_path / "a", seeds=2, **sizes)
    monkeypatch.setattr(runner, "CHUNK_SECONDS", 0.002)
    alone = dqn_jax.run("gymnasium:CartPole-v1", out=tmp_path / "b", seeds=1, seed=1, **sizes)
    for name in ("loss", "return", "training_return"):
        np.testing.assert_array_equal(alone.metrics[name][0], among.metrics[name][1])
    assert (among.metrics["loss"][0] != among.metrics["loss"][1]).all()


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda step: 1 / 0, "ZeroDivisionError"),
        (lambda step: (step[0], np.nan, *step[2:]), "a reward is nan"),
        (lambda step: (step[0] * np.nan, *step[1:]), "holds nan"),
        (lambda step: (step[0] - 1e6, *step[1:]), "outside its declared space"),
    ],
)
def test_a_failing_environment_leaves_a_checkpoint_to_go_on_from(tmp_path, fault, words):
    count = itertools.count()

    class Failing(Counter):
        def step(self, action):
            step = super().step(action)
            return fault(step) if next(count) == 600 else step

    sizes = SMALL | dict(steps=800, seeds=1, points=2)
    with pytest.raises(dqn_jax.EnvironmentFailed, match=words):
        dqn_jax.run(lambda: Failing(), out=tmp_path / "run", **sizes)
    results = dqn_jax.resume(tmp_path / "run", maze=lambda: Counter(), report=False)
    assert 300 < results.summary["resumed_from_step"] < 600
    assert results.metrics["step"].tolist() == [[400, 800]]


@pytest.mark.slow
def test_a_resume_keeps_the_frames_and_each_checkpoint_writes_only_new_ones(
    tmp_path, monkeypatch, stop_after
):
    sizes = SMALL | dict(steps=640, buffer_size=64, batch_size=4, seeds=1, points=4, warmup=560)
    folder, states = tmp_path / "run", []
    monkeypatch.setattr(runner, "CHUNK_SECONDS", 1e-3)
    for name in ("advance", "snapshot"):
        method = getattr(host_loop.HostWave, name)

        def spy(wave, *arguments, method=method):
            memory = wave.runs[0].carry.state.memory
            states.append(
                (np.array(memory.frames), np.array(memory.first), np.array(memory.steps.words))
            )
            return method(wave, *arguments)

        monkeypatch.setattr(host_loop.HostWave, name, spy)
    with pytest.raises(dqn_jax.Stopped):
        dqn_jax.run(
            Counter, env_options={"pixels": True}, out=folder, checkpoint_seconds=0,
            callback=stop_after(3), **sizes,
        )  # fmt: skip
    (frames, _, words), states[:] = states[-1], []
    written = [len(np.load(path)["rows"]) for path in folder.glob("checkpoint/frames-0/*.npz")]
    assert len(frames) <= sum(written) < 3 * len(frames) and np.median(written) < len(frames) / 2
    dqn_jax.resume(folder, maze=Counter, report=False)
    np.testing.assert_array_equal(states[0][0], frames)
    assert decode(frames)[1].max() == Counter.LIMIT and (states[0][1] == -1).all()
    is_cut = (states[0][2] != words).any((1, 2))  # only the newest steps have changed: they end
    assert is_cut.sum() == 1 and (states[0][2][is_cut][..., 0] & 1).all()
    assert not list(folder.glob("checkpoint/frames-*"))


@pytest.mark.parametrize("library", ["gymnasium", "gymnax"])
def test_the_warm_up_is_long_only_where_random_steps_tell_nothing(library):
    pytest.importorskip(library)
    car, pole = (dqn_jax.make_learner(f"{library}:{n}") for n in ("MountainCar-v0", "CartPole-v1"))
    assert car.warmup == car.steps // 4 and pole.warmup < pole.steps // 20


def test_rewards_from_pixels_are_clipped_only_where_most_steps_pay_nothing():
    class Rare(Counter):
        def step(self, action):
            seen, reward, *rest = super().step(action)
            return seen, reward * (self.time == self.LIMIT), *rest

    assert dqn_jax.make_learner(lambda: Rare(pixels=True)).reward_clip == 1
    assert dqn_jax.make_learner(lambda: Counter(pixels=True)).reward_clip is None


def test_an_episode_that_never_ends_is_graded_and_filmed(tmp_path):
    class Endless(Counter):
        def step(self, action):
            return self.observe(), 1.0, False, False, {}

    sizes = SMALL | dict(steps=80, seeds=1, points=1, time_limit=30)
    assert dqn_jax.run(Endless, out=tmp_path / "run", **sizes).summary["final_return"] == [30]
    film = dqn_jax.play(tmp_path / "run", tmp_path / "a.gif", maze=Endless)
    assert (film["return"], film["frames"]) == (30, 30)


def installed(module):
    is_missing = not importlib.util.find_spec(module)
    return pytest.mark.skipif(is_missing, reason="needs the extra suites")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        pytest.param("ALE/Breakout-v5", marks=installed("ale_py")),
        pytest.param("VizdoomBasic-v1", marks=installed("vizdoom")),
        pytest.param("highway-fast-v0", marks=installed("highway_env")),
        pytest.param("Hopper-v5", marks=installed("mujoco")),
    ],
)
def test_each_suite_trains(spawn, tmp_path, name):
    sizes = "--steps 160 --num-envs 2 --seeds 1 --points 1 --time-limit 12 --eval-episodes 2"
    process = spawn("train", f"gymnasium:{name}", *sizes.split(), "--out", "run", devices=1)
    assert process.wait() == 0, process.communicate()
    metrics = dqn_jax.load_run(tmp_path / "run").metrics
    assert np.isfinite(metrics["return"]).all() and metrics["loss"] >= 0
    assert os.listdir(tmp_path) == ["run"]
    if name != "Hopper-v5":  # which draws only where OpenGL is installed
        assert spawn("play", "run", "--out", "a.gif").wait() == 0
        assert np.asarray(Image.open(tmp_path / "a.gif").convert("L")).std() > 5


@pytest.mark.slow
@installed("vizdoom")
def test_no_child_outlives_the_command(spawn):
    process = spawn("train", "gymnasium:VizdoomBasic-v1", "--num-envs", 2, "--seeds", 1, devices=1)
    while len(children := psutil.Process(process.pid).children(recursive=True)) < 2:
        assert process.poll() is None
        time.sleep(0.1)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 128 + signal.SIGTERM
    assert not any(child.is_running() for child in children)
