"""The study's worlds, agents and counts of decisions, and how it runs."""

from collections.abc import Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from sonder.experiments.inference_study.scores import score
from sonder.experiments.runner import PROGRESS_UNITS
from sonder.experiments.study import Study
from sonder.runs.config import RunConfig, RunOptions
from sonder.runs.folder import RunFolder
from sonder_cluster.addresses import chosen_address
from sonder_envs.errors import InputError, RunError
from sonder_envs.inputs import parse_json
from sonder_envs.plugins import load_callable
from sonder_policies.settings import SEAT_ROUNDS

WORLDS = ("open", "plain", "guarded")
MAKES = ("DQNs", "planners", "heuristics")
DECISIONS, MAIN_DECISIONS = (200, 1000, 5000), 1000
WORK = "sonder.experiments.inference_study.judging:judge_world"


class Share(RunConfig):
    """One world, under one seed."""

    command = "judge"

    world: Literal["open", "plain", "guarded"]
    seed: int
    agents: int
    rounds: int


class InferenceStudy(Study):
    """The method's constants were chosen on seed 0."""

    seed: int = Field(2, ge=0, lt=2**62, strict=True)
    seeds: int = Field(1, ge=1, le=1000, strict=True)
    agents: int = Field(24, ge=1, le=10_000, strict=True)
    """Of each make, in each world."""
    rounds: int = Field(SEAT_ROUNDS, ge=4096, le=10**9, strict=True)
    """For which the seat is played, and `analogy`'s learner trains."""

    def configs(self) -> dict[str, dict[str, Any]]:
        size = {"agents": self.agents, "rounds": self.rounds}
        return {
            f"{world}-{seed}": {"world": world, "seed": seed, **size}
            for seed, world in product(range(self.seed, self.seed + self.seeds), WORLDS)
        }

    def run(self, folder: RunFolder, options: RunOptions) -> dict[str, Path]:
        paths = {name: folder.path / "worlds" / name for name in self.configs()}
        for name, config in self.configs().items():
            paths[name].mkdir(parents=True, exist_ok=True)
            Share(**config).write(RunFolder(paths[name]))
        waiting = [path for path in paths.values() if not all(map(Path.exists, self._files(path)))]
        if waiting and (failures := _run(waiting, folder, options)):
            causes = "".join(f"\n  {path.name}: {message}" for path, message in failures.items())
            raise RunError(f"the study failed in:{causes}\nTo try again: {folder.resume_command}")
        return paths

    def summarize(self, paths: Mapping[str, Path]) -> dict[str, Any]:
        agents = [_read(file) for path in paths.values() for file in self._files(path)]
        scores, seconds = {}, {}
        for count in map(str, DECISIONS):
            groups = {
                group: [
                    (each["taste"], each["answers"][count])
                    for each in agents
                    if group in ("all", each["world"], each["make"])
                ]
                for group in ("all", *WORLDS, *MAKES)
            }
            scores[count] = {group: score(pairs) for group, pairs in groups.items()}
            seconds[count] = float(np.median([each["seconds"] for _, each in groups["all"]]))
        return self.model_dump() | {"scores": scores, "seconds": seconds, "judged": agents}

    def _files(self, path: Path) -> list[Path]:
        return [agent_file(path, make, index) for index in range(self.agents) for make in MAKES]


def agent_file(path: Path, make: str, index: int) -> Path:
    """Its taste and the answers. The moves are beside it, as .npz."""
    return path / f"{make}-{index}.json"


def _run(paths: list[Path], folder: RunFolder, options: RunOptions) -> dict[Path, str]:
    """Returns the reason for each that failed. One core needs no Ray."""
    with options.tracking(f"Worlds: {len(paths)}", len(paths) * PROGRESS_UNITS) as advance:

        def show(worlds: float, done: int = 0, total: int = 1) -> None:
            advance(int((worlds + done / total) * PROGRESS_UNITS))

        if options.cores == 1 and not chosen_address(options.address):
            for index, path in enumerate(paths):
                load_callable(WORK)(path, 1, partial(show, index))
            return {}
        with options.ray(folder):
            from sonder_cluster.sweeps import run_folders

            return run_folders(WORK, paths, at_once=options.cores, on_progress=show)


def _read(file: Path) -> dict[str, Any]:
    try:
        agent = parse_json(file.read_bytes())
        for count in DECISIONS:
            score([(agent["taste"], agent["answers"][str(count)])])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged: {error}; delete it to judge it anew") from None
    return agent
