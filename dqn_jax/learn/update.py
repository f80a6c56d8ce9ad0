"""One learning step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import optax

from dqn_jax.learn.batch import Batch, QValues
from dqn_jax.learn.losses import Head, ValueHead

Apply = Callable[[Any, Any], jax.Array]
SQUARED_TD_ERROR = ValueHead()


class UpdateInfo(NamedTuple):
    loss: jax.Array  # summed over the batch
    td_error: jax.Array  # per row, signed
    priority: jax.Array  # per row


def update(
    params: Any,
    target_params: Any,
    opt_state: optax.OptState,
    batch: Batch,
    *,
    apply: Apply,
    optimizer: optax.GradientTransformation,
    head: Head = SQUARED_TD_ERROR,
    target_apply: Apply | None = None,
) -> tuple[Any, optax.OptState, UpdateInfo]:
    """One optimizer step on L = sum (r + gamma max Q_target(s', .) - Q(s, a))^2, or `head`'s loss.

    `apply(params, observations)` gives (rows, actions); `target_apply` stands in for it where the
    target network is evaluated differently. Pure: call it inside your `jit`, `vmap` or `scan`.
    """
    frozen = target_apply or apply

    def loss(params: Any) -> tuple[jax.Array, UpdateInfo]:
        outputs = QValues(
            online=apply(params, batch.observation),
            next_online=apply(jax.lax.stop_gradient(params), batch.next_observation),
            target=frozen(target_params, batch.observation),
            next_target=frozen(target_params, batch.next_observation),
        )
        losses, errors = head.losses(batch, outputs)
        total = (losses if batch.weight is None else batch.weight * losses).sum()
        return total, UpdateInfo(total, errors, head.priorities(losses, errors))

    gradient, info = jax.grad(loss, has_aux=True)(params)
    change, opt_state = optimizer.update(gradient, opt_state, params)
    return optax.apply_updates(params, change), opt_state, info
