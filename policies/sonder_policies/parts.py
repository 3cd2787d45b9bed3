"""Finding the class behind a part's name, and checking a user's own."""

from typing import Any

from sonder_envs.errors import InputError
from sonder_envs.plugins import load_callable, load_object
from sonder_envs.task import Grid, Task
from sonder_policies.settings import FOR_VECTORS, PARTS, TrainingSettings

BASES = {
    "imagination": "sonder_policies.imagination.base:Imagination",
    "inference": "sonder_policies.inference.base:Inference",
    "weighting": "sonder_policies.weighting:Weighting",
}
TRIAL_SEEDS = 3


def load_part(settings: TrainingSettings, part: str) -> Any:
    name = getattr(settings, part)
    return load_callable(PARTS[part].get(name, name))


def fitted_to(task: Task, settings: TrainingSettings) -> TrainingSettings:
    """The settings with the imagination that suits the observations."""
    if not task.has_events and settings.imagination in ("swap", "swap-hide"):
        raise InputError("b-vis and b-invis are given a game's analogy, and this is not a game")
    if isinstance(task.observation, Grid) or settings.imagination not in FOR_VECTORS:
        return settings
    return settings.model_copy(update={"imagination": FOR_VECTORS[settings.imagination]})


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
