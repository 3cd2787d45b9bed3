"""`sonder.considerate`: a PettingZoo wrapper that pays the learner what a run inferred."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from sonder.emote.policy import Policy
from sonder.emote.stored import StoredRun
from sonder.runs.folder import PathLike
from sonder_envs.errors import InputError
from sonder_envs.foreign.encoding import blame
from sonder_envs.foreign.matches import checked_reward, copied
from sonder_envs.games.symbols import EVENTS, STEP
from sonder_envs.inputs import whole_arguments
from sonder_policies.parts import load_part
from sonder_policies.weighting import Payoffs, event_payoffs


class Paymaster:
    """One seed's considerate reward. Where it weighs by beta, beta is that of its last rounds."""

    def __init__(self, run: StoredRun, seed: int | None) -> None:
        settings, self.task = run.settings_for(seed), run.problem.task
        if settings.inference in ("none", "true-rewards"):
            raise InputError(f"{run.path} inferred no rewards: its method is {settings.method!r}")
        run.require_trust(settings.weighting)
        self._recipe = run.problem.recipe
        self.policy, inference = Policy(run, seed), run.model(settings).inference
        assert inference is not None
        self.learner, self.others = (
            self.policy.learner,
            [self.task.agents[s] for s in self.task.others],
        )
        self._weights, self._known = inference.weights, inference.known
        self._weighting, self._beta = load_part(settings, "weighting")(self.task, settings), None
        if self._weighting.uses_beta:
            self._beta = torch.tensor([[run.curves["beta"][-1, settings.seed - run.settings.seed]]])
        self._paid: dict[tuple[Any, ...], float] = {}

    def for_events(self, own: float, events: Mapping[str, Sequence[str]]) -> float:
        theirs = [tuple(events[name]) for name in self.others]
        # Few different things happen in a game, and looking one up is faster than weighing it.
        if (key := (own, *theirs)) not in self._paid:
            counts = torch.tensor([[[[each.count(e) for e in EVENTS[:STEP]] for each in theirs]]])
            plain = counts.sum(-1, keepdim=True) == 0
            features = torch.cat([counts, plain], -1).float()
            self._paid[key] = self._weigh(own, *event_payoffs(features, self._weights, self._known))
        return self._paid[key]

    def for_transitions(
        self, own: float, before: Any, actions: Any, after: Any, terminations: Any, infos: Any
    ) -> float:
        """`actions` holds those of the agents that were playing."""
        assert self._recipe is not None
        rewards = dict.fromkeys(self.others, 0.0)
        for name in rewards.keys() & actions.keys():
            # As in training, one that left without a last observation keeps the one before.
            seen = before[name], after.get(name, before[name])
            try:
                ending = {"terminated": bool(terminations.get(name)), "info": infos.get(name)}
                rewards[name] = self.policy.inferred_reward(
                    seen[0], actions[name], seen[1], name, **ending
                )
            except InputError:
                blame(self._recipe.fields, seen, [name, name])
                raise
        inferred = torch.tensor([[list(rewards.values())]], dtype=torch.float32)
        counted = torch.tensor([name in actions for name in self.others]) & self._known[..., -1]
        return self._weigh(own, inferred, (inferred - self._weights[..., -1]) * counted)

    def _weigh(self, own: float, inferred: torch.Tensor, gains: torch.Tensor) -> float:
        payoffs = Payoffs(torch.tensor([[np.float32(own)]]), inferred, gains, self._beta)
        return float(self._weighting.reward(payoffs))


class ConsiderateParallel(BaseParallelWrapper):
    def __init__(self, env: ParallelEnv, paymaster: Paymaster) -> None:
        super().__init__(env)
        self.paymaster = paymaster

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        observations, infos = super().reset(seed, options)
        self._seen: dict[str, Any] = {}
        self._remember(observations)
        return observations, infos

    def step(self, actions: Any) -> Any:
        pay = self.paymaster
        moves = {name: copied(actions[name]) for name in self.env.agents if name in actions}
        observations, rewards, terminations, truncations, infos = super().step(actions)
        if pay.learner in rewards:
            own = checked_reward(rewards[pay.learner], pay.learner)
            if pay.task.has_events:
                paid = pay.for_events(own, {name: infos[name]["events"] for name in pay.others})
            else:
                paid = pay.for_transitions(
                    own, self._seen, moves, observations, terminations, infos
                )
            rewards = {**rewards, pay.learner: paid}
        self._remember(observations)
        return observations, rewards, terminations, truncations, infos

    def _remember(self, observations: Mapping[str, Any]) -> None:
        """The environment may use its arrays again, and the caller may change them."""
        if not self.paymaster.task.has_events:
            self._seen |= copied(dict(observations))


class ConsiderateTurns(BaseWrapper):
    """The learner is paid when its turn comes again, or its episode ends."""

    def __init__(self, env: AECEnv, paymaster: Paymaster) -> None:
        super().__init__(env)
        self.paymaster = paymaster

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        super().reset(seed, options)
        self._owed = self._own = 0.0
        self._events: dict[str, list[str]] = {name: [] for name in self.paymaster.others}
        self._publish(0.0)

    def step(self, action: Any) -> None:
        env, pay, mover = self.env, self.paymaster, self.env.agent_selection
        if env.terminations[mover] or env.truncations[mover]:
            super().step(action)
            self._publish(0.0)
            return
        told = {name: 0 if name == mover else len(env.infos[name]["events"]) for name in pay.others}
        super().step(action)
        self._own += env.rewards[pay.learner]
        for name, events in self._events.items():
            events += env.infos[name]["events"][told[name] :]
        paid = 0.0
        if env.agent_selection == pay.learner or env.terminations[mover] or env.truncations[mover]:
            paid, self._own = pay.for_events(self._own, self._events), 0.0
            self._events = {name: [] for name in pay.others}
        self._owed = paid + (0.0 if mover == pay.learner else self._owed)
        self._publish(paid)

    def _publish(self, paid: float) -> None:
        self.rewards = dict(self.env.rewards)
        self._cumulative_rewards = dict(self.env._cumulative_rewards)
        if (learner := self.paymaster.learner) in self.rewards:
            self.rewards[learner], self._cumulative_rewards[learner] = paid, self._owed


@whole_arguments
def considerate(
    env: Any, path: PathLike, seed: int | None = None, *, trust: Collection[str] = ()
) -> Any:
    """`env`, with the learner's reward replaced by the considerate one of a finished run."""
    paymaster = Paymaster(StoredRun(path, trust), seed)
    if not isinstance(env, AECEnv | ParallelEnv):
        raise InputError(f"a {type(env).__name__} is not a PettingZoo environment")
    if list(env.possible_agents) != paymaster.task.agents:
        raise InputError(
            f"{path} has the agents {paymaster.task.agents}, not {env.possible_agents}"
        )
    if isinstance(env, ParallelEnv):
        return ConsiderateParallel(env, paymaster)
    if not paymaster.task.has_events:
        raise InputError("a foreign environment must be parallel: see pettingzoo's aec_to_parallel")
    return ConsiderateTurns(env, paymaster)
