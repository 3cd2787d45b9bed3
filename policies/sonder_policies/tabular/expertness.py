"""Expertness measures. Each takes an agent's experience and returns a number for every state."""

from collections.abc import Callable

import numpy as np

from sonder_envs.plugins import load_callable
from sonder_policies.tabular.experience import Experience

Measure = Callable[[Experience], np.ndarray]


def absolute(experience: Experience) -> np.ndarray:
    return experience.sum_by_state(np.abs(experience.reward))


def normal(experience: Experience) -> np.ndarray:
    return experience.sum_by_state(experience.reward)


def positive(experience: Experience) -> np.ndarray:
    return experience.sum_by_state(np.maximum(experience.reward, 0))


def negative(experience: Experience) -> np.ndarray:
    return experience.sum_by_state(np.maximum(-experience.reward, 0))


def average_move(experience: Experience) -> np.ndarray:
    """One over the mean steps per trial. It describes the agent, so all its states have it."""
    visits = experience.sum_by_state(1.0)
    steps = visits.sum(axis=-1, keepdims=True)
    return np.divide(experience.trials, steps, out=np.zeros_like(visits), where=steps > 0)


BUILT_IN: dict[str, Measure] = {
    "absolute": absolute,
    "normal": normal,
    "positive": positive,
    "negative": negative,
    # The same sum as `normal`, over an experience that is emptied at each share.
    "gradient": normal,
    "average-move": average_move,
}


def measure_named(name: str) -> Measure:
    return BUILT_IN.get(name) or load_callable(name)
