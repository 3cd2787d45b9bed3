"""`sonder reproduce cooperation`: every scenario under every rule, and the report's claims."""

import json
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from sonder.cooperation.catalogue import SCENARIOS
from sonder.cooperation.claims import CLAIMS, VARIANTS, Case
from sonder.cooperation.config import MAX_SEED, resolve_config, settings_in
from sonder.cooperation.running import RAY_LOG, REPORT, check_resources
from sonder.runs.folder import PathLike, RunFolder, new_run
from sonder.terminal import progress_bar, say
from sonder_cluster.files import write_atomically
from sonder_envs.inputs import Settings, validate
from sonder_policies.tabular.settings import RULES

if TYPE_CHECKING:
    from sonder_cluster.tabular.tally import Tally

CASES = "cases"
DEFAULT_SEEDS = 400


class StudyConfig(Settings):
    study: Literal["cooperation"]
    seed: int = Field(ge=0, le=MAX_SEED)
    seeds: int = Field(ge=1, le=100_000)


@dataclass(frozen=True)
class StudyResult:
    path: Path
    summary: dict[str, Any] = field(repr=False)

    @property
    def report(self) -> Path:
        return self.path / REPORT

    def show(self) -> None:
        """Prints the study's main tables, and the path to open."""
        from sonder.cooperation.study_report import show_study

        show_study(self.summary)
        say(f"Report: {self.report}")


def reproduce_cooperation(
    *,
    seed: int = 0,
    seeds: int | None = None,
    out: PathLike | None = None,
    address: str | None = None,
    cores: int | None = None,
    progress: bool = False,
) -> StudyResult:
    given = {
        "study": "cooperation",
        "seed": seed,
        "seeds": DEFAULT_SEEDS if seeds is None else seeds,
    }
    config = validate(StudyConfig, given, "")
    check_resources(address, cores)
    with new_run(out, "reproduce-cooperation") as folder:
        folder.write_config("reproduce", config.model_dump())
        return run(folder, address=address, cores=cores, progress=progress)


def all_cases() -> list[Case]:
    grid = [Case(scenario, rule) for scenario in SCENARIOS for rule in RULES]
    grid += [Case(scenario, "pooled", "no action gap") for scenario in SCENARIOS]
    compared = [
        c for claim in CLAIMS for each in claim.comparisons for c in (each.case, each.other)
    ]
    return list(dict.fromkeys(grid + compared))


def run(
    folder: RunFolder,
    *,
    address: str | None = None,
    cores: int | None = None,
    progress: bool = False,
) -> StudyResult:
    """Runs the cases that the folder lacks. The caller holds the folder as its writer."""
    config = settings_in(folder, "reproduce", StudyConfig)
    if folder.finished:
        return StudyResult(folder.path, folder.summary())
    from sonder.cooperation.judging import excess_ratios, judge_claims
    from sonder.cooperation.study_report import write_study_files
    from sonder_cluster.startup import ray_session
    from sonder_cluster.tabular.tasks import simulate_each

    (folder.path / CASES).mkdir(exist_ok=True)
    files = {
        case.name: folder.path / CASES / f"{'_'.join(filter(None, case)).replace(' ', '-')}.json"
        for case in all_cases()
    }
    cases = {name: _read_case(file) for name, file in files.items()}
    scenarios = {
        case.name: resolve_config(
            case.scenario, {"sharing.rule": case.rule, **VARIANTS.get(case.variant, {})}
        ).scenario
        for case in all_cases()
        if not cases[case.name]
    }
    seeds = range(config.seed, config.seed + config.seeds)
    with (
        ray_session(address, cores=cores, log_file=folder.path / RAY_LOG),
        progress_bar("cooperation", len(cases), progress) as show,
        closing(simulate_each(scenarios, seeds)) as finishing,
    ):
        for name, tally in finishing:
            cases[name] = _measure(tally)
            write_atomically(files[name], json.dumps(cases[name]))
            show(sum(map(bool, cases.values())))
    summary = {
        **config.model_dump(),
        "claims": judge_claims(cases),
        "excess_ratios": excess_ratios(cases),
        "cases": {
            name: {key: value for key, value in measured.items() if key != "parts"}
            for name, measured in cases.items()
        },
    }
    write_study_files(folder.path, summary)
    folder.write_summary(summary)
    return StudyResult(folder.path, summary)


def _read_case(file: Path) -> dict[str, Any]:
    """Empty if the case has yet to run, or its file was damaged."""
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _measure(tally: "Tally") -> dict[str, Any]:
    from sonder.cooperation.results import arm_metrics
    from sonder.runs.figures import figure
    from sonder_cluster.tabular.script import SHARED

    _, agents, starts, trials = tally.test_steps.shape
    home = tally.home_steps[SHARED] / tally.scored_trials
    parts = {
        "test": tally.scored_steps[SHARED] / tally.scored_per_seed,
        "later": tally.later_steps[SHARED] / (agents * starts * (trials - tally.scored_trials)),
        "home": home.mean(axis=0),
        **{str(agent): steps for agent, steps in enumerate(home)},
    }
    return {
        **arm_metrics(tally, SHARED),
        "optimal_steps": figure(tally.optimal_steps),
        "parts": {name: steps.tolist() for name, steps in parts.items()},
    }
