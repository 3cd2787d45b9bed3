"""A finished training run on disk. Opening one unpickles nothing."""

import hashlib
import json
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import safetensors.numpy

from sonder.runs.folder import PathLike, RunFolder
from sonder.runs.rewards import with_bases
from sonder.runs.schema import TrainingSummary
from sonder.runs.trust import require_given, take_again, untrusted
from sonder.training.config import TrainingConfig
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.inputs import parse_json
from sonder_envs.writing import write_atomically
from sonder_policies.registry import build_learner, is_kept
from sonder_policies.settings import TrainingSettings

if TYPE_CHECKING:
    from sonder_policies.emote.model import Model
    from sonder_policies.learners.base import Learner

WEIGHTS = "weights.safetensors"
CURVES = "curves.json"
MODEL_PARTS = ("algorithm", "imagination", "inference")
ACTING = "learner.online."


def checksums(tensors: Mapping[str, Array]) -> list[str]:
    """A SHA-256 of each seed's share of the tensors, taken in the order of their names."""
    ordered = [tensors[name] for name in sorted(tensors)]
    return [
        hashlib.sha256(b"".join(share.tobytes() for share in shares)).hexdigest()
        for shares in zip(*ordered, strict=True)
    ]


def write_weights(folder: RunFolder, model: "Model") -> list[str]:
    """Returns their checksums."""
    tensors = {name: tensor.numpy(force=True) for name, tensor in model.learned().items()}
    write_atomically(folder.path / WEIGHTS, safetensors.numpy.save(tensors))
    return checksums(tensors)


def write_curves(folder: RunFolder, curves: Mapping[str, Any]) -> None:
    listed = {name: np.asarray(values) for name, values in curves.items()}
    plain = {name: np.where(np.isnan(v), None, v).tolist() for name, v in listed.items()}  # type: ignore[call-overload]
    write_atomically(folder.path / CURVES, json.dumps(plain))


def read_summary(
    folder: RunFolder, unwritten: dict[str, Any] | None = None, seeds: int | None = None
) -> dict[str, Any]:
    """A training run's, of any format: checked, and with a basis for each reward."""
    summary = unwritten or folder.summary()
    checked = TrainingSummary.check(summary, folder.path)
    checked.require_seeds(seeds or len(checked.weights_sha256), folder.path)
    return with_bases(summary)


class StoredRun:
    """`trust` lists the `package.module:name` references that the run may import.

    `summary` stands in for the summary.json that a run is about to write.
    """

    def __init__(
        self, path: PathLike, trust: Collection[str] = (), summary: dict[str, Any] | None = None
    ) -> None:
        self.path = Path(path).expanduser()
        self.folder = RunFolder(self.path).latest()
        self.trust, self._given = [trust] if isinstance(trust, str) else trust, list[str]()
        self.config = TrainingConfig.read(self.folder)
        self.problem, self.settings = self.config.problem, self.config.settings
        self.summary = read_summary(self.folder, summary, self.settings.seeds)

    @cached_property
    def tensors(self) -> dict[str, Array]:
        try:
            tensors = safetensors.numpy.load((self.folder.path / WEIGHTS).read_bytes())
            whole = checksums(tensors) == self.summary["weights_sha256"]
        except (OSError, ValueError, TypeError, KeyError, safetensors.SafetensorError) as error:
            raise InputError(f"{self.path / WEIGHTS} is damaged: {error}") from None
        if not whole or len(self.summary["weights_sha256"]) != self.settings.seeds:
            raise InputError(f"{self.path / WEIGHTS} is damaged: it is not what the run wrote")
        return tensors

    @cached_property
    def curves(self) -> dict[str, Array]:
        """`rounds` [points], and each figure [points, seeds] with NaN where there is none."""
        try:
            stored = parse_json((self.folder.path / CURVES).read_bytes())
            curves = {name: np.array(values, float) for name, values in stored.items()}
            rounds = curves.pop("rounds").astype(int)
            if not curves:
                raise ValueError("it has no curves")
            shape = (len(rounds), self.settings.seeds)
            return {"rounds": rounds} | {name: v.reshape(shape) for name, v in curves.items()}
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"{self.path / CURVES} is damaged: {error}") from None

    def settings_for(self, seed: int | None) -> TrainingSettings:
        """The settings of one seed, by default the first, as a population of its own."""
        seeds = range(self.settings.seed, self.settings.seed + self.settings.seeds)
        if seed is not None and seed not in seeds:
            held = f"seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]}"
            raise InputError(f"{self.path} has no seed {seed}; it holds {held}")
        chosen = seeds[0] if seed is None else seed
        return self.settings.model_copy(update={"seed": chosen, "seeds": 1})

    def given(self, game: Any, others: Mapping[str, Any] | None) -> Self:
        """Takes the environment's function and the agents that the run was made with."""
        self._given = take_again(self.problem, game, others)
        return self

    def untrusted(self, *names: str) -> list[str]:
        return untrusted(names, [*self.trust, *self._given], self.path)

    def require_trust(self, *names: str) -> None:
        if missing := self.untrusted(*names):
            require_given(self.problem, missing, self.path)
            raise InputError(
                f"{self.path} needs the code {missing[0]!r}. If you trust it, name it again: "
                "--trust on the command line, trust=[...] in Python"
            )

    def learner(self, settings: TrainingSettings) -> "Learner":
        """The learner of the seeds in `settings`, ready to act."""
        self.require_trust(settings.algorithm)
        tensors = self.share(settings, "learner.")
        learner = build_learner(self.problem.task, settings)
        kept = [name for name in learner.state_dict() if is_kept(f"learner.{name}")]
        self._fill(learner, kept, tensors)
        return learner.eval()

    def model(self, settings: TrainingSettings) -> "Model":
        """All that the seeds in `settings` learned."""
        self.require_trust(*(getattr(settings, part) for part in MODEL_PARTS))
        tensors = self.share(settings, "")
        from sonder_policies.emote.model import Model

        model = Model(self.problem.task, settings)
        self._fill(model, model.learned(), tensors)
        return model

    def share(self, settings: TrainingSettings, prefix: str) -> dict[str, Array]:
        first = settings.seed - self.settings.seed
        return {
            name.removeprefix(prefix): tensor[first : first + settings.seeds]
            for name, tensor in self.tensors.items()
            if name.startswith(prefix)
        }

    def _fill(self, module: Any, expected: Collection[str], tensors: dict[str, Array]) -> None:
        import torch

        from sonder_policies.layers import load_weights

        load_weights(module, expected, {k: torch.tensor(v) for k, v in tensors.items()}, self.path)
