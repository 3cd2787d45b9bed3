"""A team on Ray: agents in actors spread over the nodes, and the sharing service."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import ray
from ray.exceptions import ObjectLostError, RayActorError, RayError, RayTaskError

from sonder_cluster.tabular.group import AgentGroup
from sonder_cluster.tabular.gym_runs import Outcome, run_seed
from sonder_cluster.tabular.scenario import GymScenario, Scenario
from sonder_cluster.tabular.service import SharingService
from sonder_cluster.tabular.team import MemberLostError, Team
from sonder_cluster.waiting import awaiting
from sonder_envs.errors import InputError, RunError


@ray.remote(scheduling_strategy="SPREAD")
class AgentActor(AgentGroup):
    pass


class ActorTeam(Team):
    def __init__(self, scenario: Scenario, actors: int | None = None) -> None:
        """One actor for each agent, or for each core if there are fewer, unless told otherwise."""
        cores = _cores()
        self.scenario, self.size = scenario, len(scenario.trainees())
        self.actors = min(self.size, actors or cores)
        # More actors than cores would wait for ever for a core of their own.
        self.cores_each = 1 if self.actors <= cores else 0
        self.groups = [self._new_group(index) for index in range(self.actors)]
        self.service = self._new_service()

    def call(self, member: Any, method: str, *arguments: Any) -> Any:
        return getattr(member, method).remote(*arguments)

    def wait(self, calls: list[Any]) -> list[Any]:
        try:
            return ray.get(calls)
        except RayError as error:
            cause = _cause_of(error)
            if self._replace_dead() or isinstance(cause, RayActorError | ObjectLostError):
                raise MemberLostError(str(cause)) from error
            raise RunError(f"an agent or the sharing service failed: {error}") from error

    def close(self) -> None:
        for member in [*self.groups, self.service]:
            ray.kill(member)

    def _replace_dead(self) -> bool:
        dead = [index for index, group in enumerate(self.groups) if not _answers(group)]
        # The node that died may have taken with it the cores that its actors had.
        self.cores_each = 0 if dead else self.cores_each
        for index in dead:
            self.groups[index] = self._new_group(index)
        if _answers(self.service):
            return bool(dead)
        self.service = self._new_service()
        return True

    def _new_group(self, index: int) -> Any:
        numbers = range(index, self.size, self.actors)
        actor: Any = AgentActor
        return actor.options(num_cpus=self.cores_each).remote(self.scenario, numbers)

    @staticmethod
    def _new_service() -> Any:
        service: Any = SharingService
        return service.remote(1, (1, 1))


@contextmanager
def actor_team(scenario: Scenario, actors: int | None = None) -> Iterator[ActorTeam]:
    """Ray must be running. The actors end with the block."""
    team = ActorTeam(scenario, actors)
    try:
        with awaiting("an agent's actor", team.cores_each, team.actors, give_up=team.close):
            ready = [member.__ray_ready__.remote() for member in team.groups]
            ray.wait(ready, num_returns=team.actors)
        yield team
    finally:
        team.close()


def in_tasks(
    scenario: GymScenario, seeds: range, at_once: int | None = None
) -> Generator[Outcome, None, None]:
    """Each seed's outcome, in order. Ray runs a task again if its worker or its node dies."""
    task: Any = ray.remote(scheduling_strategy="SPREAD")(run_seed)
    pending: deque[Any] = deque()
    waiting, at_once = iter(seeds), at_once or _cores()

    def cancel() -> None:
        for call in list(pending):
            ray.cancel(call, force=True)

    try:
        while True:
            pending += [task.remote(scenario, s) for s in islice(waiting, at_once - len(pending))]
            if not pending:
                return
            with awaiting("a seed's task", 1, still=lambda: not _has_cpus(), give_up=cancel):
                outcome = ray.get(pending[0])
            pending.popleft()
            yield outcome
    except RayError as error:
        raise RunError(f"a seed's task failed: {_cause_of(error)}") from error
    finally:
        cancel()


def _has_cpus() -> bool:
    return "CPU" in ray.cluster_resources()


def _cores() -> int:
    return max(1, int(ray.cluster_resources().get("CPU", 1)))


def _cause_of(error: RayError) -> BaseException:
    """Raises a user's mistake as it would be raised without Ray."""
    cause = error.cause if isinstance(error, RayTaskError) else error
    if isinstance(cause, InputError):
        raise InputError(str(cause)) from None
    return cause


def _answers(member: Any) -> bool:
    try:
        return ray.get(member.__ray_ready__.remote())
    except RayActorError:
        ray.kill(member)
        return False
