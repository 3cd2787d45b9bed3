import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sonder
from sonder.cooperation import catalogue
from sonder.cooperation.config import prepare, resolve_config
from sonder.cooperation.results import read_arrays
from sonder.cooperation.simulator import simulate_in
from sonder.runs.config import RunOptions
from sonder.runs.folder import new_run, reopened_run
from sonder.workflows.cooperate import Cooperation, CooperationResult
from sonder_cluster.checkpoints import SECONDS_VARIABLE
from sonder_cluster.tabular.group import AgentGroup
from sonder_cluster.tensorboard import read_scalars
from sonder_envs.errors import InputError

SCENARIO = '''\
description = "<script>$a^$</script>"

[maze]
map = """
    S..#.
    a....
    S..#G
"""
doors = [{ at = -5, shut = ["a"] }]
max_steps = 200

[[agents]]
trials = 20
until = -10

[[agents]]
start = 1

[trials]
training = 15
'''

OWN_CODE = """
import numpy as np

def absolute(experience):
    return experience.sum_by_state(np.abs(experience.reward))

def mean(expertness, tables):
    return tables.mean(axis=0)

def broken(experience):
    return np.zeros(3)
"""


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "own.toml").write_text(SCENARIO)
    return tmp_path / "own.toml"


def quickly(scenario, out, on_progress=lambda done, total: None, **options):
    with new_run(out, "") as folder:
        folder.write_config("cooperate", prepare(scenario, **{"seeds": 3, **options}))
        folder.write_summary(simulate_in(folder, RunOptions(actors=0, on_progress=on_progress)))
        return CooperationResult(folder.path, folder.summary())


def test_a_run_leaves_its_summary_curves_and_report(scenario, tmp_path):
    result = sonder.cooperate(scenario, seed=2, seeds=4, out=tmp_path / "run", actors=0)
    summary = json.loads((result.path / "summary.json").read_text())
    assert summary == {"format": 1, **result.summary}
    steps, optimum = summary["metrics"]["test_steps"], summary["metrics"]["optimal_steps"]
    assert len(steps["per_seed"]) == len(summary["tables_sha256"]) == 4
    assert steps["low"] < steps["mean"] < steps["high"]
    assert 6 < optimum["mean"] < 7

    arrays = read_arrays(result.path)
    assert arrays["test_steps"][1, :, :, :10].mean() == pytest.approx(steps["mean"])
    trained = [np.flatnonzero(np.isfinite(own)) - 30 for own in arrays["training_steps"][1]]
    assert [(own[0], own[-1]) for own in trained] == [(-30, -11), (-15, -1)]
    curves = read_scalars(result.path / "tensorboard" / summary["sharing"])
    assert [step for step, _ in curves["steps/agent_0"][19:22]] == [19, 20, 30]
    assert [step for step, steps in curves["steps/agent_0"] if np.isnan(steps)] == [20]
    assert [step for step, _ in curves["steps/mean"]] == list(range(50))
    assert np.mean([n for _, n in curves["steps/mean"][30:40]]) == pytest.approx(steps["mean"])

    page = result.report.read_text(encoding="utf-8")
    assert page.count("data:image/svg") == 2 + 4 + 1  # Curves, Q-fields, sources.
    assert ">-30 to -11</td>" in page and ">-15 to -1</td>" in page
    assert "<script>" not in page
    assert "&lt;script&gt;" in page


def test_a_stopped_run_goes_on_elsewhere_to_the_same_summary(scenario, tmp_path, monkeypatch):
    unbroken = quickly(scenario, tmp_path / "unbroken")

    def stop_halfway(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    monkeypatch.setenv(SECONDS_VARIABLE, "0")
    with pytest.raises(KeyboardInterrupt):
        quickly(scenario, tmp_path / "stopped", stop_halfway)
    assert not (tmp_path / "stopped" / "summary.json").exists()
    scenario.unlink()
    moved = shutil.move(tmp_path / "stopped", tmp_path / "moved")
    played, play = [], AgentGroup.play
    monkeypatch.setattr(AgentGroup, "play", lambda s, step: played.append(step) or play(s, step))
    with reopened_run(moved) as folder:
        assert Cooperation(folder, RunOptions(actors=0)).run().summary == unbroken.summary
    assert all(step.start is not None for step in played)  # Training was not done again.


def test_own_measures_and_weightings_work_as_built_in_ones(scenario, tmp_path, monkeypatch):
    (tmp_path / "own_sharing.py").write_text(OWN_CODE)
    monkeypatch.syspath_prepend(tmp_path)

    def tables(name, **options):
        return quickly(scenario, tmp_path / name, **options).summary["tables_sha256"]

    built_in = tables("b", sharing="discounted-experts")
    assert tables("a", settings={"sharing.expertness": "own_sharing:absolute"}) == built_in
    assert tables("c", sharing="own_sharing:mean") == tables("d", sharing="average") != tables("e")
    with pytest.raises(InputError, match=r"expertness has the shape \(3,\)"):
        tables("f", settings={"sharing.expertness": "own_sharing:broken"})

    (tmp_path / "own_sharing.py").unlink()
    del sys.modules["own_sharing"]
    assert "own_sharing:mean" in sonder.report(tmp_path / "c").path.read_text(encoding="utf-8")


@pytest.mark.parametrize("rule", ["none", "most-expert", "visits", "pooled"])
def test_a_start_on_the_goal_and_no_training(scenario, tmp_path, rule):
    settings = {"maze.starts": [(2, 4)], "agents": 1, "trials.training": 0}
    metrics = quickly(scenario, tmp_path / "run", sharing=rule, seeds=1, settings=settings).metrics
    assert metrics["test_steps"] == {"mean": 0, "low": None, "high": None, "per_seed": [0]}
    assert (metrics["optimal_steps"]["mean"], metrics["finished"]["mean"]) == (0, 1)


def test_built_in_scenarios_are_described_and_default_to_trusted():
    assert len(catalogue.scenarios()) == 7
    for name, description in catalogue.scenarios().items():
        scenario = resolve_config(name).scenario
        assert (scenario.description, scenario.sharing.rule) == (description, "trusted")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sharing": "poled"}, "did you mean 'pooled'"),
        ({"sharing": "nowhere.at_all:rule"}, "no module named 'nowhere'"),
        ({"settings": {"sharing.expertness": "absolut"}}, "did you mean 'absolute'"),
        ({"settings": {"trials.trainig": 5}}, "did you mean 'training'"),
        ({"settings": {"sharing.zones": "local"}}, "local zones need rectangles"),
        ({"settings": {"agents": 257}}, "256"),
        ({"settings": {"agents.1.start": 2}}, "starts are numbered 0 to 1"),
        ({"settings": {"agents.7.start": 0}}, "no such table or entry"),
        (
            {
                "settings": {
                    "maze.map": "aG" + "S" * 128 + "\n" + "S" * 128 + "GG",
                    "agents": 256,
                    "trials.test": 100_000,
                }
            },
            "GB",
        ),
        ({"settings": {"zones": [{"rows": [3, 5]}]}}, "zones.0 is outside the maze"),
        ({"seeds": 0}, "seeds"),
        ({"actors": -1}, "actors must be at least 0"),
    ],
)
def test_a_mistake_starts_nothing(scenario, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sonder.cooperate(scenario, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_one_of_a_number_of_agents_can_be_changed():
    scenario = resolve_config("equal", {"agents.1.trials": 5}).scenario
    assert [len(trainee.trials) for trainee in scenario.trainees()] == [100, 5, 100]
    with pytest.raises(InputError, match="lists no agents; give --agents N"):
        resolve_config("segmented", {"agents.1.trials": 5})


def test_a_scenario_as_people_save_it_loads_the_same(scenario):
    clean = prepare(scenario)
    scenario.write_bytes(("\ufeff" + SCENARIO.replace("\n", "  \r\n\r\n ")).encode())
    assert prepare(scenario) == clean


def test_damaged_scenarios_load_or_are_explained(scenario):
    pieces = [*'[]{}=",.#SGa-09\n\0é', "9" * 30, "true", "nan", "[[zones]]\n", "1979-05-27"]
    rng, loaded = random.Random(0), 0
    for _ in range(500):
        at = rng.randrange(len(SCENARIO))
        text = SCENARIO[:at] + rng.choice(["", *pieces]) + SCENARIO[at + rng.choice([0, 1, 2, 9]) :]
        scenario.write_text(text, encoding="utf-8")
        try:
            json.dumps(prepare(scenario))
        except InputError:
            continue
        loaded += 1
    assert 0 < loaded < 500


def test_the_command_explains_a_mistake_without_loading_ray_or_numba(tmp_path):
    (tmp_path / "cut.txt").write_text("S#G\n")
    command = [sys.executable, "-X", "importtime", "-m", "sonder", "cooperate", "cut.txt"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "sonder: cut.txt: the goal at row 0, column 2 cannot be reached" in done.stderr
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"ray", "numba", "torch", "matplotlib"}


def documented(page, language):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_docs_scenario_and_own_code_run(tmp_path, monkeypatch):
    (tmp_path / "shut.toml").write_text(documented("cooperation-scenarios.md", "toml")[0])
    (tmp_path / "my_sharing.py").write_text(documented("cooperation-service.md", "python")[1])
    monkeypatch.syspath_prepend(tmp_path)
    own = {"sharing.expertness": "my_sharing:smooth_moves", "sharing.decay": 0.95}
    options = {"sharing": "my_sharing:softmax", "settings": own, "seeds": 20}
    result = quickly(tmp_path / "shut.toml", tmp_path / "run", **options)
    assert result.metrics["steps_saved"]["mean"] > 0
