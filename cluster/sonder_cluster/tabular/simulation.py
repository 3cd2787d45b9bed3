"""Takes a team through a scenario, a step at a time, and recovers when a member dies.

Every step is a pure function of the agents' state and the seeds. So going back to a saved
`Progress`, after a death or in a later process, repeats the same work to the bit.
"""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sonder_cluster.tabular.scenario import Scenario
from sonder_cluster.tabular.script import Share, Step, Trials, batch_size, write_script
from sonder_cluster.tabular.tally import Tally, is_outdated, with_doubts
from sonder_cluster.tabular.team import MemberLostError, Team
from sonder_cluster.trees import require_like
from sonder_envs.errors import RunError
from sonder_envs.mazes.rules import DIRECTIONS
from sonder_envs.mazes.world import World

MAX_DEATHS_IN_A_ROW = 5
KEPT_TABLE_BYTES = 20 * 2**20
SOURCE_GROUPS = 8

log = logging.getLogger(__name__)


@dataclass
class Progress:
    """All that a run needs to go on. Between batches, the agents have nothing to save."""

    tally: Tally
    seeds_done: int = 0
    step: int = 0
    agents: dict[int, bytes] = field(default_factory=dict)


class Simulation:
    def __init__(
        self,
        scenario: Scenario,
        seeds: range,
        team: Team,
        *,
        with_baseline: bool = True,
    ) -> None:
        self.scenario, self.seeds, self.team = scenario, seeds, team
        self.world = World(scenario.maze)
        self.batch_size = min(len(seeds), batch_size(scenario, self.world.maze.states))
        self.script = write_script(scenario, self.batch_size, with_baseline)
        self.restarts = 0
        self._saved = Progress(Tally.empty(scenario, len(seeds)))
        self._deaths_in_a_row = 0
        self._optimum: np.ndarray | None = None
        self._go_back()

    @property
    def finished(self) -> bool:
        return self._now.seeds_done == len(self.seeds)

    @property
    def fraction_done(self) -> float:
        within = len(self._batch) * self._now.step / len(self.script)
        return (self._now.seeds_done + within) / len(self.seeds)

    @property
    def tally(self) -> Tally:
        return self._now.tally

    def advance(self) -> None:
        """Takes the next step. If a member dies, it goes back to the last `save` instead."""
        self._surviving(self._take_step)

    def save(self) -> dict[str, Any]:
        """The present state as plain data. It is also where a death leads back to."""
        self._surviving(self._save)
        return vars(self._saved) | {"tally": vars(self._saved.tally)}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Goes on from what `save` returned."""
        saved = Progress(**{**state, "tally": Tally(**state["tally"])})
        for name, blank in vars(self.tally).items():
            require_like(getattr(saved.tally, name), blank, name)
        agents = set(range(self.team.size) if saved.step else ())
        if (
            saved.seeds_done not in range(len(self.seeds) + 1)
            or saved.step not in range(len(self.script))
            or saved.agents.keys() != agents
        ):
            raise ValueError("its seeds, step or agents are out of range")
        if not is_outdated(state["tally"], lambda: self.scenario.sharing.is_timed):
            self._saved = saved
            self._go_back()

    def run(self) -> Tally:
        while not self.finished:
            self.advance()
        return self.tally

    @property
    def _batch(self) -> range:
        return self.seeds[self._slice]

    @property
    def _slice(self) -> slice:
        return slice(self._now.seeds_done, self._now.seeds_done + self.batch_size)

    def _surviving(self, work: Callable[[], None]) -> None:
        try:
            if not self._team_is_ready and not self.finished:
                self._open_batch()
            work()
        except MemberLostError as error:
            self.restarts += 1
            self._deaths_in_a_row += 1
            if self._deaths_in_a_row > MAX_DEATHS_IN_A_ROW:
                raise RunError(f"an agent or the sharing service keeps dying: {error}") from error
            log.warning("Restarting from the last saved state: %s", error)
            self._go_back()

    def _go_back(self) -> None:
        self._now = replace(self._saved, tally=self._saved.tally.copy(), agents={})
        self._team_is_ready = False

    def _save(self) -> None:
        agents = self.team.ask_agents("snapshot") if self._now.step else {}
        if (self._now.seeds_done, self._now.step) > (self._saved.seeds_done, self._saved.step):
            self._deaths_in_a_row = 0
        self._saved = replace(self._now, tally=self.tally.copy(), agents=agents)

    def _open_batch(self) -> None:
        scenario, maze = self.scenario, self.world.maze
        self._obstacles = self.world.obstacles(self._batch, scenario.clock(), scenario.own_goals())
        self.team.ask_service(
            "reset",
            self.team.size,
            (len(self._batch), maze.states, DIRECTIONS),
            scenario.sharing,
            scenario.zone_of_states(maze) if scenario.sharing.zones == "local" else None,
            scenario.learning.discount,
            False,
        )
        if self._now.step:
            self.team.ask_agents("begin", self._batch, self._obstacles)
            self.team.restore(self._saved.agents)
        self._team_is_ready = True

    def _take_step(self) -> None:
        self._perform(self.script[self._now.step])
        self._now.step += 1
        if self._now.step == len(self.script):
            self._close_batch()

    def _perform(self, step: Step) -> None:
        if isinstance(step, Trials):
            played = self.team.ask_agents("play", step)
            self.tally.add(step, played, self._slice)
        elif isinstance(step, Share):
            self._share(step.trial)
        elif step == "begin":
            self.team.ask_agents("begin", self._batch, self._obstacles)
        elif step == "record":
            self.tally.add_digests(self.team.ask_agents("digests"))
            self._record_tables("after")
        else:
            self.team.ask_agents(step)

    def _share(self, trial: int) -> None:
        self.team.submit_tables(trial)
        if trial == 0 and self._now.seeds_done == 0:
            self._record_tables("before")
            groups = min(self.team.size, SOURCE_GROUPS)
            sources = self.team.ask_service("sources", groups)
            self.tally.first_seed["sources"] = sources.astype(np.float32)
        self.team.ask_service("share")
        if trial == 0:
            self._record_findings()
        self.team.adopt_tables(trial)

    def _record_findings(self) -> None:
        tally, pairs = self.tally, self.team.ask_service("differing")
        tally.differing_seeds += len(pairs)
        tally.differing_agents = tally.differing_agents or [*next(iter(pairs.values()), ())]
        if self.scenario.sharing.is_timed:
            tally.doubted = with_doubts(tally.doubted, self.team.ask_service("doubted").tolist())
            if self._now.seeds_done == 0:
                tally.first_seed |= self.team.ask_service("trust").arrays()

    def _record_tables(self, name: str) -> None:
        if self._now.seeds_done == 0:
            agents = max(1, KEPT_TABLE_BYTES // (self.world.maze.states * DIRECTIONS * 8))
            tables = self.team.ask_agents("first_tables", agents)
            self.tally.first_seed[name] = np.stack(list(tables.values()))

    def _close_batch(self) -> None:
        # Without obstacles every batch has the same optimum.
        if self._optimum is None or self.scenario.maze.obstacles_per_trial:
            scored = self.scenario.trials.scored_trials
            trainees, sound = self.scenario.trainees(), self.scenario.sound_agents()
            optima = [
                self.world.optimal_steps(self._obstacles, scored, goal) * (agents / len(sound))
                for goal, agents in Counter(trainees[n].goal for n in sound).items()
            ]
            self._optimum = np.sum(optima, axis=0)
        optimum = self._optimum
        self.tally.optimal_steps[self._slice] = [run.mean() for run in optimum]
        self.tally.first_optimum[self._slice] = optimum[:, :, 0]
        if self._now.seeds_done == 0:
            self.tally.first_seed["blocked"] = self.world.blocked_from(self._obstacles, 0)[0] <= 0
        self._now.seeds_done += len(self._batch)
        self._now.step = 0
        self._team_is_ready = False
