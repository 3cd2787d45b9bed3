"""`sonder.load`: a trained policy for a user's own script, without Ray."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from sonder.runs.folder import PathLike
from sonder.training.stored import StoredRun
from sonder_envs.adapters.encoding import action_mask, observed
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError, unknown
from sonder_envs.events import events_in
from sonder_envs.inputs import whole_arguments
from sonder_envs.sight import Frames
from sonder_envs.spec import Grid
from sonder_envs.transitions import one_round
from sonder_policies.emote.model import Model
from sonder_policies.emote.payoffs import brought_by
from sonder_policies.emote.pictures import split_state
from sonder_policies.imagination.base import Imagination
from sonder_policies.registry import is_team, shares_network

ONLY_WORLD = np.zeros(1, int)

Observation = Any
"""What the PettingZoo environment gives. In a game, a dict of `observation` and `action_mask`."""


@dataclass(frozen=True)
class EmpatheticState:
    chances: Array
    """[rows, columns, kinds]: how much each cell is imagined to be of each kind."""
    status: float

    @property
    def view(self) -> Array:
        """[rows, columns]: each cell's likeliest kind."""
        return self.chances.argmax(-1)


class Policy:
    """One seed of a finished run. `learner` is the name of the agent that it plays."""

    def __init__(self, run: StoredRun, seed: int | None = None, agent: str | None = None) -> None:
        self._run, self._settings = run, run.settings_for(seed)
        self.seed, self.task = self._settings.seed, run.problem.task
        seats = {self.task.agents[seat]: seat for seat in self.task.learners}
        self.learner = next(iter(seats)) if agent is None else str(agent)
        if self.learner not in seats:
            raise unknown("learning agent", self.learner, seats)
        learner, self._seat = run.learner(self._settings), seats[self.learner]
        self._network, self._actor = learner.network(self._seat), learner.actors(1)[self._seat]
        self._first, self._frames = True, Frames(self.task, 1)
        self._controls = run.problem.controls(self._seat)

    @property
    def game(self) -> Any:
        """The game that it trained in, for `sonder_envs.env`."""
        return self._run.problem.game

    def reset(self) -> None:
        """Forgets what it has seen and visited. Call it at the start of each episode."""
        self._first = True

    def act(self, observation: Observation, info: Mapping[str, Any] | None = None) -> Any:
        """A DQN's best legal action, given its memory of this episode, to which the visit is
        added; or a draw from PPO's policy.

        `info` is for environments that put the action mask there.
        """
        frame, legal = self._frame(observation), self._legal(observation, info or {})
        if not legal.any():
            raise InputError(f"action_mask must allow one or more of {self._controls.size} actions")
        first, self._first = np.array([self._first]), False
        view = self._frames.push(ONLY_WORLD, frame, first)
        action = int(self._actor.choose(view, legal, ONLY_WORLD, first)[0])
        return self._controls.for_environment(action)

    def watch(self, infos: Mapping[Any, Any]) -> None:
        """Shows a `reciprocal` learner the infos of a parallel environment's step."""
        if self._settings.reciprocity:
            names = (self.learner, self.task.agents[1 - self._seat])
            infos = {str(agent): info for agent, info in infos.items()}
            self._actor.read(
                *(np.array([self.task.amounts(events_in(infos.get(n)))]) for n in names)
            )

    @property
    def opinion(self) -> str:
        """What a `reciprocal` learner makes of its partner now, in words."""
        if not self._settings.reciprocity:
            raise InputError(f"the method {self._settings.method!r} does not read its partner")
        return self._actor.opinion(self.task.agents[1 - self._seat])

    def q_values(self, observation: Observation) -> Array:
        """The acting network's value or logit for each action, before the mask and the memory.
        With a `history`, the observation is taken to follow those that it has acted on."""
        frame = self._frame(observation)
        view = (
            np.tile(frame, self.task.history)
            if self._first
            else self._frames.before(ONLY_WORLD, frame)
        )
        return self._network(torch.from_numpy(view)[None])[0, 0].numpy()

    def other_q_values(self, observation: Observation, agent: str | None = None) -> Array:
        """What it takes another agent's action values to be, given that agent's observation."""
        imagination, entries = self._imagination(agent), self._entries(observation)
        assert self._model.emote is not None
        return imagination.other_q(self._model.emote.q_copy, entries)[0, 0].numpy()

    def imagine(
        self, observation: Observation, agent: str | None = None
    ) -> EmpatheticState | Array:
        """The empathetic state for another agent's observation; by default the first other's.

        Where observations are vectors, it is a vector of standardized features.
        """
        imagination = self._imagination(agent)
        if not imagination.imagines:
            raise InputError(f"the method {self._settings.method!r} imagines no states")
        features = imagination.imagine(self._entries(observation))[0, 0].numpy()
        if not isinstance(self.task.observation, Grid):
            return features[: sum(field.size for field in observed(self._run.problem.fields))]
        return EmpatheticState(*split_state(self.task.observation, features))

    def inferred_reward(
        self,
        observation: Observation,
        action: int,
        following: Observation,
        agent: str | None = None,
        *,
        terminated: bool = False,
        info: Mapping[str, Any] | None = None,
    ) -> float:
        """The reward inferred for one transition of another agent, unless that is by event.

        `terminated` and `info` are those that came with `following`.
        """
        imagination = self._imagination(agent)
        if self.task.pays_by_event:
            raise InputError("these rewards are inferred by event; see `inferred_rewards`")
        fields = self.transition(observation, action, following, terminated, info)
        rollout = one_round(self.task, 0, {imagination.seat: fields})
        other = self.task.others.index(imagination.seat)
        return float(brought_by(self._model, rollout).inferred[0, 0, other])

    def transition(
        self,
        observation: Observation,
        action: int,
        following: Observation,
        terminated: bool,
        info: Any,
    ) -> dict[str, Any]:
        """Its fields as a rollout holds them."""
        if (number := self._controls.read(action)) is None:
            wanted = self._controls.wanted.removeprefix("an action ")
            raise InputError(f"the action {action!r} is not {wanted}")
        legal, encode = self._legal(following, info or {}), self._run.problem.encode
        return {
            "observation": encode(observation),
            "action": number,
            "next_observation": encode(following),
            "next_legal": legal[0] if legal.any() else True,
            "terminated": terminated,
            "amounts": self.task.amounts(events_in(info)),
        }

    @property
    def inferred_rewards(self) -> dict[str, dict[str, float]]:
        """For each other agent, the reward inferred for each event that it was seen to meet.
        Of the agents that share a network, one stands for all."""
        index = self.seed - self._run.settings.seed
        return {
            agent: {
                event: value
                for event, figure in events.items()
                if (value := figure["per_seed"][index]) is not None
            }
            for agent, events in self._run.summary["inferred_rewards"].items()
            if agent != self.learner or shares_network(self.task, self._settings)
        }

    @cached_property
    def _model(self) -> Model:
        return self._run.model(self._settings)

    def _imagination(self, agent: str | None) -> Imagination:
        emote = self._model.emote
        if emote is None and is_team(self.task):
            raise InputError("no views are imagined where several seats learn or a view turns")
        if emote is None:
            raise InputError(f"the method {self._settings.method!r} has no model of other agents")
        if agent is not None and str(agent) not in emote.names:
            raise unknown("other agent", str(agent), emote.names)
        return emote[0 if agent is None else emote.names.index(str(agent))]

    def _legal(self, observation: Observation, info: Mapping[str, Any]) -> Array:
        mask, size = action_mask(observation, info), self._controls.size
        legal = np.ones(size, bool) if mask is None else self._controls.legal(mask)
        if len(legal) != size:
            raise InputError(f"action_mask must allow one or more of {size} actions")
        return np.append(legal, np.zeros(self.task.actions - size, bool))[None]

    def _frame(self, observation: Observation) -> Array:
        return self._run.problem.frame(observation, self._seat)[None]

    def _entries(self, observation: Observation) -> torch.Tensor:
        return torch.from_numpy(self._run.problem.encode(observation))[None, None]


@whole_arguments
def load(
    path: PathLike,
    seed: int | None = None,
    *,
    agent: str | None = None,
    trust: Collection[str] = (),
) -> Policy:
    """The trained policy of one seed and one learning agent of a finished run, by default the
    first of each."""
    return Policy(StoredRun(path, trust), seed, agent)
