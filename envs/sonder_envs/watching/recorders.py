"""Following one environment from outside, to write each of the learner's rounds as a `Rollout`."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from sonder_envs.adapters.arrivals import Arrival
from sonder_envs.adapters.encoding import encode
from sonder_envs.adapters.matches import WatchedMatch
from sonder_envs.errors import InputError
from sonder_envs.games import batch
from sonder_envs.games.engine import Engine
from sonder_envs.games.match import Match
from sonder_envs.games.state import WORLD
from sonder_envs.rollout import Rollout
from sonder_envs.source import EnvSource
from sonder_envs.watching.records import RECORD, pack, round_in

ByAgent = Mapping[str, Any]


class Watch(NamedTuple):
    """What to record."""

    source: EnvSource
    blank: Rollout
    """A round of one world."""
    shows_rewards: bool
    """Whether the others' rewards are recorded, which only `oracle` may ask for."""

    @property
    def learner(self) -> str:
        return self.source.task.agents[self.source.task.learner]


class Recorder(gymnasium.Wrapper):
    """Round a multi-agent environment, puts each round in the info with which the learner ends it.
    It changes no reward and no episode."""

    def __init__(self, env: Any, watch: Watch) -> None:
        super().__init__(env)
        self.watch, self.task, self.learner = watch, watch.source.task, watch.learner
        self._blank = pack(watch.blank)
        self._record = bytearray(self._blank)
        self.round = round_in(self._record, watch.blank)
        """The one under way."""

    def begin(self, observations: ByAgent, infos: ByAgent) -> None:
        raise NotImplementedError

    def follow(self, actions: ByAgent, *result: ByAgent) -> bool:
        """Whether this step completes the round."""
        raise NotImplementedError

    def reset(self, **options: Any) -> Any:
        observations, infos = self.env.reset(**options)
        self._seen, self._record[:] = observations.get(self.learner), self._blank
        self.begin(observations, infos)
        return observations, infos

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        observations, *rest, infos = result
        self._seen = observations.get(self.learner, self._seen)
        if not self.follow(action, *result):
            return result
        info = {**infos.get(self.learner, {}), RECORD: bytes(self._record)}
        self._record[:] = self._blank
        # RLlib drops the info of an agent that leaves without a last observation.
        return {**observations, self.learner: self._seen}, *rest, {**infos, self.learner: info}


class GameRecorder(Recorder):
    """Plays the match's moves again in an engine of its own, which records as in training."""

    def __init__(self, env: Any, watch: Watch, match: Match) -> None:
        super().__init__(env, watch)
        self._match, self._engine, self._spare = match, Engine(match.game), np.zeros(1, WORLD)

    def begin(self, observations: ByAgent, infos: ByAgent) -> None:
        self._engine.reset(np.array([self._match.key], np.uint64))
        self._replayed, self._paid = 0, 0.0

    def follow(self, actions: ByAgent, *result: ByAgent) -> bool:
        engine, learner, seats = self._engine, self.task.learner, len(self.task.agents)
        observations, rewards = result[:2]
        self._paid += rewards.get(self.learner, 0.0)
        if self.learner not in observations:
            return False
        moves = np.array(self._match.played[self._replayed :], np.int8)[:, None]
        first, paid = self._replayed == 0, self._paid
        self._replayed, self._paid = self._replayed + len(moves), 0.0
        if first and learner:
            for seat, move in enumerate(moves):
                engine.move(seat, move)
            return False
        done, steps = self.round, self.round.steps
        (steps.observation[0], steps.legal[0]), steps.action[0] = engine.observe(learner), moves[0]
        if done.lookahead is not None:
            batch.look_ahead(
                engine.rules, engine.worlds, engine.cells, self._spare, done.lookahead, 0
            )
        for turn, move in enumerate(moves, learner):
            engine.move(turn % seats, move, steps.reward[0], done.moves)
        if len(moves) > seats or not math.isclose(
            paid, steps.reward.item(), abs_tol=1e-4 * self.task.reward_scale
        ):
            raise InputError(
                f"a wrapper changes the rewards or the steps of {self._match.game.name}, so the "
                "others' rewards would be inferred on another scale; change rewards in the game "
                "file, or in a learner connector"
            )
        engine.finish(steps, 0)
        steps.outcome[:] = 0  # It has the others' returns.
        return True


class PettingZooRecorder(Recorder):
    """Pairs each seat's arrivals with its decisions."""

    def __init__(self, env: Any, watch: Watch, inner: Any) -> None:
        super().__init__(env, watch)
        self._inner = inner

    def begin(self, observations: ByAgent, infos: ByAgent) -> None:
        self._match = WatchedMatch(self._inner)
        self._open: dict[int, dict[str, Any]] = {}
        for arrival in self._match.arrivals(observations, {}, {}, {}, infos):
            self._receive(arrival)

    def follow(self, actions: ByAgent, *result: ByAgent) -> bool:
        for seat, decision in self._open.items():
            if (name := self.task.agents[seat]) in actions:
                decision["action"] = actions[name]
        done, learner = self.round, self.task.learner
        for arrival in self._match.arrivals(*result):
            self._receive(arrival)
            if arrival.seat == learner:
                done.steps.ended[:] = arrival.ended
        if done.moves.action[-1, 0, learner] < 0:
            return False
        for name, column in done.steps._asdict().items():
            if name in done.moves._fields:
                column[0] = getattr(done.moves, name)[-1, :, learner]
        return True

    def _receive(self, arrival: Arrival) -> None:
        seat, moves = arrival.seat, self.round.moves
        observation = encode(self.watch.source.fields, [arrival.observation])[0]
        legal = arrival.mask if np.any(arrival.mask) else True
        if "action" in (decision := self._open.pop(seat, {})):
            is_shown = seat == self.task.learner or self.watch.shows_rewards
            transition = decision | {
                "next_observation": observation,
                "next_legal": legal,
                "terminated": arrival.terminated,
                "reward": arrival.reward if is_shown else 0,
                "amounts": self.task.amounts(arrival.events),
            }
            for name, column in moves._asdict().items():
                column[:-1, 0, seat] = column[1:, 0, seat]
                column[-1, 0, seat] = transition[name]
        if not arrival.ended:
            self._open[seat] = {"observation": observation, "legal": legal}
