"""The devices and hosts that a study runs on."""

import contextlib
import os
from typing import Any

import jax
import numpy as np
import psutil
from jax.experimental import multihost_utils

from dqn_jax.errors import InputError

HEARTBEAT_SECONDS = 30  # a host that is silent for this long ends the others


def use_all_cores() -> None:
    """Make each CPU core a device, unless JAX has started or the number of devices was chosen."""
    chosen = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen and jax.config.values["jax_num_cpu_devices"] < 0:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", cores)


def join_cluster(
    coordinator: str | None = None, processes: int | None = None, process_id: int | None = None
) -> None:
    """Connect to the other hosts: at `coordinator`, or without arguments as Slurm describes."""
    use_all_cores()
    if coordinator is None and processes is None and process_id is None:
        if "SLURM_PROCID" not in os.environ:
            raise InputError("this is no Slurm job step; start the command with srun")
        jax.distributed.initialize(
            cluster_detection_method="slurm", heartbeat_timeout_seconds=HEARTBEAT_SECONDS
        )
        return
    host, _, port = (coordinator or "").rpartition(":")
    if not (host and port.isdigit()) or process_id not in range(processes or 0):
        raise InputError(
            "several hosts need --coordinator HOST:PORT, --processes N and a --process-id below N"
        )
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
        # JAX listens on every interface by default, which a loopback address does not ask for.
        coordinator_bind_address=coordinator if host.startswith(("127.", "localhost")) else None,
    )


def is_leader() -> bool:
    """Whether this process writes the run folder."""
    return jax.process_index() == 0


def from_all_hosts(values: Any) -> np.ndarray:
    """(hosts, ...): each host's `values`. Every host must call this at the same point."""
    if jax.process_count() == 1:
        return np.asarray(values)[None]
    return multihost_utils.process_allgather(np.asarray(values))


def to_host(tree: Any) -> Any:
    """Sharded arrays, whole, as NumPy arrays on every host."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def memory_per_device() -> int:
    """The bytes that runs may fill: a share of the device's, to leave room for XLA's own."""
    if on_cpu():
        return int(0.5 * psutil.virtual_memory().total)
    return int(0.7 * jax.local_devices()[0].memory_stats()["bytes_limit"])


def compiler_options() -> dict[str, Any]:
    if on_cpu():
        return {
            # Products only: with the other fusions, jax 0.12 leaks memory until a call ends.
            "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
            "xla_cpu_prefer_vector_width": 512,
        }
    return {}
