"""Weights & Biases' `sync_tensorboard`, which watches only TensorBoard's stock writers."""

import sys
from collections.abc import Mapping
from typing import Any


def syncing_wandb() -> Any:
    """The module, if this process has called `wandb.init(sync_tensorboard=True)`."""
    wandb: Any = sys.modules.get("wandb")
    return wandb if getattr(wandb, "run", None) and wandb.patched["tensorboard"] else None


def forward(run: str, step: int, values: Mapping[str, Any]) -> None:
    """Each TensorBoard run has an axis of its own, since W&B's step may never go back."""
    if wandb := syncing_wandb():
        axis, named = f"{run}/step", {f"{run}/{tag}": value for tag, value in values.items()}
        wandb.log(named | {axis: step})


def declare_axis(run: str) -> None:
    if wandb := syncing_wandb():
        wandb.define_metric(f"{run}/*", step_metric=f"{run}/step")
