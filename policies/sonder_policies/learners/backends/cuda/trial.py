"""Whether a run may use the kernels: only once they have given the reference's results."""

import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch

from sonder_policies.settings import TrainingSettings

logger = logging.getLogger(__name__)

# Under `auto`, a run of fewer rounds over all its seeds would end before the kernels had paid for
# their compiling.
FEWEST_ROUNDS = 10**8
LONGEST_CHECK = 600
# An older card has no bfloat16, and Triton takes a minute to compile slow scalar code for it.
LEAST_CAPABILITY = (8, 0)

Check = Callable[..., dict[str, float]]
"""It raises an error unless some kernels are right, and returns how far each result is off."""

_IN_CHILD = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
check, arguments = pickle.load(sys.stdin.buffer)
check(*arguments)
"""


def wants_kernels(settings: TrainingSettings, device: torch.device | None) -> bool:
    """`device` is what `choose_device` gave."""
    if device is None:
        return False
    if device.type != "cuda":
        return os.environ.get("TRITON_INTERPRET") == "1"
    if settings.device == "auto" and settings.seeds * settings.rounds < FEWEST_ROUNDS:
        return False
    return (
        settings.device != "cuda-torch"
        and torch.cuda.get_device_capability(device) >= LEAST_CAPABILITY
        and all(map(find_spec, ("triton", "numba_cuda")))
    )


def passes(what: str, settings: TrainingSettings, check: Check, *arguments: Any) -> bool:
    """Runs the check, and says why if it fails.

    A kernel that hangs or touches a wrong address takes its whole process's GPU with it. So under
    `auto`, where nobody asked for the kernels, another process goes first.
    """
    try:
        if settings.device == "auto":
            _in_another_process(pickle.dumps((check, arguments)))
        gaps = check(*arguments)
    except Exception as error:  # Two compilers and a driver may raise anything.
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        logger.warning("The GPU's kernels for %s are not used. %.500s", what, reason)
        return False
    logger.info(
        "The GPU's kernels for %s are within %.2g of the reference", what, max(gaps.values())
    )
    return True


@cache
def _in_another_process(call: bytes) -> None:
    request = pickle.dumps(sys.path) + call
    command = [sys.executable, "-P", "-c", _IN_CHILD]
    child = subprocess.run(command, input=request, capture_output=True, timeout=LONGEST_CHECK)
    if child.returncode:
        said = child.stderr.decode(errors="replace").strip()[-400:]
        raise ChildProcessError(f"their check ended with status {child.returncode}: {said}")
