"""The inference follows the other's behaviour, and does not merely copy the learner's rewards."""

import re

import numpy as np
import pytest
import torch

import sonder
import sonder_envs
from sonder.training.sentences import sentences
from sonder_envs import InputError
from sonder_envs.games.recordings import Episode, write_recording
from sonder_policies.explain import prediction, recorded, samples
from sonder_policies.explain.analogy import Analogy, _refuted
from sonder_policies.explain.findings import Findings
from sonder_policies.problem import Problem

PELLETS = "It treats yellow pellets as I treat red ones."


@pytest.fixture(autouse=True)
def quick_classifier(monkeypatch):
    monkeypatch.setattr(prediction, "CLASSIFIER_STEPS", 200)


def record(path, episodes, *replacements):
    text = sonder_envs.load_game("assistive-1").text
    for old, new in replacements:
        text = text.replace(old, new)
    env, played = sonder_envs.env(sonder_envs.Game(text)), []
    for seed in range(episodes):
        env.reset(seed=seed)
        actions = []
        # The learner walks to the button, and stays there.
        for move in [0, 0, 1, 1, 0, 0] + [4] * 34:
            for agent in env.possible_agents:
                actions.append(move if agent == "learner" else env.scripted_action(agent))
                env.step(actions[-1])
        played.append(Episode(seed, actions))
    write_recording(path, "assistive-1", played)
    return path


def test_the_analogy_is_stated_and_tested(door_run):
    explanation = sonder.explain(door_run.path)
    about = explanation.agents["other"]
    assert PELLETS in about.sentences
    assert about.status == {}
    found = about.predictions
    assert found["model"].cross_entropy < found["chance"].cross_entropy - 0.05
    assert found["free classifier"].accuracy > found["chance"].accuracy + 0.1
    pellet = about.rewards["own_pellet"]
    assert 8 < pellet.low < pellet.mean < pellet.high < 13
    assert pellet._asdict().items() < door_run.inferred_rewards["other"]["own_pellet"].items()
    assert pellet.basis == "measured" and door_run.fit == {"other": True}
    page = (door_run.path / "report.html").read_text()
    assert "It seeks own_pellet." in about.sentences and "It seeks eating its own pellets." in page
    assert explanation.tables[0].rows[0][1] in re.sub("<[^>]+>", "", page)


@pytest.mark.parametrize("selfish", [False, True])
def test_a_recorded_forager_is_explained(door_run, tmp_path, selfish):
    run = door_run.baseline if selfish else door_run
    about = sonder.explain(run.path, trajectories=record(tmp_path / "play.csv", 20)).agents["other"]
    assert PELLETS in about.sentences
    assert about.rewards["own_pellet"].mean == pytest.approx(10, abs=3 if selfish else 1)


def test_a_long_recording_is_sampled_evenly_with_all_its_rare_moves(monkeypatch):
    monkeypatch.setattr(recorded, "MOST_MOVES", 1000)
    thinning = recorded.Thinning(np.random.default_rng(0), 9)
    for moves in np.arange(100_000).reshape(50, -1, 1):
        thinning.add({"move": moves}, moves % 2 == 0, (moves % 1000 == 0).astype(int), len(moves))
    kept = thinning.batch()
    moves, rare = kept["move"].numpy(), kept["move"].numpy() % 1000 == 0
    assert rare.sum() == 100
    assert not (moves % 2).any()
    assert np.bincount(moves[~rare] // 25_000) == pytest.approx([250] * 4, abs=50)
    assert torch.equal(kept["source"], kept["move"] // recorded.STRETCH)


def test_blocks_give_every_row_in_order(monkeypatch):
    task = Problem(name="", text=sonder_envs.load_game("assistive-1").text).task
    monkeypatch.setattr(samples, "BLOCK_FEATURES", 3 * sum(task.observation.sizes))
    rows = {"row": torch.arange(7)[None], "valid": torch.ones(1, 7)}
    sizes = samples.in_blocks(lambda block: block["row"] + 10 * block["row"].numel(), rows, task)
    assert sizes.tolist() == [[30, 31, 32, 33, 34, 35, 16]]


def test_no_analogy_fits_a_random_player(door_run, tmp_path):
    file = record(tmp_path / "play.npz", 40, ('"forager"', '"random"'))
    about = sonder.explain(door_run.path, trajectories=file).agents["other"]
    assert not about.fits
    assert about.sentences[0].startswith("No analogy fits")
    assert about.rewards["own_pellet"].basis == "unknown"


def test_a_selfish_run_has_nothing_of_its_own_to_explain(door_run):
    with pytest.raises(InputError, match="no model of other agents"):
        sonder.explain(door_run.baseline.path)


@pytest.mark.usefixtures("quick_reports")
def test_an_other_that_never_moves_is_reported_as_such(local_ray, tmp_path):
    text = sonder_envs.load_game("assistive-1").text.replace("noise = 0.2", "eats = []")
    run = sonder.train(
        sonder_envs.Game(text), out=tmp_path, rounds=1024, episodes=4, progress=False
    )
    said = sonder.explain(run.path).agents["other"].sentences[0]
    assert "too rarely" in said
    assert said in (run.path / "report.html").read_text()


def finding(kinds, status):
    return Findings(Analogy(True, kinds, status), True, 100, {})


def test_a_flip_is_claimed_only_when_both_values_change():
    task = Problem(name="", text=sonder_envs.load_game("adversarial-1").text).task
    assert sentences(finding({5: 5}, {0: 1}), task, True, {}) == [
        "It treats red pellets just as I do.",
        "With status 0 it acts as I do with status 1.",
    ]
    assert "flipped" in sentences(finding({}, {0: 1, 1: 0}), task, True, {})[0]


def test_a_gain_is_judged_by_its_sources_and_not_its_rows():
    gain = torch.tensor([[1.0] * 500 + [-0.5] * 500])
    assert prediction.clearly_above(gain, {"source": torch.arange(1000)[None]}, 0.1)
    assert not prediction.clearly_above(gain, {"source": torch.arange(1000)[None] // 250}, 0.1)


@pytest.mark.parametrize(
    ("images", "takes", "refuted"),
    [
        ({5: 0, 6: 5}, {5: 0.5, 6: 0.9}, ()),
        ({5: 0, 6: 5}, {5: 0.05, 6: 0.9}, (5,)),
        ({5: 5, 6: 5}, {5: 0.6, 6: 0.95}, (5,)),
    ],
)
def test_what_it_shuns_or_likes_less_is_not_said_to_be_ignored_or_alike(images, takes, refuted):
    """The analogy gives each of two ways an even chance, and one of them leads onto a kind."""
    grid = Problem(name="", text=sonder_envs.load_game("assistive-1").text).task.grid
    kinds, views = np.repeat(list(takes), 200), torch.zeros(1, 400, grid.entries, dtype=torch.uint8)
    views[0, :, grid.centre + 1] = torch.tensor(kinds)
    goes_south = np.arange(400) % 200 >= 200 * np.repeat(list(takes.values()), 200)
    legal = (torch.arange(5) < 2).expand(1, 400, 5)
    moves = {"observation": views, "legal": legal, "action": torch.tensor(goes_south)[None]}
    moves["source"] = torch.arange(400)[None]
    assert _refuted(grid, images, legal / 2, moves) == refuted
