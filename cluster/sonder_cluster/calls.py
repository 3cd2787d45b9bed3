"""Running one short function here, or on a cluster."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from sonder_cluster.addresses import chosen_address

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def call_at(
    address: str | None,
    function: Callable[Arguments, Result],
    *arguments: Arguments.args,
    **keywords: Arguments.kwargs,
) -> Result:
    """Without a cluster to join, Ray does not start at all."""
    if chosen_address(address) is None:
        return function(*arguments, **keywords)
    import ray

    from sonder_cluster.startup import ray_session

    with ray_session(address):
        return ray.get(ray.remote(lambda: function(*arguments, **keywords)).remote())
