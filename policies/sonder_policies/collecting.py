"""Playing with the acting network: rollouts for training, and whole episodes for evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numba
import numpy as np
import torch

from sonder_envs.task import Array, Rollout, Worlds
from sonder_envs.threads import WORLDS_PER_THREAD
from sonder_policies.acting import Chooser
from sonder_policies.chance import episode_keys, uniform
from sonder_policies.dqn import QNetwork
from sonder_policies.parts import load_part
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings


def epsilon_at(rounds_done: int, settings: TrainingSettings) -> float:
    progress = rounds_done / max(1, settings.explore * settings.total_rounds)
    return max(settings.final_epsilon, 1 - progress)


@torch.inference_mode()
def play(
    network: QNetwork,
    worlds: Worlds,
    chooser: Chooser,
    rollout: Rollout,
    draws: Array | None = None,
    epsilon: float = 0.0,
) -> Rollout:
    """Fills `rollout`. Each seed of `network` acts in an equal, consecutive share of the worlds."""
    steps, seeds, q_values = rollout.steps, len(network.first), network.on_arrays()
    for row, views in enumerate(steps.observation):
        worlds.observe(rollout, row)
        q = q_values(views.reshape(seeds, -1, views.shape[1]))
        chance = None if draws is None else draws[row]
        steps.action[row] = chooser.choose(q, views, steps.legal[row], chance, epsilon)
        worlds.step(rollout, row)
        chooser.forget(steps.ended[row])
    return rollout


class Collector:
    """Steps every seed's worlds, or part `part` of `parts` of each seed's."""

    def __init__(
        self, problem: Problem, settings: TrainingSettings, part: int = 0, parts: int = 1
    ) -> None:
        self.settings = settings
        self._share = np.array_split(np.arange(settings.worlds), parts)[part]
        keys = [episode_keys(seed, "training", settings.worlds) for seed in settings.seed_list]
        mine = np.stack(keys)[:, self._share].ravel()
        threads = min(numba.get_num_threads(), len(mine) // WORLDS_PER_THREAD)
        self.worlds = problem.worlds(mine, max(1, threads))
        self.chooser = Chooser(problem.task, settings, len(mine))
        self._moves = settings.inference != "none"
        self._prospects = self._moves and load_part(settings, "weighting").uses_beta

    def collect(self, network: QNetwork, rounds_done: int) -> Rollout:
        """The rollout that follows `rounds_done` rounds of each seed."""
        settings = self.settings
        rounds = settings.next_rollout(rounds_done)
        draws = uniform(settings.seed_list, "exploring", rounds_done, rounds, settings.worlds)
        draws = np.ascontiguousarray(draws[..., self._share].swapaxes(0, 1)).reshape(rounds, -1)
        rollout = self.worlds.new_rollout(rounds, self._moves, self._prospects)
        epsilon = epsilon_at(rounds_done, settings)
        return play(network, self.worlds, self.chooser, rollout, draws, epsilon)

    def get_state(self) -> dict[str, Any]:
        return {"worlds": self.worlds.get_state(), "visits": self.chooser.visits.copy()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.worlds.set_state(state["worlds"])
        self.chooser.visits[:] = state["visits"]


def merge_rollouts(rollouts: Sequence[Rollout], seeds: int) -> Rollout:
    """The rollout that one collector would have made, from those of its parts in order."""

    def merge(arrays: Sequence[Array]) -> Array:
        split = [array.reshape(len(array), seeds, -1, *array.shape[2:]) for array in arrays]
        return np.concatenate(split, axis=2).reshape(len(arrays[0]), -1, *arrays[0].shape[2:])

    def merge_fields(tables: Sequence[Any]) -> Any:
        return tables[0] and type(tables[0])(*map(merge, zip(*tables, strict=True)))

    return Rollout(*map(merge_fields, zip(*rollouts, strict=True)))


def evaluate(
    network: QNetwork, problem: Problem, settings: TrainingSettings, episodes: int
) -> Array:
    """The outcomes of greedy episodes, [seeds, episodes, outcomes], on keys unseen in training."""
    keys = np.stack([episode_keys(seed, "evaluation", episodes) for seed in settings.seed_list])
    at_once = max(1, (64 if problem.recipe else 8192) // settings.seeds)
    chunks = [keys[:, start : start + at_once] for start in range(0, episodes, at_once)]
    return np.concatenate([_first_episodes(network, problem, settings, k) for k in chunks], axis=1)


def _first_episodes(
    network: QNetwork, problem: Problem, settings: TrainingSettings, keys: Array
) -> Array:
    worlds, chooser = problem.worlds(keys.ravel()), Chooser(problem.task, settings, keys.size)
    outcomes = np.zeros((keys.size, len(problem.task.outcomes)))
    playing = np.ones(keys.size, bool)
    while playing.any():
        steps = play(network, worlds, chooser, worlds.new_rollout(1)).steps
        ended = playing & steps.ended[0]
        outcomes[ended] = steps.outcome[0, ended]
        playing &= ~ended
    return outcomes.reshape(*keys.shape, -1)
