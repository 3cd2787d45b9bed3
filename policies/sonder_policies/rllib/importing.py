"""A stock RLlib module's checkpoint as plain layers, which run without Ray and pickle nothing."""

from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.core.rl_module.rl_module import RLModule
from torch import nn

from sonder_envs.errors import InputError
from sonder_policies.actors.networks import ACTIVATIONS, stack_layers
from sonder_policies.rllib.connectors import NotPlain

TRIALS = 256

Call = tuple[Any, ...]
"""A layer, its arguments and its result."""


class Imported(NamedTuple):
    layers: list[str]
    weights: bytes
    inputs: int
    samples: bool
    """Whether it gives the logits of a distribution, and not values to be greedy on."""


def import_module(path: Path, actions: int) -> Imported:
    """Follows one forward pass, and checks that the layers it met choose as the module does."""
    try:
        module: Any = RLModule.from_checkpoint(str(path.resolve()))
    except Exception as error:
        raise InputError(f"{path} does not load as an RLlib module: {error}") from error
    if isinstance(module, MultiRLModule):
        raise InputError(
            f"{path} holds several modules; name the folder of one: {list(module.keys())}"
        )
    unfit = NotPlain(
        f"{path} is not a plain multi-layer perceptron from a flat observation to {actions} "
        "actions; wrap it in a function, and name that as package.module:function"
    )
    shape = getattr(module.observation_space, "shape", None)
    if module.framework != "torch" or module.is_stateful() or not shape or len(shape) > 1:
        raise unfit
    calls: list[Call] = []
    for layer in module.eval().modules():
        if isinstance(layer, nn.Linear) or type(layer).__name__ in ACTIVATIONS:
            layer.register_forward_hook(lambda *call: calls.append(call))
    inputs = torch.randn(TRIALS, shape[0], generator=torch.Generator().manual_seed(0))
    # Large inputs show a module that clips them in place.
    inputs[TRIALS // 2 :] *= 100
    out = module.forward_inference({Columns.OBS: (given := inputs.clone())})
    samples = Columns.ACTIONS not in out
    if samples and module.get_inference_action_dist_cls() is not TorchCategorical:
        raise unfit
    for chain in _chains(calls, given, actions):
        layers = [type(layer).__name__ for layer in chain]
        weights = safetensors.torch.save(nn.Sequential(*chain).state_dict())
        if _chooses_alike(stack_layers(layers, weights)(inputs), out):
            return Imported(layers, weights, shape[0], samples)
    raise unfit


def _chooses_alike(found: torch.Tensor, out: dict[str, Any]) -> bool:
    if Columns.ACTIONS in out:
        return bool((found.argmax(-1) == out[Columns.ACTIONS]).float().mean() > 0.99)
    logits = out[Columns.ACTION_DIST_INPUTS]
    return found.shape == logits.shape and torch.allclose(
        found.log_softmax(-1), logits.log_softmax(-1), rtol=1e-4, atol=1e-4
    )


def _chains(calls: list[Call], inputs: torch.Tensor, actions: int) -> list[list[nn.Module]]:
    """The runs of layers that lead from the inputs to one figure for each action."""
    leading_to: dict[int, list[nn.Module]] = {id(inputs): []}
    for layer, (given, *_), made in calls:
        if id(given) in leading_to:
            leading_to[id(made)] = [*leading_to[id(given)], layer]
    ends = [id(made) for _, _, made in calls if made.shape[-1] == actions]
    return [leading_to[end] for end in ends if end in leading_to]
