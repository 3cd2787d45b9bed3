"""A scenario in a Gymnasium environment. Each seed is one task, which plays both arms whole."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sonder_cluster.tabular.exchange import Exchange
from sonder_cluster.tabular.scenario import GymScenario
from sonder_cluster.tabular.script import ALONE, SHARED
from sonder_cluster.tabular.tally import is_outdated, with_doubts
from sonder_cluster.trees import require_like
from sonder_envs.discrete import DiscreteEnv
from sonder_envs.errors import InputError
from sonder_policies.tabular.faults import Fault
from sonder_policies.tabular.gym_agent import GymAgent
from sonder_policies.tabular.merging import Contribution

RETURN, STEPS, FINISHED = range(3)


@dataclass
class Outcome:
    """Of some seeds. The axis of two is the arm, and that of three RETURN, STEPS or FINISHED."""

    curves: np.ndarray  # (2, agents, trials, 3): summed over seeds
    scores: list[np.ndarray] = field(default_factory=list)  # (2, 3) for each seed
    digests: list[str] = field(default_factory=list)
    differing_seeds: int = 0
    differing_agents: list[int] = field(default_factory=list)
    first_seed: dict[str, np.ndarray] = field(default_factory=dict)
    doubted: list[list[int]] = field(default_factory=list)  # as a `Tally`'s

    @classmethod
    def empty(cls, scenario: GymScenario) -> "Outcome":
        return cls(np.zeros((2, len(scenario.trainees()), len(scenario.clock()), 3)))

    def add(self, later: "Outcome") -> None:
        self.curves += later.curves
        self.first_seed = self.first_seed if self.scores else later.first_seed
        self.scores += later.scores
        self.digests += later.digests
        self.differing_seeds += later.differing_seeds
        self.differing_agents = self.differing_agents or later.differing_agents
        self.doubted = with_doubts(self.doubted, later.doubted)

    def restore(self, state: Mapping[str, Any], scenario: GymScenario) -> None:
        saved = Outcome(**state)
        if is_outdated(state, lambda: scenario.sharing.is_timed or _has_masks(scenario)):
            return
        for name, blank in vars(self).items():
            require_like(getattr(saved, name), blank, name)
        for score in saved.scores:
            require_like(score, np.zeros((2, 3)), "a seed's scores")
        vars(self).update(vars(saved))


def run_seed(scenario: GymScenario, seed: int) -> Outcome:
    outcome = Outcome.empty(scenario)
    for arm in (ALONE, SHARED):
        with _environments(scenario) as envs:
            _Arm(scenario, seed, envs, outcome).play(arm)
    first = -scenario.clock().start
    scored = outcome.curves[:, scenario.sound_agents(), first:][:, :, : scenario.trials.scored]
    outcome.scores.append(scored.mean(axis=(1, 2)))
    return outcome


def _has_masks(scenario: GymScenario) -> bool:
    with _environments(scenario) as envs:
        for env in envs:
            env.reset(0)
        return any(env.legal for env in envs)


@contextmanager
def _environments(scenario: GymScenario) -> Iterator[list[DiscreteEnv]]:
    with ExitStack() as stack:
        name, common = scenario.environment.name, scenario.environment.arguments
        envs = [
            stack.enter_context(closing(DiscreteEnv(name, common | trainee.listed.arguments)))
            for trainee in scenario.trainees()
        ]
        if len({id(each.env.unwrapped) for each in envs}) < len(envs):
            raise InputError(f"{name} must return a new environment each time that it is called")
        yield envs


class _Arm:
    def __init__(
        self, scenario: GymScenario, seed: int, envs: list[DiscreteEnv], outcome: Outcome
    ) -> None:
        self.scenario, self.seed, self.outcome, shape = scenario, seed, outcome, envs[0].shape
        learning, sharing = scenario.learning, scenario.sharing
        self.trainees = scenario.trainees()
        self.agents = [GymAgent(env, learning, sharing, seed, n) for n, env in enumerate(envs)]
        self.faults = {
            number: Fault(trainee.listed.fault, number, [np.arange(shape[0])], shape)
            for number, trainee in enumerate(self.trainees)
            if trainee.listed.fault
        }
        self.exchange = Exchange(1, (1, 1))
        self.exchange.reset(len(envs), (1, *shape), sharing, None, learning.discount, warns=False)

    def play(self, arm: int) -> None:
        phases, settings, clock = (
            self.scenario.trials,
            self.scenario.environment,
            self.scenario.clock(),
        )
        shares = {0, *phases.shares_within(range(clock.start, 0))}
        shares |= phases.shares_within(range(phases.test))
        for index, trial in enumerate(clock):
            if arm == SHARED and trial in shares and self.scenario.sharing.rule != "none":
                self._share(trial)
            if arm == SHARED and trial == 0:
                tables = b"".join(agent.table.tobytes() for agent in self.agents)
                self.outcome.digests.append(hashlib.sha256(tables).hexdigest())
            epsilon, learns = settings.epsilon * (trial < 0), trial < 0 or phases.learn_in_test
            for number, agent in enumerate(self.agents):
                if trial >= 0 or trial in self.trainees[number].trials:
                    played = agent.run_trial(trial, settings.max_steps, epsilon, learns)
                    self.outcome.curves[arm, number, index] = played

    def _share(self, trial: int) -> None:
        for number, agent in enumerate(self.agents):
            table = agent.table[None]
            seen = agent.recorder.experience(trial)
            masked = None if seen.masked is None else seen.masked[None]
            sent = table, seen._replace(shape=table.shape, masked=masked)
            if fault := self.faults.get(number):
                sent = fault.sent(*sent, [self.seed])
            self.exchange.submit(number, Contribution(*sent))
        self.exchange.share()
        for number, agent in enumerate(self.agents):
            table, fault = self.exchange.take(number), self.faults.get(number)
            if self.scenario.adopts(self.trainees[number], trial):
                agent.table = (fault.received(table) if fault else table)[0]
            agent.recorder.shared()
        if trial == 0:
            self.outcome.differing_agents = [*self.exchange.differing().get(0, ())]
            self.outcome.differing_seeds = len(self.exchange.differing())
            if self.scenario.sharing.is_timed:
                self.outcome.first_seed = self.exchange.trust().arrays()
                self.outcome.doubted = self.exchange.doubted().tolist()
