"""Trials: ordinary run folders inside a sweep's or a study's."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sonder.runs.folder import CONFIG, SUMMARY, RunFolder
from sonder_cluster.files import ERROR

TRIALS = "trials"
FOLDER_NAME = re.compile(r".*_seeds-(\d+)-(\d+)_([0-9a-f]{12})")

Command = Literal["train", "cooperate"]
State = Literal["new", "unfinished", "failed", "done"]


@dataclass(frozen=True)
class Trial:
    """`config` is what the command's `prepare` returns. `name` is only for people to read."""

    name: str
    command: Command
    config: dict[str, Any]
    known_as: str = ""
    """The fingerprint of a format 1 trial, which its config no longer gives."""

    @property
    def seeds(self) -> range:
        table = self.config["settings"] if self.command == "train" else self.config
        return range(table["seed"], table["seed"] + table["seeds"])

    @property
    def needs_gpu(self) -> bool:
        return self.config.get("settings", {}).get("device", "").startswith("cuda")

    def with_seeds(self, seeds: range) -> "Trial":
        change: dict[str, Any] = {"seed": seeds.start, "seeds": len(seeds)}
        if self.command == "train":
            change = {"settings": self.config["settings"] | change}
        return replace(self, config=self.config | change)

    @cached_property
    def fingerprint(self) -> str:
        """The same for trials that differ in their seeds alone."""
        text = json.dumps([self.command, self.with_seeds(range(0)).config], sort_keys=True)
        return self.known_as or hashlib.sha256(text.encode()).hexdigest()[:12]

    @property
    def folder_name(self) -> str:
        return f"{safe_name(self.name)}_seeds-{self.seeds[0]}-{self.seeds[-1]}_{self.fingerprint}"

    def path(self, folder: RunFolder) -> Path:
        return folder.path / TRIALS / self.folder_name


def safe_name(name: str) -> str:
    """For a folder, and so for a TensorBoard run."""
    return re.sub(r"[^\w.=-]+", "_", name).lstrip(".").encode()[:160].decode(errors="ignore")


class Earlier(NamedTuple):
    """A trial folder that exists."""

    folder_name: str
    state: State


def earlier_trials(names: Iterable[str]) -> dict[str, dict[range, Earlier]]:
    """By fingerprint and seeds, from the relative names of the files in a sweep's folder."""
    files: dict[str, set[str]] = {}
    for parts in (name.split("/") for name in names):
        if len(parts) == 3 and parts[0] == TRIALS:
            files.setdefault(parts[1], set()).add(parts[2])
    found: dict[str, dict[range, Earlier]] = {}
    for folder_name, held in sorted(files.items()):
        if match := FOLDER_NAME.fullmatch(folder_name):
            first, last, fingerprint = match.groups()
            earlier = Earlier(folder_name, _state(held))
            found.setdefault(fingerprint, {})[range(int(first), int(last) + 1)] = earlier
    return found


def _state(files: set[str]) -> State:
    if SUMMARY in files:
        return "done"
    if ERROR in files:
        return "failed"
    return "unfinished" if files - {CONFIG} else "new"


def describe(trial: Trial) -> str:
    first, last = trial.seeds[0], trial.seeds[-1]
    return f"{trial.name}, seed {first}" if first == last else f"{trial.name}, seeds {first}-{last}"
