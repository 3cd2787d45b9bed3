"""`sonder.batched` and `sonder.greedy`, which say how to play a policy."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from sonder_envs.plugins import GREEDY, name_of


def batched(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a policy that takes many worlds' observations, stacked along a first axis, and returns
    an action for each."""

    @wraps(function)
    def policy(*arguments: Any, **named: Any) -> Any:
        return function(*arguments, **named)

    policy.batched = True  # type: ignore[attr-defined]
    return policy


def greedy(model: Any) -> str:
    """A Stable-Baselines3 model, its `.zip` or an RLlib checkpoint, as a policy that takes its
    likeliest action and draws none."""
    return GREEDY + name_of(model)
