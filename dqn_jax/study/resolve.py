"""From what a user set to every setting."""

from dqn_jax.errors import InputError
from dqn_jax.study import presets, rules
from dqn_jax.study.presets import Values
from dqn_jax.study.problems import Problem
from dqn_jax.study.settings import Settings, check

SWITCHES = "double dueling noisy prioritized polyak advantage munchausen huber clip_norm"


def resolve(settings: Settings, problem: Problem) -> Settings:
    """Settings that apply get a value, and the others None. Resolving again changes nothing."""
    user = settings.model_dump(exclude_none=True)
    if settings.agent == "auto":
        user["agent"] = problem.auto_agent(settings)
        if user.keys() & set(rules.NOT_TABULAR.split()):
            user["agent"] = user["agent"].replace("tabular", "advantage")
        has_own_target = user.get("munchausen") or user.get("advantage") == 0 or "q_lambda" in user
        if has_own_target or user.get("head", "value") != "value":
            user["agent"] = "dqn"
    rules.check_identity(user)
    given = presets.AGENTS[user["agent"]] | user | problem.resolved
    values = presets.COMMON | problem.defaults(given) | given
    for names, reason in list(rules.inapplicable(values, problem)):
        for name in values.keys() & names.split():
            is_off = name in SWITCHES.split() and not values[name]
            if name in given and not is_off:
                raise InputError(f"{name} = {given[name]!r} does not apply: {reason}")
            del values[name]
    _derive(values, user, problem)
    rules.check_sizes(values)
    return check(Settings, {"label": values["agent"]} | values)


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
        if rules.copies_target(values):  # a table costs a pass over all cells for each copy
            pays = "per_cell" not in user and problem.cells <= rows * values["target_period"] / 2
            values.setdefault("target_table", values["per_cell"] or pays)
