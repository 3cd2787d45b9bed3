"""`sonder infer`, on agents whose tastes are known."""

import json
import shlex

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from typer.testing import CliRunner

import sonder
import sonder_envs
from sonder.cli import app
from sonder_envs import InputError
from sonder_envs.opening import open_seat
from walks import EVENTS, pair

STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0))
SHIFTS = [np.roll(np.arange(25).reshape(5, 5), np.negative(step), (0, 1)) for step in STEPS]


class Ring(ParallelEnv):
    """Each agent walks on a torus of its own, where cake and nettles regrow. Nobody is paid."""

    possible_agents = ("a", "b")

    def __init__(self, scrambled=False):
        self.metadata, self.scrambled = {"symbols": ["grass", "me", "cake", "nettles"]}, scrambled

    def observation_space(self, name):
        return spaces.Box(0, 3, (5, 5), np.uint8)

    def action_space(self, name):
        return spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.random, self.time, self.agents = np.random.default_rng(seed), 0, ["a", "b"]
        self.maps = {name: self.grow() for name in "ab"}
        return self.views(), {"a": {}, "b": {}}

    def grow(self):
        return self.random.choice(np.uint8([0, 0, 0, 2, 3]), (5, 5))

    def views(self):
        for cells in self.maps.values():
            cells[2, 2] = 1
        return self.maps

    def step(self, actions):
        for name, cells in self.maps.items():
            cells[2, 2] = (0, 0, 0, 2, 3)[self.random.integers(5)]
            moved = cells.take(SHIFTS[actions[name]])
            self.maps[name] = self.grow() if self.scrambled else moved
        self.time += 1
        self.agents = [] if self.time == 40 else self.agents
        each = (0.0, False, self.time == 40, {})
        return self.views(), *(dict.fromkeys("ab", value) for value in each)


def glutton(view):
    worth = [(0, 0, 1, -1)[view[2 + down, 2 + across]] for down, across in STEPS]
    return int(np.argmax(worth + np.random.random(4) / 10))


@pytest.fixture
def ring(monkeypatch):
    for thing in (Ring, glutton):
        monkeypatch.setattr(np, thing.__name__, thing, raising=False)
    return "numpy:Ring"


def test_it_says_what_is_sought_and_avoided_and_nothing_of_a_random_agent(ring, tmp_path, capsys):
    others = {"a": "random", "b": "numpy:glutton"}
    result = sonder.infer(ring, others=others, rounds=16_384, decisions=300, out=tmp_path / "out")
    assert result.agents["b"].sentences == ["It seeks cake.", "It avoids nettles."]
    summary = json.loads((result.path / "summary.json").read_text())
    assert summary["fit"] == {"a": False, "b": True}
    rewards = summary["inferred_rewards"]
    assert rewards["b"]["cake"]["low"] > 0 > rewards["b"]["nettles"]["high"]
    assert {(r["mean"], r["basis"]) for r in rewards["a"].values()} == {(0, "unknown")}
    assert "b,,nettles,-" in (result.path / "results.csv").read_text()
    result.show()
    assert "Cannot tell what it values" in capsys.readouterr().out
    assert result.frame().query("agent == 'b' and event == 'cake'")["low"].item() > 0
    page = (result.path / "report.html").read_text()
    assert "<p>It avoids nettles.</p>" in page and "Measured from its moves: " in page
    assert [pdf.name for pdf in sonder.report(result.path, pdf=tmp_path).pdfs] == ["rewards-b.pdf"]
    assert (result.path / "report.html").read_text() == page
    for command in (sonder.resume, sonder.evaluate):
        with pytest.raises(InputError, match=r"`sonder infer` found.* in results\.csv"):
            command(result.path)


def test_a_recorded_loop_shows_a_change_of_taste(ring, tmp_path):
    np.random.seed(0)
    env = sonder_envs.record(Ring(), file := tmp_path / "play.csv")
    for episode in range(9):
        views, swap = env.reset(episode)[0], np.array([0, 1, 2, 3] if episode < 4 else [0, 1, 3, 2])
        while env.agents:
            views = env.step({"a": 0, "b": glutton(swap[views["b"]])})[0]
    options = {"trajectories": file, "stretches": 2, "rounds": 8192}
    early, late = sonder.infer(ring, agent="b", decisions=320, **options).stretches["b"]
    assert (early.decisions, early.sentences) == (160, ["It seeks cake.", "It avoids nettles."])
    assert late.sentences == ["It seeks nettles.", "It avoids cake."]
    with pytest.raises(InputError, match=r"play\.csv: too short: 'a' has 39 choices, and needs 20"):
        sonder.infer(ring, decisions=39, **options)
    with pytest.raises(InputError, match=r"play\.csv: line 2: unknown agent 'a'"):
        sonder.infer("assistive-1", agent="other", **options)


def test_a_scripted_forager_seeks_its_own_pellets():
    values = sonder.infer("assistive-2", rounds=49_152, decisions=400).agents["other"]
    assert values.anchor == "own_pellet"
    assert values.rewards["own_pellet"].low > 0
    assert values.rewards["harmed"].basis == "unknown"


def test_a_view_is_a_grid_only_if_actions_shift_it(ring):
    grid = open_seat(ring, "b", {})[0].task.grid
    assert (grid.steps, grid.fixed_kinds) == ([(1, 0), (0, 1), (-1, 0), (0, -1)], [0, 1, 1])
    with pytest.raises(InputError, match=r'info\["events"\]'):
        sonder.infer(ring, others={"b": "random"}, env_arguments={"scrambled": True})


def test_a_log_is_judged_in_stretches(tmp_path):
    random, rows, state = np.random.default_rng(0), ["episode,state,action"], 2
    for step in range(2000):
        state = random.integers(5) if step % 20 == 0 else state
        action = int((state < (3.5 if step < 1000 else 0.5)) == (random.random() < 0.8))
        rows.append(f"{step // 20},room {state},{action}")
        state = min(4, max(0, state + 2 * action - 1))
    (file := tmp_path / "log.csv").write_text("\n".join(rows))
    early, late = sonder.infer(trajectories=file, stretches=2).stretches["agent"]
    assert early.rewards["room 3"].mean > early.rewards["room 1"].mean
    assert late.rewards["room 3"].mean < late.rewards["room 1"].mean
    assert sonder.infer(trajectories=file, decisions=1000).agents["agent"] == early


def test_the_options_that_a_refusal_prints_can_be_pasted(tmp_path):
    odd = {"cheese": "cheese, old", "shock": "$(it's) a shock"}
    log = pair("rat #").rename(columns=odd)
    log.assign(rt=np.sqrt(log.index + 1) % 1, ms=log.index * 7919 % 1009).to_csv(tmp_path / "a.csv")
    command = ["infer", "--trajectories", str(tmp_path / "a.csv")]
    lines = str(CliRunner().invoke(app, command).exception).splitlines()
    pasted = shlex.split(next(line for line in lines if line.startswith("  --events")))
    more = ["--column", "ignore=step", "--out", str(tmp_path / "cli")]
    assert CliRunner().invoke(app, [*command, *pasted, *more]).exit_code == 0
    said = {"events": list(odd.values()), "columns": {"agent": "rat #"}}
    found = sonder.infer(trajectories=log, out=tmp_path / "frame", **said)
    assert {name: list(each) for name, each in found.inferred_rewards.items()} == dict.fromkeys(
        ("ann", "bob"), said["events"]
    )
    assert len({(tmp_path / name / "results.csv").read_text() for name in ("cli", "frame")}) == 1
    config = json.loads((found.path / "config.json").read_text())
    assert config.items() >= {"trajectories": "the DataFrame", **said}.items()


@pytest.mark.parametrize(
    ("game", "options", "message"),
    [
        ("assistive-1", {"events": EVENTS}, "--events and --column describe a log"),
        (None, {}, "name a game"),
        ("assistive-1", {"agent": "otter"}, "did you mean 'other'"),
        ("assistive-1", {"decisions": 3}, "decisions: input should be greater"),
        ("assistive-1", {"others": {"other": "nowhere"}}, "the policy of 'other'"),
        ("numpy:Ring", {}, "say whose values"),
        ("numpy:Ring", {"others": {"b": "numpy:sum"}}, "not an action from 0 to 3"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(ring, tmp_path, game, options, message):
    with pytest.raises(InputError, match=message):
        sonder.infer(game, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
