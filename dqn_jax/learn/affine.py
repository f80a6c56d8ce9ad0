"""A dense layer's arithmetic, with its gradient written as the products that run fastest."""

from functools import partial

import jax
import jax.numpy as jnp

# Full float32 on every device: GPUs default to TF32, whose 10 bits blur close action values.
_product = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


@jax.custom_vjp
def affine(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """x @ kernel + bias, for (rows, inputs)."""
    return _product(x, kernel) + bias


def _forward(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> tuple[jax.Array, tuple]:
    return affine(x, kernel, bias), (x, kernel)


def _backward(saved: tuple, gradient: jax.Array) -> tuple[jax.Array, ...]:
    # XLA's fast CPU product takes no transposed left operand, so one is copied out.
    x, kernel = saved
    copied = jax.lax.optimization_barrier
    if gradient.size + kernel.size < x.size or gradient.shape[1] < min(x.shape[1], 8):
        of_kernel = copied(_product(copied(gradient.T), x)).T
    else:
        of_kernel = _product(copied(x.T), gradient)
    return _product(gradient, kernel.T), of_kernel, gradient.sum(0)


affine.defvjp(_forward, _backward)
