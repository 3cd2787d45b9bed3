"""Layers for a population: each tensor has a leading axis of independent seeds."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.spec import EnvSpec, Grid, Pictures, Vector
from sonder_policies.convolutions import Convolutions, Pixels
from sonder_policies.kernels.backward import backward
from sonder_policies.kernels.forward import forward
from sonder_policies.kernels.sparse import NARROW
from sonder_policies.rng import uniform
from sonder_policies.settings import TrainingSettings
from sonder_policies.torch_rng import seeded_torch


def random_weight(seeds: Sequence[int], name: str, fan_in: int, *shape: int) -> nn.Parameter:
    draws = (2 * uniform(seeds, name, 0, *shape) - 1) / np.sqrt(fan_in)
    return nn.Parameter(torch.from_numpy(draws).float())


class OneHot:
    """Observations of small integers as one-hot features: entry i takes `sizes[i]` of them."""

    dtype = np.uint8

    def __init__(self, sizes: Sequence[int]) -> None:
        self.entries, self.features = len(sizes), sum(sizes)
        self.starts = np.cumsum([0, *sizes[:-1]], dtype=np.uint32)
        self._starts_on: dict[torch.device, Tensor] = {}

    def __call__(self, observation: Tensor) -> Tensor:
        """[..., entries] -> [..., features]"""
        if (device := observation.device) not in self._starts_on:
            self._starts_on[device] = torch.from_numpy(self.starts.astype(np.int64)).to(device)
        features = torch.zeros(*observation.shape[:-1], self.features, device=device)
        return features.scatter_(-1, observation + self._starts_on[device], 1.0)

    def nearest(self, features: Tensor) -> Tensor:
        """The observation whose features are nearest to these."""
        entries = features.tensor_split(self.starts[1:].tolist(), dim=-1)
        return torch.stack([entry.argmax(-1) for entry in entries], dim=-1).byte()


class Numbers:
    """Observations that are features already."""

    starts, dtype = None, np.float32

    def __init__(self, size: int) -> None:
        self.entries = self.features = size

    def __call__(self, observation: Tensor) -> Tensor:
        return observation

    nearest = __call__


def encoder_for(observation: Grid | Vector) -> Any:
    if isinstance(observation, Pictures):
        return Pixels(observation)
    return (
        Numbers(observation.size) if isinstance(observation, Vector) else OneHot(observation.sizes)
    )


def _forward(
    starts: Any, weights: tuple[Array, ...], scale: float, observation: Array, keeps: bool = False
) -> tuple[Array, Array]:
    (seeds, rows, _), (_, outputs, units) = observation.shape, weights[3].shape
    # torch aligns its memory to cache lines, and NumPy does not.
    hidden = (
        torch.empty(seeds, 2, rows, units).numpy() if keeps else np.empty((seeds, 2, 0, 0), "f4")
    )
    out = np.empty((seeds, rows, outputs), np.float32)
    forward(observation, starts, weights, scale, hidden, out)
    return out, hidden


def traced(
    network: "Perceptron", observation: Array, weights: Sequence[Tensor] = ()
) -> tuple[Array, Callable[[Array], list[Tensor]]]:
    """The kernels' outputs, and a function from a gradient at them to each weight's."""
    starts, arrays, scale = network.arrays(weights)
    out, hidden = _forward(starts, arrays, scale, observation, keeps=True)

    def gradients(at_outputs: Array) -> list[Tensor]:
        results = [torch.empty(weight.shape) for weight in arrays]
        unscaled = np.multiply(at_outputs, scale, order="C")
        backward(observation, starts, arrays, hidden, unscaled, tuple(r.numpy() for r in results))
        return results

    return out, gradients


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, network: Any, observation: Array, *weights: Tensor) -> Tensor:
        out, context.gradients = traced(network, observation, weights)
        return torch.from_numpy(out)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *context.gradients(gradient.numpy())


class Perceptron(nn.Module):
    """Two hidden layers with ReLU. Its outputs are multiplied by `scale`."""

    dense = False
    """Whether it runs in plain torch, on its weights' device, and not in the CPU's kernels."""

    def __init__(
        self,
        encode: OneHot | Numbers,
        hidden: int,
        outputs: int,
        seeds: Sequence[int],
        name: str,
        scale: float = 1.0,
    ) -> None:
        super().__init__()
        if hidden % NARROW:
            raise ValueError(f"hidden must be a multiple of {NARROW}, not {hidden}")
        self.encode, self.scale = encode, float(scale)
        features = self.encode.features
        self.first = random_weight(seeds, f"{name}/first", features, features, hidden)
        self.second = random_weight(seeds, f"{name}/second", hidden, hidden, hidden)
        self.second_bias = nn.Parameter(torch.zeros(len(seeds), 1, hidden))
        self.last = random_weight(seeds, f"{name}/last", hidden, outputs, hidden)
        self.last_bias = nn.Parameter(torch.zeros(len(seeds), 1, outputs))

    @property
    def in_kernels(self) -> bool:
        return not self.dense and self.first.is_cpu

    def forward(self, observation: Tensor, first: Tensor | None = None) -> Tensor:
        """[seeds, rows, entries] -> [seeds, rows, outputs]; `first` replaces the first layer.

        The kernels trust that every entry is in range.
        """
        if not self.in_kernels or not (self.encode.starts is not None or self._takes(observation)):
            features = self.encode(observation.to(self.first.device))
            return self.on_features(features, first).to(observation.device)
        own_first, *rest = self.weights()
        weights = (own_first if first is None else first.contiguous(), *rest)
        entries = np.ascontiguousarray(observation.numpy(), self.encode.dtype)
        if torch.is_grad_enabled() and any(weight.requires_grad for weight in weights):
            return _Pass.apply(self, entries, *weights)
        return torch.from_numpy(_forward(*self.arrays(weights), entries)[0])

    def _takes(self, numbers: Tensor) -> bool:
        """The kernels neither broadcast, nor give their input's gradient."""
        fits = numbers.ndim == 3 and numbers.shape[::2] == self.first.shape[:2]
        return fits and numbers.is_cpu and not numbers.requires_grad

    def on_features(self, features: Tensor, first: Tensor | None = None) -> Tensor:
        """The same for features that need not be one-hot, such as an imagined state."""
        first = self.first if first is None else first
        hidden = torch.baddbmm(self.second_bias, (features @ first).relu(), self.second)
        return torch.baddbmm(self.last_bias, hidden.relu(), self.last.mT) * self.scale

    def weights(self) -> tuple[Tensor, ...]:
        return self.first, self.second, self.second_bias, self.last, self.last_bias

    def arrays(self, weights: Sequence[Tensor] = ()) -> tuple[Any, tuple[Array, ...], float]:
        """`starts`, `weights` and `scale`, as the kernels take them."""
        arrays = tuple(weight.numpy(force=True) for weight in weights or self.weights())
        return self.encode.starts, arrays, self.scale


class QNetwork(Perceptron):
    """Action values in the learner's reward units, and then any `extra` outputs."""

    def __init__(
        self, task: EnvSpec, settings: TrainingSettings, name: str, extra: int = 0
    ) -> None:
        view, seeds, outputs = task.observation, settings.seed_list, task.actions + extra
        encode: Any = (
            Convolutions(view, seeds, name) if isinstance(view, Pictures) else encoder_for(view)
        )
        super().__init__(encode, settings.hidden, outputs, seeds, name, task.reward_scale)
        self.dense = isinstance(view, Pictures)


class PerSeed(nn.Module):
    """Any torch module, with weights of its own for each seed: [seeds, ...] -> [seeds, ...].

    Its first weights depend on the seed and on `name`.
    """

    def __init__(self, build: Callable[[], nn.Module], seeds: Sequence[int], name: str) -> None:
        super().__init__()
        copies = []
        for seed in seeds:
            with seeded_torch(seed, f"module {name}"):
                copies.append(build())
        self.module = copies[0]
        for place, part in self.module.named_modules():
            for key, tensor in (
                *part.named_parameters(recurse=False),
                *part.named_buffers(recurse=False),
            ):
                both = torch.stack([getattr(each.get_submodule(place), key) for each in copies])
                is_weight = isinstance(tensor, nn.Parameter)
                setattr(part, key, nn.Parameter(both, tensor.requires_grad) if is_weight else both)

    def forward(self, *inputs: Tensor) -> Tensor:
        tensors = dict(self.module.named_parameters()) | dict(self.module.named_buffers())
        return torch.stack(
            [
                functional_call(self.module, {k: v[seed] for k, v in tensors.items()}, rows)
                for seed, rows in enumerate(zip(*inputs, strict=True))
            ]
        )


def frozen_copy(network: QNetwork) -> QNetwork:
    return copy.deepcopy(network).requires_grad_(False)


def on_arrays(network: nn.Module) -> Callable[[Array], Array]:
    """`forward` for NumPy, without gradients and with less to do for each call."""
    if own := getattr(network, "on_arrays", None):
        return own()
    if (type(network) is Perceptron or type(network) is QNetwork) and network.in_kernels:
        arrays, dtype = network.arrays(), network.encode.dtype
        return lambda rows: _forward(*arrays, np.ascontiguousarray(rows, dtype))[0]
    return torch.inference_mode()(lambda rows: network(torch.from_numpy(rows)).numpy())


def load_weights(
    module: nn.Module, names: Collection[str], tensors: Mapping[str, Tensor], source: object
) -> None:
    """Fills and freezes a module, if `tensors` are those of `names` and have their shapes."""
    shapes = {name: tensor.shape for name, tensor in module.state_dict().items()}
    fit = set(names) == tensors.keys() and all(
        each.shape in (shapes[name], (1, *shapes[name])) for name, each in tensors.items()
    )
    if not fit:
        raise InputError(f"{source} is damaged: its weights do not fit its config")
    module.load_state_dict({k: v.reshape(shapes[k]) for k, v in tensors.items()}, strict=False)
    module.requires_grad_(False)
