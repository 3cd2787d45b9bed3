"""Which device a population trains on."""

import logging
from functools import cache

import numba
import torch

from sonder_envs.errors import InputError
from sonder_envs.spec import EnvSpec
from sonder_policies.memory import memory_needed
from sonder_policies.registry import imagines
from sonder_policies.settings import TrainingSettings

# A GPU takes about as long over one seed's minibatch as over dozens of seeds'.
FEWEST_SEEDS, SEEDS_PER_THREAD = 16, 4
SEARCHED_ROWS = 6144
# It runs the GPU's code, for checking.
STAND_IN = torch.device("cpu")

logger = logging.getLogger(__name__)


def choose_device(task: EnvSpec, settings: TrainingSettings) -> torch.device | None:
    """None stands for the CPU's kernels."""
    if settings.device == "cpu-torch":
        return STAND_IN
    pays = settings.seeds >= max(FEWEST_SEEDS, SEEDS_PER_THREAD * numba.get_num_threads())
    if settings.device == "cpu" or (settings.device == "auto" and not pays):
        return None
    obstacle = _obstacle(memory_needed(task, settings) + _for_all_at_once(task, settings))
    if not obstacle:
        return torch.device("cuda")
    if settings.device != "auto":
        raise InputError(f"device: {obstacle}")
    if torch.cuda.is_available():
        _warn_once(f"Training on the CPU, since {obstacle}.")
    return None


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def _for_all_at_once(task: EnvSpec, settings: TrainingSettings) -> int:
    """The bytes of what a CPU takes a few rows or seeds at a time, and a GPU whole."""
    view, each = task.observation, 0
    if settings.algorithm == "ppo":
        bits = len(task.learners) * sum(view.sizes) // 8
        each += 2 * settings.rollout * settings.worlds * (bits + 8 * task.state)
    if imagines(task, settings):
        move = 2 * view.entries + 4 * len(task.events) + 2 * task.actions
        each += settings.measuring_rounds * move
        each += SEARCHED_ROWS * 4 * (sum(view.sizes) + 3 * settings.hidden)
    return settings.seeds * each


def _obstacle(needed: int) -> str:
    if not torch.cuda.is_available():
        return f"torch {torch.__version__} finds no CUDA GPU here"
    try:
        torch.cuda.empty_cache()  # What an earlier run left with torch is free too.
        _compute_on(torch.device("cuda"))
        free = torch.cuda.mem_get_info()[0]
    except Exception as error:  # Besides RuntimeError, torch raises kinds of its own as it starts.
        reason = str(error).strip().partition("\n")[0]
        return f"torch {torch.__version__} cannot compute on this GPU: {reason}"
    if needed > free:
        return f"this run needs about {needed / 2**30:,.1f} GB, and {free / 2**30:,.1f} GB are free"
    return ""


def _compute_on(device: torch.device) -> None:
    """torch reports a card as available even if it has no code for it, or cuBLAS has none."""
    ones = torch.ones(2, 16, 16, device=device)
    (ones @ ones).relu().sum().item()
