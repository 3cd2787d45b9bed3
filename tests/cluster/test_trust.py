"""No folder runs code that its user has not named."""

import json
import shlex
import sys
from pathlib import Path

import pytest

import sonder
from sonder.experiments.runner import run_trials
from sonder.experiments.trials import Trial
from sonder.runs.config import RunOptions
from sonder.runs.folder import RunFolder, new_run
from sonder.training.resolver import prepare
from sonder_envs.errors import InputError
from sonder_envs.games.game import load_game
from sonder_envs.writing import write_atomically

CODE = "strangers:code"


@pytest.fixture(autouse=True)
def strangers_module(tmp_path, monkeypatch):
    (tmp_path / "strangers.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    assert not sys.modules.pop("strangers", None)


def training(**settings):
    config = prepare("assistive-1")
    return config | {"settings": config["settings"] | settings}


def with_policy():
    text = load_game("assistive-1").text.replace('"forager"', f'"{CODE}"')
    return training() | {"problem": {"name": "game", "text": text, "frozen": {}}}


def cooperation(**sharing):
    return {"name": "maze", "scenario": {"sharing": sharing}}


CONFIGS = {
    "policy": lambda: ("train", with_policy()),
    "imagination": lambda: ("train", training(imagination=CODE)),
    "inference": lambda: ("train", training(inference=CODE)),
    "weighting": lambda: ("train", training(weighting=CODE)),
    "rule": lambda: ("cooperate", cooperation(rule=CODE)),
    "expertness": lambda: ("cooperate", cooperation(expertness=CODE)),
    "sweep": lambda: ("sweep", {"cells": [{"config": training()}, {"config": with_policy()}]}),
    "study": lambda: ("reproduce", {"study": "emote", "runs": {"a": training(weighting=CODE)}}),
}


@pytest.mark.parametrize("place", CONFIGS)
def test_resume_needs_trust_and_every_message_gives_the_option(tmp_path, capsys, place):
    with pytest.raises(KeyboardInterrupt), new_run(tmp_path / "my run", "") as run:
        run.write_config(*CONFIGS[place]())
        raise KeyboardInterrupt
    command = ["sonder", "resume", str(run.path), "--trust", CODE]
    assert shlex.split(capsys.readouterr().err.partition("with:")[2]) == command
    with pytest.raises(InputError, match="needs the code") as refusal:
        sonder.resume(run.path, trust=["another:name"])
    assert str(refusal.value).endswith(shlex.join(command))


def test_an_outside_environment_and_its_agents_each_need_trust(stored):
    with pytest.raises(InputError, match=r"needs the code 'lanes:onward'\."):
        sonder.resume(stored("outside"), trust=["lanes:Lanes"])


def test_a_trials_own_config_cannot_add_code_to_its_sweep(tmp_path):
    trial = Trial("honest", "train", training())
    (path := trial.path(RunFolder(tmp_path))).mkdir(parents=True)
    RunFolder(path).write_config("train", training(weighting=CODE))
    with pytest.raises(InputError, match="no part of this trial"):
        run_trials(RunFolder(tmp_path), [trial], RunOptions())


def test_an_extensions_own_config_needs_trust_too(stored):
    run = stored("finished")
    config = json.loads((run / "config.json").read_text())
    (run / "extension").mkdir()
    RunFolder(run).extension.write_config("train", config | training(weighting=CODE))
    RunFolder(run).extension.write_summary({})
    with pytest.raises(InputError, match="needs the code"):
        sonder.resume(run)


def test_no_link_in_a_folder_is_written_through(stored, tmp_path):
    run = stored("interrupted")
    (profile := tmp_path / "profile").write_text("mine")
    (run / ".report.html.partial").symlink_to(profile)
    write_atomically(run / "report.html", "theirs")
    (run / "ray.log").symlink_to(profile)
    with pytest.raises(InputError, match=r"ray\.log links to a place outside"):
        sonder.resume(run)
    assert profile.read_text() == "mine"


def test_workers_import_from_no_folder_that_the_driver_does_not(local_ray):
    import ray

    given = ray._private.worker.global_worker.core_worker.get_job_config().py_driver_sys_path
    assert {Path(entry).resolve() for entry in given} <= {Path(e).resolve() for e in sys.path}
