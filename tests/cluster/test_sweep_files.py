import subprocess
import sys

import pytest

import sonder
from sonder.experiments.planner import plan
from sonder.experiments.sweep_file import read_sweep
from sonder.reports.sweep import every_seed
from sonder.runs.folder import RunFolder
from sonder_envs.errors import InputError
from sonder_envs.games.game import load_game

GRID = """
games = ["assistive-1", "adversarial-1"]
methods = ["selfish", "e-feature"]
seeds = 5

[parameters]
rounds = 2048
delta = [0.2, 0.5]
"""


def read(tmp_path, text):
    (tmp_path / "sweep.toml").write_bytes(text.encode())
    return read_sweep(tmp_path / "sweep.toml")


def test_every_combination_is_a_cell_and_its_seeds_are_packed(tmp_path):
    planned = plan(read(tmp_path, GRID), [])
    assert len(planned) == 16
    assert [each.trial.seeds for each in planned[:2]] == [range(4), range(4, 5)]
    last = planned[-1].trial
    assert last.name == "adversarial-1 e-feature delta=0.5"
    assert [last.config["settings"][key] for key in ("rounds", "delta", "seed")] == [2048, 0.5, 4]


def test_a_file_saved_on_windows_is_the_same_sweep(tmp_path):
    assert read(tmp_path, "\ufeff" + GRID.replace("\n", "  \r\n\r\n")) == read(tmp_path, GRID)


def test_scenarios_take_dotted_parameters_and_repeats_run_once(tmp_path):
    text = 'scenarios = ["equal", "equal"]\n[parameters]\ntrials.share_every = [5, 10, 5]'
    cells = read(tmp_path, text).cells
    assert [cell.config["scenario"]["trials"]["share_every"] for cell in cells] == [5, 10]


@pytest.mark.parametrize(
    ("place", "axis", "label"),
    [
        ('games = ["assistive-1"]', "rounds = [1e6, 2e6]", "rounds=1000000"),
        ('games = ["assistive-1"]', "delta = [1.0, 0.5]", "delta=1.0"),
        ('scenarios = ["equal"]', "trials.share_every = [1e1, 5]", "trials.share_every=10"),
    ],
)
def test_only_a_count_is_labelled_as_a_whole_number(tmp_path, place, axis, label):
    assert read(tmp_path, f"{place}\n[parameters]\n{axis}").cells[0].label.split()[-1] == label


def test_a_game_file_is_found_beside_the_sweep_and_editing_it_makes_new_trials(tmp_path):
    def fingerprint(text):
        (tmp_path / "mine.toml").write_text(text)
        return plan(read(tmp_path, 'games = ["mine.toml"]'), [])[0].trial.fingerprint

    assert fingerprint(load_game("assistive-1").text) != fingerprint(load_game("assistive-2").text)


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        ({range(3): "summary.json"}, {range(3): "done", range(3, 5): "new"}),
        ({range(8): "summary.json"}, {range(8): "done"}),
        ({range(8): "ray.log"}, {range(4): "new", range(4, 5): "new"}),
        ({range(4): "error.txt"}, {range(4): "failed", range(4, 5): "new"}),
        (
            {range(1, 3): "ray.log", range(9, 12): "summary.json"},
            {range(1): "new", range(1, 3): "unfinished", range(3, 5): "new"},
        ),
    ],
)
def test_seeds_are_packed_round_the_trials_that_exist(tmp_path, held, expected):
    config = read(tmp_path, 'games = ["assistive-1"]\nseeds = 5')
    trial = config.trial(config.cells[0])
    names = [f"trials/{trial.with_seeds(seeds).folder_name}/{file}" for seeds, file in held.items()]
    assert {each.trial.seeds: each.state for each in plan(config, names)} == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("methods", "metods", "unknown key 'metods'; did you mean 'methods'"),
        ("delta", "detla", "unknown key 'detla'; did you mean 'delta'"),
        ("0.5]", "1.5]", "delta: .* not 1.5"),
        ("e-feature", "e-featur", "did you mean 'e-feature'"),
        ("adversarial-1", "adversarial-9", "unknown game"),
        ("[0.2, 0.5]", "[]", "delta has no values"),
        ("delta", '"rounds.x"', "rounds has a value"),
        ("rounds", "seed", "top of the file"),
        ("seeds = 5", "seeds = 0", "seeds: "),
        ("seeds = 5", "seeds = 900_000", "over the limit"),
        ("seeds = 5", 'scenarios = ["equal"]', "either `games` or `scenarios`"),
    ],
)
def test_a_mistake_starts_nothing(tmp_path, old, new, message):
    (tmp_path / "sweep.toml").write_text(GRID.replace(old, new))
    with pytest.raises(InputError, match=f"sweep.toml: .*{message}"):
        sonder.sweep(tmp_path / "sweep.toml", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_dry_run_lists_the_trials_without_torch_or_ray(tmp_path):
    (tmp_path / "sweep.toml").write_text(GRID)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "sonder",
        "sweep",
        "sweep.toml",
        "--dry-run",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "new         assistive-1 selfish delta=0.2, seeds 0-3\n" in done.stdout
    assert not {"torch", "ray"} & {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert [path.name for path in tmp_path.iterdir()] == ["sweep.toml"]


def test_a_dry_run_refuses_a_folder_that_the_sweep_would(tmp_path):
    (tmp_path / "sweep.toml").write_text(GRID)
    with pytest.raises(InputError, match="not empty"):
        sonder.sweep(tmp_path / "sweep.toml", out=tmp_path, dry_run=True)
    RunFolder(tmp_path).write_config("train", {})
    with pytest.raises(InputError, match="holds a `train` run"):
        sonder.sweep(tmp_path / "sweep.toml", out=tmp_path, dry_run=True)


def test_a_name_is_never_a_formula_in_the_csv():
    cell = {"choices": {"game": "=1+1", "x": -1}, "seeds": [0], "checksums": ["c"], "metrics": {}}
    assert every_seed([cell]).csv().splitlines()[1] == "'=1+1,-1,0,c"
