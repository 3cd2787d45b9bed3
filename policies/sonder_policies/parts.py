"""Finding the class behind a part's name, and checking a user's own."""

from typing import Any

from sonder_envs.errors import InputError
from sonder_envs.plugins import load_callable, load_object
from sonder_envs.task import Task
from sonder_policies.settings import PARTS, TrainingSettings

BASES = {
    "imagination": "sonder_policies.imagination.base:Imagination",
    "inference": "sonder_policies.inference.base:Inference",
    "weighting": "sonder_policies.weighting:Weighting",
}
TRIAL_SEEDS = 3


def load_part(settings: TrainingSettings, part: str) -> Any:
    name = getattr(settings, part)
    return load_callable(PARTS[part].get(name, name))


def check_own_part(task: Task, settings: TrainingSettings, part: str) -> None:
    """Builds it once, so that a mistake shows before training and not after."""
    name, built = getattr(settings, part), load_part(settings, part)
    if not (isinstance(built, type) and issubclass(built, load_object(BASES[part]))):
        raise InputError(f"{part}: {name} must be a subclass of {BASES[part].replace(':', '.')}")
    seat = task.others[:1] if part == "imagination" else []
    trial = built(task, settings.model_copy(update={"seeds": TRIAL_SEEDS}), *seat)
    for key, tensor in getattr(trial, "state_dict", dict)().items():
        if tensor.shape[:1] != (TRIAL_SEEDS,):
            raise InputError(
                f"{part}: in {name}, {key} needs a first axis of settings.seeds, since seeds share "
                "no weights; sonder_policies.layers.Perceptron is a network of that kind"
            )
