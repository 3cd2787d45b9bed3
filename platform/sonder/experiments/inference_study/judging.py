"""One world's share of the study. Each model and each agent is a file, which a resume keeps."""

import io
import json
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from sonder.experiments.inference_study.agents import opened, play
from sonder.experiments.inference_study.field import EVENTS
from sonder.experiments.inference_study.peers import (
    LEARNERS_TASTE,
    PAID,
    by_analogy,
    by_event_rates,
    moves_in,
)
from sonder.experiments.inference_study.plan import (
    DECISIONS,
    MAIN_DECISIONS,
    MAKES,
    Share,
    agent_file,
)
from sonder.experiments.inference_study.scores import unit
from sonder.runs.folder import RunFolder
from sonder_cluster.interrupts import deferred_interrupts
from sonder_envs.errors import InputError
from sonder_envs.rollout import Rollout
from sonder_envs.writing import write_atomically
from sonder_policies.actors.frozen import RandomActor
from sonder_policies.collection.collector import Collector
from sonder_policies.emote.model import build_model
from sonder_policies.layers import load_weights
from sonder_policies.rng import episode_keys, stream
from sonder_policies.settings import TrainingSettings
from sonder_policies.threads import use_threads
from sonder_policies.training import train
from sonder_policies.values.decisions import choices_in
from sonder_policies.values.measurement import SeatJudge


def judge_world(path: Path, threads: int, on_progress: Callable[[int, int], None]) -> None:
    use_threads(1)
    share = Share.read(RunFolder(path))
    agents = list(product(range(share.agents), MAKES))
    judges = Judges(share, path)
    with deferred_interrupts() as stop_requested:
        for done, (index, make) in enumerate(agents, 1):
            if stop_requested.is_set():
                break
            if not (file := agent_file(path, make, index)).exists():
                judges.judge(make, index, file)
            on_progress(done, len(agents))


class Judges:
    """The measurement and its peers, ready for any agent in one world."""

    def __init__(self, share: Share, path: Path) -> None:
        self.share, self.problem = share, opened(share.world)
        keys = episode_keys(share.seed, "event rates", 64)
        self.at_random = Collector(self.problem, keys, {0: RandomActor()}).play(300, moves=True)
        self.seat = SeatJudge(self.problem, 0, lambda worlds: {}, share.seed, share.rounds)
        _learned(path / "seat.safetensors", self.seat.model.network, self._learn_the_seat)
        paying = opened(share.world, LEARNERS_TASTE)
        settings = TrainingSettings.model_validate(
            {"method": "analogy", "seed": share.seed, "rounds": share.rounds, "device": "cpu"}
        )
        self.learner = build_model(paying, settings)
        _learned(path / "analogy.safetensors", self.learner, lambda: train(paying, settings))

    def judge(self, make: str, index: int, file: Path) -> None:
        share = self.share
        random = stream(share.seed, f"{share.world} {make}", index)
        taste = unit(random.standard_normal(len(EVENTS)))
        rollout = play(self.problem, make, taste, max(DECISIONS), share.rounds, random)
        answers = {count: self._answers(_first(rollout, count)) for count in DECISIONS}
        moves: Any = moves_in(_first(rollout, MAIN_DECISIONS))
        np.savez_compressed(buffer := io.BytesIO(), **moves)
        write_atomically(file.with_suffix(".npz"), buffer.getvalue())
        agent = {"world": share.world, "make": make, "taste": taste.tolist(), "answers": answers}
        write_atomically(file, json.dumps(agent))

    def _learn_the_seat(self) -> nn.Module:
        list(self.seat.learning())
        return self.seat.model.network

    def _answers(self, rollout: Rollout) -> dict[str, Any]:
        began = time.process_time()
        values = self.seat.values(choices_in([rollout], 0))
        seconds = time.process_time() - began
        mean, low, high = np.array([values.rewards[event][:3] for event in EVENTS]).T / PAID
        vectors = {
            "measured": mean,
            "low": low,
            "high": high,
            "event rates": by_event_rates(rollout, self.at_random),
            "analogy": by_analogy(rollout, self.learner),
        }
        return {name: each.tolist() for name, each in vectors.items()} | {"seconds": seconds}


def _learned(file: Path, module: nn.Module, learn: Callable[[], nn.Module]) -> None:
    """Fills `module` from the file, which is written first if need be."""
    if not file.exists():
        write_atomically(file, save({k: v.clone() for k, v in learn().state_dict().items()}))
    try:
        load_weights(module, module.state_dict(), load_file(file), file)
    except SafetensorError as error:
        raise InputError(f"{file} is damaged: {error}; delete it to learn it anew") from None


def _first(rollout: Rollout, decisions: int) -> Rollout:
    def cut(table: Any) -> Any:
        return type(table)(*(each[: len(each) * decisions // max(DECISIONS)] for each in table))

    return replace(rollout, steps=cut(rollout.steps), moves=cut(rollout.moves))
