"""Q-networks for coordinates, vectors and images."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from dqn_jax.envs.protocol import lookup
from dqn_jax.learn.affine import affine


class Table(nn.Module):
    """One stored value per cell and action."""

    cells: int
    num_actions: int

    @nn.compact
    def __call__(self, cell: jax.Array) -> jax.Array:
        shape = (self.cells, self.num_actions)
        return lookup(self.param("q", nn.initializers.zeros, shape, jnp.float32), cell)


class Linear(nn.Module):
    """A dense layer; if `noisy`, with learned factorised noise (Fortunato et al. 2018)."""

    width: int
    noisy: float = 0.0  # the first deviation of the noise, times the root of the inputs
    scale: float = 1.0  # of the initial weights

    @nn.compact
    def __call__(self, x: jax.Array, noise: jax.Array | None = None) -> jax.Array:
        inputs = x.shape[-1]
        initial = nn.initializers.variance_scaling(self.scale**2, "fan_in", "uniform")
        initial = initial if self.scale else nn.initializers.zeros
        kernel = self.param("kernel", initial, (inputs, self.width), jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.width,), jnp.float32)
        if self.noisy:
            deviation = nn.initializers.constant(self.noisy / inputs**0.5)
            kernel_sigma = self.param("kernel_sigma", deviation, kernel.shape, jnp.float32)
            bias_sigma = self.param("bias_sigma", deviation, bias.shape, jnp.float32)
            if noise is not None:
                kernel += kernel_sigma * noise[:inputs, None] * noise[inputs:]
                bias += bias_sigma * noise[inputs:]
        return affine(x.reshape(-1, inputs), kernel, bias).reshape(*x.shape[:-1], self.width)


class QNetwork(nn.Module):
    """ReLU layers, then one output per action, or `atoms` of them.

    Input is (rows, features); or (rows,) indices below `one_hot`; or (rows, height, width,
    channels), which passes through one 3x3 convolution first, unless `filters` is 0. The last layer
    starts at zero. With `noisy`, all layers have noise but the first, as in the paper.
    """

    num_actions: int
    hidden: tuple[int, ...] = (64, 64)
    layer_norm: bool = False
    dueling: bool = False
    noisy: float = 0.0  # sigma_0 of the noisy layers; 0 is none
    atoms: int | None = None
    one_hot: int | None = None
    filters: int = 16

    @nn.compact
    def __call__(self, x: jax.Array, noise: jax.Array | None = None) -> jax.Array:
        used = 0

        def linear(x: jax.Array, width: int, scale: float = 1.0) -> jax.Array:
            nonlocal used
            first, used = used, used + x.shape[-1] + width
            return Linear(width, self.noisy, scale)(x, None if noise is None else noise[first:used])

        def activate(x: jax.Array) -> jax.Array:
            return nn.relu(nn.LayerNorm()(x) if self.layer_norm else x)

        widths = list(self.hidden)
        if self.one_hot:
            shape = (self.one_hot, widths.pop(0))
            x = activate(lookup(self.param("embedding", _unit_uniform, shape), x))
        elif x.ndim == 4 and self.filters:
            x = activate(Linear(self.filters)(patches(x)))
        elif widths:
            x = activate(Linear(widths.pop(0))(x.reshape(len(x), -1)))
        x = x.reshape(len(x), -1)
        for width in widths:
            x = activate(linear(x, width))
        out = linear(x, (self.num_actions + self.dueling) * (self.atoms or 1), scale=0.0)
        if self.atoms:
            out = out.reshape(len(x), -1, self.atoms)
        if self.dueling:  # Wang et al. 2016
            value, advantage = out[:, :1], out[:, 1:]
            out = value + advantage - advantage.mean(1, keepdims=True)
        return out


def draw_noise(key: jax.Array, params: Any) -> jax.Array:
    """One sample of noise for all the noisy layers among `params`, shared by the rows of a pass."""
    layers = [layer for layer in params["params"].values() if isinstance(layer, dict)]
    size = sum(sum(layer["kernel_sigma"].shape) for layer in layers if "kernel_sigma" in layer)
    normal = jax.random.normal(key, (size,), jnp.float32)
    return jnp.sign(normal) * jnp.sqrt(jnp.abs(normal))


def _unit_uniform(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return jax.random.uniform(key, shape, jnp.float32, -1, 1)


def patches(images: jax.Array) -> jax.Array:
    """Each 3x3 window as a vector, so that the convolution is a product that vmaps well."""
    height, width = (max(size - 2, 1) for size in images.shape[1:3])
    rows, columns = (range(min(size, 3)) for size in images.shape[1:3])
    windows = [images[:, r : r + height, c : c + width] for r in rows for c in columns]
    return jnp.concatenate(windows, axis=-1)
