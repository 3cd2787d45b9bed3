"""What the training loop asks of the things that learn in it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from sonder_envs.rollout import Rollout
from sonder_policies.clock import Clock

Metrics = dict[str, Tensor]
"""By TensorBoard tag, figures shaped [minibatches, seeds], or [seeds] for one."""


class Stateful:
    """For an exact resume, it saves each attribute that is a torch optimizer or has `get_state`
    and `set_state`, alone or in a list. Weights and buffers are saved with the model."""

    def get_state(self) -> dict[str, Any]:
        return {name: _state_of(each) for name, each in self._stateful()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        for name, each in self._stateful():
            if hasattr(each, "set_state"):
                each.set_state(state[name])
            else:
                each.load_state_dict(tree_map_only(np.ndarray, torch.tensor, state[name]))

    def _stateful(self) -> Iterator[tuple[str, Any]]:
        for name, value in vars(self).items():
            listed = enumerate(value) if isinstance(value, list) else [("", value)]
            for index, each in listed:
                if hasattr(each, "set_state") or isinstance(each, torch.optim.Optimizer):
                    yield f"{name}{index}", each


def _state_of(thing: Any) -> Any:
    if hasattr(thing, "get_state"):
        return thing.get_state()
    return tree_map_only(Tensor, lambda each: each.numpy(force=True).copy(), thing.state_dict())


class Observer(Stateful):
    """One part of the model of others. It owns its data and its schedule."""

    def observe(self, rollout: Rollout, clock: Clock) -> None:
        """Keeps what it needs of a rollout. It never reads another agent's rewards."""
        raise NotImplementedError

    def update(self, clock: Clock) -> Metrics:
        raise NotImplementedError
