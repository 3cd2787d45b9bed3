"""`sonder.batched`."""

from collections.abc import Callable
from functools import wraps
from typing import Any


def batched(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a policy that takes many worlds' observations, stacked along a first axis, and returns
    an action for each."""

    @wraps(function)
    def policy(*arguments: Any, **named: Any) -> Any:
        return function(*arguments, **named)

    policy.batched = True  # type: ignore[attr-defined]
    return policy
