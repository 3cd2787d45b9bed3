import json
import re
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

import sonder
from sonder.experiments import runner
from sonder.experiments.code import CodeDigests
from sonder.experiments.sweep_file import read_sweep
from sonder.reports.inputs import find_runs
from sonder.reports.sweep import write_hparams
from sonder.runs.config import RunOptions
from sonder.runs.folder import RunFolder
from sonder.workflows.sweep import Sweep
from sonder_envs.games.game import load_game

SWEEP = 'scenarios = ["equal"]\nmethods = ["none", "edited_rule:weigh"]\nseeds = 2\n'
RULE = """
import edited_helper

def weigh(expertness, tables):
    return tables[edited_helper.TEACHER]
"""


@pytest.fixture
def modules(tmp_path, monkeypatch):
    """Writes modules, which are then imported afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(files):
        for name, source in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(source)
        for name in [name for name in sys.modules if name.startswith("edited_")]:
            del sys.modules[name]

    yield write
    write({})


@pytest.fixture
def sweep(tmp_path, modules, monkeypatch):
    """Runs the sweep in this process, and returns the methods whose trials ran."""
    modules({"edited_rule.py": RULE, "edited_helper.py": "TEACHER = 0", "sweep.toml": SWEEP})
    ran = []

    def in_this_process(folder, planned, *_):
        for trial in runner._lay_out(folder, planned):
            ran.append(trial.name.split()[1])
            runner.run_one(trial.path(folder), 1, lambda done, total: None)
        return {}

    def run(call=lambda: sonder.sweep(tmp_path / "sweep.toml", out=tmp_path / "out")):
        ran.clear()
        call()
        return ran

    monkeypatch.setattr("sonder.workflows.sweep.run_trials", in_this_process)
    monkeypatch.setattr("sonder.reports.sweep.MOST_DRAWN", 0)
    return run


def test_edited_code_runs_again_and_the_old_results_are_kept(sweep, modules, tmp_path):
    out = tmp_path / "out"
    assert sweep() == ["none", "edited_rule:weigh"]
    old = (out / "results.csv").read_text()
    assert sweep() == []
    assert not (out / "earlier").exists()

    modules({"edited_helper.py": "TEACHER = 1"})
    assert sweep() == ["edited_rule:weigh"]
    assert (out / "results.csv").read_text() != old
    assert [path.read_text() for path in out.glob("earlier/*/results.csv")] == [old]
    assert len(list(out.glob("trials/*/summary.json"))) == 3
    assert len(find_runs([out]).cooperated) == 2

    modules({"edited_helper.py": "TEACHER = 0"})
    assert sweep() == []
    assert (out / "results.csv").read_text() == old


def test_the_pages_have_the_present_trials_their_settings_and_the_best(sweep, modules, tmp_path):
    out = tmp_path / "out"
    sweep()
    edited = SWEEP.replace("edited_rule:weigh", "pooled")
    modules({"sweep.toml": edited + "\n[parameters]\ntrials.training = 20"})
    sweep()
    present = find_runs([out]).cooperated
    assert [run.summary()["sharing"] for run in present] == ["none", "pooled"]
    assert len(list(out.glob("trials/*"))) == 4
    page = (out / "report.html").read_text()
    assert set(re.findall(r'href="(trials/[^"]+)/"', page)) == {
        f"trials/{run.path.name}" for run in present
    }
    assert "In equal, pooled has the lowest test_steps" in page
    chosen = re.sub("<[^>]+>", " ", page.partition("Fixed settings")[2].partition("<details")[0])
    assert re.search(r"trials.training +20", chosen) and "trials.test" not in chosen


def test_a_resumed_sweep_does_not_mix_old_code_with_new(sweep, modules, tmp_path):
    modules({"sweep.toml": SWEEP + "population = 1"})
    sweep()
    next(tmp_path.glob("out/trials/*weigh*/summary.json")).unlink()
    modules({"edited_helper.py": "TEACHER = 1"})
    assert sweep(Sweep(RunFolder(tmp_path / "out"), RunOptions()).run) == ["edited_rule:weigh"] * 2


def test_a_format_1_trial_stays_done_until_the_next_edit(sweep, modules, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(CodeDigests, "stamp", lambda self, config: config)
        sweep()
    for file in tmp_path.glob("out/**/config.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 1}))
    folders = set(tmp_path.glob("out/trials/*"))
    modules({"edited_helper.py": "TEACHER = 1"})
    plan = sonder.sweep(tmp_path / "sweep.toml", out=tmp_path / "out", dry_run=True)
    assert list(plan.trials.values()) == ["done", "done"]
    assert sweep() == sweep() == []
    assert set(tmp_path.glob("out/trials/*")) == folders

    modules({"edited_helper.py": "TEACHER = 2"})
    assert sweep() == ["edited_rule:weigh"]
    assert len(find_runs([tmp_path / "out"]).cooperated) == 2


@pytest.mark.parametrize(
    ("source", "edited", "matters"),
    [
        ("", "edited_pack/main.py", True),
        ("", "edited_pack/__init__.py", True),
        ("from . import near", "edited_pack/near.py", True),
        ("from .near import thing", "edited_far.py", True),
        ("def f():\n    import edited_space.deep.leaf", "edited_space/deep/leaf.py", True),
        ("from edited_far import *", "edited_far.py", True),
        ("importlib.import_module('edited_far')", "edited_far.py", True),
        ("register(entry_point='edited_far:Env')", "edited_far.py", True),
        ("import numpy, json, sonder, nowhere\nfrom ... import x", "edited_pack/near.py", False),
    ],
)
def test_a_digest_follows_imports_without_running_them(modules, source, edited, matters):
    files = {
        "edited_pack/__init__.py": "raise SystemExit",
        "edited_pack/main.py": source,
        "edited_pack/near.py": "import edited_far, edited_pack.main",
        "edited_space/deep/leaf.py": "",
        "edited_far.py": "",
    }
    config = {"settings": {"weighting": "edited_pack.main:Part"}}
    modules(files)
    before = CodeDigests().stamp(config)
    modules({edited: files[edited] + "\nchanged = 1"})
    assert (CodeDigests().stamp(config) != before) == matters


def test_a_policy_that_a_game_file_names_is_part_of_its_trials(modules, tmp_path):
    game = load_game("assistive-1").text.replace('"forager"', '"edited_policy:act"')
    modules({"game.toml": game, "sweep.toml": 'games = ["game.toml"]'})

    def fingerprint(source):
        modules({"edited_policy.py": f"def act(seen):\n    return seen['action_mask'].{source}"})
        config = read_sweep(tmp_path / "sweep.toml")
        return config.trial(config.cells[0]).fingerprint

    assert fingerprint("argmax()") != fingerprint("nonzero()[0][-1]")


def test_two_sweeps_under_one_logdir_have_a_row_for_each_combination(tmp_path):
    for name, win in (("a", 0.25), ("b", 0.75)):
        cell = {"label": "x", "choices": {"game": "x"}, "metrics": {"win": {"mean": win}}}
        write_hparams(Path(tmp_path, name, "out", "hparams"), [cell])
    events = EventMultiplexer().AddRunsFromDirectory(str(tmp_path)).Reload()
    provider = MultiplexerDataProvider(events, str(tmp_path))
    context = backend_context.Context(TBContext(data_provider=provider))
    request = api_pb2.ListSessionGroupsRequest(slice_size=9, allowed_statuses=[0, 1])
    rows = list_session_groups.Handler(RequestContext(), context, "", request).run().session_groups
    assert [row.metric_values[0].value for row in rows] == [0.25, 0.75]
