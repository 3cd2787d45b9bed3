"""Compiles every kernel for an H100, on a machine with `sonder-rl[cuda]` and no GPU.

python benchmarks/gpu_compile.py

It takes the calls of short runs through Triton's and numba-cuda's own launchers, as far as the
driver, for which it stands in. So no kernel of Triton's runs, and no value here means anything.
"""

import re
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numba.cuda.api
import numba.cuda.codegen
import numba.cuda.cudadrv.devices
import numba.cuda.dispatcher
import torch
import triton
from triton.backends.compiler import GPUTarget

from sonder_envs.games.game import load_game
from sonder_policies.learners.backends.cuda import network, threads, trial
from sonder_policies.metrics import RunningMeans
from sonder_policies.problem import Problem
from sonder_policies.registry import defaults_for
from sonder_policies.settings import TrainingSettings

# An H100's, in bytes.
SHARED_MEMORY, PARAMETERS = 232_448, 4096
SHORT = {"device": "cpu-torch", "seeds": 2, "worlds": 64, "rollout": 4, "rounds": 256}
RUNS = [
    ("assistive-1", {"method": "selfish"}),
    ("assistive-1", {"seat_rounds": 4}),
    ("clean-up", {"minibatches": 2}),
]
compiled = set()


def report(name, cubin, shared, began):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(cubin)
        tool = triton.knobs.nvidia.cuobjdump.path
        usage = subprocess.check_output([tool, "--dump-resource-usage", file.name], text=True)
    registers, stack = re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()
    assert shared <= SHARED_MEMORY
    seconds = time.perf_counter() - began
    print(f"{name:<16}{registers:>10}{stack:>8}{shared:>8}{seconds:>9.1f}", flush=True)


def stand_in_for_triton():
    target, run = GPUTarget("cuda", 90, 32), triton.JITFunction.run
    driver = Mock(get_current_device=lambda: 0, get_current_target=lambda: target)
    triton.runtime.driver.set_active(driver)

    def compile_only(function, *arguments, warmup, **options):
        began, kernel = time.perf_counter(), run(function, *arguments, warmup=True, **options)
        if kernel.hash not in compiled:
            compiled.add(kernel.hash)
            report(kernel.name, kernel.asm["cubin"], kernel.metadata.shared, began)
        # What a kernel would have written must not end the run.
        for each in arguments:
            if isinstance(each, torch.Tensor) and each.is_floating_point():
                each.nan_to_num_(0, 0, 0).clamp_(-1e6, 1e6)

    triton.JITFunction.run = compile_only
    network.narrow_type = lambda device: torch.bfloat16


def stand_in_for_numba():
    device, simulate = SimpleNamespace(compute_capability=(9, 0), id=0), threads._in_simulator
    context = Mock(device=device)
    numba.cuda.api.current_context = lambda: context
    numba.cuda.cudadrv.devices._runtime.get_or_create_context = lambda *_: context
    numba.cuda.cudadrv.devices._runtime.ensure_context = Mock(return_value=torch.no_grad())
    numba.cuda.dispatcher.get_current_device = lambda: device
    numba.cuda.codegen.CUDACodeLibrary.get_cufunc = lambda library: Mock(kernel=library)
    numba.cuda.dispatcher.launch = launched = Mock()
    torch.cuda.current_stream = lambda: SimpleNamespace(cuda_stream=0)
    torch.Tensor.__cuda_array_interface__ = property(lambda it: it.numpy().__array_interface__)

    def compile_and_simulate(function, count, given):
        began = time.perf_counter()
        threads._on_gpu(function, count, given)
        _, _, library, *passed = launched.call_args.args
        if library not in compiled:
            compiled.add(library)
            declared = re.search(r"\.entry.*?\)", library.get_asm_str((9, 0)), re.DOTALL)[0]
            assert declared.count(".param") == len(passed) <= PARAMETERS // 8
            report(function.__name__, library.get_cubin((9, 0)).code, 0, began)
        simulate(function, count, given)

    threads._in_simulator = compile_and_simulate


def main():
    stand_in_for_triton()
    stand_in_for_numba()
    trial.wants_kernels = trial.passes = lambda *_: True
    RunningMeans.add_metrics = Mock()
    from sonder_policies.training import train

    print(f"{'kernel':<16}{'registers':>10}{'stack':>8}{'shared':>8}{'seconds':>9}")
    for name, settings in RUNS:
        problem = Problem(name=name, text=load_game(name).text)
        train(problem, TrainingSettings(**defaults_for(problem) | SHORT | settings))


if __name__ == "__main__":
    main()
