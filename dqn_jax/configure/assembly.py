"""A `Learner` from resolved settings. A setting that is missing or off leaves no trace in it."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from dqn_jax.configure.code import Code
from dqn_jax.configure.conditions import is_own
from dqn_jax.envs.host.simulator import Hosted
from dqn_jax.envs.maze_set import MazeSet
from dqn_jax.envs.protocol import Environment
from dqn_jax.errors import InputError, suggest
from dqn_jax.learn import exploration, losses, memory, replay, targets
from dqn_jax.learn.adapters import Module, adapted, split_statistics
from dqn_jax.learn.checks import check_numbers
from dqn_jax.learn.fitted import Counts
from dqn_jax.learn.frames import FrameReplay
from dqn_jax.learn.implicit import ImplicitHead, ImplicitNetwork
from dqn_jax.learn.learner import Learner
from dqn_jax.learn.networks import ATARI, QNetwork, Table
from dqn_jax.learn.parts import Optimizer
from dqn_jax.learn.planning import Convolutional, Planner
from dqn_jax.problems.base import Problem
from dqn_jax.types import Values

PASSED_ON = (
    "steps", "num_envs", "rollout", "updates", "warmup", "learning_rate", "decay", "per_cell",
)  # fmt: skip


class Numbers:
    """The setting `numbers`. Each goes to every own part that has an argument or field so named."""

    def __init__(self, settings: Values, taken: tuple[str, ...] = ()) -> None:
        self.given: Values = settings.get("numbers", {})
        self.offered = set(taken)

    def for_function(self, function: Callable[..., Any], skipped: int) -> Values:
        parameters = list(inspect.signature(function).parameters.values())[skipped:]
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        return self._among(list(self.given) if takes_any else [p.name for p in parameters])

    def into[Part](self, part: Part) -> Part:
        if not dataclasses.is_dataclass(part) or isinstance(part, type):
            return part
        if isinstance(part, losses.ValueHead):
            part = part.replace(numbers=part.numbers | self.for_function(part.rule, skipped=2))
        changes = self._among([field.name for field in dataclasses.fields(part)])
        return dataclasses.replace(part, **changes) if changes else part

    def check_all_used(self) -> None:
        for name in self.given.keys() - self.offered:
            raise InputError(
                f"numbers has {name!r}, which no part of yours takes.{suggest(name, self.offered)}"
            )

    def _among(self, names: list[str]) -> Values:
        self.offered.update(names)
        return {name: value for name, value in self.given.items() if name in names}


def assemble(settings: Values, problem: Problem, code: Code, strict: bool = True) -> Learner:
    """Without `strict`, numbers may be left over, from parts that only training needs."""
    env = problem.environment(settings)
    numbers = Numbers(settings, taken=() if problem.cells else problem.conditions)
    optimizer, optimizer_numbers = _optimizer(settings, code, numbers)
    is_implicit = settings.get("head") == "implicit"  # its network scales the quantiles alone
    learner = Learner(
        env=env,
        network=_network(settings, problem, code, numbers),
        head=_head(settings, problem, code, numbers),
        memory=_memory(settings, env, code, numbers),
        exploration=_exploration(settings, code, numbers),
        optimizer=optimizer,
        optimizer_numbers=optimizer_numbers,
        output_scale=None if is_implicit else settings.get("output_scale"),
        clip_norm=settings.get("clip_norm") or None,
        target_period=settings.get("target_period") or None,
        target_table=settings.get("target_table", False),
        reward_clip=settings.get("reward_clip") or None,
        tallies=settings.get("training_return", False),
        polyak=settings.get("polyak") or None,
        baseline=getattr(env, "living_reward", None) if settings.get("baseline") else None,
        **{name: settings[name] for name in PASSED_ON if name in settings},
    )
    if strict:
        numbers.check_all_used()
    check_numbers(learner)
    return learner


def has_own_rate(settings: Values, code: Code) -> bool:
    name = settings["optimizer"]
    return is_own(name) and not callable(code.get("optimizer", name))


def rows_per_update(settings: Values, code: Code) -> int:
    if is_own(settings["memory"]):
        return _own("memory", memory.Memory, settings, code).rows(settings["num_envs"])
    return int(settings.get("batch_size", 4 * settings["num_envs"]))


def treats_rows_alone(settings: Values, problem: Problem, code: Code) -> bool:
    """Whether a row's outputs depend on nothing but that row: no dropout, no batch statistics."""
    if not is_own(settings["network"]):
        return True
    env = problem.environment(settings)
    network = _network(settings, problem, code, Numbers(settings))
    if isinstance(network, QNetwork):
        return True
    if (key := ("rows alone", settings["network"], settings.get("encoding"))) not in code.made:
        code.made[key] = bool(jax.jit(lambda: _try_rows(network, env))())
    return bool(code.made[key])


def _try_rows(module: Module, env: Environment) -> jax.Array:
    """Half the rows in training and with a key, against all rows without, at random weights."""
    network, key = adapted(module), jax.random.key(0)
    inputs = env.encode(jnp.arange(16) % (env.num_observations or 1))
    weights, statistics = split_statistics(network.init(key, inputs))
    if statistics:
        return jnp.asarray(False)
    weights = optax.tree.random_like(key, weights)
    with jax.default_matmul_precision("highest"):
        whole = network.apply(weights, inputs)
        half, _ = network.forward(weights, inputs[::2], jax.random.key(1), training=True)
    return jnp.abs(whole[::2] - half).max() <= 1e-5 * jnp.abs(whole).max()


def _own[Part](setting: str, kind: type[Part], settings: Values, code: Code) -> Part:
    """The user's part: an instance of `kind`, or a function or class that makes one."""
    name = settings[setting]
    if (key := (setting, name)) not in code.made:
        part = code.get(setting, name)
        code.made[key] = part() if callable(part) and not isinstance(part, kind) else part
    if not isinstance(part := code.made[key], kind):
        raise InputError(f"{setting} = {name!r} is a {type(part).__name__}, not a {kind.__name__}")
    return part


def _network(settings: Values, problem: Problem, code: Code, numbers: Numbers) -> Module:
    env = problem.environment(settings)
    name, cells = settings["network"], env.num_observations or 0
    if is_own(name):
        return numbers.into(_own_network(name, env.num_actions, code))
    if name == "table":
        return Table(cells, env.num_actions)
    if name == "planner":
        return Planner()
    if isinstance(env, MazeSet):
        return Convolutional(tuple(settings["hidden"]), settings["layer_norm"])
    network = QNetwork(
        env.num_actions,
        tuple(settings["hidden"]),
        settings["layer_norm"],
        settings["dueling"],
        noisy=settings.get("noise_sigma", 0.0),
        atoms=settings.get("atoms"),
        one_hot=cells
        if settings.get("encoding", "one-hot") == "one-hot" and problem.cells
        else None,
        filters=QNetwork.filters if name == "conv" else 0,
        stream_layers=settings.get("stream_layers", 0),
        convolutions=ATARI if name == "conv" and isinstance(env, Hosted) else (),
        standardise=settings.get("standardise", False),
    )
    if settings.get("head") != "implicit":
        return network
    # The levels join before the last hidden layer, as in the paper; or after the only one.
    split = max(len(network.hidden) - 1, 1)
    torso = network.clone(num_actions=None, hidden=network.hidden[:split], dueling=False)
    plain: Values = dict(atoms=None, one_hot=None, convolutions=(), standardise=False)
    top = network.clone(hidden=network.hidden[split:], **plain)
    return ImplicitNetwork(torso, top, settings["atoms"], settings.get("output_scale", 1.0))


def _own_network(name: str, actions: int, code: Code) -> Module:
    if (key := (name, actions)) not in code.made:
        part = code.get("network", name)
        is_factory = inspect.isroutine(part) or isinstance(part, type | functools.partial)
        code.made[key] = part(actions) if is_factory else part
    if not all(hasattr(code.made[key], method) for method in ("init", "apply")):
        raise InputError(
            f"network = {name!r} has no init and apply; give a Flax linen module, or a function "
            "from the number of actions to one. Wrap others with from_nnx or from_equinox"
        )
    return code.made[key]


def _head(settings: Values, problem: Problem, code: Code, numbers: Numbers) -> losses.Head:
    name, double = settings.get("head", "value"), settings.get("double", False)
    advantage, huber = settings.get("advantage") or None, settings.get("huber") or None
    if is_own(name):
        return numbers.into(_own("head", losses.Head, settings, code))
    if settings["memory"] == "counts":
        return problem.fitted_head(settings).replace(advantage=advantage)
    if name == "categorical":
        return losses.CategoricalHead(double, settings["v_min"], settings["v_max"])
    if name == "quantile":
        return losses.QuantileHead(double, huber)
    if name == "implicit":
        return ImplicitHead(double, huber)
    head = losses.ValueHead(advantage=advantage, huber=huber)
    if "rule" in settings:
        return _with_rule(head, settings["rule"], code, numbers)
    if settings.get("munchausen"):
        own = dict(temperature=settings["munchausen_temperature"], scale=settings["munchausen"])
        return head.replace(rule=targets.munchausen, numbers=own)
    return head.replace(rule=targets.double_q) if double else head


def _with_rule(head: losses.ValueHead, name: str, code: Code, numbers: Numbers) -> losses.Head:
    rule = code.get("rule", name)
    try:
        own = numbers.for_function(rule, skipped=2)
        inspect.signature(rule).bind("batch", "q", **own)
    except TypeError as error:
        raise InputError(
            f"rule = {name!r} is called as rule(batch, q, **numbers): {error}. Give its numbers as "
            "in numbers = { omega = 5.0 }"
        ) from None
    return head.replace(rule=rule, numbers=own)


def _memory(settings: Values, env: Environment, code: Code, numbers: Numbers) -> memory.Memory:
    name, cells = settings["memory"], env.num_observations or 0
    if is_own(name):
        return numbers.into(_own("memory", memory.Memory, settings, code))
    if name == "latest":
        return memory.LatestSteps(cells, env.num_actions)
    if name == "stored-targets":
        return memory.StoredTargets(cells, env.num_actions)
    if name == "counts":
        return Counts(cells, env.num_actions, env.num_branches, settings["network"] == "table")
    if name == "lambda":
        return memory.LambdaRollouts(settings["batch_size"], settings["q_lambda"])
    capacity = min(settings["buffer_size"], settings["steps"])  # slots past `steps` never fill
    sizes = capacity, settings["batch_size"], settings["n_step"]
    steps = replay.Replay(*sizes, groups=settings.get("batch_mazes"))
    if settings.get("prioritized"):
        exponents = settings["priority_exponent"], settings["priority_correction"]
        steps = replay.PrioritizedReplay(*sizes, *exponents)
    return FrameReplay(steps) if "frame_stack" in settings else steps


def _exploration(settings: Values, code: Code, numbers: Numbers) -> exploration.Exploration:
    name = settings["exploration"]
    if is_own(name):
        return numbers.into(_own("exploration", exploration.Exploration, settings, code))
    if name == "epsilon-greedy":
        schedule = settings["epsilon_start"], settings["epsilon"], settings["epsilon_fraction"]
        if settings.get("hold", 1) > 1:
            return exploration.HeldRandom(*schedule, settings["hold"])
        return exploration.EpsilonGreedy(*schedule)
    if name == "softmax":
        return exploration.Softmax(settings["temperature"])
    return exploration.Uniform()


def _optimizer(settings: Values, code: Code, numbers: Numbers) -> tuple[Optimizer, Values]:
    name = settings["optimizer"]
    known = {n: f for n, f in vars(optax).items() if _is_optimizer(f)}
    if not is_own(name) and name not in known:
        raise InputError(f"optax has no optimizer {name!r}.{suggest(name, known)}")
    optimizer = code.get("optimizer", name) if is_own(name) else known[name]
    if not callable(optimizer):
        if not isinstance(optimizer, optax.GradientTransformation):
            raise InputError(f"optimizer = {name!r} is no optax optimizer, nor a function to one")
        return optimizer, {}
    betas = {f"b{n}": settings[f"beta{n}"] for n in (1, 2) if f"beta{n}" in settings}
    return optimizer, betas | numbers.for_function(optimizer, skipped=1)


def _is_optimizer(function: object) -> bool:
    """One of optax's aliases that takes a rate first, and needs nothing but gradients."""
    if not inspect.isfunction(function) or not function.__module__.endswith("alias"):
        return False
    takes_rate = function.__code__.co_varnames[:1] == ("learning_rate",)
    return takes_rate and function.__name__ != "lbfgs"
