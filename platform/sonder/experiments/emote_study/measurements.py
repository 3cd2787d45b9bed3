"""What the study's summary holds of each run. Planning imports this, and needs no torch."""

from collections.abc import Sequence
from typing import Any

from sonder.experiments.emote_study.published import TABLE_2
from sonder.runs.estimates import Estimate, estimate
from sonder.runs.rewards import ACTED_ON
from sonder.runs.samples import VARIANCES, estimates_of, samples_of, with_fresh_intervals
from sonder.training.stored import StoredRun
from sonder.training.summary import outcome_estimates


def measure(run: StoredRun, without_memory: bool) -> dict[str, Any]:
    from sonder_policies.threads import use_threads

    use_threads(1)
    entry = {"metrics": run.summary["metrics"], "inferred_rewards": run.summary[ACTED_ON]}
    entry[VARIANCES] = run.summary.get(VARIANCES, {})
    if run.problem.name in TABLE_2 and (status := imagined_status(run)):
        entry["imagined_status"] = status
    if without_memory:
        entry["metrics_without_memory"] = metrics_without_memory(run)
    return entry


def status_estimate(per_seed: Sequence[float | None], method: str) -> Estimate:
    """The search finds 0 or 1, so each of its seeds is one draw of a rate."""
    return estimate(per_seed, "imagined_status", episodes=int(method == "analogy"))


def refreshed(entry: dict[str, Any], episodes: int) -> dict[str, Any]:
    entry = with_fresh_intervals(entry, episodes)
    if status := entry.get("imagined_status"):
        entry["imagined_status"] = [status_estimate(s["per_seed"], entry["method"]) for s in status]
    if (table := entry.get("metrics_without_memory")) and VARIANCES not in entry:
        entry["metrics_without_memory"] = estimates_of(samples_of(table, episodes))
    return entry


def imagined_status(run: StoredRun) -> list[Estimate]:
    """What the other's status 0 and 1 become, before any rounding; empty if nothing is imagined."""
    from sonder_policies.imagination.cell_maps import HardCellMap, LearnedCellMap

    emote = run.model(run.settings).emote
    imagination = emote[0] if emote else None
    if isinstance(imagination, LearnedCellMap):
        flip = imagination.flip.sigmoid()
        return [status_estimate(each.tolist(), run.settings.method) for each in (flip, 1 - flip)]
    if isinstance(imagination, HardCellMap):
        return [
            status_estimate(each, run.settings.method) for each in imagination.status.T.tolist()
        ]
    return []


def metrics_without_memory(run: StoredRun) -> dict[str, Estimate]:
    """The same weights on the same episodes, with no cost for returning to a cell."""
    from sonder_policies.collection.evaluation import evaluate

    settings = run.settings.model_copy(update={"memory": 0.0})
    outcomes = evaluate(run.learner(settings), run.problem, settings.episodes)
    return outcome_estimates(run.problem.task, outcomes)
