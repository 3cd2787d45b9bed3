"""`sonder.explain`."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sonder.runs.estimates import digits_for
from sonder.runs.folder import PathLike
from sonder.terminal import say, show_table
from sonder.training.sentences import sentences
from sonder.training.stored import StoredRun
from sonder.training.summary import own_rewards
from sonder_cluster.calls import call_at
from sonder_envs.errors import InputError, unknown
from sonder_envs.inputs import whole_arguments
from sonder_envs.spec import EnvSpec
from sonder_policies.settings import TrainingSettings

if TYPE_CHECKING:
    from sonder_policies.explain.findings import Findings
    from sonder_policies.explain.prediction import Prediction
    from sonder_policies.explain.rewards import RewardEstimate


@dataclass(frozen=True)
class AgentExplanation:
    sentences: list[str]
    fits: bool
    """Whether the model predicts held-out moves clearly better than chance."""
    kinds: dict[str, str]
    """The image of each kind of cell that matters."""
    status: dict[int, int]
    """The values of the status that the analogy changes."""
    moves: int
    predictions: dict[str, "Prediction"]
    """On that many held-out moves: `model`, `chance` and `free classifier`."""
    rewards: dict[str, "RewardEstimate"]
    correlation: float | None
    """In a PettingZoo environment: of inferred with true rewards, over held-out transitions."""

    def show(self, own: dict[str, float]) -> None:
        for sentence in self.sentences:
            say(f"  {sentence}")
        say()
        if not self.moves:
            return
        title = f"Predicting {self.moves:,} held-out moves:"
        show_table(["", "Accuracy", "Cross-entropy"], prediction_rows(self.predictions), title)
        digits = digits_for(found.mean for found in self.rewards.values())
        rewards = [
            (
                event,
                f"{found.mean:z.{digits}f}",
                "" if found.low is None else f"{found.low:z.{digits}f} to {found.high:z.{digits}f}",
                f"{found.moves:,}",
                f"{own[event]:.4g}" if event in own else "",
            )
            for event, found in self.rewards.items()
        ]
        title = "Inferred rewards, on the learner's scale:"
        if not self.fits:
            title = "Inferred rewards, which mean little without an analogy that fits:"
        show_table(
            ["Event", "Reward", "95% interval", "Moves", "The learner's own"], rewards, title
        )
        if self.correlation is not None:
            say(f"Inferred and true rewards of a transition correlate at {self.correlation:.2f}.")


@dataclass(frozen=True)
class Explanation:
    path: Path
    game: str
    method: str
    seed: int
    own_rewards: dict[str, float]
    agents: dict[str, AgentExplanation]

    def show(self) -> None:
        for name, about in self.agents.items():
            say(f"About {name!r} ({self.game}, {self.method}, seed {self.seed}):\n")
            about.show(self.own_rewards)


def prediction_rows(predictions: dict[str, "Prediction"]) -> list[tuple[str, ...]]:
    return [(by, f"{p.accuracy:.3f}", f"{p.cross_entropy:.3f}") for by, p in predictions.items()]


@whole_arguments
def explain(
    path: PathLike,
    *,
    trajectories: PathLike | None = None,
    agent: str | None = None,
    seed: int | None = None,
    trust: Collection[str] = (),
    address: str | None = None,
) -> Explanation:
    """What one seed of a run, by default the first, makes of each other agent, or of `agent`.

    With `trajectories`, a file of recorded play, it explains that agent's recorded moves instead.
    """
    run = StoredRun(path, trust)
    settings, task = run.settings_for(seed), run.problem.task
    others = [task.agents[seat] for seat in task.others]
    if agent is not None and agent not in (choices := task.agents if trajectories else others):
        raise unknown("agent", agent, choices)
    if trajectories is None:
        findings = _examine_play(run, settings, address)
    else:
        findings = _examine_file(run, settings, trajectories, agent or others[0], address)
    imagines = trajectories is not None or settings.imagination != "classifier"
    agents = {n: _in_words(f, task, imagines) for n, f in findings.items() if agent in (None, n)}
    own = own_rewards(task, run.summary["metrics"])
    return Explanation(run.path, run.problem.name, settings.method, settings.seed, own, agents)


def _examine_play(
    run: StoredRun, settings: TrainingSettings, address: str | None
) -> dict[str, "Findings"]:
    if settings.imagination == "none":
        raise InputError(
            f"{run.path} has no model of other agents to explain: its method is {settings.method!r}"
        )
    run.require_trust(*run.problem.code)
    model = run.model(settings)
    from sonder_policies.explain.findings import examine_fresh_play

    return call_at(address, examine_fresh_play, model, run.problem)


def _examine_file(
    run: StoredRun, settings: TrainingSettings, file: PathLike, agent: str, address: str | None
) -> dict[str, "Findings"]:
    from sonder_envs.games.recordings import read_in_pieces

    if settings.inference == "true-rewards":
        raise InputError(f"{run.path} has no selfish Q to imagine with: it was given true rewards")
    pieces = read_in_pieces(file, run.problem.game)
    model, seat = run.model(settings), run.problem.task.agents.index(agent)
    from sonder_policies.explain.recorded import examine_recording, sample_recording

    moves = sample_recording(model, (piece.rollout for piece in pieces), seat)
    return {agent: call_at(address, examine_recording, model, moves, seat)}


def _in_words(found: "Findings", task: EnvSpec, imagines: bool) -> AgentExplanation:
    analogy = found.analogy
    pairs = analogy.kinds.items() if analogy else ()
    return AgentExplanation(
        sentences=sentences(found, task, imagines),
        fits=found.fits,
        kinds={task.grid.kinds[kind]: task.grid.kinds[image] for kind, image in pairs},
        status=analogy.status if analogy else {},
        moves=found.moves,
        predictions=found.predictions,
        rewards=found.rewards,
        correlation=found.correlation,
    )
