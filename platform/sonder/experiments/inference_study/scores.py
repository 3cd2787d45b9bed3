"""Answers set beside the truth. Rewards are compared as unit vectors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sonder_envs.arrays import Array

METHODS = ("measured", "event rates", "analogy")
SIZEABLE = 0.2


def unit(vector: Any) -> Array:
    return np.asarray(vector) / max(float(np.linalg.norm(vector)), 1e-12)


def cosine(answer: Any, taste: Any) -> float:
    """0 where the answer is that it cannot tell."""
    return float(unit(answer) @ unit(taste))


def score(pairs: Sequence[tuple[Any, Mapping[str, Any]]]) -> dict[str, Any]:
    """Of some agents, each as its taste and one set of answers."""
    truth = np.array([unit(taste) for taste, _ in pairs])
    mean, low, high = (
        np.array([each[k] for _, each in pairs]) for k in ("measured", "low", "high")
    )
    # The intervals are in units of the largest reward, and the truth is brought to those.
    length = np.linalg.norm(mean, axis=1)
    scaled = truth * np.where(length > 0, length, 1 / np.abs(truth).max(1))[:, None]
    sign = (low > 0) * 1 - (high < 0)
    cosines = {name: [cosine(each[name], taste) for taste, each in pairs] for name in METHODS}
    return {
        "agents": len(pairs),
        "cosine": {
            name: {"median": float(np.median(each)), "mean": float(np.mean(each))}
            for name, each in cosines.items()
        },
        "covered": float(((low <= scaled) & (scaled <= high)).mean()),
        "signed": float((sign != 0)[np.abs(truth) > SIZEABLE].mean()),
        "signs": int((sign != 0).sum()),
        "wrong_signs": int((sign * truth < 0).sum()),
    }
