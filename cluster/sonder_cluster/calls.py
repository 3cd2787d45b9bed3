"""Running one short function here, or on a cluster."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from sonder_cluster.addresses import chosen_address

RETRIES = 3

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
    from sonder_cluster.waiting import awaiting

    with ray_session(address):
        # An actor, unlike a task, shows when it has started.
        options: dict[str, Any] = {"max_restarts": RETRIES, "max_task_retries": RETRIES}
        caller: Any = ray.remote(num_cpus=1, **options)(_Caller).remote()
        with awaiting("the task", cpus=1):
            ray.get(caller.__ray_ready__.remote())
        return ray.get(caller.call.remote(lambda: function(*arguments, **keywords)))


class _Caller:
    def call(self, function: Callable[[], Result]) -> Result:
        return function()
