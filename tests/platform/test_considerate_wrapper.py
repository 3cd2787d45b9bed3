"""`sonder.considerate` must pay what training would, from a model whose figures are set here."""

from types import SimpleNamespace

import numpy as np
import pytest

from driving import Given
from sonder.training.resolver import resolve
from sonder.training.wrappers import ConsiderateParallel, RoundShaper
from sonder_envs import InputError
from sonder_envs.games.symbols import EVENTS
from sonder_policies.collection.collector import Collector
from sonder_policies.emote.model import build_model
from sonder_policies.emote.shaper import RewardShaper


def shaper_of(config):
    model = build_model(config.problem, config.settings)
    model.inference.known[:] = True
    run = SimpleNamespace(
        problem=config.problem,
        settings_for=lambda seed: config.settings,
        require_trust=lambda *references: None,
        model=lambda settings: model.requires_grad_(False),
        learner=lambda settings: model.learner,
    )
    return RoundShaper(run, None), model


def test_an_event_that_happens_twice_in_a_round_is_paid_twice():
    pay, model = shaper_of(
        resolve("three-agents", {"method": "analogy", "own_weight": 0.5, "hidden": 32})
    )
    model.inference.weights[0, 0, EVENTS.index("pellet_lost")] = -4
    paid = [
        pay.for_events(0.0, {"second": {"pellet_lost": count}, "third": {}}) for count in range(3)
    ]
    assert paid == pytest.approx([-4 * count * pay.task.weights[1] for count in range(3)])
    assert paid[1] != 0


@pytest.mark.parametrize("function", ["own_code:Abrupt", "awkward:Guess"])
def test_it_pays_what_training_does_to_the_last_step(own_code, function):
    names = ("me", "you") if "Abrupt" in function else ("a", "b")
    options = {"learner": names[0], "others": {names[1]: "random"}, "hidden": 32}
    options |= {"env_arguments": {"trait": "shared"} if "Guess" in function else {}}
    config = resolve(function, options | {"method": "e-feature", "weighting": "gains"})
    pay, model = shaper_of(config)
    collector = Collector(config.problem, np.array([5]), {0: Given(lambda turn: 0)})
    rollout = collector.play(12, moves=True)
    expected = RewardShaper(model)(rollout).reward.ravel()
    env, paid = ConsiderateParallel(config.problem.recipe.build(), pay), []
    env.reset(seed=5)
    while env.agents:
        actions = dict(zip(names, rollout.moves.action[len(paid), 0].tolist(), strict=True))
        paid.append(env.step(actions)[1][names[0]])
    assert rollout.steps.terminated[len(paid) - 1, 0]
    assert paid == pytest.approx(expected[: len(paid)], abs=1e-5)


def test_an_infinity_is_named(own_code):
    import awkward

    options = {"learner": "a", "others": {"b": "random"}, "hidden": 32}
    env = ConsiderateParallel(
        awkward.Guess("infinity"), shaper_of(resolve("awkward:Guess", options))[0]
    )
    env.reset(seed=0)
    with pytest.raises(InputError, match=r"observation\['view'\]\[1\] of 'b'"):
        env.step({"a": 0, "b": 0})
