"""The default sharing rule is no worse than learning alone, and says truly what it did."""

import json

import gymnasium
import numpy as np
import pytest

import sonder
from sonder.cooperation.config import resolve_config
from sonder.reports.cooperation.tables import findings
from sonder_cluster.tabular.gym_runs import RETURN, Outcome, run_seed
from sonder_cluster.tabular.script import ALONE, SHARED
from sonder_cluster.tabular.simulation import Simulation
from sonder_cluster.tabular.team import Team
from sonder_envs.discrete import DiscreteEnv
from sonder_envs.errors import InputError

HALL = {"map": "G.S............S.G\n" + "..................\n" * 3}
DOORS = [{"at": -150, "shut": ["b"]}, {"at": -75, "shut": ["a"]}, {"at": -25, "shut": ["b"]}]
MIXES = {
    "each starts near its own goal": {
        "maze": HALL,
        "agents": [{"start": 0, "goal": 0}, {"start": 1, "goal": 1}],
    },
    "either goal will do": {"maze": HALL, "agents": 2},
    "either will do for only one of them": {
        "maze": HALL,
        "agents": [{"start": 0, "goal": 0}, {"start": 0, "trials": 50}, {"start": 1, "goal": 1}],
    },
    "a newcomer has another goal": {
        "maze": {"file": "simple", "goals": [[11, 17], [10, 2]]},
        "agents": [{"goal": 0}, {"goal": 1, "trials": 0}],
    },
    "a faulty peer trains before the other has begun": {
        "maze": {"file": "simple", "starts": [[6, 1]], "goals": [[2, 4]]},
        "agents": [{"trials": 50, "until": -50, "fault": "controls"}, {"trials": 5}],
        "trials.share_every": 20,
    },
    "a peer with a broken sensor trains later": {
        "maze": {"file": "doors", "doors": [], "slip": 0, "starts": [[7, 14], [5, 11]]}
        | {"goals": [[10, 16], [7, 2]]},
        "agents": [{"goal": 0, "trials": 40, "fault": "sensor"}, {"goal": 1, "until": -50}],
    },
    "both doors have been seen shut": {
        "maze": {"file": "contrived", "slip": 0, "doors": DOORS}
        | {"starts": [[4, 17], [8, 21]], "goals": [[6, 19]]},
        "agents": [{"trials": 50}, {"trials": 100}, {"trials": 100, "until": -50}],
        "trials.share_every": 20,
    },
}


def simulation(settings, rule="trusted", seeds=16):
    scenario = resolve_config("equal", settings | {"trials.test": 10}, sharing=rule).scenario
    return Simulation(scenario, range(seeds), Team(scenario))


@pytest.mark.parametrize("mix", MIXES)
def test_sharing_takes_no_more_steps_than_learning_or_planning_alone(mix):
    ours, replan = (simulation(MIXES[mix], rule).run().scored_steps for rule in (None, "replan"))
    assert ours[SHARED].mean() <= 1.1 * min(ours[ALONE].mean(), replan[SHARED].mean())


def test_a_newcomer_with_the_same_goal_is_an_expert_at_once():
    tally = simulation({"agents": [{}, {"trials": 0}]}).run()
    expert, newcomer = tally.test_steps[SHARED].mean(axis=(1, 2))
    assert newcomer < 1.1 * expert


def test_the_terminal_the_summary_and_the_page_say_who_was_doubted(tmp_path, capsys):
    settings = {"agents": [{"count": 3}, {"fault": "controls"}], "trials.training": 30}
    result = sonder.cooperate("equal", seeds=3, settings=settings, out=tmp_path, actors=0)
    result.show()
    doubted = json.loads((tmp_path / "summary.json").read_text())["doubted"]
    assert doubted == {"moves": [0, 0, 0, 3], "task": [0, 0, 0, 0]}
    for text in (capsys.readouterr().out, result.report.read_text(encoding="utf-8")):
        assert "Others doubted the moves of agent 3, in 3 of 3 seeds." in text


@pytest.mark.parametrize(
    ("counts", "sentence"),
    [
        ([0, 0, 0], "No agent's moves were doubted in any seed."),
        ([0, 5, 1], "No agent's moves were doubted in more than 5 of 10 seeds."),
        ([2, 9, 6], "Others doubted the moves of agents 1-2, in at least 6 of 10 seeds each."),
    ],
)
def test_what_is_said_holds_for_most_seeds(counts, sentence):
    summary = {"sharing": "trusted", "seeds": range(10), "doubted": {"moves": counts}}
    assert findings(summary | {"tasks_differ": {"seeds": 2, "agents": [0, 1]}}) == [sentence]


def test_a_checkpoint_of_an_earlier_trusted_is_not_mixed_with_todays():
    def stopped():
        run = simulation({}, seeds=2)
        while not run.fraction_done:
            run.advance()
        return run.save()

    today, earlier = stopped(), stopped()
    earlier["tally"] = {key: each for key, each in earlier["tally"].items() if key != "doubted"}
    unbroken = simulation({}, seeds=2).run()
    for state, goes_on in ((today, True), (earlier, False)):
        run = simulation({}, seeds=2)
        run.restore(state)
        assert bool(run.fraction_done) == goes_on
        np.testing.assert_equal(vars(run.run()), vars(unbroken))


@pytest.mark.parametrize(
    ("place", "rule", "kept"),
    [("FrozenLake-v1", "trusted", 0), ("Taxi-v3", "pooled", 0), ("FrozenLake-v1", "pooled", 1)],
)
def test_nor_are_seeds_that_ignored_action_masks(place, rule, kept):
    settings = {"trials.training": 2, "trials.test": 1}
    scenario = resolve_config(place, settings, sharing=rule).scenario
    total, state = Outcome.empty(scenario), vars(run_seed(scenario, 0))
    del state["doubted"]
    total.restore(state, scenario)
    assert len(total.scores) == kept


class Corridor(gymnasium.Env):
    """Five steps to the end, each costing 1. Action 0 is never allowed, nor 1 at the start."""

    observation_space, action_space = gymnasium.spaces.Discrete(6), gymnasium.spaces.Discrete(3)

    def __init__(self, told="info", mask=None):
        self.told, self.mask = told, mask
        if told == "method":
            self.action_masks = self.legal

    def legal(self):
        return self.mask or [0, self.place > 0, 1]

    def info(self):
        return {"action_mask": np.int8(self.legal())} if self.told == "info" else {}

    def reset(self, seed=None, options=None):
        self.place = 0
        return 0, self.info()

    def step(self, action):
        assert self.legal()[action]
        self.place += 1 if action == 2 else -1
        return self.place, -1.0, self.place == 5, False, self.info()


@pytest.fixture
def corridor(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Corridor-v0", Corridor)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)

    def run(rule=None, **arguments):
        settings = {"environment.arguments": arguments, "trials.learn_in_test": False}
        return run_seed(resolve_config(spec.id, settings, sharing=rule).scenario, 0)

    return run


@pytest.mark.parametrize("told", ["info", "method"])
@pytest.mark.parametrize("rule", ["trusted", "pooled", "visits"])
def test_masks_are_obeyed_in_acting_learning_and_planning(corridor, told, rule):
    assert corridor(rule, told=told).scores[0][:, RETURN].tolist() == [-5, -5]


@pytest.mark.parametrize(
    ("mask", "message"), [([0, 0, 0], "allows no action"), ([1, 1], "2 entries, for 3 actions")]
)
def test_a_mask_that_cannot_be_obeyed_is_named(corridor, mask, message):
    with pytest.raises(InputError, match=message):
        corridor(mask=mask)


def test_action_masks_gives_the_masks_of_an_actions_parts_end_to_end(monkeypatch):
    class Switches(Corridor):
        action_space = gymnasium.spaces.MultiDiscrete([2, 2])

    spec = gymnasium.envs.registration.EnvSpec("Switches-v0", Switches)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    env = DiscreteEnv(spec.id, {"told": "method", "mask": [1, 0, 1, 1]})
    env.reset(0)
    assert env.legal == [True, True, False, False]
