"""Compile for an NVIDIA H100 with XLA's own GPU compiler, without a card, and read the result.

    python scripts/h100.py '{"agent": "rainbow"}' '{"vmap": true}'

It needs jax-cuda12-plugin at jax's version and nvidia-cuda-nvcc-cu12. Nothing runs, so it gives no
time. For each set of settings it prints the kernels of an update, the memory, and any faults: of
the program that the command runs, or with "vmap" of `vmap(train)`.
"""

import json
import os
import re
import sys
from typing import NamedTuple

os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}
os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # loading from it needs a card

import jax  # noqa: E402
from jax.experimental import topologies  # noqa: E402

import dqn_jax  # noqa: E402
from dqn_jax.configure.plan import make_study  # noqa: E402
from dqn_jax.execute import devices  # noqa: E402
from dqn_jax.execute.groups import Room, make_groups  # noqa: E402

MEMORY = 84_978_434_048
CARD = f"""
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
gpu_device_info {{
  cuda_compute_capability {{ major: 9 }} core_count: 132 fpus_per_core: 128 threads_per_warp: 32
  threads_per_block_limit: 1024 threads_per_core_limit: 2048 shared_memory_per_block: 49152
  shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_core_limit: 65536 registers_per_block_limit: 65536 clock_rate_ghz: 1.98
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 device_memory_size: {MEMORY}
}}"""
POOL = 0.75 * MEMORY  # what JAX takes of a card by default
OPTIONS = {
    "xla_gpu_deterministic_ops": True,
    "xla_backend_optimization_level": 0,  # it only changes how LLVM compiles each kernel
    # Choosing among these needs a card.
    "xla_gpu_enable_triton_gemm": False,
    "xla_gpu_enable_cub_radix_sort": False,
}
NO_KERNEL = ("parameter", "get-tuple-element", "tuple", "constant", "bitcast", "while")


class Loop(NamedTuple):
    trips: int | None  # None where they are known only at run time
    kernels: list[str]
    is_scatter: bool
    inner: list["Loop"]

    def every(self):
        yield self
        for loop in self.inner:
            yield from loop.every()


def card():
    jax.devices()
    return topologies.get_topology_desc("", "cuda", target_config=CARD, topology="1x1x1").devices[0]


def compile_command(**settings):
    """The training loop of a study's first wave, as the command would compile it."""
    room = Room([card()], int(devices.ACCELERATOR_SHARE * POOL))
    group = make_groups(make_study(settings), room)[0]
    lowered = group.program.lower(group.devices, group.own_runs(group.runs))["advance"]
    return lowered.compile(devices.compiler_options(room.devices[0]) | OPTIONS)


def compile_train(seeds, **settings):
    """`vmap(train)`, which needs only the public interface."""
    learner = dqn_jax.make_learner(**settings)
    sharding = jax.sharding.make_single_device_sharding(card())
    train = jax.vmap(lambda seed: dqn_jax.train(jax.random.key(seed), learner))
    return (
        jax.jit(train)
        .lower(jax.ShapeDtypeStruct((seeds,), "i4", sharding=sharding))
        .compile(OPTIONS)
    )


def loops(compiled):
    """The program as a loop of one trip."""
    text = compiled.as_text()
    bodies = dict(re.findall(r"^(?:ENTRY )?%(\S+) \(.*?\{\n(.*?)^\}", text, re.M | re.S))

    def read(name, trips, is_scatter):
        kernels, inner = [], []
        for line in bodies[name].splitlines():
            operation = re.search(r" ([a-z][a-z-]*)\(", line.split(" = ", 1)[1])[1]
            if operation == "while":
                known = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
                scatters = re.search(r'op_name="[^"]*scatter[^/"]*"', line)
                body = re.search(r"body=%([\w.-]+)", line)[1]
                inner.append(read(body, known and int(known[1]), bool(scatters)))
            elif operation not in NO_KERNEL:
                kernels.append(line.strip())
        return Loop(trips, kernels, is_scatter, inner)

    return read(re.search(r"^ENTRY %(\S+)", text, re.M)[1], 1, False)


def update_loop(program):
    """Of the loops of fixed length, the one with the most kernels of its own."""
    fixed = [loop for loop in program.every() if loop.trips and loop is not program]
    return max(fixed, key=lambda loop: len(loop.kernels), default=Loop(None, [], False, []))


def inspect(compiled):
    program, memory = loops(compiled), compiled.memory_analysis()
    largest = max(len(loop.kernels) for loop in program.every() if loop is not program)
    state = max(memory.argument_size_in_bytes, memory.output_size_in_bytes)
    kernels, size = len(update_loop(program).kernels), state + memory.temp_size_in_bytes
    faults = [
        f"a serial scatter of {loop.trips} trips" for loop in program.every() if loop.is_scatter
    ]
    # Beside the fixed loop there may be a twin for the rest of a block, with a kernel or two more.
    faults += ["the inner loop has a run-time bound"] * (kernels < 0.75 * largest)
    faults += ["the wave overflows the card"] * (size > POOL)
    return {"kernels": kernels, "gigabytes": round(size / 1e9, 2), "faults": faults}


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        settings = {"seeds": 256} | json.loads(argument)
        compile_it = compile_train if settings.pop("vmap", False) else compile_command
        print(json.dumps(inspect(compile_it(**settings))), flush=True)
