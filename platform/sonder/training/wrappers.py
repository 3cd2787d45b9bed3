"""`sonder.considerate`: a PettingZoo wrapper that pays the learner what a run inferred."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from sonder.runs.folder import PathLike
from sonder.training.policy import Policy
from sonder.training.stored import StoredRun
from sonder_envs.adapters.arrivals import checked_reward, copied
from sonder_envs.adapters.encoding import blame
from sonder_envs.errors import InputError
from sonder_envs.events import events_in
from sonder_envs.inputs import whole_arguments
from sonder_envs.transitions import one_round
from sonder_policies.emote.shaper import RewardShaper
from sonder_policies.registry import is_team, uses_beta


class RoundShaper:
    """One seed's `RewardShaper`, a round at a time. Beta stays that of the run's last rounds."""

    def __init__(self, run: StoredRun, seed: int | None, ids: Sequence[Any] = ()) -> None:
        """`ids` are the environment's own for its agents, where those are not their names."""
        settings, self.task = run.settings_for(seed), run.problem.task
        if [*map(str, ids := ids or self.task.agents)] != self.task.agents:
            raise InputError(f"{run.path} has the agents {self.task.agents}, not {ids}")
        if settings.inference in ("none", "true-rewards"):
            raise InputError(f"{run.path} inferred no rewards: its method is {settings.method!r}")
        if is_team(self.task) or settings.weighting in ("svo", "inequity"):
            raise InputError(f"{run.path} has several learners, or a reward with a memory")
        run.require_trust(settings.weighting)
        self.policy, self._fields, beta = Policy(run, seed), run.problem.fields, None
        self.learner = ids[self.task.learner]
        self.others = {ids[seat]: seat for seat in self.task.others}
        if uses_beta(settings):
            beta = run.curves["beta"][-1, settings.seed - run.settings.seed]
        self._shaper = RewardShaper(run.model(settings), beta)
        # Few different things happen in a game, and looking one up is faster than weighing it.
        self._for_amounts = lru_cache(4096)(self._weigh_amounts)

    def for_events(self, own: float, events: Mapping[str, Mapping[str, float]]) -> float:
        """`events` has those of the other agents that took part in the round."""
        amounts = ((self.others[name], *self.task.amounts(each)) for name, each in events.items())
        return self._for_amounts(own, *amounts)

    def for_transitions(
        self, own: float, before: Any, actions: Any, after: Any, terminations: Any, infos: Any
    ) -> float:
        """`actions` holds those of the agents that were playing."""
        seats = {}
        for name in self.others.keys() & actions.keys():
            # As in training, one that left without a last observation keeps the one before.
            seen = before[name], after.get(name, before[name])
            try:
                ending = bool(terminations.get(name)), infos.get(name)
                seats[self.others[name]] = self.policy.transition(
                    seen[0], actions[name], seen[1], *ending
                )
            except InputError:
                blame(self._fields, seen, [name, name])
                raise
        return self._weigh(own, seats)

    def _weigh_amounts(self, own: float, *rows: Any) -> float:
        return self._weigh(own, {seat: {"action": 0, "amounts": rest} for seat, *rest in rows})

    def _weigh(self, own: float, seats: Mapping[int, Any]) -> float:
        return self._shaper(one_round(self.task, own, seats)).reward.item()


class ConsiderateParallel(BaseParallelWrapper):
    def __init__(self, env: ParallelEnv, shaper: RoundShaper) -> None:
        super().__init__(env)
        self.shaper = shaper

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        observations, infos = super().reset(seed, options)
        self._seen: dict[str, Any] = {}
        self._remember(observations)
        return observations, infos

    def step(self, actions: Any) -> Any:
        pay = self.shaper
        moves = {name: copied(actions[name]) for name in self.env.agents if name in actions}
        observations, rewards, terminations, truncations, infos = super().step(actions)
        if pay.learner in rewards:
            own = checked_reward(rewards[pay.learner], pay.learner)
            if pay.task.pays_by_event:
                playing = (name for name in pay.others if name in moves)
                paid = pay.for_events(own, {name: events_in(infos.get(name)) for name in playing})
            else:
                paid = pay.for_transitions(
                    own, self._seen, moves, observations, terminations, infos
                )
            rewards = {**rewards, pay.learner: paid}
        self._remember(observations)
        return observations, rewards, terminations, truncations, infos

    def _remember(self, observations: Mapping[str, Any]) -> None:
        """The environment may use its arrays again, and the caller may change them."""
        if not self.shaper.task.pays_by_event:
            self._seen |= copied(dict(observations))


class ConsiderateTurns(BaseWrapper):
    """The learner is paid when its turn comes again, or its episode ends."""

    def __init__(self, env: AECEnv, shaper: RoundShaper) -> None:
        super().__init__(env)
        self.shaper = shaper

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        super().reset(seed, options)
        self._owed = self._own = 0.0
        self._events = {name: Counter[str]() for name in self.shaper.others}
        self._publish(0.0)

    def step(self, action: Any) -> None:
        env, pay, mover = self.env, self.shaper, self.env.agent_selection
        if env.terminations[mover] or env.truncations[mover]:
            super().step(action)
            self._publish(0.0)
            return
        # An agent's info has its events since its own last move began.
        told = {name: events_in(env.infos.get(name)) for name in pay.others if name != mover}
        super().step(action)
        self._own += env.rewards[pay.learner]
        for name, events in self._events.items():
            events.update(events_in(env.infos.get(name)))
            events.subtract(told.get(name, {}))
        paid = 0.0
        if env.agent_selection == pay.learner or env.terminations[mover] or env.truncations[mover]:
            paid, self._own = pay.for_events(self._own, self._events), 0.0
            self._events = {name: Counter() for name in pay.others}
        self._owed = paid + (0.0 if mover == pay.learner else self._owed)
        self._publish(paid)

    def _publish(self, paid: float) -> None:
        self.rewards = dict(self.env.rewards)
        self._cumulative_rewards = dict(self.env._cumulative_rewards)
        if (learner := self.shaper.learner) in self.rewards:
            self.rewards[learner], self._cumulative_rewards[learner] = paid, self._owed


@whole_arguments
def considerate(
    env: Any, path: PathLike, seed: int | None = None, *, trust: Collection[str] = ()
) -> Any:
    """`env`, with the learner's reward replaced by the considerate one of a finished run."""
    run = StoredRun(path, trust)
    if not isinstance(env, AECEnv | ParallelEnv):
        raise InputError(f"a {type(env).__name__} is not a PettingZoo environment")
    shaper = RoundShaper(run, seed, list(env.possible_agents))
    if isinstance(env, ParallelEnv):
        return ConsiderateParallel(env, shaper)
    if not shaper.task.pays_by_event:
        raise InputError("this environment must be parallel: see pettingzoo's aec_to_parallel")
    return ConsiderateTurns(env, shaper)
