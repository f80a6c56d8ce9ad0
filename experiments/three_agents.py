"""How close do a table, stored targets and DQN come to Q* of the 4x3 maze?"""

import numpy as np

import dqn_jax

results = dqn_jax.compare(
    {
        "mazes": [{"slip": 0, "living_reward": 0}, {"slip": 0.2}],
        "agents": {"tabular": {}, "stored-target": {}, "dqn": {}},
        "seeds": 16,
    },
    progress=True,
)
last = {name: values[:, -1].reshape(-1, 16) for name, values in results.metrics.items()}
print("| agent | slip | solved | mean regret | largest Q error (median) | last TD error |")
print("|---|--:|--:|--:|--:|--:|")
for n, settings in enumerate(results.config["variants"]):
    print(
        f"| {settings['agent']} | {settings['slip']:g} | {last['solved'][n].sum()}/16 "
        f"| {last['regret'][n].mean():.2g} | {np.median(last['max_q_error'][n]):.2g} "
        f"| {last['td_error'][n].mean():.2g} |"
    )
