"""A Stable-Baselines3 model, or one of its contrib package's, as an independent agent."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from sonder_envs.errors import InputError
from sonder_envs.spec import EnvSpec
from sonder_envs.vector_env import Turn
from sonder_policies.actors.baselines_models import normalizer_of
from sonder_policies.actors.controls import (
    NO_MEMORY,
    blaming,
    checked,
    controls_of,
    masks_of,
    stacked,
)
from sonder_policies.actors.sampling import sample_actions, spread_draws


class BaselinesActor:
    """It plays `predict`, with a recurrent state for each world, and only legal Discrete actions.
    If it `samples`, a policy that is a distribution draws by the turn's draws."""

    memory = NO_MEMORY

    def __init__(self, reference: str, model: Any, task: EnvSpec, samples: bool) -> None:
        self.reference, self.model, self.task, self.samples = reference, model, task, samples
        self._takes_masks = "action_masks" in inspect.signature(model.predict).parameters
        self._policy = policy = getattr(model, "policy", model)
        self._distribution = getattr(getattr(policy, "actor", policy), "action_dist", None)
        self._states: dict[int, Any] = {}

    def act(self, turn: Turn) -> Any:
        with blaming(self.reference), self._choosing(turn):
            answers = self._predict(turn)
        return checked(controls_of(turn).from_zero(answers), turn, self.reference, self.task)

    @contextmanager
    def _choosing(self, turn: Turn) -> Iterator[None]:
        """`predict` would draw from torch's generator, and knows no mask unless it is maskable."""
        if self._distribution is None:
            yield
            return
        self._distribution.get_actions = lambda deterministic: self._choose(turn)
        try:
            yield
        finally:
            del self._distribution.get_actions

    def _choose(self, turn: Turn) -> torch.Tensor:
        own: Any = self._distribution
        inner, controls = getattr(own, "distributions", None) or own.distribution, controls_of(turn)
        if controls.is_single:
            draws, legal = turn.draws if self.samples else None, turn.legal[:, : controls.size]
            return torch.from_numpy(sample_actions(inner.logits.cpu(), legal, draws))
        if not self.samples:
            return own.mode()
        if isinstance(inner, list):
            logits = [part.logits.cpu() for part in inner]
            masks = masks_of(turn) or [np.ones(part.shape) for part in logits]
            parts = zip(logits, masks, spread_draws(turn.draws, len(inner)).T, strict=True)
            chosen = [sample_actions(part, mask > 0, draws) for part, mask, draws in parts]
            return torch.from_numpy(np.stack(chosen, 1))
        shares = torch.from_numpy(spread_draws(turn.draws, inner.mean.shape[1])).to(
            inner.mean.device
        )
        if isinstance(inner, torch.distributions.Bernoulli):
            return (shares < inner.probs).float()
        # The mode is the Gaussian's mean, squashed where the policy squashes.
        inner.loc = inner.icdf(shares).float()
        return own.mode()

    def _predict(self, turn: Turn) -> Any:
        seen, worlds, controls = self._observed(turn), turn.worlds.tolist(), controls_of(turn)
        options: dict[str, Any] = {"episode_start": turn.first, "deterministic": True}
        if self._takes_masks and (masks := masks_of(turn)) is not None:
            options["action_masks"] = np.hstack(masks) if isinstance(masks, tuple) else masks
        if self._states:
            # A world that starts an episode has its state cleared, so any will do for it.
            spare = next(iter(self._states.values()))
            parts = zip(*(self._states.get(world, spare) for world in worlds), strict=True)
            options["state"] = tuple(np.stack(part, 1) for part in parts)
        answers, state = self.model.predict(seen, **options)
        if state is not None:
            if not self.task.restores_actors:
                raise InputError(f"{self.reference} has a memory, which a game cannot restore")
            self._states |= {w: [part[:, i] for part in state] for i, w in enumerate(worlds)}
        is_masked = self._distribution is not None or self._takes_masks or state is not None
        if controls.is_single and not (is_masked or turn.legal.all()):
            return sample_actions(self._values(seen), turn.legal[:, : controls.size], None)
        return answers

    def _observed(self, turn: Turn) -> Any:
        seen = stacked(turn.raw)
        if isinstance(seen, Mapping):
            keys = getattr(self.model.observation_space, "spaces", None)
            seen = {key: seen[key] for key in keys} if keys else seen["observation"]
        return normalizer.normalize_obs(seen) if (normalizer := normalizer_of(self.model)) else seen

    @torch.no_grad()
    def _values(self, seen: Any) -> torch.Tensor:
        features = self._policy.obs_to_tensor(seen)[0]
        if hasattr(self._policy, "quantile_net"):
            return self._policy.quantile_net(features).mean(1).cpu()
        return self._policy.q_net(features).cpu()
