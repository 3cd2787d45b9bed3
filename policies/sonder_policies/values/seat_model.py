"""What would each move bring, if I sat there? One network answers for every event.

It has three heads for each action and event. NOW is the amount that the move itself brings. MOST
and LEAST are the discounted amounts that follow it, for an agent that then seeks or shuns that
event alone. A taste only weighs these, so the network need not learn anything of tastes.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sonder_envs.arrays import Array, Rows, library_of
from sonder_envs.spec import EnvSpec, Grid
from sonder_envs.vector_env import Actor, Turn
from sonder_policies.actors.epsilon_greedy import choose
from sonder_policies.collection.collector import Collector
from sonder_policies.data.batches import Batch
from sonder_policies.data.replay import Replay
from sonder_policies.layers import Numbers, OneHot, Perceptron, on_arrays, traced
from sonder_policies.optimizer import make_optimizer
from sonder_policies.problem import Problem
from sonder_policies.rng import episode_keys, stream
from sonder_policies.values.events import valued_transitions
from sonder_policies.values.symmetries import symmetries_of

NOW, MOST, LEAST = HEADS = range(3)
DISCOUNT = 0.75
WORLDS, ROLLOUT, EPSILON = 64, 32, 0.4
HIDDEN, BATCH, RATE, CAPACITY = 128, 256, 1.5e-3, 2**19
# A short run needs more updates for each round than a long one: this many for the rounds' root.
UPDATES, UPDATES_AT_ONCE = 9, 100
# An event's errors count for more the rarer it is, down to this share of the moves.
RAREST = 0.01


class Events(NamedTuple):
    """The events that a taste rewards."""

    columns: Array
    units: Array
    """Each one's usual amount."""
    is_prize: Array
    """Whether it happens now and then, like a pellet. If not it is a level, like a speed."""
    spells: Array
    """For how many rounds in a row each tends to last."""


class SeatModel:
    def __init__(self, task: EnvSpec, seat: int, events: Events, rounds: int, seed: int) -> None:
        self.seat, self.events, self.rounds, self.seed = seat, events, rounds, seed
        self.symmetries = symmetries_of(task)
        self.view = view = task.observation
        # It is told how a view was turned, so it can learn a world that is not symmetric.
        turns = len(self.symmetries.entries)
        encode = OneHot([*view.sizes, turns]) if isinstance(view, Grid) else Numbers(view.size + 1)
        self._shape = task.actions, len(HEADS), len(events.columns)
        self.network = Perceptron(encode, HIDDEN, max(1, math.prod(self._shape)), [seed], "seat")
        self.network.last.data *= 0.1
        self._forward = on_arrays(self.network)

    def outlook(self, observation: Array) -> Array:
        """[rows, entries] -> [rows, actions, HEADS, events], in the events' units."""
        turns = enumerate(self.symmetries.actions)
        return np.mean([self.glance(observation, turn)[:, to] for turn, to in turns], axis=0)

    def glance(self, observation: Array, turn: int = 0) -> Array:
        """The same from one of the symmetries, for the turned actions."""
        return self._heads(observation, np.full(len(observation), turn))

    def learning(self, problem: Problem, others: Mapping[int, Actor]) -> Iterator[int]:
        """Plays the seat beside `others`, which are actors for WORLDS worlds."""
        random, replay = stream(self.seed, "seat"), Replay(1, CAPACITY)
        actors = {**others, self.seat: SeekingActor(self, random)}
        collector = Collector(problem, episode_keys(self.seed, "seat", WORLDS), actors)
        optimizer, squares = make_optimizer(self.network, RATE), np.zeros(len(self.events.units))
        for done, (speed, updates) in enumerate(schedule(self.rounds)):
            rows, kept = valued_transitions(collector.play(ROLLOUT, moves=True), self.seat)
            amounts = rows["amounts"][..., self.events.columns] / self.events.units
            rows["amounts"] = amounts.astype(np.float32)
            squares += (rows["amounts"][kept] ** 2).sum(0)
            if kept.any():
                replay.add({name: array[kept][None] for name, array in rows.items()})
            if count := replay.added.sum():
                weights = torch.from_numpy(rarity(squares, count)).float()
                optimizer.slow_to(speed)
                for step in range(updates):
                    batch = replay.sample(random.random((1, BATCH)))
                    optimizer.apply_gradients(self.gradients(batch, weights.numpy(), random))
                    if (step + 1) % UPDATES_AT_ONCE == 0:
                        yield done * ROLLOUT * WORLDS
            yield (done + 1) * ROLLOUT * WORLDS

    def gradients(self, batch: Batch, weights: Array, random: np.random.Generator) -> list[Tensor]:
        """Of the mean squared error of the heads of each row's action, with `weights` by event."""
        rows: Rows = {name: tensor.numpy()[0] for name, tensor in batch.items()}
        turns, each = random.integers(len(self.symmetries.actions), size=BATCH), np.arange(BATCH)
        actions = self.symmetries.actions[turns]
        after = self._heads(rows["next_observation"], turns)[each[:, None], actions]
        out, to_weights = traced(self.network, self._inputs(rows["observation"], turns))
        heads, taken = out.reshape(BATCH, *self._shape), (each, actions[each, rows["action"]])
        errors = heads[taken] - targets(rows, after, self.events.is_prize)
        slopes = np.zeros_like(heads)
        slopes[taken] = errors * (2 * weights / errors.size)
        return to_weights(slopes.reshape(out.shape))

    def _heads(self, observation: Array, turns: Array) -> Array:
        return self._forward(self._inputs(observation, turns)).reshape(len(turns), *self._shape)

    def _inputs(self, observation: Array, turns: Array) -> Array:
        if len(self.symmetries.entries) > 1:
            observation = np.take_along_axis(observation, self.symmetries.entries[turns], 1)
        encode = self.network.encode
        inputs = np.empty((1, len(turns), encode.entries), encode.dtype)
        inputs[0, :, :-1], inputs[0, :, -1] = observation, turns
        return inputs


def schedule(rounds: int) -> list[tuple[float, int]]:
    """After each rollout, the share of the learning rate and the number of updates."""
    rollouts = math.ceil(rounds / ROLLOUT / WORLDS)
    updates = math.ceil(UPDATES * rounds**0.5 / max(1, rollouts))
    return [(min(1, 2 * (1 - done / rollouts)), updates) for done in range(rollouts)]


def rarity(squares: Any, count: Any) -> Any:
    """The weight of each event's errors, from its squared amounts' sum over `count` moves."""
    return 1 / (squares / count + RAREST)


def targets(rows: Rows, after: Array, is_prize: Array) -> Array:
    """From the next observation's outlook, what each head should have said: [rows, HEADS, events].

    The search for a prize ends when it is had, so its MOST tells how near the nearest one is.
    """
    amounts, legal, library = rows["amounts"], rows["next_legal"], library_of(after)
    each, every = (library.arange(count, device=after.device) for count in legal.shape)
    goes_on = (~rows["terminated"] & legal.any(-1))[:, None]
    # An illegal action stands in as a copy of a legal one, which changes no extreme.
    actions = library.where(legal, every, (1 * legal).argmax(-1)[:, None])
    after = after[each, actions.T]
    most = library.amax(after[:, :, NOW] + DISCOUNT * after[:, :, MOST], 0)
    least = library.amin(after[:, :, NOW] + DISCOUNT * after[:, :, LEAST], 0)
    most *= ~(is_prize & (amounts > 0))
    return library.stack([amounts, most * goes_on, least * goes_on], 1)


def aims_of(is_prize: Array) -> Array:
    """[aims, 2]: an event, and 1 to seek it or -1 to shun it."""
    shunned = [(event, -1) for event in np.flatnonzero(~is_prize)]
    return np.array([(event, 1) for event in range(len(is_prize))] + shunned)


def seeking_values(heads: Any, sign: Any) -> Any:
    """Action values, from the `heads` [rows, actions, HEADS] of each row's aim."""
    later = library_of(heads).where(sign[:, None] > 0, heads[..., MOST], heads[..., LEAST])
    return sign[:, None] * (heads[..., NOW] + DISCOUNT * later)


class SeekingActor:
    """In each episode it seeks one event, so that it meets the rare ones too, or shuns a level."""

    def __init__(self, model: SeatModel, random: np.random.Generator) -> None:
        self.model, self.random, self.aims = model, random, aims_of(model.events.is_prize)
        self.memory = random.choice(self.aims, WORLDS)

    def act(self, turn: Turn) -> Array:
        turn = getattr(turn, "plain", turn)
        if len(fresh := turn.worlds[turn.first]):
            self.memory[fresh] = self.random.choice(self.aims, len(fresh))
        event, sign = self.memory[turn.worlds].T
        heads = self.model.glance(turn.observation)[np.arange(len(event)), :, :, event]
        q = seeking_values(heads, sign)
        return choose(q, turn.legal, self.random.random(len(q)), EPSILON)
