"""Finding the class behind a part's name."""

from typing import Any

from sonder_envs.plugins import load_callable
from sonder_policies.settings import PARTS, TrainingSettings


def load_part(settings: TrainingSettings, part: str) -> Any:
    name = getattr(settings, part)
    return load_callable(PARTS[part].get(name, name))
