"""From what a user set to every setting, or to the reason why the combination makes no sense."""

from dqn_jax.errors import InputError
from dqn_jax.learn.learner import MAX_UPDATES
from dqn_jax.study import presets
from dqn_jax.study.presets import Values
from dqn_jax.study.problems import Episodes, ManyMazes, OneMaze, Problem
from dqn_jax.study.settings import GeneratedOptions, Settings, check

REPLAY = "buffer_size n_step prioritized priority_exponent priority_correction"
TARGETS = "target_period polyak double advantage munchausen munchausen_temperature head atoms"
TARGETS += " v_min v_max"
NETWORK = "network hidden encoding layer_norm dueling noisy noise_sigma per_cell output_scale"
SWITCHES = "double dueling noisy prioritized polyak advantage munchausen huber clip_norm"


def resolve(settings: Settings, problem: Problem) -> Settings:
    """Settings that apply get a value, and the others None. Resolving again changes nothing."""
    user = settings.model_dump(exclude_none=True)
    if settings.agent == "auto":
        user["agent"] = presets.auto(problem.maze) if isinstance(problem, OneMaze) else "dqn"
        if user.keys() & {*REPLAY.split(), *TARGETS.split(), *NETWORK.split(), "q_lambda"}:
            user["agent"] = user["agent"].replace("tabular", "advantage")
        has_own_target = user.get("munchausen") or user.get("advantage") == 0 or "q_lambda" in user
        if has_own_target or user.get("head", "value") != "value":
            user["agent"] = "dqn"
    _check_identity(user)
    given = presets.AGENTS[user["agent"]] | user | problem.resolved
    values = presets.COMMON | problem.defaults(given) | given
    for names, reason in _inapplicable(values, problem):
        for name in values.keys() & names.split():
            is_off = name in SWITCHES.split() and not values[name]
            if name in given and not is_off:
                raise InputError(f"{name} = {given[name]!r} does not apply: {reason}")
            del values[name]
    _derive(values, user, problem)
    _check_sizes(values)
    return check(Settings, {"label": values["agent"]} | values)


def _check_identity(user: Values) -> None:
    for name, value in presets.AGENTS[user["agent"]].items():
        chosen = user.get(name, value)
        off = chosen != value if name == "head" else chosen == presets.COMMON.get(name) != value
        if off or (name == "layer_norm" and not chosen):
            raise InputError(
                f"{name} = {chosen!r} switches off what defines the agent {user['agent']!r}; "
                "use the agent 'dqn' with the options that you want"
            )


def _inapplicable(values: Values, problem: Problem) -> list[tuple[str, str]]:
    """The settings that would have no effect, and why."""
    agent, exploration, head = values["agent"], values["exploration"], values["head"]
    generated, gymnax = isinstance(problem, ManyMazes), isinstance(problem, Episodes)
    if agent in ("tabular", "stored-target") and not isinstance(problem, OneMaze):
        raise InputError(f"the agent {agent!r} keeps a table of one maze's cells")
    if generated == (values["network"] == "mlp"):
        raise InputError("generated mazes take the networks planner and conv, and only they do")
    if generated and exploration != "uniform":
        raise InputError("on generated mazes exploration is uniform: acting would plan in each")
    no_memory = f"{REPLAY} {TARGETS} q_lambda batch_size rollout updates warmup"
    rules = [
        (not generated, " ".join([*GeneratedOptions.model_fields, "batch_mazes"]), "it is for generated:SIZE"),
        (not gymnax, "eval_episodes", "mazes are graded exactly"),
        (gymnax, "slip living_reward time_limit episode_steps", "it is for mazes"),
        (gymnax or generated, "start goal format legend fixed_start encoding per_cell", "it is for a single maze"),
        (generated, "layer_norm output_scale dueling noisy prioritized head q_lambda", "the whole-maze networks have no such option"),
        (values["network"] == "planner", "hidden", "the planner has no hidden layers"),
        (agent == "tabular", f"{no_memory} {NETWORK} optimizer clip_norm huber", "'tabular' updates a table from the steps just taken"),
        (agent == "stored-target", f"{no_memory} noisy", "'stored-target' has no replay and no second network"),
        ("q_lambda" in values, f"{REPLAY} {TARGETS} warmup", "Q(lambda) takes its targets from fresh rollouts, without replay or a target network"),
        (exploration != "epsilon-greedy", "epsilon epsilon_start epsilon_fraction", f"exploration is {exploration!r}, not 'epsilon-greedy'"),
        (exploration != "softmax", "temperature", f"exploration is {exploration!r}, not 'softmax'"),
        (not values["prioritized"], "priority_exponent priority_correction", "replay is not prioritized"),
        (not values["noisy"], "noise_sigma", "the layers are not noisy"),
        (not values["munchausen"], "munchausen_temperature", "munchausen is off"),
        (values["munchausen"], "double advantage", "Munchausen's soft target takes no maximum, and widens the action gap itself"),
        (values["polyak"], "target_period", "with polyak the target moves after every update"),
        (values["target_period"] == 0 and not values["polyak"], "double", "without a target network, both networks are the same one"),
        (head != "value", "advantage munchausen", f"it shifts single values, and the {head} head learns a distribution"),
        (head == "value", "atoms", "the head learns single values"),
        (head == "categorical", "huber output_scale", "the categorical head learns probabilities, by cross-entropy"),
        (head != "categorical", "v_min v_max", "only the categorical head has a fixed support"),
    ]  # fmt: skip
    return [(names, reason) for holds, names, reason in rules if holds]


def _derive(values: Values, user: Values, problem: Problem) -> None:
    """Fill in the defaults that depend on other settings."""
    if values.get("head") == "categorical":
        low, high = problem.return_range()
        values.update({"v_min": low, "v_max": high} | values)
    if "warmup" in values and "warmup" not in user:
        values["warmup"] = min(values["warmup"], values["steps"] // 4)
        if values["steps"] <= 2 * values["num_envs"] * values["rollout"]:
            values["warmup"] = 0
    if values.get("target_period") and "target_period" not in user:
        values["target_period"] += -values["target_period"] % values["updates"]
    if problem.cells and "network" in values:
        rows = values.get("batch_size", 4 * values["num_envs"])
        values.setdefault("per_cell", problem.cells <= 4 * rows / 3 + values["num_envs"] / 3)


def _check_sizes(values: Values) -> None:
    size = values["num_envs"] * values.get("rollout", 1)
    iterations, updates = -(-values["steps"] // size), values.get("updates", 1)
    problems = {
        f"a run has at most {MAX_UPDATES:,} updates; lower steps or raise num_envs": iterations * updates > MAX_UPDATES,
        "the warmup leaves no step to learn from; lower it or raise steps": -(-values.get("warmup", 0) // size) >= iterations,
        "target_period must be a multiple of updates": values.get("target_period", 0) % updates,
        "buffer_size must hold n_step steps of each of the num_envs environments, and a whole rollout": values.get("buffer_size", 2**62) < max(size, values["num_envs"] * values.get("n_step", 1)),
        "num_envs must be a multiple of training_mazes: each environment keeps to one maze": values["num_envs"] % values.get("training_mazes", 1),
        "batch_size must be a multiple of batch_mazes": values.get("batch_size", 0) % values.get("batch_mazes", 1),
        "v_min must be below v_max": values.get("v_min", 0) >= values.get("v_max", 1),
        "the one-hot encoding needs a hidden layer": values.get("encoding") == "one-hot" and not values["hidden"],
        "the learning rate of 'tabular' is at most 1": values["agent"] == "tabular" and values["learning_rate"] > 1,
    }  # fmt: skip
    for message, holds in problems.items():
        if holds:
            raise InputError(message)
