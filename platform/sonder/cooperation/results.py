"""What a run leaves in its folder: the summary, curves and tables, and TensorBoard events."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from sonder.cooperation.config import CooperationConfig
from sonder.runs.estimates import Estimate, estimate
from sonder_cluster.files import TENSORBOARD, write_atomically
from sonder_cluster.tabular.script import ALONE, SHARED
from sonder_cluster.tabular.tally import Tally
from sonder_cluster.tensorboard import EventWriter
from sonder_envs.errors import InputError

ARRAYS = "results.safetensors"
AGENTS_LOGGED = 8
POINTS_LOGGED = 2000

Arrays = dict[str, np.ndarray]


def arm_metrics(tally: Tally, arm: int) -> dict[str, Estimate]:
    steps = tally.scored_steps[arm] / tally.scored_per_seed
    arrived = tally.scored_arrivals[arm] / tally.scored_per_seed
    return {
        "test_steps": estimate(steps, "test_steps"),
        "excess_steps": estimate(steps - tally.optimal_steps, "excess_steps"),
        "finished": estimate(arrived, "finished", tally.scored_per_seed),
    }


def summarize(config: CooperationConfig, tally: Tally) -> dict[str, Any]:
    saved = (tally.scored_steps[ALONE] - tally.scored_steps[SHARED]) / tally.scored_per_seed
    return {
        "scenario": config.name,
        "sharing": config.scenario.sharing.rule,
        "seeds": list(config.seed_range),
        "metrics": {
            **arm_metrics(tally, SHARED),
            "optimal_steps": estimate(tally.optimal_steps, "optimal_steps"),
            **{f"alone_{name}": value for name, value in arm_metrics(tally, ALONE).items()},
            "steps_saved": estimate(saved),
        },
        "updates": tally.moves,
        "tables_sha256": tally.digests,
    }


def write_arrays(folder: Path, config: CooperationConfig, tally: Tally) -> Arrays:
    """Mean curves (NaN where an agent was idle), each seed's means, and the first's tables."""
    training = tally.training_steps / config.seeds
    trials = np.arange(-training.shape[-1], 0)
    for agent, (_, own) in enumerate(config.scenario.trainees()):
        training[:, agent, (trials < own.start) | (trials >= own.stop)] = np.nan
    _, agents, starts, tested = tally.test_steps.shape
    later_trials = agents * starts * (tested - tally.scored_trials)
    arrays = {
        "training_steps": training,
        "test_steps": tally.test_steps / config.seeds,
        "optimal_steps": tally.first_optimum.mean(axis=0),
        "home_steps": tally.home_steps / tally.scored_trials,
        **({"later_steps": tally.later_steps / later_trials} if later_trials else {}),
        **tally.first_seed,
    }
    write_atomically(folder / ARRAYS, save(arrays))
    return arrays


def read_arrays(folder: Path) -> Arrays:
    try:
        return load((folder / ARRAYS).read_bytes())
    except (OSError, SafetensorError) as error:
        raise InputError(f"{folder / ARRAYS} is missing or damaged: {error}") from None


def mean_of_active(steps: np.ndarray) -> np.ndarray:
    """The mean over the first axis of the entries that are not NaN; NaN where there are none."""
    active = np.isfinite(steps).sum(axis=0)
    return np.where(active > 0, np.nansum(steps, axis=0) / np.maximum(active, 1), np.nan)


def write_events(
    folder: Path, config: CooperationConfig, arrays: Arrays, summary: dict[str, Any]
) -> None:
    """One TensorBoard run for each arm, so that they overlay. Step 0 is the first trial."""
    steps = np.concatenate([arrays["training_steps"], arrays["test_steps"].mean(axis=2)], axis=-1)
    trials = steps.shape[-1]
    for arm, name, prefix in ((ALONE, "alone", "alone_"), (SHARED, "sharing", "")):
        curves = {f"steps/agent_{n}": own for n, own in enumerate(steps[arm, :AGENTS_LOGGED])}
        curves["steps/mean"] = mean_of_active(steps[arm])
        with EventWriter(folder / TENSORBOARD / name) as events:
            events.text(0, "scenario", config.model_dump_json(indent=2, exclude=_LARGE))
            for trial in range(0, trials, 1 + trials // POINTS_LOGGED):
                now = {tag: curve[trial] for tag, curve in curves.items()}
                events.scalars(trial, {tag: n for tag, n in now.items() if np.isfinite(n)})
            names = ("test_steps", "excess_steps", "finished")
            events.scalars(
                trials, {f"result/{n}": summary["metrics"][prefix + n]["mean"] for n in names}
            )


_LARGE: Any = {"scenario": {"maze": {"map"}}}
