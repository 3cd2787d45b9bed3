"""Several seats that learn: PPO, the baselines, what each seat may read, and reciprocity."""

import math

import numpy as np
import pytest
import torch
from torch import tensor

from sonder.training.resolver import resolve
from sonder_envs.errors import InputError
from sonder_policies import equations
from sonder_policies.actors.frozen import RandomActor
from sonder_policies.actors.reciprocal import PARDON_ROUNDS, ReciprocalActor
from sonder_policies.agent import Agent
from sonder_policies.baselines import InequityAversion, SocialValueOrientation
from sonder_policies.collection.collector import Collector
from sonder_policies.collection.evaluation import evaluate, evaluate_beside, evaluate_mixes
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.data.streams import steps_of
from sonder_policies.emote.curiosity import ROLLOUTS
from sonder_policies.emote.model import build_model
from sonder_policies.emote.team_shaper import Debt
from sonder_policies.emote.team_values import team_values
from sonder_policies.settings import TrainingSettings
from sonder_policies.training import train
from sonder_policies.weighting import Payoffs

TINY = {"algorithm": "ppo", "worlds": 8, "rollout": 32, "rounds": 1024, "hidden": 32}
TINY |= {"minibatches": 2, "seat_rounds": 0}
# Coins on a small map with short episodes, so that it is learned in a second or two.
SMALL_COINS = (
    ("...........\n" * 12, "...........\n"),
    ("view = 11", "view = 5"),
    ("max_rounds = 1000", "max_rounds = 200"),
    ("growth = 0.0005", "growth = 0.003"),
)
SECONDS_TASTES = "rewards = { apples = 4, berries = 10 }"


def test_advantages_stop_at_an_episodes_end():
    reward, value, following = (
        tensor(x).view(1, 3, 1) for x in ([1.0, 2, 4], [1.0] * 3, [2.0] * 3)
    )
    ended = tensor([False, True, False]).view(1, 3, 1)
    found = equations.generalized_advantages(reward, value, following, ended, 0.5, 0.5)
    assert found.flatten().tolist() == [1 + 0.25 * 2, 2, 4]


def test_the_clipped_objective_gains_nothing_past_the_clip_and_still_loses():
    ratio, advantage = tensor([2, 2, 0.5, 0.5]), tensor([1.0, -1, 1, -1])
    assert equations.clipped_objective(ratio, advantage, 0.25).tolist() == [1.25, -2, 0.5, -0.75]


@pytest.mark.parametrize(
    ("weighting", "paid"),
    [
        (InequityAversion, [4 - 0.5 * 4, 0 - 3 * 6]),
        (SocialValueOrientation, [4 - math.pi / 4, math.pi / 4 - math.atan(4)]),
    ],
)
def test_the_baselines_compare_traces_that_an_episodes_end_clears(problem, weighting, paid):
    numbers = {"envy": 3.0, "guilt": 0.5, "svo_weight": 1.0, "svo_angle": 45.0}
    numbers |= {"smoothing": 0.5, "worlds": 1}
    shaper = weighting(problem("coins").task, TrainingSettings(**numbers))
    own, other = tensor([[4.0, 0, 0]]), tensor([[0.0, 8, 0]])[..., None]
    ended = tensor([False, True, False]).view(1, 3, 1)
    found = shaper.reward(Payoffs(own, other, other, None, ended=ended))[0].tolist()
    # The traces are (4, 0), then (2, 8), and then (0, 0).
    assert found[:2] == pytest.approx(paid)
    assert not shaper.means.any()


def test_a_later_seats_regard_waits_for_the_move_that_caused_it():
    regard, moved = np.float32([[1], [2], [4], [8]]), np.array([[1], [0], [1], [1]], bool)
    ended = np.array([[0], [0], [0], [1]], bool)
    assert Debt(1, False).settle(regard, moved, ended).ravel().tolist() == [1, 0, 6, 8]
    assert Debt(1, True).settle(regard, moved, ended).ravel().tolist() == [0, 0, 3, 12]


@pytest.mark.parametrize("game", ["coins", "tastes"])
def test_each_seats_steps_follow_one_another(problem, game):
    source = problem(game, *SMALL_COINS * (game == "coins"))
    actors = dict.fromkeys((0, 1), RandomActor())
    rollout = Collector(source, np.arange(3), actors).play(250, moves=True)
    paid = np.stack([rollout.true_rewards(seat) for seat in (0, 1)], -1)
    steps = steps_of(rollout, [0, 1], paid, seeds=1)
    goes_on = ~steps.ended[:-1]
    assert steps.action.shape == (250, 6) and 0 < steps.ended.sum() <= 18
    assert (steps.next_observation[:-1] == steps.observation[1:])[goes_on].all()
    assert steps.reward.sum() == pytest.approx(paid.sum(), abs=20)


@pytest.mark.parametrize(
    ("settings", "reads"),
    [
        ({"method": "perspective"}, False),
        ({"method": "reciprocal"}, False),
        ({"method": "selfish"}, False),
        *(({"method": m, "inference": "measured"}, False) for m in ("svo", "inequity-aversion")),
        *(({"method": m}, True) for m in ("shared", "svo", "inequity-aversion")),
    ],
)
def test_a_seats_shaped_reward_reads_anothers_true_reward_only_if_its_method_says_so(
    problem, settings, reads
):
    def shaped(*replacements):
        source = problem("tastes", *replacements)
        agent = Agent(build_model(source, TrainingSettings(**TINY | settings)))
        collector = Collector(source, np.arange(8), dict.fromkeys((0, 1), RandomActor()))
        for _ in range(2):
            agent.update(collector.play(32, moves=True))
        return agent.shaper(collector.play(32, moves=True)).reward

    usual, changed = shaped(), shaped((SECONDS_TASTES, "rewards = { apples = 7, berries = -3 }"))
    assert usual[..., 0].any() and (usual[..., 1] != changed[..., 1]).any()
    assert (usual[..., 0] != changed[..., 0]).any() == reads


@pytest.mark.parametrize("game", ["clean-up", "coins", "harvest", "tastes"])
def test_only_seats_that_random_play_never_pays_are_paid_for_events_and_not_for_long(game):
    config = resolve(game, {"method": "selfish"})
    agent = Agent(build_model(config.problem, config.settings))
    rollout = TrainingCollector(config.problem, agent.learner).collect(0)
    seats = rollout.task.learners
    own = np.stack([rollout.true_rewards(seat) for seat in seats], -1)
    bonus = agent.shaper(rollout).reward - own
    met = rollout.event_amounts(seats)[0].any(-1)
    assert ((bonus > 0) == (met & (game == "clean-up"))).all() and met.any()
    agent.shaper.curiosity.done = ROLLOUTS
    assert (agent.shaper(rollout).reward == own).all()


def test_a_partner_whose_view_turns_is_taken_to_feel_as_i_do():
    options = TINY | {"others": {"second": "cooperator"}, "seat_rounds": 1000, "rounds": 4096}
    config = resolve("coins", options | {"rollout": 128})
    inference = train(config.problem, config.settings).inference
    (said,) = team_values(inference)["second"]
    assert "a view that turns" in said.sentences[0]
    assert said.rewards["own_coin"][::3] == (pytest.approx(1), "assumed")


def test_seats_with_hidden_tastes_share_no_network(problem):
    def networks(game):
        return len(build_model(problem(game), TrainingSettings(**TINY)).learner.members)

    assert (networks("coins"), networks("tastes")) == (1, 2)
    with pytest.raises(InputError, match="one network would let each read the others'"):
        resolve("tastes", {"share_network": True})


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ("assistive-1", {"method": "selfish"}),
        ("clean-up", {"method": "svo"}),
        ("coins", {"method": "reciprocal", "seeds": 2}),
        ("coins", {"method": "reciprocal", "algorithm": "dqn", "batch": 32}),
        ("tastes", {"method": "perspective"}),
        ("tastes", {"method": "shared", "algorithm": "dqn", "batch": 32}),
    ],
)
def test_resume_is_exact(problem, game, settings):
    source, checked = problem(game), TrainingSettings(**TINY | settings)
    whole = train(source, checked).learned()

    def begin():
        agent = Agent(build_model(source, checked))
        return agent, TrainingCollector(source, agent.learner)

    agent, collector = begin()
    while not agent.clock.finished:
        agent.update(collector.collect(agent.clock.rounds))
        stored = agent.model.state_dict(), agent.get_state(), collector.get_state()
        agent, collector = begin()
        for restore, state in zip(
            (agent.model.load_state_dict, agent.set_state, collector.set_state), stored, strict=True
        ):
            restore(state)
    assert all(torch.equal(whole[name], each) for name, each in agent.model.learned().items())


@pytest.fixture(scope="module")
def small_coins(problem):
    source, size = problem("coins", *SMALL_COINS), {"rounds": 100_000, "worlds": 32, "rollout": 32}
    settings = TINY | size | {"discount": 0.9, "considerate_discount": 0.9, "minibatches": 4}
    return source, {
        method: train(source, TrainingSettings(**settings, method=method)).learner
        for method in ("selfish", "reciprocal")
    }


def test_a_team_that_infers_rewards_leaves_coins_to_their_owners(small_coins):
    source, learners = small_coins
    selfish, ours = (
        dict(zip(source.task.outcomes, evaluate(each, source, 32).mean((0, 1)), strict=True))
        for each in learners.values()
    )
    assert selfish["own_share"] < 0.6 < 0.9 < ours["own_share"]
    assert ours["team_return"] > selfish["team_return"] + 20


def test_a_reciprocal_agent_answers_scripts_in_kind(small_coins):
    source, learners = small_coins
    shares = {
        script: evaluate_beside(learners["reciprocal"], source, 16, {1: (script, None)})[1][0]
        for script in ("cooperator", "turncoat", "defector")
    }
    assert shares["cooperator"] > 0.95 > 0.85 > shares["turncoat"] > 0.5 > shares["defector"]


def test_a_schelling_diagram_of_coins_shows_the_dilemma(small_coins):
    source, learners = small_coins
    ours, defector = evaluate_mixes(learners["reciprocal"], source, 8, "defector")[0]
    assert ours[1] > 10 + defector[0] and ours[1] > 10 + ours[0] and defector[1] > defector[0]


def test_reciprocity_pardons_what_its_own_slip_provoked_and_says_so():
    class Policy:
        memory = np.zeros((1, 0))

    # The one event is a theft, which only a selfish agent commits.
    theft, nothing = np.ones((1, 1)), np.zeros((1, 1))
    actor = ReciprocalActor([Policy()], np.array([[[0.05], [0.0]]]))
    actor.read(theft, nothing)
    for _ in range(PARDON_ROUNDS - 1):
        actor.read(nothing, theft)
    assert actor.is_considerate[0] and actor.opinion("it").startswith("I wronged it")
    for _ in range(4):
        actor.read(nothing, theft)
    assert not actor.is_considerate[0] and "answer in kind" in actor.opinion("it")
    for _ in range(100):
        actor.read(nothing, nothing)
    assert actor.is_considerate[0]
