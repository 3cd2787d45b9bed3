import csv
import json
import re
from functools import partial

import pytest
import safetensors.numpy
from scipy.special import expit

import sonder
from sonder.experiments.emote_study import plan
from sonder.reports.emote_study import tables
from sonder.runs.folder import RunFolder
from sonder.training.config import TrainingConfig
from sonder.training.stored import StoredRun, write_curves, write_weights
from sonder.training.summary import outcome_estimates, values_summary
from sonder_envs.errors import RunError
from sonder_policies.collection.evaluation import evaluate
from sonder_policies.training import train

FAILING = "assistive-2-oracle_"


def train_plainly(path):
    folder, reports = RunFolder(path), []
    config = TrainingConfig.read(folder)
    problem, settings = config.problem, config.settings
    model = train(problem, settings, lambda rounds, figures: reports.append((rounds, figures)))
    rounds, figures = reports[-1]
    write_curves(folder, {"rounds": [rounds]} | {tag: [row] for tag, row in figures.items()})
    outcomes = evaluate(model.learner, problem, settings.episodes)
    folder.write_summary(
        {
            "metrics": outcome_estimates(problem.task, outcomes),
            **values_summary(model),
            "weights_sha256": write_weights(folder, model),
        }
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory, local_ray):
    """The study, tiny and in this process. One run fails at first, and the study goes on."""
    folder, started = RunFolder(tmp_path_factory.mktemp("study")), []

    def run_folders(function, paths, **options):
        started.append([path.name for path in paths])
        failing = [path for path in paths if path.name.startswith(FAILING) and len(started) == 1]
        for path in set(paths) - set(failing):
            train_plainly(path)
        return dict.fromkeys(failing, "out of luck")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sonder_cluster.sweeps.run_folders", run_folders)
        patch.setattr("sonder.reports.charts.inline_image", lambda chart: "")
        small = {"episodes": 8, "hidden": 32, "worlds": 8, "replay": 128, "batch": 32}
        patch.setattr(plan, "prepare", partial(plan.prepare, **small))
        with pytest.raises(RunError, match=r"(?s)1 of the study's 46.*out of luck.*sonder resume"):
            sonder.reproduce("emote", seeds=2, rounds=128, ablations=True, out=folder.path)
        assert not folder.finished
        patch.setattr(plan, "prepare", partial(plan.prepare, batch=64))
        return sonder.resume(folder.path), started


def stored(result, name):
    return StoredRun(next(result.path.glob(f"trials/{name}_seeds*")))


def test_going_on_skips_the_finished_runs_though_a_default_changed(finished):
    _, (first, second) = finished
    assert len(first) == 46
    assert second == [name for name in first if name.startswith(FAILING)]


def test_each_ablation_changes_its_own_setting(finished):
    result, _ = finished

    def repairs(name):
        settings = stored(result, f"adversarial-1-e-feature{name}").settings
        assert settings.seed_list == [1000, 1001]
        return settings.temperature, settings.fixed_kinds, settings.discrete_status

    assert repairs("") == (True, True, True)
    assert repairs("-as_printed") == (False, False, False)
    assert repairs("-no_fixed_kinds") == (True, False, True)


def test_table_2_holds_the_soft_status(finished):
    result, _ = finished
    weights = stored(result, "adversarial-2-e-image").path / "weights.safetensors"
    (flip,) = [v for k, v in safetensors.numpy.load_file(weights).items() if k.endswith(".flip")]
    zero, one = result.summary["runs"]["adversarial-2-e-image"]["imagined_status"]
    assert flip.all()
    assert zero["per_seed"] == pytest.approx(expit(flip))
    assert one["per_seed"] == pytest.approx(1 - expit(flip))
    given = result.summary["runs"]["adversarial-2-b-vis"]["imagined_status"]
    assert [value["mean"] for value in given] == [1, 0]


def test_three_methods_are_evaluated_again_without_memory(finished):
    runs = [run for run in finished[0].summary["runs"].values() if "metrics_without_memory" in run]
    assert len(runs) == 12
    assert any(run["metrics_without_memory"] != run["metrics"] for run in runs)


def test_our_figures_stand_beside_the_papers(finished, capsys):
    result, _ = finished
    harm = stored(result, "adversarial-1-e-image").summary["metrics"]["harm"]["mean"]
    row = tables.performance(result.summary, "adversarial-1").rows[3]
    assert (row[0], row[2], row[4]) == ("e-image", "0.41 ± 0.15", "0.17 ± 0.10")
    assert row[3].startswith(f"{harm:.3f}")
    assert tables.pair_returns(result.summary).rows[3][3].value["mean"] == pytest.approx(
        row[5].value["mean"] + row[6].value["mean"]
    )
    with (result.path / "results.csv").open() as file:
        rows = {tuple(row[:4]): row[4:] for row in csv.reader(file)}
    numbers = rows["adversarial-1", "e-image", "", "harm"]
    assert (float(numbers[0]), numbers[3:]) == (harm, ["0.17", "0.1"])
    assert rows["adversarial-1", "e-feature", "as_printed", "harm"][3:] == ["", ""]
    result.show()
    for text in (capsys.readouterr().out, re.sub("<[^>]+>", "", result.report.read_text())):
        assert all(part in text for part in ("0.785 ± 0.09", "no temperature", "with memory"))
    assert len(list(result.path.glob("figures/figure-[45]-*.pdf"))) == 8
    assert json.loads((result.path / "summary.json").read_text()) == result.summary


def test_a_report_of_its_runs_leaves_the_studys_page(finished, monkeypatch):
    result, _ = finished
    monkeypatch.setattr("sonder.reports.training.page.MOST_GAMES_DRAWN", 0)
    report = sonder.report(result.path)
    assert report.path == result.path / "runs.html"
    assert {"e-feature, as_printed=true", "oracle"} < report.differences["assistive-1"].keys()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("emote", {"seeds": 0}, "seeds"),
        ("emote", {"rounds": -1}, "rounds"),
        ("cooperation", {"ablations": True}, "for the study 'emote'"),
    ],
)
def test_a_mistake_starts_nothing(tmp_path, name, options, message):
    with pytest.raises(sonder.InputError, match=message):
        sonder.reproduce(name, out=tmp_path / "study", **options)
    assert not (tmp_path / "study").exists()
