"""Comparing the kernels' results with the reference's."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sonder_envs.rollout import Steps
from sonder_envs.spec import EnvSpec
from sonder_policies.data.batches import Losses

# How far bfloat16 may leave a result from float32's, as a share of its norm. Gradients are the
# worse, since a rounding can switch a ReLU.
VALUE_TOLERANCE, GRADIENT_TOLERANCE = 0.02, 0.15
# Adam's first step is the gradient's sign, which any rounding can change. A later one is not.
STEPS_BEFORE, SQUARE_BEFORE = 2, 1e-6


def require_close(
    found: Mapping[str, Any], wanted: Mapping[str, Any], tolerance: float
) -> dict[str, float]:
    """Floats may differ by that share of their norm, and nothing else at all."""
    gaps = {}
    for name, array in wanted.items():
        ours, theirs = (torch.as_tensor(each).detach().cpu() for each in (found[name], array))
        if ours.shape != theirs.shape:
            raise ArithmeticError(f"{name} has another shape than the reference's")
        limit = tolerance * theirs.is_floating_point()
        apart = torch.where(ours.isnan() & theirs.isnan(), 0, ours.double() - theirs.double())
        gaps[name] = float(apart.norm() / theirs.double().nan_to_num().norm().clamp_min(1e-30))
        if not gaps[name] <= limit:
            raise ArithmeticError(f"{name} is off the reference by {gaps[name]:.2g} of its norm")
    return gaps


def require_same_update(update: Callable[[Any], Losses], ours: Any, plain: Any) -> dict[str, float]:
    """Each of the two has a `module` and an `optimizer`. `update` returns figures to compare, and
    so are its changes to each weight and moment."""
    (values, changes), (wanted, wanted_changes) = (_effects(update, each) for each in (ours, plain))
    gaps = require_close(values, wanted, VALUE_TOLERANCE)
    return gaps | require_close(changes, wanted_changes, GRADIENT_TOLERANCE)


def _effects(update: Callable[[Any], Losses], trainer: Any) -> tuple[Losses, Losses]:
    module, optimizer, random = trainer.module, trainer.optimizer, torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in module.parameters():
            # The biases must not be 0, nor a target network the acting one.
            noise = 0.02 * torch.randn(weight.shape, generator=random)
            weight.copy_((weight + noise.to(weight)).bfloat16())
    for group in optimizer.param_groups:
        group["lr"] *= 2e-4 / optimizer.param_groups[0]["initial_lr"]
    trained = {name: each for name, each in module.named_parameters() if each.requires_grad}
    before = {name: weight.detach().clone() for name, weight in trained.items()}
    for weight in trained.values():
        optimizer.state_of(weight)["step"] = STEPS_BEFORE
        optimizer.state_of(weight)["moments"][1] = SQUARE_BEFORE
    values, changes = update(trainer), dict[str, Tensor]()
    for name, weight in trained.items():
        state = optimizer.state[weight]
        changes[name] = weight.detach() - before[name]
        changes[f"{name}'s mean"], changes[f"{name}'s square"] = state["moments"]
        changes[f"{name}'s steps"] = state["step"].long()
    return values, changes


def made_up_steps(task: EnvSpec, *shape: int) -> Steps:
    random = np.random.default_rng(0)
    views = random.integers(task.observation.sizes, size=(2, *shape, task.observation.entries))
    legal, chance = random.random((*shape, task.actions)) < 0.7, random.random(shape)
    action = random.integers(task.actions, size=shape).astype(np.int8)
    legal |= action[..., None] == np.arange(task.actions)
    return Steps(
        observation=views[0].astype(np.uint8),
        legal=legal,
        action=action,
        reward=(task.reward_scale * random.normal(0.1, 0.1, shape)).astype(np.float32),
        next_observation=views[1].astype(np.uint8),
        next_legal=legal,
        terminated=chance < 0.1,
        ended=chance < 0.2,
        outcome=np.zeros((*shape, 1)),
    )
