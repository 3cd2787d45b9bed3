import csv
from collections import defaultdict

import numpy as np
import pytest

import sonder
from sonder.experiments import study
from sonder.experiments.cooperation_study.verdicts import (
    FAILED,
    HELD,
    UNDECIDED,
    decide,
    excess_ratios,
)
from sonder.experiments.runner import run_one
from sonder.runs.folder import new_run
from sonder_envs.errors import InputError, RunError


@pytest.mark.parametrize(
    ("low", "high", "relation", "verdict"),
    [
        (0.5, 0.9, "fewer", HELD),
        (0.9, 1.2, "fewer", UNDECIDED),
        (0.5, 0.9, "more", FAILED),
        (0.95, 1.05, "as many", HELD),
        (0.5, 2.0, "as many", UNDECIDED),
        (1.2, 2.0, "no more", FAILED),
        (1.2, 2.0, "no fewer", HELD),
        (None, None, "fewer", UNDECIDED),
    ],
)
def test_a_claim_is_decided_by_its_whole_interval(low, high, relation, verdict):
    assert decide({"low": low, "high": high}, relation) == verdict


def test_a_ratio_pairs_seeds_and_takes_the_best_rival():
    steps = np.random.default_rng(0).exponential(size=50)
    cases = defaultdict(lambda: {"excess_steps": {"per_seed": 4 * steps}})
    for rule, values in {"pooled": steps, "most-expert": 2 * steps, "replan": steps[::-1]}.items():
        cases[f"doors, {rule}"] = {"excess_steps": {"per_seed": values}}
    ratios = excess_ratios(cases)["doors"]
    paired, unpaired = (ratios[f"{rule} / best expert rule"] for rule in ("pooled", "replan"))
    assert [paired[key] for key in ("mean", "low", "high")] == pytest.approx([0.5] * 3)
    assert unpaired["low"] < 0.45 < 0.55 < unpaired["high"]


def test_an_unknown_study_names_the_nearest():
    with pytest.raises(InputError, match="did you mean 'cooperation'"):
        sonder.reproduce("cooperate")


def test_the_study_decides_claims_and_reports_them(tmp_path, monkeypatch):
    def in_this_process(folder, waiting, *_):
        """Tune has its own tests, and takes far longer than these small runs."""
        for trial in waiting:
            with new_run(trial.path(folder), "") as own:
                own.write_config(trial.command, trial.config)
            run_one(own.path, 1, lambda done, total: None)

    monkeypatch.setattr(study, "run_trials", in_this_process)
    result = sonder.reproduce("cooperation", seeds=8, out=tmp_path)
    verdicts = {claim["claim"]: claim["verdict"] for claim in result.summary["claims"]}
    assert verdicts["Discounted expertness mends the contrived maze."] == HELD
    assert verdicts["Averaging is worse than learning alone."] == FAILED
    with (tmp_path / "results.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if not row["variant"]]
    assert len({(row["scenario"], row["rule"]) for row in rows}) == 7 * 9
    assert result.report.read_text(encoding="utf-8").count("<h3>") == len(verdicts)


def test_a_study_with_a_failed_run_names_it_and_stays_unfinished(tmp_path, monkeypatch):
    monkeypatch.setattr(study, "run_trials", lambda *_, **__: {"doors, pooled": "node lost"})
    with pytest.raises(RunError, match="doors, pooled: node lost"):
        sonder.reproduce("cooperation", out=tmp_path)
    assert not (tmp_path / "summary.json").exists()
