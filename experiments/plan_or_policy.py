"""Is a plan enough? The best path without slip, replayed blindly with slip, against a policy.

For each living reward of the 4x3 maze: the optimal policy, and what both earn from the start.
"""

import jax
import jax.numpy as jnp
import numpy as np

import dqn_jax

EPISODES, STEPS = 20_000, 100


@jax.jit
def returns(maze, choices):
    """Mean return and share of goals, where `choices[time, cell]` is the action taken."""

    def episode(key):
        def move(carry, inputs):
            state, playing = carry
            key, actions = inputs
            state, outcome = dqn_jax.step(key, maze, state, actions[state.cell])
            return (state, playing & ~outcome.terminated), playing * outcome.reward

        first = dqn_jax.MazeState(maze.start, jnp.int32(0)), True
        (last, _), rewards = jax.lax.scan(move, first, (jax.random.split(key, STEPS), choices))
        return (rewards * maze.discount ** jnp.arange(STEPS)).sum(), maze.is_goal[last.cell]

    value, reached = jax.vmap(episode)(jax.random.split(jax.random.key(0), EPISODES))
    return value.mean(), reached.mean()


def plan(maze):
    """The moves of the optimal path of a maze without slip. Its last move is then repeated."""
    policy, cell, moves = dqn_jax.solve(maze).policy, maze.start, []
    while not maze.is_exit[cell]:
        moves.append(policy[cell])
        cell = maze.next_cell[cell, moves[-1]]
    return np.pad(moves, (0, STEPS - len(moves)), mode="edge")


print("| living reward | slip | optimal policy | V* | policy: return, goal | plan: return, goal |")
print("|--:|--:|---|--:|--:|--:|")
for living_reward in (0, -0.04, -0.5, -2):
    moves = plan(dqn_jax.load_maze("classic", slip=0, living_reward=living_reward))
    for slip in (0, 0.2):
        maze = dqn_jax.load_maze("classic", slip=slip, living_reward=living_reward)
        solution, shape = dqn_jax.solve(maze), (STEPS, maze.num_cells)
        arrows = maze.to_grid(np.array(list("↑→←↓"))[solution.policy], fill="·")
        cells = [living_reward, slip, " / ".join(map("".join, arrows))]
        cells.append(f"{solution.values[maze.start]:.3f}")
        for choices in (solution.policy, moves[:, None]):
            cells.append("{:.3f}, {:.0%}".format(*returns(maze, np.broadcast_to(choices, shape))))
        print("|", " | ".join(map(str, cells)), "|")
