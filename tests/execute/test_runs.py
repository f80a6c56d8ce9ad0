"""Run folders: their content, stopping and resuming, devices and hosts."""

import csv
import shutil
import signal
import socket
import time
from functools import partial

import filelock
import jax
import numpy as np
import pytest

import dqn_jax
from dqn_jax import InputError
from dqn_jax.execute import checkpoints, devices, program, record, runner

SHORT = dict(seeds=5, steps=6400, num_envs=32, batch_size=32, hidden=[8], points=4)
FLAGS = ["--seeds", "5", "--num-envs", "32", "--batch-size", "32", "--hidden", "8", "--points", "4"]


def run(out, **changes):
    return dqn_jax.run(**SHORT | dict(out=out, report=False) | changes)


def assert_same(first, second):
    for name in ("q_values.npy", "metrics.csv"):
        assert (first / name).read_bytes() == (second / name).read_bytes()


def wait_for(process, folder, pattern):
    while not any(folder.glob(pattern)):
        assert process.poll() is None, process.communicate()
        time.sleep(0.002)


@pytest.fixture
def stopped(tmp_path, stop_after):
    """Start a run that gets SIGTERM after `rows` rows of metrics."""

    def start(rows=5, **changes):
        with pytest.raises(dqn_jax.Stopped, match="dqn-jax resume"):
            run(tmp_path / "stopped", callback=stop_after(rows), **changes)
        return tmp_path / "stopped"

    return start


def test_a_folder_as_arrays_and_one_policy_out_of_it(tmp_path):
    rows = []
    run(tmp_path, seed=3, learning_rate=[1e-2, 1e-3], callback=rows.append, tensorboard=True)
    results, maze = dqn_jax.load_run(tmp_path), dqn_jax.load_maze()
    assert results.q_values.shape == (10, 3, 4, 4) and results.summary["programs"] == 1
    assert np.isnan(results.q_values[:, [0, 1, 1], [3, 1, 3]]).all()
    assert results.runs[6] == {"maze": "classic", "label": "dqn", "learning_rate": 1e-3, "seed": 4}
    assert results.metrics["step"][6].tolist() == [1600, 3200, 4800, 6400]
    mine = [row["regret"] for row in rows if row.items() >= results.runs[6].items()]
    assert len(rows) == 40 and mine == results.metrics["regret"][6].tolist()
    actions = maze.to_grid(jax.vmap(results.policy(6))(np.arange(11)), -1)
    np.testing.assert_array_equal(
        actions[actions >= 0], results.q_values[6].argmax(-1)[actions >= 0]
    )
    assert next((tmp_path / "tensorboard").iterdir()).read_bytes().count(b"td_error/") == 40


def test_a_large_wave_is_filmed_one_frame_at_a_time(tmp_path, monkeypatch):
    run(tmp_path / "small", points=10)
    waiting, add_frame, measure = [0], record.Record.add_frame, program.DeviceWave.measure

    def counted(function, change):
        return lambda *arguments: waiting.append(waiting[-1] + change) or function(*arguments)

    monkeypatch.setattr(record, "SLICE_BYTES", 1)
    monkeypatch.setattr(program.DeviceWave, "measure", counted(measure, 1))
    monkeypatch.setattr(record.Record, "add_frame", counted(add_frame, -1))
    run(tmp_path / "large", points=10)
    assert max(waiting) == 1
    assert_same(tmp_path / "small", tmp_path / "large")


def test_a_run_is_the_pure_train_of_its_seed_and_its_config_repeats_it(tmp_path):
    results = run(tmp_path / "first")
    learner = dqn_jax.make_learner(**SHORT)
    state, metrics = jax.jit(dqn_jax.train, static_argnums=2)(jax.random.key(3), learner, 4)
    np.testing.assert_allclose(results.metrics["loss"][3], metrics.loss, rtol=1e-3)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), state.params, results.params(3)
    )
    dqn_jax.compare(tmp_path / "first" / "config.toml", out=tmp_path / "again", report=False)
    assert_same(tmp_path / "first", tmp_path / "again")


def test_padded_layouts_are_each_graded_on_their_own(tmp_path):
    mazes = [np.zeros((2, 3)), np.array([[0, 1, 0], [0, 0, 0]])]
    study = dict(mazes=mazes, goal=[1, 1], agent="tabular", seeds=2, steps=20_000)
    results = dqn_jax.compare(study, out=tmp_path, report=False)
    assert results.summary["programs"] == 1 and results.metrics["max_q_error"][:, -1].max() < 1e-5


def test_a_diverged_run_is_counted_and_disturbs_no_other(tmp_path):
    settings = dict(optimizer="sgd", layer_norm=False)
    mixed = run(tmp_path / "mixed", learning_rate=[1e-3, 1e3], report=True, **settings)
    sound = run(tmp_path / "sound", learning_rate=[1e-3, 2e-3], **settings)
    assert mixed.summary["diverged"] == 5 and mixed.summary["variants"][1]["solved"]["value"] == 0
    assert mixed.metrics["diverged"][:, -1].tolist() == [False] * 5 + [True] * 5
    np.testing.assert_array_equal(mixed.q_values[:5], sound.q_values[:5])


@pytest.mark.parametrize(
    ("rows", "changes"),
    [(5, {"exploration": "epsilon-greedy", "prioritized": True}), (10, {"memory_gb": 4e-4})],
)
def test_a_stopped_run_resumes_bit_for_bit(tmp_path, stopped, rows, changes):
    folder = stopped(rows, **changes)
    with pytest.raises(InputError, match="unfinished"):
        dqn_jax.load_run(folder)
    assert 0 < dqn_jax.resume(folder, report=False).summary["resumed_from_step"] < 6400
    run(tmp_path / "whole", **changes)
    assert_same(folder, tmp_path / "whole")
    assert (len(list(folder.glob("checkpoint/finished-*"))) > 1) == ("memory_gb" in changes)
    assert not list(folder.glob("checkpoint/running-*"))


def test_a_wave_resumes_in_smaller_waves_and_can_stop_again(
    tmp_path, stopped, stop_after, monkeypatch
):
    monkeypatch.setattr(checkpoints, "PIECE_BYTES", 250_000)
    folder = stopped()
    assert len(list(folder.glob("checkpoint/running-*/piece-*"))) == 3
    monkeypatch.setattr(devices, "memory_for_runs", lambda device: 600_000)
    with pytest.raises(dqn_jax.Stopped):
        dqn_jax.resume(folder, callback=stop_after(1))
    resumed = dqn_jax.resume(folder, report=False)
    assert len(list(folder.glob("checkpoint/finished-*"))) == 3
    whole = run(tmp_path / "whole")
    np.testing.assert_allclose(resumed.q_values, whole.q_values, atol=1e-3)
    np.testing.assert_allclose(resumed.metrics["loss"], whole.metrics["loss"], rtol=1e-3)


def test_a_folder_under_the_home_folder_survives_chdir_and_notices_an_edit(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    run("~/x")
    results = dqn_jax.load_run("home/x")
    monkeypatch.chdir(tmp_path / "home")
    assert results.q_values.shape == (5, 3, 4, 4) and not (tmp_path / "~").exists()
    policy = results.policy(0)
    assert policy(np.arange(11)).tolist() == [policy(cell) for cell in range(11)]
    for wrong in (11, -1, 0.5):
        with pytest.raises(InputError, match="cell"):
            policy(wrong)
    assert jax.jit(policy)(11) == -1
    config = results.folder / "config.toml"
    config.write_text(config.read_text().replace("batch_size = 32", "batch_size = 16"))
    with pytest.raises(InputError, match="have changed"):
        dqn_jax.redraw("x")


def test_more_steps_compile_nothing_new(tmp_path):
    assert run(tmp_path, steps=[6400, 12_800], buffer_size=640).summary["programs"] == 1


@pytest.mark.slow
def test_generated_mazes_resume_too(tmp_path, stopped):
    changes = dict(maze="generated:7", network="conv", training_mazes=8, test_mazes=8)
    folder = stopped(**changes)
    resumed, whole = dqn_jax.resume(folder), run(tmp_path / "whole", **changes)
    jax.tree.map(np.testing.assert_array_equal, resumed.params(4), whole.params(4))
    np.testing.assert_equal(resumed.metrics, whole.metrics)


def test_changed_settings_and_cut_files_are_named(tmp_path, stopped):
    folder = stopped()
    config = (folder / "config.toml").read_text()
    for old, new in (("batch_size = 32", "batch_size = 16"), ("S...", ".S..")):
        (folder / "config.toml").write_text(config.replace(old, new))
        with pytest.raises(InputError, match="settings .* have changed"):
            dqn_jax.resume(folder)
    (folder / "config.toml").write_text(config)
    shutil.copytree(folder, tmp_path / "cut")
    for path in (tmp_path / "cut").glob("checkpoint/running-*/piece-*"):
        path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(InputError, match="damaged"):
        dqn_jax.resume(tmp_path / "cut")
    dqn_jax.resume(folder, report=False)
    (finished,) = folder.glob("checkpoint/finished-*")
    finished.write_bytes(finished.read_bytes()[:500])
    with pytest.raises(InputError, match=finished.name):
        dqn_jax.load_run(folder).policy(0)


def test_a_state_of_the_wrong_shape_is_named(stopped, monkeypatch):
    folder, restore = stopped(), runner.Checkpoints.leaves

    def wrong(*arguments):
        first, *others = restore(*arguments)
        return [first[:, :1], *others]

    monkeypatch.setattr(runner.Checkpoints, "leaves", wrong)
    with pytest.raises(InputError, match="shapes"):
        dqn_jax.resume(folder)


def test_a_folder_is_never_overwritten_nor_written_twice(tmp_path, stopped):
    folder = stopped()
    with pytest.raises(InputError, match="never overwritten"):
        run(folder)
    with (
        filelock.FileLock(folder / "checkpoint" / "lock"),
        pytest.raises(InputError, match="in use"),
    ):
        dqn_jax.resume(folder)


@pytest.mark.slow
def test_a_failed_write_exits_1_and_leaves_the_last_checkpoint(tmp_path, stopped, spawn):
    folder = stopped(checkpoint_seconds=0.0)
    limited = (
        "import resource, signal, sys; from dqn_jax.cli import main;"
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000));"
        "import jax; jax.config.update('jax_enable_compilation_cache', False); sys.exit(main())"
    )
    process = spawn("resume", folder, program=("-c", limited))
    assert "error:" in process.communicate()[1] and process.returncode == 1
    assert dqn_jax.resume(folder, report=False).summary["resumed_from_step"] > 0
    run(tmp_path / "whole")
    assert_same(folder, tmp_path / "whole")


@pytest.mark.slow
def test_killed_in_the_middle_of_a_save(tmp_path, spawn):
    line = ("train", *FLAGS, "--steps", 64_000, "--points", 50, "--checkpoint-seconds", 0, "--out")
    killed, whole = spawn(*line, "killed"), spawn(*line, "whole")
    wait_for(killed, tmp_path, "killed/checkpoint/running-*[0-9]")
    wait_for(killed, tmp_path, "killed/checkpoint/running-*.tmp")
    killed.kill()
    killed.wait()
    assert spawn("resume", "killed").wait() == 0 and whole.wait() == 0
    assert_same(tmp_path / "killed", tmp_path / "whole")


@pytest.mark.slow
def test_ctrl_c_on_4_devices_resumes_on_1(tmp_path, spawn):
    first = spawn(
        "train", *FLAGS, "--steps", 6400, "--checkpoint-seconds", 0, "--out", "a", devices=4
    )
    wait_for(first, tmp_path, "a/checkpoint/running-*[0-9]")
    first.send_signal(signal.SIGINT)
    assert "dqn-jax resume a" in first.communicate()[1] and first.returncode == 130
    assert spawn("resume", "a", devices=1).wait() == 0
    resumed = dqn_jax.load_run(tmp_path / "a")
    assert resumed.summary["resumed_from_step"] > 0
    np.testing.assert_allclose(resumed.q_values, run(tmp_path / "b").q_values, atol=1e-3)


def pair(spawn, *arguments, devices=(1, 1), own=((), ())):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    hosts = ("--coordinator", address, "--processes", 2, "--process-id")
    return [spawn(*arguments, *own[n], *hosts, n, devices=devices[n]) for n in (0, 1)]


@pytest.mark.slow
def test_two_processes_with_unequal_cores_and_memory(tmp_path, spawn):
    line, memory = ("train", *FLAGS, "--steps", 6400, "--out"), ("--memory-gb", 6e-4)
    for process in pair(spawn, *line, "a", devices=(3, 1), own=((), memory)):
        error = process.communicate(timeout=120)[1]
        assert process.returncode == 0, error
    assert len(list(tmp_path.glob("a/checkpoint/finished-*"))) > 1
    together, alone = dqn_jax.load_run(tmp_path / "a"), run(tmp_path / "b")
    np.testing.assert_allclose(together.q_values, alone.q_values, atol=1e-3)
    np.testing.assert_allclose(together.metrics["loss"], alone.metrics["loss"], rtol=1e-3)
    jax.tree.map(
        partial(np.testing.assert_allclose, atol=1e-3), together.params(4), alone.params(4)
    )
    for process in pair(spawn, *line, "c", own=((), ("--memory-gb", 1e-6))):
        assert "one run needs about" in process.communicate(timeout=120)[1]
        assert process.returncode == 2


@pytest.mark.slow
def test_two_processes_of_which_one_dies(tmp_path, spawn):
    line = ("train", *FLAGS, "--steps", 6400, "--checkpoint-seconds", 0, "--out", "a")
    survivor, victim = pair(spawn, *line)
    wait_for(survivor, tmp_path, "a/checkpoint/running-0-*[0-9]")
    victim.kill()
    assert survivor.wait(timeout=120) != 0
    for process in pair(spawn, "resume", "a"):
        error = process.communicate(timeout=120)[1]
        assert process.returncode == 0, error
    resumed = dqn_jax.load_run(tmp_path / "a")
    assert resumed.summary["device"]["hosts"] == 2 and resumed.summary["resumed_from_step"] > 0
    np.testing.assert_allclose(resumed.q_values, run(tmp_path / "b").q_values, atol=1e-3)


def test_labels_stay_text(tmp_path):
    labels = ["<u>", "=1+1", "_a $\\x$"]
    results = run(tmp_path, agents={label: {} for label in labels}, decay=[0.1, 0.5], report=True)
    with (tmp_path / "metrics.csv").open() as file:
        assert {row["label"] for row in csv.DictReader(file)} == {"<u>", "'=1+1", labels[2]}
    page = (tmp_path / "report.html").read_text()
    assert "<u>" not in page and "&lt;u&gt;" in page and "picked on the first 2 seeds" in page
    assert page.count('src="data:image/png') == page.count("src=") == 4
    assert {path.stem for path in tmp_path.glob("*.pdf")} == {
        "curves",
        "maze",
        "ranking",
        "sensitivity-decay",
    }
    assert results.runs[-1]["label"] == labels[2] and len(results.summary["comparisons"]) == 3
