"""`sonder.explain`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sonder.display import Displayed, Part, quoted
from sonder.runs.folder import PathLike
from sonder.runs.rewards import pooled_rewards, rewards_in
from sonder.tables import Cell, Table
from sonder.training.result import beside_own
from sonder.training.sentences import sentences, status_meaning
from sonder.training.stored import StoredRun
from sonder.training.summary import own_rewards
from sonder_cluster.calls import call_at
from sonder_envs.errors import InputError, unknown
from sonder_envs.inputs import whole_arguments
from sonder_envs.rollout import Rollout
from sonder_envs.spec import EnvSpec
from sonder_policies.registry import is_team
from sonder_policies.settings import DEFAULT_METHOD, TrainingSettings
from sonder_policies.values.decisions import choices_in
from sonder_policies.values.priors import UNMEASURED
from sonder_policies.values.verdicts import Reward, Values

if TYPE_CHECKING:
    import pandas

    from sonder_policies.explain.findings import Findings
    from sonder_policies.explain.prediction import Prediction


@dataclass(frozen=True)
class AgentExplanation:
    sentences: list[str]
    fits: bool
    """Whether the analogy or measured rewards predict its moves clearly better than chance."""
    kinds: dict[str, str]
    """The image of each kind of cell that matters."""
    status: dict[int, int]
    """The values of the status that the analogy changes."""
    moves: int
    predictions: dict[str, "Prediction"]
    """On that many held-out moves: `model`, `chance` and `free classifier`."""
    rewards: dict[str, Reward]
    """On the learner's scale. Without a recording, they are those of the run's summary."""
    correlation: float | None
    """In a PettingZoo environment: of inferred with true rewards, over held-out transitions."""

    def parts(self, title: str, own: dict[str, float], status: str) -> Iterator[Part]:
        yield quoted(title, self.sentences)
        if self.status and status:
            yield f"{status}\n"
        if self.rewards:
            yield beside_own(pooled_rewards([self.rewards]), own, self.fits)
        if self.moves:
            title = f"Predicting {self.moves:,} held-out moves by analogy"
            yield prediction_table(self.predictions, title)
        if self.correlation is not None:
            yield f"Inferred and true rewards of a transition correlate at {self.correlation:.2f}."


@dataclass(frozen=True, repr=False)
class Explanation(Displayed):
    path: Path
    game: str
    method: str
    seed: int
    own_rewards: dict[str, float]
    agents: dict[str, AgentExplanation]
    status_meaning: str = ""

    def parts(self) -> Iterator[Part]:
        for name, about in self.agents.items():
            title = f"About {name!r} ({self.game}, {self.method}, seed {self.seed}):"
            yield from about.parts(title, self.own_rewards, self.status_meaning)

    def frame(self) -> "pandas.DataFrame":
        """A row for each reward of each agent."""
        rewards = ((name, about.rewards) for name, about in self.agents.items())
        rows = [[name, event, *each] for name, table in rewards for event, each in table.items()]
        return Table(["agent", "event", *Reward._fields], rows, 2).frame()


def prediction_table(predictions: dict[str, "Prediction"], title: str) -> Table:
    rows = [
        [by, *(Cell(f"{score:.3f}", score) for score in (each.accuracy, each.cross_entropy))]
        for by, each in predictions.items()
    ]
    return Table(["Predictor", "Accuracy", "Cross-entropy"], rows, 1, title)


@whole_arguments
def explain(
    path: PathLike,
    *,
    trajectories: PathLike | None = None,
    agent: str | None = None,
    seed: int | None = None,
    trust: Collection[str] = (),
    game: Any = None,
    others: Mapping[str, Any] | None = None,
    address: str | None = None,
) -> Explanation:
    """What one seed of a run, by default the first, makes of each other agent, or of `agent`.

    With `trajectories`, a file of recorded play, it explains that agent's recorded moves instead.
    `game` and `others` give a run again the objects that it was made with.
    """
    run = StoredRun(path, trust).given(game, others)
    settings, task = run.settings_for(seed), run.problem.task
    if is_team(task):
        raise InputError(
            f"{run.path} has no analogy to explain, since no views are imagined where several "
            "learn or a view turns; what it inferred is in its report"
        )
    modelled = [task.agents[seat] for seat in task.others]
    choices = modelled if trajectories is None else task.agents
    if agent is not None and agent not in choices:
        raise unknown("agent", agent, choices)
    if trajectories is None:
        findings = _examine_play(run, settings, address)
        imagines = settings.imagination != "classifier"
        agents = {
            name: _in_words(found, _stored_values(run, name, found.fits), task, imagines)
            for name, found in findings.items()
            if agent in (None, name)
        }
    else:
        name = agent or modelled[0]
        agents = {name: _in_words(*_examine_file(run, settings, trajectories, name, address), task)}
    own = own_rewards(task, run.summary["metrics"])
    about_run = run.path, run.problem.name, settings.method, settings.seed
    return Explanation(*about_run, own, agents, status_meaning(run.problem))


def _examine_play(
    run: StoredRun, settings: TrainingSettings, address: str | None
) -> dict[str, "Findings"]:
    if (
        settings.imagination == "none"
        and settings.method == DEFAULT_METHOD
        and not run.problem.task.others
    ):
        raise InputError(f"{run.path} has no agent like its learner to explain; see `sonder infer`")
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
) -> tuple["Findings", Values]:
    from sonder_envs.games.recordings import read_in_pieces
    from sonder_envs.logs.files import refuse_log

    if settings.inference == "true-rewards":
        raise InputError(f"{run.path} has no selfish Q to imagine with: it was given true rewards")
    refuse_log(file)
    pieces = read_in_pieces(file, run.problem.game)
    model, seat = run.model(settings), run.problem.task.agents.index(agent)

    from sonder_policies.explain.recorded import examine_recording, sample_recording
    from sonder_policies.values.measuring import measure_recording

    parts = []

    def keeping_choices(rollouts: Iterable[Rollout]) -> Iterator[Rollout]:
        for rollout in rollouts:
            parts.append(choices_in([rollout], seat))
            yield rollout

    moves = sample_recording(model, keeping_choices(piece.rollout for piece in pieces), seat)
    found, imagined = call_at(address, examine_recording, model, moves, seat)
    choices = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return found, call_at(
        address, measure_recording, run.problem, settings, seat, choices, imagined
    )


def _stored_values(run: StoredRun, agent: str, analogy_fits: bool) -> Values:
    summary = run.summary
    rewards = rewards_in(summary["inferred_rewards"].get(agent, {}))
    said, fits = summary["sentences"].get(agent, [UNMEASURED]), summary["fit"].get(agent)
    nats = summary["cross_entropy"].get(agent, {})
    return Values(rewards, said, analogy_fits if fits is None else fits, None, 0, nats)


def _in_words(
    found: "Findings", values: Values, task: EnvSpec, imagines: bool = True
) -> AgentExplanation:
    analogy = found.analogy
    pairs = analogy.kinds.items() if analogy else ()
    return AgentExplanation(
        sentences=sentences(found, task, imagines, values.cross_entropy) + values.sentences,
        fits=found.fits or values.fits,
        kinds={task.grid.kinds[kind]: task.grid.kinds[image] for kind, image in pairs},
        status=analogy.status if analogy else {},
        moves=found.moves,
        predictions=found.predictions,
        rewards=values.rewards,
        correlation=found.correlation,
    )
