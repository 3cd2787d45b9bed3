"""The agents and the service of one run, in this process. `actors.ActorTeam` puts them on Ray."""

from typing import Any

from sonder_cluster.tabular.exchange import Exchange
from sonder_cluster.tabular.group import AgentGroup
from sonder_cluster.tabular.scenario import Scenario


class MemberLostError(Exception):
    """An agent or the service died. It has been replaced by one that knows nothing."""


class Team:
    def __init__(self, scenario: Scenario) -> None:
        self.size = len(scenario.trainees())
        self.groups: list[Any] = [AgentGroup(scenario, range(self.size))]
        self.service: Any = Exchange(1, (1, 1))

    def call(self, member: Any, method: str, *arguments: Any) -> Any:
        """Starts a call. What it returns can be passed to further calls, or to `wait`."""
        return getattr(member, method)(*arguments)

    def wait(self, calls: list[Any]) -> list[Any]:
        return calls

    def ask_service(self, method: str, *arguments: Any) -> Any:
        return self.wait([self.call(self.service, method, *arguments)])[0]

    def ask_agents(self, method: str, *arguments: Any) -> dict[int, Any]:
        answers = self.wait([self.call(group, method, *arguments) for group in self.groups])
        return dict(sorted(item for answer in answers for item in (answer or {}).items()))

    def submit_tables(self, now: int) -> None:
        """Tables go straight from the agents to the service, and never through this process."""
        self.wait(
            [
                self.call(self.service, "submit", n, self._call_agent(n, "contribution", now))
                for n in range(self.size)
            ]
        )

    def adopt_tables(self, now: int) -> None:
        self.wait(
            [
                self._call_agent(n, "adopt", self.call(self.service, "take", n), now)
                for n in range(self.size)
            ]
        )

    def restore(self, snapshots: dict[int, bytes]) -> None:
        self.wait([self._call_agent(n, "restore", saved) for n, saved in snapshots.items()])

    def _call_agent(self, number: int, method: str, *arguments: Any) -> Any:
        return self.call(self.groups[number % len(self.groups)], method, number, *arguments)
