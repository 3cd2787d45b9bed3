"""The analogy is the prior, the moves are the evidence, and the learner acts on the result."""

from typing import ClassVar

import numba
import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from sonder.training.resolver import resolve
from sonder_policies.agent import Agent
from sonder_policies.clock import Clock
from sonder_policies.collection.evaluation import evaluate
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.explain.values import final_values
from sonder_policies.settings import TrainingSettings
from sonder_policies.threads import use_threads
from sonder_policies.training import train
from sonder_policies.values.beliefs import Beliefs
from sonder_policies.values.measurement import SeatJudge
from sonder_policies.values.priors import weigh, with_step
from sonder_policies.values.verdicts import Evidence, Reward


def evidence(fits=True, **rewards):
    """Each reward's mean and spread."""
    means, spreads = zip(*rewards.values(), strict=True)
    draws = np.random.default_rng(0).normal(means, spreads, (2000, len(means)))
    return Evidence(list(rewards), draws, fits, 1000, {}, [])


def test_the_moves_overrule_the_analogy():
    found = evidence(cake=(1, 0.05), bread=(0.2, 0.05), mud=(-1.2, 0.3))
    values = weigh(found, {"cake": 10, "bread": 10, "mud": 0}, 10)
    cake, bread, mud = values.rewards.values()
    assert values.anchor == "cake" and cake.low < 10 < cake.high
    assert bread.low < 2 < bread.high < 4 and bread.basis == "measured"
    assert mud.low < -50 < mud.high < 0
    assert "It prefers cake to bread, about 5 to 1." in values.sentences


def test_the_analogy_settles_what_the_moves_leave_open():
    found = evidence(cake=(1, 0.05), loss=(0, 1), mud=(-2, 0.9), bell=(0, 1), tea=(-0.5, 0.4))
    rewards = weigh(found, {"cake": 10, "loss": -50, "mud": -30, "tea": 10}, 10).rewards
    assert rewards["loss"][::3] == (-50, "assumed") and rewards["loss"].high > 0
    assert rewards["mud"].mean == pytest.approx(-30, abs=4)
    assert rewards["tea"][::3] == (0, "unknown")
    assert rewards["bell"] == (0, -10, 10, "unknown")


def test_a_prize_that_the_learner_hardly_knows_is_not_scaled_down_to_that():
    values = weigh(evidence(berry=(1, 0.05), apple=(0.2, 0.05)), {"apple": 5, "berry": 1}, 5)
    assert values.rewards["berry"].mean == pytest.approx(5, abs=0.5)
    assert values.rewards["apple"].mean == pytest.approx(1, abs=0.3)


def test_tastes_in_the_opposite_order_are_matched_best_to_best():
    values = weigh(evidence(berry=(1, 0.05), apple=(0.5, 0.2)), {"apple": 10, "berry": 4}, 10)
    assert values.rewards["berry"].mean == pytest.approx(10, abs=1) and not values.is_matched
    assert values.rewards["apple"].mean == pytest.approx(5, abs=1)


def test_what_comes_in_every_round_is_not_taken_for_a_prize_each_time():
    values = weigh(evidence(company=(1, 0.05)), {}, 12, {"company": 1.0})
    assert values.rewards["company"].mean == pytest.approx(4, abs=0.2) and not values.is_matched


def test_nothing_is_measured_where_the_model_does_not_beat_chance():
    values = weigh(evidence(False, cake=(1, 0.05), mud=(-1, 0.05)), {"cake": 10}, 10)
    assert [each.basis for each in values.rewards.values()] == ["assumed", "unknown"]
    assert not values.fits


class Coins(ParallelEnv):
    """A ring of 7 cells between walls. A coin pays 1, and its owner loses 3 to a thief."""

    metadata: ClassVar = {"symbols": ["floor", "wall", "agent", "my coin", "its coin"]}
    possible_agents = ("ann", "bob")

    def observation_space(self, agent):
        return spaces.Box(0, 4, (3, 7), np.uint8)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.random, self.agents = np.random.default_rng(seed), list(self.possible_agents)
        self.at = self.random.permutation(7)[:4].tolist()
        return self.views(), {"ann": {}, "bob": {}}

    def views(self):
        views = np.ones((2, 3, 7), np.uint8)
        for seat, view in enumerate(views):
            view[1] = 0
            for index, kind in ((2 + seat, 3), (3 - seat, 4), (0, 2), (1, 2)):
                view[1, (self.at[index] - self.at[seat] + 3) % 7] = kind
        return dict(zip(self.agents, views, strict=True))

    def step(self, actions):
        paid, at = [0.0, 0.0], self.at
        for seat, name in enumerate(self.agents):
            at[seat] = (at[seat] + int(actions[name]) - 1) % 7
        for owner in (0, 1):
            for seat in (takers := [seat for seat in (0, 1) if at[seat] == at[2 + owner]]):
                paid[seat] += 1
                paid[owner] -= 3 * (seat != owner)
            if takers:
                free = [cell for cell in range(7) if cell not in at]
                at[2 + owner] = free[int(self.random.random() * len(free))]
        never, rewards = (
            dict.fromkeys(self.agents, False),
            dict(zip(self.agents, paid, strict=True)),
        )
        return self.views(), rewards, never, never, {"ann": {}, "bob": {}}


def test_a_loss_that_no_event_names_is_felt_as_the_learners_own():
    """The grid is not declared, and the other moves at random."""
    given = {"learner": "ann", "others": {"bob": "random"}, "max_rounds": 20, "hidden": 32}
    config = resolve(Coins, given | {"rounds": 12_288, "worlds": 16, "replays": 12.0})
    model = train(config.problem, config.settings)
    (values,) = final_values(model)["bob"]
    loss = values.rewards["another taking my coin"]
    assert (loss.mean, loss.basis) == (pytest.approx(-3, abs=0.7), "assumed")
    assert not values.fits and "floor" not in values.rewards
    _, own, its = evaluate(model.learner, config.problem, 64).mean((0, 1))
    # A learner that takes every coin leaves the other at about -10.
    assert its > 0 and own + its > 0


def test_a_longer_episode_is_worth_only_what_the_other_gains_at_its_end(problem):
    game, settings = problem("assistive-2"), TrainingSettings(rollout=12, worlds=1, hidden=32)
    rollout = TrainingCollector(game, build_model(game, settings).learner).collect(0)
    rollout.moves.events[:] = 0
    rollout.moves.events[[0, 1, 2, 3, 4, 9], 0, 1, 1] = 1  # The other's own_pellet.
    rollout.steps.terminated[-1] = rollout.steps.ended[-1] = True
    beliefs = Beliefs(game.task, settings)
    beliefs.observe(rollout)
    gains = 12.0 * torch.tensor([name == "own_pellet" for name in beliefs.names])
    assert beliefs.dwindling(gains).item() == pytest.approx(12 * (6 / 12 - 1 / 3))
    beliefs.is_guessed[:] = True
    assert beliefs.dwindling(gains).item() == pytest.approx(6)


def test_a_measurement_depends_on_neither_a_resume_nor_the_threads_nor_true_rewards(problem):
    settings = TrainingSettings(rounds=16_384, seat_rounds=4096, seeds=2, hidden=32)
    threads = numba.get_num_threads()
    use_threads(2)
    whole = train(problem("assistive-2"), settings).learned()
    assert whole["inference.beliefs.is_measured"].all() and whole["inference.beliefs.draws"].any()

    use_threads(1)
    game = problem("assistive-2", ("{ own_pellet = 10, step = -1 }", "{ own_pellet = -4 }"))
    before, after = (Agent(build_model(game, settings)) for _ in range(2))
    first, second = (TrainingCollector(game, agent.learner) for agent in (before, after))
    before.update(first.collect(0))
    assert not before.model.inference.beliefs.is_measured.all()
    after.model.load_state_dict(before.model.state_dict())
    after.set_state(before.get_state())
    second.set_state(first.get_state())
    while not after.clock.finished:
        after.update(second.collect(after.clock.rounds))
    numba.set_num_threads(threads)
    assert all(torch.equal(each, whole[name]) for name, each in after.model.learned().items())

    beliefs, longer = after.model.inference.beliefs, settings.model_copy(update={"rounds": 10**6})
    # Once a run is extended it goes on by its evidence, here that the other shuns its pellets.
    beliefs.draws *= -1
    after.clock = Clock(longer, 32_768 - 1024)
    after.update(second.collect(0))
    assert (beliefs.gains[..., beliefs.names.index("own_pellet")] < 0).all()


def test_naming_a_part_with_no_method_means_analogy():
    assert TrainingSettings().method == "perspective"
    named = TrainingSettings(imagination="feature")
    assert (named.method, named.inference, named.weighting) == ("analogy", "own-reward", "gains")


class Noise(ParallelEnv):
    """Each round costs 5, and what is seen is noise, which an action only stirs."""

    possible_agents = ("ann", "bob")

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.random, self.agents = np.random.default_rng(seed), list(self.possible_agents)
        return self.step({})[::4]

    def step(self, actions):
        self.random.random(actions.get("bob", 0))
        views = dict(zip(self.agents, self.random.random((2, 2), np.float32), strict=True))
        never = dict.fromkeys(self.agents, False)
        return views, dict.fromkeys(views, -5.0), never, never, {"ann": {}, "bob": {}}


class Cues(Noise):
    """The first entry is noise that no action touches, and the second is the last action."""

    def step(self, actions):
        views, *rest = super().step({})
        return {n: np.float32([v[0], actions.get(n, 0) / 2]) for n, v in views.items()}, *rest


def test_an_entry_that_no_action_affects_is_not_judged(monkeypatch):
    monkeypatch.setattr("sonder_policies.values.measurement.SURVEY_ROUNDS", 8)
    problem = resolve(
        Cues, {"learner": "ann", "others": {"bob": "random"}, "max_rounds": 5}
    ).problem
    assert SeatJudge(problem, 1, lambda _: {}, 0, 64).names == ["entry 1"]


def always_one(observation):
    return 1


def test_a_habit_is_no_taste_and_a_networks_bias_is_no_event(monkeypatch):
    monkeypatch.setattr("sonder_policies.values.measurement.SURVEY_ROUNDS", 8)
    given = {"learner": "ann", "others": {"bob": always_one}, "max_rounds": 20, "hidden": 32}
    config = resolve(Noise, given | {"rounds": 2048, "seat_rounds": 2048})
    (values,) = final_values(train(config.problem, config.settings))["bob"]
    assert "measured" not in {each.basis for each in values.rewards.values()}
    assert "entry 2" not in values.rewards and values.rewards["step"].mean == pytest.approx(-5)


def test_a_step_cost_that_is_only_assumed_widens_what_it_is_added_to():
    assert with_step(Reward(1, 0.9, 1.1, "measured"), -5) == (-4, -4.1, 1.1, "measured")
