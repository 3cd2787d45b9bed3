import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import sonder
import sonder_envs
from sonder.cli import main
from sonder.runs.folder import new_run
from sonder.training.stored import StoredRun
from sonder_cluster.tensorboard import read_scalars
from sonder_envs import InputError
from sonder_envs.games.symbols import PELLET
from sonder_policies.training import train


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["sonder", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, "".join(capsys.readouterr())

    return run


def episodes(policy, seeds):
    """A plain PettingZoo loop: each episode's events and the learner's return."""
    env = sonder_envs.env(policy.game)
    for seed in seeds:
        env.reset(seed=seed)
        policy.reset()
        events, total = set(), 0.0
        for agent in env.agent_iter():
            observation, reward, terminated, truncated, info = env.last()
            if agent == policy.learner:
                events, total = events | set(info["events"]), total + reward
            if terminated or truncated:
                env.step(None)
            else:
                is_learner = agent == policy.learner
                env.step(policy.act(observation) if is_learner else env.scripted_action(agent))
        yield "win" in events, "button" in events, total


def test_the_learner_opens_the_door_though_nothing_pays_it_to(door_run):
    considerate, selfish = door_run.metrics, door_run.baseline.metrics
    assert min(considerate["win"]["mean"], selfish["win"]["mean"]) > 0.95
    assert considerate["door"]["mean"] > 0.95 > 0.7 > selfish["door"]["mean"]
    assert 9 < door_run.inferred_rewards["other"]["own_pellet"]["mean"] < 11


def test_tensorboard_has_each_figure(door_run):
    tags = set(read_scalars(door_run.path / "tensorboard"))
    rates = {"episodes/win", "episodes/door", "episodes/return/learner", "episodes/return/other"}
    losses = {"loss/learner", "loss/selfish", "loss/inference", "emote/cross_entropy/other"}
    others = {"emote/accuracy/other", "inferred/other/own_pellet", "speed/rounds_per_second"}
    assert rates | losses | others <= tags


def test_a_plain_loop_reproduces_evaluate_in_a_moved_folder(door_run, tmp_path):
    moved = shutil.copytree(door_run.baseline.path, tmp_path / "moved")
    shutil.rmtree(moved / "checkpoints")
    assert sonder.evaluate(moved).metrics == door_run.baseline.metrics
    result = sonder.evaluate(moved, 60)
    found = np.mean(list(episodes(sonder.load(moved), result.episode_seeds[0])), axis=0)
    expected = [result.metrics[name]["mean"] for name in ("win", "door", "return/learner")]
    assert found.tolist() == pytest.approx(expected)


def test_a_loaded_policy_shows_its_values_and_what_it_imagines(door_run):
    policy, env = sonder.load(door_run.path), sonder_envs.env("assistive-1")
    env.reset(seed=0)
    seen = env.observe("learner")
    seen["observation"][:25][seen["observation"][:25] >= PELLET] = 0
    seen["observation"][13] = PELLET + 1
    assert policy.imagine(seen).view[2, 3] == PELLET
    assert policy.other_q_values(seen).argmax() == 0
    assert policy.q_values(seen).shape == (5,)
    assert policy.inferred_rewards["other"]["step"] == pytest.approx(-1, abs=1)
    assert policy.act(seen | {"action_mask": np.int8([0, 0, 0, 0, 1])}) == 4
    with pytest.raises(InputError, match="not an observation of assistive-1"):
        policy.act(seen | {"observation": np.full(31, 200)})


def test_a_population_has_a_figure_and_a_policy_for_each_seed(command, local_ray, tmp_path):
    run = tmp_path / "run"
    options = ("--seed", 4, "--seeds", 2, "--rounds", 2000, "--set", "episodes=10")
    status, said = command(
        "train", "adversarial-1", "--method", "e-feature", *options, "--out", run
    )
    assert status == 0
    assert f"tensorboard --logdir {run}" in said
    summary = json.loads((run / "summary.json").read_text())
    assert summary["format"] == 1
    assert len(set(summary["weights_sha256"])) == 2
    rounds = summary["metrics"]["rounds"]
    assert rounds["low"] < rounds["mean"] < rounds["high"]
    assert sonder.evaluate(run, 10, seed=5).metrics["rounds"]["mean"] == rounds["per_seed"][1]
    beta = sonder.results(run).query("metric == 'beta'")
    assert set(beta.seed) == {4, 5}
    stored, reported = StoredRun(run), []
    train(stored.problem, stored.settings, lambda _, figures: reported.extend(figures["beta"]))
    assert beta.value.tolist() == pytest.approx(reported, abs=1e-4)
    assert np.ptp(reported) > 0.01
    assert command("evaluate", run, "--seed", 0) == (
        2,
        f"sonder: {run} has no seed 0; it holds seeds 4 to 5\n",
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["assistive1"], "did you mean 'assistive-1'"),
        (["absent.toml"], "absent.toml: No such file"),
        (["assistive-1", "--method", "efeature"], "did you mean 'e-feature'"),
        (["assistive-1", "--rounds", "0"], "rounds: input should be greater than or equal to 1"),
        (["assistive-1", "--seeds", "many"], "Invalid value for '--seeds'"),
        (["assistive-1", "--seeds", "100000000"], "GB of memory"),
        (["assistive-1", "--set", "learningrate=1"], "did you mean 'learning_rate'"),
        (["assistive-1", "--set", "delta=nan"], "delta: input should be a finite number"),
        (["assistive-1", "--imagination", "classifier"], "needs imagined views"),
        (["assistive-1", "--out", "notes.txt/run"], "cannot write to notes.txt/run"),
        (["assistive-1", "--out", "."], "not empty"),
    ],
)
def test_a_mistake_is_named_and_starts_nothing(command, monkeypatch, tmp_path, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    status, said = command("train", *words)
    assert (status, message in said) == (2, True), said
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_folder_in_use_is_refused(tmp_path):
    with new_run(tmp_path, ""), pytest.raises(InputError, match="in use"):
        sonder.train("assistive-1", out=tmp_path)


def test_help_list_and_mistakes_import_nothing_heavy():
    script = """
import contextlib, sys
from sonder.cli import main
for words in ("--help", "train --help", "list", "train nowhere", "evaluate nowhere", "explain no"):
    sys.argv[1:] = words.split()
    with contextlib.suppress(SystemExit):
        main()
print(sorted({"numba", "ray", "torch"} & set(sys.modules)))
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "three-agents" in said
    assert said.endswith("[]\n")


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("summary.json", None, "unfinished"),
        ("summary.json", lambda old: old[:50], "damaged"),
        ("config.json", None, "not a run folder"),
        ("config.json", lambda old: old.replace(b'"format": 2', b'"format": 3'), "upgrade Sonder"),
        ("config.json", lambda old: old.replace(b'"hidden": 128', b'"hidden": 64'), "do not fit"),
        ("weights.safetensors", lambda old: old[:-9], "damaged"),
        ("weights.safetensors", lambda old: old[:-9] + b"123456789", "not what the run wrote"),
    ],
)
def test_a_broken_run_gets_a_clear_error(door_run, command, tmp_path, file, change, message):
    run = shutil.copytree(door_run.path, tmp_path / "run", ignore=shutil.ignore_patterns("check*"))
    if change:
        (run / file).write_bytes(change((run / file).read_bytes()))
    else:
        (run / file).unlink()
    for name in ("evaluate", "explain"):
        status, said = command(name, run)
        assert (status, message in said) == (2, True), said
