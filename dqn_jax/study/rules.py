"""The combinations of settings that make no sense, each with its reason."""

from collections.abc import Iterator

from dqn_jax.errors import InputError
from dqn_jax.learn.learner import MAX_UPDATES
from dqn_jax.study import presets
from dqn_jax.study.presets import Values
from dqn_jax.study.problems import Episodes, ManyMazes, OneMaze, Problem
from dqn_jax.study.settings import GeneratedOptions

REPLAY = "buffer_size n_step prioritized priority_exponent priority_correction"
TARGETS = "target_period polyak double advantage munchausen munchausen_temperature head atoms"
TARGETS += " v_min v_max target_table"
NETWORK = "network hidden encoding layer_norm dueling noisy noise_sigma per_cell output_scale"
BATCHES = f"{REPLAY} {TARGETS} q_lambda batch_size rollout updates warmup"
NOT_TABULAR = f"{BATCHES} {NETWORK} optimizer clip_norm huber"

Reasons = Iterator[tuple[str, str]]  # the names of some settings, and why they would have no effect


def check_identity(user: Values) -> None:
    """An agent's name always means the same algorithm."""
    for name, value in presets.AGENTS[user["agent"]].items():
        chosen = user.get(name, value)
        off = chosen != value if name == "head" else chosen == presets.COMMON.get(name) != value
        if off or (name == "layer_norm" and not chosen):
            raise InputError(
                f"{name} = {chosen!r} switches off what defines the agent {user['agent']!r}; "
                "use the agent 'dqn' with the options that you want"
            )


def copies_target(values: Values) -> bool:
    """Whether there is a target network whose outputs stay the same from one copy to the next."""
    return bool(values.get("target_period")) and not (values["polyak"] or values["noisy"])


def inapplicable(values: Values, problem: Problem) -> Reasons:
    yield from _for_problem(values, problem)
    yield from _for_agent(values)
    yield from _for_options(values)


def _for_problem(values: Values, problem: Problem) -> Reasons:
    generated = isinstance(problem, ManyMazes)
    if values["network"] not in problem.networks:
        raise InputError(
            f"the network {values['network']!r} does not fit here: mlp takes a cell or a gymnax "
            "observation, conv an image or generated:SIZE, and planner generated:SIZE"
        )
    if not isinstance(problem, OneMaze):
        if values["agent"] in ("tabular", "stored-target"):
            raise InputError(f"the agent {values['agent']!r} keeps a table of one maze's cells")
        own = "start goal format legend fixed_start encoding per_cell target_table"
        yield own, "it is for a single maze"
    if generated:
        if values["exploration"] != "uniform":
            raise InputError("on generated mazes exploration is uniform: acting would plan in each")
        lacking = "output_scale dueling noisy prioritized head q_lambda"
        yield lacking, "the whole-maze networks have no such option"
    else:
        yield " ".join([*GeneratedOptions.model_fields, "batch_mazes"]), "it is for generated:SIZE"
    if isinstance(problem, Episodes):
        yield "slip living_reward time_limit episode_steps", "it is for mazes"
    else:
        yield "eval_episodes", "mazes are graded exactly"


def _for_agent(values: Values) -> Reasons:
    if values["agent"] == "tabular":
        yield NOT_TABULAR, "'tabular' updates a table from the steps just taken"
    if values["agent"] == "stored-target":
        yield f"{BATCHES} noisy", "'stored-target' has no replay and no second network"
    if "q_lambda" in values:
        reason = "Q(lambda) learns from fresh rollouts, without replay or a target network"
        yield f"{REPLAY} {TARGETS} warmup", reason


def _for_options(values: Values) -> Reasons:
    exploration, head = values["exploration"], values["head"]
    if values["network"] == "planner":
        yield "hidden layer_norm", "the planner has no hidden layers"
    if exploration != "epsilon-greedy":
        reason = f"exploration is {exploration!r}, not 'epsilon-greedy'"
        yield "epsilon epsilon_start epsilon_fraction", reason
    if exploration != "softmax":
        yield "temperature", f"exploration is {exploration!r}, not 'softmax'"
    if not values["prioritized"]:
        yield "priority_exponent priority_correction", "replay is not prioritized"
    if not values["noisy"]:
        yield "noise_sigma", "the layers are not noisy"
    if values["munchausen"]:
        yield "double advantage", "Munchausen takes no maximum, and widens the action gap itself"
    else:
        yield "munchausen_temperature", "munchausen is off"
    if values["polyak"]:
        yield "target_period", "with polyak the target moves after every update"
    elif values["target_period"] == 0:
        yield "double", "without a target network, both networks are the same one"
    if not copies_target(values):
        yield "target_table", "the target's outputs change with every update"
    if head == "value":
        yield "atoms", "the head learns single values"
    else:
        reason = f"it shifts single values, and the {head} head learns a distribution"
        yield "advantage munchausen", reason
    if head == "categorical":
        yield "huber output_scale", "the categorical head learns probabilities, by cross-entropy"
    else:
        yield "v_min v_max", "only the categorical head has a fixed support"


def check_sizes(values: Values) -> None:
    envs, updates = values["num_envs"], values.get("updates", 1)
    size = envs * values.get("rollout", 1)
    iterations = -(-values["steps"] // size)
    if iterations * updates > MAX_UPDATES:
        raise InputError(
            f"a run has at most {MAX_UPDATES:,} updates; lower steps or raise num_envs"
        )
    if -(-values.get("warmup", 0) // size) >= iterations:
        raise InputError("the warmup leaves no step to learn from; lower it or raise steps")
    if values.get("target_period", 0) % updates:
        raise InputError("target_period must be a multiple of updates")
    if "buffer_size" in values and values["buffer_size"] < max(size, envs * values["n_step"]):
        raise InputError("buffer_size must hold a rollout, and n_step steps, of all the num_envs")
    if envs % values.get("training_mazes", 1):
        raise InputError("num_envs must be a multiple of training_mazes: each keeps to one maze")
    if values.get("batch_size", 0) % values.get("batch_mazes", 1):
        raise InputError("batch_size must be a multiple of batch_mazes")
    if values.get("v_min", 0) >= values.get("v_max", 1):
        raise InputError("v_min must be below v_max")
    if values.get("encoding") == "one-hot" and not values["hidden"]:
        raise InputError("the one-hot encoding needs a hidden layer")
    if values["agent"] == "tabular" and values["learning_rate"] > 1:
        raise InputError("the learning rate of 'tabular' is at most 1")
