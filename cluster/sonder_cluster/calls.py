"""Running one short function here, or on a cluster."""

from collections.abc import Callable
from functools import partial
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

    from sonder_cluster.ray_patches import is_restarting
    from sonder_cluster.startup import ray_session
    from sonder_cluster.waiting import awaiting

    with ray_session(address):
        # An actor, unlike a task, shows when it has started.
        options: dict[str, Any] = {"max_restarts": RETRIES, "max_task_retries": RETRIES}
        caller: Any = ray.remote(num_cpus=1, **options)(_Caller).remote()
        give_up = partial(ray.kill, caller)
        with awaiting("the task", 1, give_up=give_up):
            ray.get(caller.__ray_ready__.remote())
        with awaiting("the task", 1, still=partial(is_restarting, caller), give_up=give_up):
            return ray.get(caller.call.remote(lambda: function(*arguments, **keywords)))


class _Caller:
    def call(self, function: Callable[[], Result]) -> Result:
        return function()
