"""`sonder.explain`."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sonder.emote.sentences import sentences
from sonder.emote.stored import StoredRun
from sonder.runs.folder import PathLike
from sonder_cluster.calls import call_at
from sonder_envs.errors import InputError
from sonder_envs.task import Task

if TYPE_CHECKING:
    from sonder_policies.explaining.findings import Findings
    from sonder_policies.explaining.prediction import Prediction
    from sonder_policies.explaining.rewards import Estimate


@dataclass(frozen=True)
class AgentExplanation:
    sentences: list[str]
    fits: bool | None
    """Whether an analogy predicts better than chance; None for a method that draws none."""
    kinds: dict[str, str]
    """The image of each kind of cell that matters."""
    status: dict[int, int]
    """The values of the status that the analogy changes."""
    moves: int
    predictions: dict[str, "Prediction"]
    """On that many held-out moves: `model`, `chance` and `free classifier`."""
    rewards: dict[str, "Estimate"]


@dataclass(frozen=True)
class Explanation:
    path: Path
    game: str
    method: str
    seed: int
    own_rewards: dict[str, float]
    agents: dict[str, AgentExplanation]


def explain(
    path: PathLike,
    *,
    seed: int | None = None,
    trust: Collection[str] = (),
    address: str | None = None,
) -> Explanation:
    """What one seed of a run, by default the first, makes of each other agent."""
    run = StoredRun(path, trust)
    settings, task = run.settings_for(seed), run.problem.task
    if settings.imagination == "none":
        raise InputError(
            f"{run.path} has no model of other agents to explain: its method is {settings.method!r}"
        )
    run.require_trust(*run.problem.code)
    model = run.model(settings)
    from sonder_policies.explaining.findings import examine_fresh_play

    findings = call_at(address, examine_fresh_play, model, run.problem)
    agents = {name: _in_words(found, task) for name, found in findings.items()}
    return Explanation(
        run.path, run.problem.name, settings.method, settings.seed, task.own_rewards, agents
    )


def _in_words(found: "Findings", task: Task) -> AgentExplanation:
    analogy, names = found.analogy, task.observation.kinds
    return AgentExplanation(
        sentences=sentences(analogy, task.observation),
        fits=analogy.fits if analogy else None,
        kinds={names[kind]: names[image] for kind, image in analogy.kinds.items()}
        if analogy
        else {},
        status=analogy.status if analogy else {},
        moves=found.moves,
        predictions=found.predictions,
        rewards=found.rewards,
    )
