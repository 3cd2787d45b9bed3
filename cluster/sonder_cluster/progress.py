"""What a training run's checkpoint holds: Sonder's own state, with nothing of RLlib's.

A checkpoint may be a stranger's, and the kernels trust every shape and index that they are given.
So each is checked here, before any kernel runs.
"""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch

from sonder_cluster.trees import require_like
from sonder_envs.spec import EnvSpec, Grid
from sonder_policies.agent import Agent, Report

ROWS = ("fields", "held")
VIEWS = ("observation", "next_observation", "scene")
MASKS = ("legal", "next_legal")


class Training(Protocol):
    """The Algorithm, or one process's share of its seeds."""

    reports: list[Report]

    @property
    def agent(self) -> Agent: ...

    def get_collectors(self) -> list[Any]: ...

    def set_collectors(self, states: list[Any]) -> None: ...


def get_progress(algorithm: Training) -> dict[str, Any]:
    """It shares memory with the live weights, so it must be written before training goes on."""
    tensors = algorithm.agent.model.state_dict()
    return {
        "model": {name: tensor.numpy(force=True) for name, tensor in tensors.items()},
        "agent": algorithm.agent.get_state(),
        "collectors": algorithm.get_collectors(),
        "reports": algorithm.reports,
    }


def set_progress(algorithm: Training, progress: Mapping[str, Any]) -> None:
    agent, saved = algorithm.agent, progress["agent"]
    agent.model.load_state_dict({k: torch.tensor(each) for k, each in progress["model"].items()})
    _require_below(np.array(saved["rounds"]), 2**62, "the number of rounds")
    _check_replays(saved["parts"], agent.get_state()["parts"], agent.model.task)
    agent.set_state(saved)
    algorithm.set_collectors(progress["collectors"])
    algorithm.reports = [
        (
            int(rounds),
            {tag: np.reshape(each, agent.settings.seeds) for tag, each in figures.items()},
        )
        for rounds, figures in progress["reports"]
    ]


def _check_replays(saved: Any, blank: Any, task: EnvSpec) -> None:
    """Finds them where an untrained agent's state has them."""
    for name, empty in blank.items() if isinstance(blank, dict) else ():
        if name in ("fields", "held"):
            for field, rings in saved[name].items():
                _check_field(field, rings, task)
        elif name in ("added", "met", "seen", "episodes") and isinstance(empty, np.ndarray):
            require_like(saved[name], empty, f"a replay's {name}")
            _require_below(saved[name], 2**62, f"a replay's {name}")
        elif name in saved:
            _check_replays(saved[name], empty, task.acting if name == "learner" else task)


def _check_field(name: str, rows: np.ndarray, task: EnvSpec) -> None:
    view, label = task.observation, f"a replay's {name}"
    width = {**dict.fromkeys(VIEWS, view.entries), **dict.fromkeys(MASKS, task.actions)}.get(name)
    if width and rows.shape[-1] != width:
        raise ValueError(f"{label} has {rows.shape[-1]} entries, not {width}")
    if name == "action":
        _require_below(rows, task.actions, label)
    elif name in VIEWS and isinstance(view, Grid):
        _require_below(rows, np.array(view.sizes), label)


def _require_below(array: np.ndarray, limit: int | np.ndarray, name: str) -> None:
    if array.dtype.kind not in "iu" or (array < 0).any() or (array >= limit).any():
        raise ValueError(f"{name} is out of range")
