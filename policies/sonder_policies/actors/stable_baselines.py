"""A Stable-Baselines3 model, or one of its contrib package's, as an independent agent."""

import inspect
import json
import zipfile
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sonder_envs.adapters.generators import watching_globals
from sonder_envs.errors import InputError
from sonder_envs.plugins import load_object, raised
from sonder_envs.spec import EnvSpec
from sonder_envs.vector_env import Turn
from sonder_policies.actors.controls import (
    NO_MEMORY,
    blaming,
    checked,
    controls_of,
    masks_of,
    stacked,
)
from sonder_policies.actors.sampling import sample_actions

# By the folder of the policy's class, an algorithm that loads it. A2C's and TRPO's are PPO's too.
LOADERS = {
    "stable_baselines3.common": "stable_baselines3:PPO",
    "stable_baselines3.dqn": "stable_baselines3:DQN",
    "stable_baselines3.sac": "stable_baselines3:SAC",
    "stable_baselines3.td3": "stable_baselines3:TD3",
    "sb3_contrib.common.maskable": "sb3_contrib:MaskablePPO",
    "sb3_contrib.common.recurrent": "sb3_contrib:RecurrentPPO",
    "sb3_contrib.qrdqn": "sb3_contrib:QRDQN",
    "sb3_contrib.tqc": "sb3_contrib:TQC",
}


def load_model(path: Path) -> Any:
    return _loaded(path, path.stat().st_mtime_ns)


@lru_cache(8)
def _loaded(path: Path, version: int) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            home = json.loads(archive.read("data"))["policy_class"]["__module__"]
        loader = LOADERS[home.removesuffix(".policies")]
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError):
        raise InputError(
            f"{path} is not a model of one of Stable-Baselines3's own policies; load it yourself, "
            "and give the model"
        ) from None
    algorithm = load_object(loader)
    try:
        # Loading a model seeds the global generators.
        with watching_globals():
            return algorithm.load(path, device="cpu")
    except Exception as error:
        raise InputError(f"{path}: loading it {raised(error)}") from error


class BaselinesActor:
    """It plays `predict(deterministic=True)`, with a recurrent state for each world. In place of
    an illegal action, it takes the best legal one."""

    memory = NO_MEMORY

    def __init__(self, reference: str, model: Any, task: EnvSpec) -> None:
        self.reference, self.model, self.task = reference, model, task
        self._takes_masks = "action_masks" in inspect.signature(model.predict).parameters
        self._states: dict[int, Any] = {}

    def act(self, turn: Turn) -> Any:
        with blaming(self.reference):
            answers = self._predict(turn)
        return checked(list(answers), turn, self.reference, self.task)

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
        if not controls.is_single:
            return answers
        # Its actions count from 0, whatever the space's start.
        if state is None and not self._takes_masks and not turn.legal.all():
            answers = sample_actions(self._scores(seen), turn.legal[:, : controls.size], None)
        return answers + controls.start

    def _observed(self, turn: Turn) -> Any:
        seen = stacked(turn.raw)
        if isinstance(seen, Mapping):
            keys = getattr(self.model.observation_space, "spaces", None)
            seen = {key: seen[key] for key in keys} if keys else seen["observation"]
        normalizer = getattr(self.model, "get_vec_normalize_env", lambda: None)()
        return normalizer.normalize_obs(seen) if normalizer else seen

    @torch.no_grad()
    def _scores(self, seen: Any) -> torch.Tensor:
        policy = getattr(self.model, "policy", self.model)
        features = policy.obs_to_tensor(seen)[0]
        if hasattr(policy, "q_net"):
            return policy.q_net(features).cpu()
        if hasattr(policy, "quantile_net"):
            return policy.quantile_net(features).mean(1).cpu()
        return policy.get_distribution(features).distribution.logits.cpu()
