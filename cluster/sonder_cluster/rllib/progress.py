"""What a training run's checkpoint holds: Sonder's own state, with nothing of RLlib's.

A checkpoint may be a stranger's, and the kernels trust every shape and index that they are given.
So each is checked here, before any kernel runs.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from sonder_cluster.trees import require_like
from sonder_envs.task import Grid, Task
from sonder_policies.optimizer import Adam

if TYPE_CHECKING:
    from sonder_cluster.rllib.algorithm import Emote

ROWS = ("fields", "held")
VIEWS = ("observation", "next_observation", "scene")
MASKS = ("legal", "next_legal")


def get_progress(algorithm: "Emote") -> dict[str, Any]:
    """It shares memory with the live weights, so it must be written before training goes on."""
    updater = algorithm.updater
    tensors = updater.model.state_dict()
    return {
        "model": {name: tensor.numpy(force=True) for name, tensor in tensors.items()},
        "optimizers": {name: _moments(each) for name, each in updater.optimizers.items()},
        "updater": updater.get_state(),
        "collectors": algorithm.get_collectors(),
        "reports": algorithm.reports,
    }


def set_progress(algorithm: "Emote", progress: Mapping[str, Any]) -> None:
    updater = algorithm.updater
    model, seeds = updater.model, updater.settings.seeds
    model.load_state_dict({name: torch.tensor(each) for name, each in progress["model"].items()})
    for name, optimizer in updater.optimizers.items():
        _set_moments(optimizer, progress["optimizers"][name])
    _check_updater(progress["updater"], updater.get_state(), model.task, seeds)
    updater.set_state(progress["updater"])
    algorithm.set_collectors(progress["collectors"])
    algorithm.reports = [
        (int(rounds), {tag: np.reshape(values, seeds) for tag, values in figures.items()})
        for rounds, figures in progress["reports"]
    ]


def _moments(optimizer: Adam) -> dict[int, dict[str, Any]]:
    """By each weight's place. The rates are left out, since the rounds done decide them."""
    return {
        place: {"step": int(state["step"]), "moments": state["moments"].numpy(force=True)}
        for place, state in optimizer.state_dict()["state"].items()
    }


def _set_moments(optimizer: Adam, saved: Mapping[int, Mapping[str, Any]]) -> None:
    for place, state in saved.items():
        live = optimizer.state_of(optimizer.weights[place])
        require_like(state["moments"], live["moments"].numpy(force=True), "an optimizer's moment")
        live["moments"].copy_(torch.tensor(state["moments"]))
        live["step"] = _count(int(state["step"]), "an optimizer's step")


def _check_updater(
    saved: Mapping[str, Any], blank: Mapping[str, Any], task: Task, seeds: int
) -> None:
    _count(saved["rounds_done"], "the number of rounds")
    for name, sums in saved["tally"].items():
        require_like(sums, np.zeros((2, seeds)), name)
    for replay, empty in zip(saved["replays"], blank["replays"], strict=True):
        _check_replay(replay, empty, task)


def _check_replay(saved: Mapping[str, Any], blank: Mapping[str, Any], task: Task) -> None:
    """A new replay has its counters, and no rows until the first arrive."""
    for name, value in saved.items():
        if not isinstance(blank[name], dict):
            require_like(value, blank[name], f"a replay's {name}")
            _require_below(value, 2**62, f"a replay's {name}")
        elif name in ROWS:
            for field, rows in value.items():
                _check_field(field, rows, task)
        else:
            _check_replay(value, blank[name], task)


def _check_field(name: str, rows: np.ndarray, task: Task) -> None:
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


def _count(value: Any, name: str) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**62:
        raise ValueError(f"{name} is out of range")
    return value
