"""What would I do in its seat, if I valued this? One DQN answers for every taste.

A taste is a reward for each event, in `LEVELS` steps from -1 to 1, and one of `DISCOUNTS`. It is a
part of the network's input. Rewards follow from the events, so one transition teaches any taste.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from sonder_envs.arrays import Array, Rows
from sonder_envs.spec import Codes, EnvSpec, Grid, Vector
from sonder_envs.vector_env import Actor, Turn
from sonder_policies.actors.epsilon_greedy import choose
from sonder_policies.clock import Clock
from sonder_policies.collection.collector import Collector
from sonder_policies.layers import on_arrays
from sonder_policies.learners.dqn import DQNLearner
from sonder_policies.problem import Problem
from sonder_policies.rng import episode_keys, stream
from sonder_policies.settings import TrainingSettings
from sonder_policies.values.events import valued_transitions

LEVELS = 17
DISCOUNTS = np.array([0.6, 0.75, 0.85, 0.93], np.float32)
# How many tastes each transition is stored with, and how often each of those is replayed.
RELABELS, REPLAYS = 12, 2
WORLDS, ROLLOUT, EPSILON = 64, 32, 0.3
Q_SCALE = 2.0
# As a share of the largest cost.
LEAST_PRIZE = 0.25


def tastes_of(latent: Array) -> Array:
    """From rewards on any scale and a normal draw for the discount, [..., events + 1], to levels.

    The best prize sets the scale. An agent shuns a cost above that whatever its size, and on the
    cost's scale the prizes would be lost in the network's noise.
    """
    rewards = latent[..., :-1]
    scale = np.maximum(rewards.max(-1), LEAST_PRIZE * np.abs(rewards).max(-1))
    rewards = (rewards / scale[..., None]).clip(-1, 1)
    discount = np.searchsorted([-0.674, 0, 0.674], latent[..., -1:])
    return np.concatenate([np.rint((rewards + 1) * (LEVELS // 2)), discount], -1).astype(np.uint8)


def rewards_of(tastes: Array) -> Array:
    return tastes[..., :-1] / np.float32(LEVELS // 2) - np.float32(1)


class SeatModel:
    """`columns` picks the events that a taste rewards, and `units` is each one's usual amount."""

    def __init__(
        self, task: EnvSpec, seat: int, columns: Array, units: Array, rounds: int, seed: int
    ) -> None:
        self.seat, self.columns, self.units = seat, columns, units
        view, count = task.observation, len(columns)
        self._in_codes = isinstance(view, Grid)
        wider: Codes | Vector = Vector(size=view.entries + count + 1)
        if self._in_codes:
            wider = Codes(sizes=[*view.sizes, *[LEVELS] * count, len(DISCOUNTS)])
        self.settings = TrainingSettings.model_validate(
            {"method": "selfish", "seed": seed, "rounds": rounds, "device": "cpu"}
            | {"worlds": WORLDS, "rollout": ROLLOUT, "replay": 2**19}
            | {"replays": float(RELABELS * REPLAYS), "target_every": 2048}
        )
        task = task.model_copy(update={"observation": wider, "reward_scale": Q_SCALE})
        self.dqn = DQNLearner(task, self.settings, "seat")
        self._q_values = on_arrays(self.dqn.online)

    def q_values(self, observation: Array, tastes: Array) -> Array:
        """Row by row: [rows, entries] and [rows, events + 1] -> [rows, actions]."""
        return self._q_values(self._inputs(observation, tastes)[None])[0]

    def learning(self, problem: Problem, others: Mapping[int, Actor]) -> Iterator[int]:
        """Plays the seat beside `others`, which are actors for WORLDS worlds."""
        settings, dqn = self.settings, self.dqn
        random, clock = stream(settings.seed, "tastes"), Clock(settings)
        actors = {**others, self.seat: TasteActor(self, random, WORLDS, EPSILON)}
        collector = Collector(problem, episode_keys(settings.seed, "seat", WORLDS), actors)
        dqn.start()
        while not clock.finished:
            rows, kept = valued_transitions(collector.play(ROLLOUT, moves=True), self.seat)
            clock.advance(ROLLOUT * WORLDS)
            if kept.any():
                chosen = {name: array[kept] for name, array in rows.items()}
                dqn.trainer.replay.add(self._relabelled(chosen, random))
            if dqn.trainer.replay.added.any():
                dqn.update(clock)
            yield clock.rounds

    def draw_tastes(self, random: np.random.Generator, count: int) -> Array:
        return tastes_of(random.standard_normal((count, len(self.columns) + 1), np.float32))

    def _relabelled(self, rows: Rows, random: np.random.Generator) -> Rows:
        rows = {name: array.repeat(RELABELS, 0) for name, array in rows.items()}
        tastes = self.draw_tastes(random, len(rows["action"]))
        paid = (rows["amounts"][:, self.columns] / self.units * rewards_of(tastes)).sum(1)
        table = {
            "observation": self._inputs(rows["observation"], tastes),
            "action": rows["action"],
            "reward": paid.astype(np.float32),
            "discount": DISCOUNTS[tastes[:, -1]] * ~rows["terminated"],
            "next_observation": self._inputs(rows["next_observation"], tastes),
            "next_legal": rows["next_legal"],
        }
        return {name: array[None] for name, array in table.items()}

    def _inputs(self, observation: Array, tastes: Array) -> Array:
        if self._in_codes:
            return np.hstack([observation, tastes])
        return np.hstack([observation, rewards_of(tastes), tastes[:, -1:] - np.float32(1.5)])


class TasteActor:
    """Each episode has a taste of its own, on which it acts."""

    def __init__(
        self, model: SeatModel, random: np.random.Generator, worlds: int, epsilon: float
    ) -> None:
        self.model, self.random, self.epsilon = model, random, epsilon
        self.memory = model.draw_tastes(random, worlds)

    def act(self, turn: Turn) -> Array:
        if len(fresh := turn.worlds[turn.first]):
            self.memory[fresh] = self.model.draw_tastes(self.random, len(fresh))
        q = self.model.q_values(turn.observation, self.memory[turn.worlds])
        return choose(q, turn.legal, self.random.random(len(q)), self.epsilon)
