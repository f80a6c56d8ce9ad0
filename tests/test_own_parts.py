"""A user's own parts, through the whole machine."""

import ast
import csv
import inspect
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import dqn_jax
from dqn_jax import InputError

SHORT = dict(seeds=2, steps=6400, num_envs=32, points=4, report=False)
SIZES = dict(batch_size=32, hidden=[8])
MODULE = """
import pathlib
import flax.linen as nn

pathlib.Path("ran").touch()

def shrunk(batch, q, share):
    return batch.reward + share * batch.discount * q.next_target.max(-1)

def network(actions):
    return nn.Sequential([nn.Dense(8), nn.relu, nn.Dense(actions)])

def seven(learner, params, key):
    return 7 * learner.head.numbers["share"]
"""
STUDY = """
seeds = 2
steps = 6400
num_envs = 32
rule = "NAME:shrunk"
network = "NAME:network"
optimizer = "adamw"
numbers = { share = [0.0, 1.0] }
metrics = { seven = "NAME:seven" }
"""


class Doors(dqn_jax.Environment):
    """Two rooms, one after the other, with three doors. The door that pays most is locked."""

    prize: float = 1.0
    num_actions = 3

    def reset(self, key):
        return jnp.int32(0)

    def step(self, key, room, action):
        reward = jnp.array([0.0, self.prize, 100.0])[(action + room) % 3]
        return room + 1, dqn_jax.Outcome(reward, room == 1, jnp.bool(False))

    def observe(self, room):
        return room

    def encode(self, rooms):
        return jax.nn.one_hot(rooms, 3)

    def allowed(self, rooms):
        return (jnp.arange(3) + rooms[:, None]) % 3 != 2


class Latest(dqn_jax.Memory):
    def init(self, rollout):
        return jax.tree.map(lambda x: x[0], rollout)

    def add(self, state, rollout, now):
        return self.init(rollout)

    def sample(self, steps, draw, now):
        discount = jnp.where(steps.terminated, 0, now.discount)
        return dqn_jax.Batch(*steps[:3], discount, steps.next_observation), None


class Shifted(dqn_jax.Head):
    shift: float = 0.0

    def losses(self, batch, outputs):
        error = batch.reward + self.shift - dqn_jax.chosen(outputs.online, batch.action)
        return error**2, error


class Anything(dqn_jax.Exploration):
    def weights(self, q, progress):
        return jnp.ones_like(q)


def own_double(batch, q):
    return batch.reward + batch.discount * dqn_jax.chosen(q.next_target, q.next_online.argmax(-1))


def test_a_copy_of_double_gives_the_same_bits(tmp_path):
    agents = {"double": {}, "copy": {"agent": "dqn", "rule": own_double}, "dqn": {}}
    results = dqn_jax.run(agents=agents, out=tmp_path, **SHORT, **SIZES)
    built_in, copy, plain = results.q_values.reshape(3, -1)
    assert built_in.tobytes() == copy.tobytes() != plain.tobytes()
    assert results.summary["programs"] == 2  # the copy is the very same program


@pytest.mark.slow
def test_files_name_code_and_only_import_runs_it(command, tmp_path, stop_after):
    Path("study.toml").write_text(STUDY.replace("NAME", "my_parts"))
    Path("my_parts.py").write_text(MODULE)
    status, message = command("compare", "study.toml")
    assert status == 2 and "--import my_parts.py" in message and not Path("ran").exists()

    whole = command("compare", "study.toml", "--import", "my_parts.py", "--out", "whole")
    assert whole["programs"] == 1 and [row["seven"]["value"] for row in whole["variants"]] == [0, 7]
    with open("whole/metrics.csv") as file:
        assert {(r["share"], r["seven"]) for r in csv.DictReader(file)} == {
            ("0.0", "0.0"),
            ("1.0", "7.0"),
        }
    assert "seven" in Path("whole/report.html").read_text()
    with pytest.raises(dqn_jax.Stopped):
        dqn_jax.compare("study.toml", imports=["my_parts.py"], out="cut", callback=stop_after(4))

    Path("ran").unlink()
    for line in (("resume", "cut"), ("evaluate", "whole", "classic")):
        status, message = command(*line)
        assert status == 2 and "--import my_parts.py" in message
    assert command("report", "whole") and dqn_jax.load_run("whole").params(1)
    assert not Path("ran").exists()
    command("resume", "cut", "--import", "my_parts.py")
    assert Path("cut/metrics.csv").read_bytes() == Path("whole/metrics.csv").read_bytes()
    grades = command("evaluate", "whole", "classic", "--import", "my_parts.py")
    assert grades["final_return"] == whole["final_return"]


def test_objects_as_environment_head_memory_exploration_and_optimizer(tmp_path, stop_after):
    parts = dict(
        head=Shifted(), memory=Latest(), exploration=Anything(), optimizer=optax.adam(0.03)
    )
    env, numbers = Doors(discount=0.5), dict(shift=[0.0, 2.0], prize=3.0)
    settings = dict(hidden=[8], warmup=0, numbers=numbers, out=tmp_path, **SHORT)
    with pytest.raises(dqn_jax.Stopped):
        dqn_jax.run(env, callback=stop_after(4), **parts, **settings)
    with pytest.raises(InputError, match=r"pass it again, as in dqn_jax.resume\(DIR, maze="):
        dqn_jax.resume(tmp_path)
    results = dqn_jax.resume(tmp_path, maze=env, report=False, **parts)
    assert results.summary["final_return"] == [6] * 4 and results.summary["programs"] == 1
    for run, shift in ((0, 0), (2, 2)):
        q = results.learner(run).q_values(results.params(run), jnp.array([0]))
        np.testing.assert_allclose(q[0], [shift, 3 + shift, -np.inf], atol=0.05)
    assert dqn_jax.evaluate(tmp_path, env, head=parts["head"])["run"] == [0, 1, 2, 3]


@pytest.mark.parametrize("agent", ["dqn", "double", "qr", "pqn"])
def test_acting_and_targets_obey_an_action_mask(agent):
    network = nn.Dense(3, bias_init=nn.initializers.constant(50.0))  # the locked door stays at 50
    own = dict(network=network) if agent in ("dqn", "double") else {}
    sizes = dict(steps=64_000, num_envs=16, learning_rate=0.3 if own else 0.01, decay=0.01)
    learner = dqn_jax.make_learner(Doors(discount=0.5), agent=agent, **sizes, **own)
    state, _ = jax.jit(dqn_jax.train)(jax.random.key(0), learner)
    q = learner.q_values(state.params, jnp.array([0, 1]))
    np.testing.assert_allclose(q, [[0.5, 1.5, -np.inf], [1, -np.inf, 0]], atol=0.1)
    actions = learner.act(jax.random.key(1), state, jnp.zeros(500, jnp.int32), 0)
    assert set(actions.tolist()) == {0, 1}


def test_a_loaded_maze_is_stored_with_its_run(tmp_path):
    maze = dqn_jax.load_maze("dyna")
    maze = maze.replace(reward=2 * maze.reward)
    dqn_jax.run(maze, network="table", seeds=2, out=tmp_path / "a", report=False)
    again = dqn_jax.compare(tmp_path / "a" / "config.toml", out=tmp_path / "b", report=False)
    assert again.summary["final_return"] == [2, 2]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (dict(rule=lambda batch, q, omega: batch.reward), "omega"),
        (dict(rule=lambda batch, q: q.next_target), "one target a row"),
        (dict(network=nn.Dense(3)), "4 actions"),
        (dict(network=3.5), "network"),
        (dict(head=Latest()), "not a Head"),
        (dict(optimizer=optax.adam(1e-3), learning_rate=[0.1, 0.2]), "its own rate"),
        (dict(rule=own_double, agent="double"), "takes its place"),
        (dict(metrics={"regret": own_double}), "is taken"),
        (dict(metrics={"all": lambda learner, params, key: jnp.ones(3)}), "one number"),
    ],
)
def test_a_wrong_part_is_named(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        dqn_jax.run(out=tmp_path / "run", **SHORT, **settings)
    assert not (tmp_path / "run").exists()


def test_iqn_is_built_from_public_parts():
    lines = ast.parse(inspect.getsource(inspect.getmodule(dqn_jax.ImplicitHead))).body
    own = [
        n for n in lines if isinstance(n, ast.ImportFrom) and n.module.startswith("dqn_jax.learn")
    ]
    assert {alias.name for line in own for alias in line.names} <= set(dqn_jax.__all__)
