"""The agents that live in one process. On Ray, each group is an actor."""

import hashlib
from typing import NamedTuple

import lz4.frame
import numpy as np

from sonder_cluster import trees
from sonder_cluster.checkpoints import refusing_misfits
from sonder_cluster.tabular.scenario import Scenario, Zone
from sonder_cluster.tabular.script import Trials
from sonder_envs.mazes.rules import DIRECTIONS
from sonder_envs.mazes.streams import TEST, TRAINING
from sonder_envs.mazes.world import World
from sonder_policies.tabular.agent import Agent
from sonder_policies.tabular.faults import Fault
from sonder_policies.tabular.merging import Contribution, condense
from sonder_policies.tabular.q_learning import Stint


class Played(NamedTuple):
    trials: range
    steps: np.ndarray  # (seeds, trials)
    arrived: np.ndarray


class AgentGroup:
    """Methods that concern the whole group return a dictionary by agent number."""

    def __init__(self, scenario: Scenario, numbers: range) -> None:
        self.scenario, self.numbers = scenario, numbers
        self.world = World(scenario.maze)
        self.trainees = scenario.trainees()
        self.agents: dict[int, Agent] = {}
        self.faults = {n: self._fault(n) for n in numbers if self.trainees[n].listed.fault}

    def begin(self, seeds: range, obstacles: np.ndarray) -> None:
        """New agents that know nothing."""
        self.obstacles = obstacles.copy()
        sharing = self.scenario.sharing
        settings = (self.scenario.learning, sharing.kept_per_trial, seeds, sharing.is_timed)
        self.agents = {
            n: Agent(n, self.world.rules_for(self.trainees[n].goal), *settings)
            for n in self.numbers
        }

    def play(self, step: Trials) -> dict[int, Played]:
        blocked_from = self.world.blocked_from(self.obstacles, step.trials.start)
        learns = step.start is None or self.scenario.trials.learn_in_test
        played = {}
        for number, agent in self.agents.items():
            if step.start is None:
                purpose, (own, _, start, _) = TRAINING, self.trainees[number]
                trials = range(max(own.start, step.trials.start), min(own.stop, step.trials.stop))
            else:
                purpose, start, trials = TEST, step.start, step.trials
            if trials:
                state = int(self.world.starts[start])
                stint = Stint(number, purpose, start, state, trials.start, len(trials))
                result = agent.run(blocked_from, stint, learns=learns, remembers=step.remembers)
                played[number] = Played(trials, *result)
        return played

    def contribution(self, number: int, now: int) -> Contribution:
        agent = self.agents[number]
        agent.release_scratch()  # A share is when a run needs the most memory.
        if now <= 0:
            agent.release_kept()
        sent = agent.table, agent.experience(now)
        if fault := self.faults.get(number):
            sent = fault.sent(*sent, agent.seeds.tolist())
        return condense(self.scenario.sharing, *sent)

    def adopt(self, number: int, table: np.ndarray, now: int) -> None:
        if not self.scenario.adopts(self.trainees[number], now):
            return
        agent = self.agents[number]
        if fault := self.faults.get(number):
            table = fault.received(table)
        agent.table = np.require(table, requirements=["C", "W"])
        if self.scenario.sharing.forgets_at_share:
            agent.forget()

    def keep(self) -> None:
        for agent in self.agents.values():
            agent.keep()

    def rewind(self) -> None:
        for agent in self.agents.values():
            agent.rewind()

    def first_tables(self, agents: int) -> dict[int, np.ndarray]:
        """The first seed's tables, for the agents numbered below `agents`."""
        return {n: agent.table[0].copy() for n, agent in self.agents.items() if n < agents}

    def digests(self) -> dict[int, list[bytes]]:
        """A hash of each seed's table."""
        return {
            number: [hashlib.sha256(table.data).digest() for table in agent.table]
            for number, agent in self.agents.items()
        }

    def snapshot(self) -> dict[int, bytes]:
        """Compressed, since most of a large maze's table is untouched."""
        return {
            number: lz4.frame.compress(trees.encode(agent.get_state()))
            for number, agent in self.agents.items()
        }

    def restore(self, number: int, snapshot: bytes) -> None:
        with refusing_misfits(f"agent {number}'s part of the checkpoint"):
            self.agents[number].set_state(trees.decode(lz4.frame.decompress(snapshot)))

    def _fault(self, number: int) -> Fault:
        listed, maze = self.trainees[number].listed, self.world.maze
        rows = [row[row >= 0] for row in maze.state_at[(listed.fault_zone or Zone()).cells]]
        return Fault(listed.fault, number, rows, (maze.states, DIRECTIONS))
