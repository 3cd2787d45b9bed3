from dataclasses import asdict

import numpy as np
import pytest
import ray

from sonder.cooperation.config import resolve_config
from sonder_cluster import trees
from sonder_cluster.tabular import script
from sonder_cluster.tabular.actors import actor_team
from sonder_cluster.tabular.script import ALONE, SHARED
from sonder_cluster.tabular.simulation import Simulation
from sonder_cluster.tabular.team import MemberLostError, Team
from sonder_envs.errors import RunError
from sonder_policies.tabular.settings import RULES

SEEDS = range(3, 8)
EVENTFUL = {
    "maze.obstacles_per_trial": 0.3,
    "trials.training": 30,
    "trials.test": 12,
    "trials.share_every": 10,
}


def scenario_of(name, rule, **settings):
    return resolve_config(name, {"sharing.rule": rule, **settings}).scenario


def in_one_process(scenario, seeds=SEEDS, **options):
    return Simulation(scenario, seeds, Team(scenario), **options).run()


def assert_same(tally, expected):
    np.testing.assert_equal(asdict(tally), asdict(expected))


@pytest.mark.parametrize("rule", RULES)
def test_batches_and_the_length_of_calls_change_nothing(rule, monkeypatch):
    scenario = scenario_of("segmented", rule, **EVENTFUL)
    expected = in_one_process(scenario)
    assert len(set(expected.digests)) == len(SEEDS)
    monkeypatch.setattr(script, "BATCH_STATES", 1500)
    monkeypatch.setattr(script, "MOVES_PER_CALL", 42_000)
    assert_same(in_one_process(scenario), expected)


@pytest.mark.parametrize("settings", [{}, EVENTFUL])
def test_the_baseline_is_a_run_without_sharing_and_leaves_the_rule_alone(settings):
    scenario = scenario_of("segmented", "most-expert", **settings)
    both = in_one_process(scenario)
    alone = in_one_process(scenario_of("segmented", "none", **settings))
    shared = in_one_process(scenario, with_baseline=False)
    assert np.array_equal(both.test_steps[ALONE], alone.test_steps[SHARED])
    assert np.array_equal(both.test_steps[SHARED], shared.test_steps[SHARED])
    assert np.array_equal(both.training_steps[ALONE], alone.training_steps[SHARED])
    assert np.array_equal(both.training_steps[ALONE], both.training_steps[SHARED]) == (not settings)


@pytest.mark.parametrize("every", [None, 10])
def test_the_test_from_one_start_leaves_no_trace_in_the_next(every):
    def tested(first_start):
        settings = {"trials.share_every": every, "agents": [{"count": 2, "start": 1}]}
        settings["maze.starts"] = [first_start, (1, 1)]
        return in_one_process(scenario_of("equal", "pooled", **settings)).test_steps

    first, second = tested((1, 2)), tested((5, 5))
    assert not np.array_equal(first[:, :, 0], second[:, :, 0])
    assert np.array_equal(first[:, :, 1], second[:, :, 1])


def test_gradient_expertness_counts_only_what_came_since_the_last_share():
    def digests(measure, every):
        settings = {"sharing.expertness": measure, "trials.share_every": every}
        return in_one_process(scenario_of("equal", "most-expert", **settings)).digests

    assert digests("gradient", None) == digests("normal", None)
    assert digests("gradient", 50) != digests("normal", 50)


@pytest.mark.parametrize("rule", ["discounted-experts", "pooled"])
def test_a_run_goes_on_from_any_step_to_the_same_end(rule, monkeypatch):
    monkeypatch.setattr(script, "BATCH_STATES", 2000)
    scenario = scenario_of("segmented", rule, **EVENTFUL)
    saved, finished = None, False
    while not finished:
        simulation = Simulation(scenario, SEEDS, Team(scenario))
        if saved:
            simulation.restore(trees.decode(saved))
        simulation.advance()
        saved, finished = trees.encode(simulation.save()), simulation.finished
    assert_same(simulation.tally, in_one_process(scenario))


def test_actors_give_what_one_process_gives_even_when_killed(local_ray):
    scenario = scenario_of("segmented", "discounted-experts", **EVENTFUL)
    expected = in_one_process(scenario)
    with actor_team(scenario, actors=2) as team:
        assert_same(Simulation(scenario, SEEDS, team).run(), expected)

        simulation = Simulation(scenario, SEEDS, team)
        shares = [n for n, step in enumerate(simulation.script) if isinstance(step, script.Share)]
        for _ in range(shares[1]):
            simulation.advance()
        simulation.save()
        simulation.advance()
        ray.kill(team.groups[1])
        while not simulation.restarts:
            simulation.advance()
        simulation.advance()
        ray.kill(team.service)
        assert_same(simulation.run(), expected)
        assert simulation.restarts == 2


def test_a_member_that_keeps_dying_ends_the_run():
    class Doomed(Team):
        def wait(self, calls):
            raise MemberLostError("out of memory")

    scenario = scenario_of("equal", "average")
    with pytest.raises(RunError, match="keeps dying: out of memory"):
        Simulation(scenario, SEEDS, Doomed(scenario)).run()


def excess(name, rule):
    tally = in_one_process(scenario_of(name, rule), range(60), with_baseline=False)
    return (tally.scored_steps[SHARED] / tally.scored_per_seed - tally.optimal_steps).mean()


def test_sharing_pays_where_it_should():
    assert excess("segmented", "learn-from-experts") < excess("segmented", "none") / 5
    discounted = excess("contrived", "discounted-experts")
    assert discounted < excess("contrived", "learn-from-experts") / 10
    assert excess("contrived", "pooled") < 0.4 * discounted
    assert excess("obstacles-fast", "pooled") < 0.2 * excess("obstacles-fast", "learn-from-experts")
