"""Loading a Stable-Baselines3 model, and checking that it can play a seat as it did at home."""

import json
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from sonder_envs.adapters.actions import Controls, described
from sonder_envs.adapters.generators import watching_globals
from sonder_envs.errors import InputError
from sonder_envs.plugins import load_object, raised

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


def check_model(reference: str, model: Any, observations: Any, actions: Any) -> None:
    """Refuses one that cannot play a seat with these spaces as it did at home."""
    if _lacks_statistics(model):
        raise InputError(
            f"{reference} was trained behind VecNormalize, whose statistics it does not hold; give "
            "the model itself, loaded as in PPO.load(PATH, env=VecNormalize.load(STATISTICS, env))"
        )
    wrap_it = "name a function that applies its wrappers and calls its predict"
    if not _act_alike(home := getattr(model, "action_space", actions), actions):
        raise InputError(
            f"{reference} acts in {described(home)}, and its seat in {described(actions)}; "
            f"{wrap_it}"
        )
    home = model.observation_space
    is_pixels = isinstance(observations, spaces.Box) and observations.high.min() == 255
    if is_pixels and isinstance(home, spaces.Box) and home.high.max() <= 1:
        raise InputError(
            f"{reference} observed {described(home)}, and its seat {described(observations)}; "
            f"{wrap_it}"
        )


def _lacks_statistics(model: Any) -> bool:
    """A model keeps its last observation from before and after VecNormalize. An on-policy one has
    the first only if there was one, and an off-policy one always."""
    before, after = (getattr(model, key, None) for key in ("_last_original_obs", "_last_obs"))
    if before is None or normalizer_of(model):
        return False
    if isinstance(after, np.ndarray) and after.dtype.kind != "f":
        return False
    if hasattr(model, "rollout_buffer"):
        return True
    space = model.observation_space
    return isinstance(after, np.ndarray) and before[0] in space and after[0] not in space


def normalizer_of(model: Any) -> Any:
    return getattr(model, "get_vec_normalize_env", lambda: None)()


def _act_alike(home: Any, here: Any) -> bool:
    """A Box's actions are clipped or scaled to its bounds. The others' count from 0."""
    if isinstance(home, spaces.Box) and isinstance(here, spaces.Box):
        then, now = (np.append(each.low, each.high) for each in (home, here))
        return then.shape == now.shape and np.allclose(then, now)
    one, another = Controls(home), Controls(here)
    return (one.is_single, one.size) == (another.is_single, another.size)
