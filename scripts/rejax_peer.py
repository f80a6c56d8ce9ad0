"""Time rejax's DQN on one workload. `benchmark.py` runs this with the peer's own Python.

The one argument is a JSON object of dqn_jax's setting names; a maze comes as a file of its arrays.
rejax gets every core as a device (through JAX_NUM_CPU_DEVICES) and no evaluation while it is timed.
"""

import json
import sys
import time

import flax.linen as nn
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from gymnax.wrappers.compat import LegacyStepAPIWrapper
from rejax import DQN
from rejax.networks import DiscreteQNetwork, EpsilonGreedyPolicy


class MazeParams(struct.PyTreeNode):
    max_steps_in_episode: int = struct.field(pytree_node=False)


class Maze:
    """A maze's tables behind the five-value step that rejax calls."""

    def __init__(self, path):
        self.tables = {name: jnp.asarray(array) for name, array in np.load(path).items()}
        self.default_params = MazeParams(int(self.tables["time_limit"]))

    def action_space(self, params):
        return spaces.Discrete(4)

    def observation_space(self, params):
        return spaces.Box(0, 4096, (2,), jnp.float32)

    def reset(self, key, params):
        cell = jax.random.choice(key, self.tables["starts"])
        return self.tables["features"][cell], (cell, jnp.int32(0))

    def step(self, key, state, action, params):
        tables, (cell, steps) = self.tables, state
        slip_key, reset_key = jax.random.split(key)
        chance = jax.random.uniform(slip_key)
        side = tables["sideways"][action, (chance < tables["slip"] / 2).astype(int)]
        move = jnp.where(chance < tables["slip"], side, action)
        done = tables["terminal"][cell, move] | (steps + 1 >= params.max_steps_in_episode)
        state = jax.tree.map(
            lambda new, old: jnp.where(done, new, old),
            self.reset(reset_key, params)[1],
            (tables["next_cell"][cell, move], steps + 1),
        )
        return tables["features"][state[0]], state, tables["reward"][cell, move], done, {}


class Convolutional(DiscreteQNetwork):
    """Our network for images, from Flax's layers: rejax has only one for flat observations."""

    @nn.compact
    def __call__(self, image):
        x = nn.relu(nn.Conv(16, (3, 3), padding="VALID")(image)).reshape(len(image), -1)
        for width in self.hidden_layer_sizes:
            x = nn.relu(nn.Dense(width)(x))
        return nn.Dense(self.action_dim)(x)


def main(work):
    if work["maze"].startswith("gymnax:"):
        env, params = gymnax.make(work["maze"].removeprefix("gymnax:"))
        env = LegacyStepAPIWrapper(env)
    else:
        env = Maze(work["maze"])
        params = env.default_params
    env.__deepcopy__ = lambda memo: env  # rejax copies its settings, which the wrapper cannot take
    agent = DQN.create(
        env=env,
        env_params=params,
        ddqn=False,
        total_timesteps=work["steps"],
        eval_freq=work["steps"],
        skip_initial_evaluation=True,
        num_envs=work["num_envs"],
        batch_size=work["batch_size"],
        buffer_size=work["buffer_size"],
        fill_buffer=work["warmup"],
        learning_rate=work["learning_rate"],
        gamma=work["discount"],
        polyak=0,
        target_update_freq=work["target_period"] * work["num_envs"],
        eps_start=1.0,
        eps_end=work["epsilon"],
        exploration_fraction=work["epsilon_fraction"],
    )
    network = Convolutional if work.get("network") == "conv" else DiscreteQNetwork
    sizes = dict(hidden_layer_sizes=tuple(work["hidden"]), action_dim=env.action_space(params).n)
    agent = agent.replace(agent=EpsilonGreedyPolicy(network)(activation=nn.relu, **sizes))
    quiet = agent.replace(eval_callback=lambda *_: 0)
    count = max(n for n in range(1, jax.device_count() + 1) if work["seeds"] % n == 0)
    mesh = jax.sharding.Mesh(jax.devices()[:count], ("runs",))
    runs = jax.sharding.PartitionSpec("runs")
    train = jax.vmap(lambda key: quiet.train(key)[0])
    train = jax.shard_map(train, mesh=mesh, in_specs=runs, out_specs=runs, check_vma=False)
    keys = jax.random.split(jax.random.key(0), work["seeds"])

    began = time.perf_counter()
    compiled = jax.jit(train).lower(keys).compile()
    ready = time.perf_counter()
    states = jax.block_until_ready(compiled(keys))
    result = {"compile_seconds": ready - began, "train_seconds": time.perf_counter() - ready}
    if work.get("evaluate"):
        evaluate = jax.vmap(lambda state, key: agent.eval_callback(agent, state, key)[1].mean())
        result["final_return"] = jax.jit(evaluate)(states, keys).tolist()
    print(json.dumps(result | {"jax": jax.__version__}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
