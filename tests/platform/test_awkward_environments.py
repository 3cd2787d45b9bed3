import json
import random

import numpy as np
import pytest
import torch
from gymnasium import spaces

from driving import Given
from sonder.training.resolver import resolve
from sonder.training.summary import own_rewards
from sonder_envs import Game, InputError, load_game
from sonder_envs.adapters import random_play
from sonder_envs.adapters.encoding import Field, encode, fields_of
from sonder_envs.errors import RunError
from sonder_policies.collection.collector import Collector
from sonder_policies.collection.evaluation import evaluate
from sonder_policies.emote.model import build_model
from sonder_policies.format_1 import collector_state


@pytest.fixture(autouse=True)
def awkward(own_code, monkeypatch):
    import awkward

    monkeypatch.setattr(random_play, "MEASURED_STEPS", 110)
    awkward.STEPS[0] = 0
    return awkward


def configured(policy="random", function="Guess", **arguments):
    policy = policy if policy == "random" else f"awkward:{policy}"
    options = {"learner": "a", "others": {"b": policy}, "env_arguments": arguments}
    return resolve(f"awkward:{function}", options | {"method": "selfish", "hidden": 32})


def collector(problem, count):
    """With a learner that always takes its last action."""
    return Collector(problem, np.arange(count), {problem.task.learner: Given(lambda turn: 1)})


def played(worlds, rounds):
    return worlds.play(rounds, moves=True)


def its_returns(config, count):
    return played(collector(config.problem, count), 10).steps.outcome[-1, :, 2]


@pytest.mark.parametrize(
    ("policy", "trait"),
    [
        ("random", None),
        ("random", "pair"),
        ("by_numpy", "numpy"),
        ("by_random", "random"),
        ("by_own_generator", None),
        ("by_space", None),
    ],
)
def test_chance_cannot_guess_the_environments_coin_and_repeats_in_any_batch(policy, trait):
    config = configured(policy, trait=trait)
    returns = its_returns(config, 100)
    assert returns.mean() == pytest.approx(5, abs=0.6)
    assert its_returns(config, 5).tolist() == returns[:5].tolist()


def test_a_function_leaves_the_users_generators_as_they_were():
    np.random.seed(1), random.seed(1)
    expected = np.random.random(), random.random()
    np.random.seed(1), random.seed(1)
    for policy in ("by_numpy", "by_random"):
        its_returns(configured(policy), 2)
    assert (np.random.random(), random.random()) == expected


def test_the_learners_own_reward_keeps_its_sign_and_counts_no_resets():
    task = configured(trait="cost").problem.task
    assert (task.own_rewards, task.reward_scale) == ({"per_transition": -1, "step": -1}, 1)
    trained = {"return/a": {"mean": -5.0}, "return/b": {"mean": 7.0}, "rounds": {"mean": 10.0}}
    assert own_rewards(task, trained)["per_transition"] == -0.5


def test_a_network_learns_from_an_observation_that_is_at_its_mean():
    config = configured(trait="constant")
    network = build_model(config.problem, config.settings).learner.online
    seen = played(collector(config.problem, 1), 1).steps.observation
    network(torch.from_numpy(seen)).sum().backward()
    assert all(weight.grad.any() for weight in network.weights())


def test_a_faint_pixel_survives_the_reduction_of_an_image():
    (field,) = fields_of(spaces.Box(0, 255, (64, 40, 3), np.uint8))
    images = np.zeros((2, 64, 40, 3), np.uint8)
    images[1, 5, 5, 1] = 1
    reduced = field.anchored(images[0]).measure(images).reshape(2, 16, 16, 3)
    assert np.argwhere(reduced).tolist() == [[1, 1, 2, 1]]
    assert reduced.max() == pytest.approx(1 / 10)


def test_format_1_fields_encode_as_they_were_trained():
    image = Field(path=[], shape=[1, 1, 3], kind="image", centre=[1], spread=[2])
    assert encode([image], [np.float32([[[0.9, 3.9, 255]]])]).tolist() == [[-0.5, 1, 127]]
    symbols = Field(path=[], shape=[], kind="symbols", symbols=3, centre=[4])
    assert encode([symbols], [5]).tolist() == [[0, 1, 0]]


def test_a_format_1_state_is_restored_with_its_episodes_seed():
    worlds = collector(configured().problem, 1)
    seen = np.stack([encode(worlds.env.recipe.fields, [{"view": [1, 0]}] * 2)])
    state = {"episodes": [(12345, 3, [{0: 1, 1: 0}])], "seen": seen, "memory": {1: np.zeros(0)}}
    old = state | {"chance": [np.random.default_rng(0).bit_generator.state]}
    worlds.set_state(collector_state({"worlds": old, "visits": np.zeros(0)}))
    assert worlds.env.episodes[0].seed == np.random.default_rng([12345, 3]).integers(2**31)
    assert played(worlds, 9).steps.outcome[-1, 0, 0] == 10
    json.dumps(worlds.get_state()["env"]["episodes"])


@pytest.mark.parametrize("policy", ["Counting", "an_object", "a_method"])
@pytest.mark.parametrize("function", ["Guess", "in_turns"])
def test_a_class_or_an_object_has_a_memory_for_each_episode_and_regains_it(function, policy):
    problem = configured(policy, function, trait="count").problem
    first, second = (collector(problem, 3) for _ in range(2))
    played(first, 14)
    second.set_state(first.get_state())
    steps = played(second, 16).steps
    assert steps.outcome[steps.ended][:, 2].tolist() == [10] * 6


@pytest.mark.parametrize("policy", ["a_closure", "an_iterator", "a_global", "restarting"])
def test_a_function_with_a_memory_is_refused(policy):
    with pytest.raises(InputError, match=r"keeps state between calls.*name a class"):
        configured(policy)


def test_a_function_with_a_memory_is_refused_in_a_game():
    text = load_game("assistive-2").text.replace("door_first = true", "")
    with pytest.raises(InputError, match=r"keeps state between calls.*sonder_envs.env\(GAME\)"):
        resolve(Game(text.replace("forager", "awkward:another_object")), {})


def test_a_cache_and_unseeded_chance_are_not_taken_for_a_memory():
    taken = played(collector(configured("cached").problem, 2), 10).moves.action
    assert taken[:, 0, 1].tolist() == [0, 1] * 5
    assert 3 < its_returns(configured("by_entropy"), 40).mean() < 7


def test_a_function_can_ask_for_the_mask():
    worlds = collector(configured("first_legal", trait="masked").problem, 2)
    assert (played(worlds, 3).moves.action == 1).all()


FAULTS = {
    "nan": "a reward is a NaN or an infinity.*'b' got nan",
    "huge": "a reward is a NaN or an infinity in float32: 'b'",
    "two": r"the reward of 'b' is \[1, 2\], not one number",
    "infinity": r"an observation holds a NaN or an infinity: observation\['view'\]\[1\] of 'b'",
    "raise": r"raised ValueError: it broke \(.*awkward.py, line",
}


@pytest.mark.parametrize("function", ["Guess", "in_turns"])
@pytest.mark.parametrize("trait", FAULTS)
def test_a_bad_value_is_named_before_training_and_in_evaluation(awkward, function, trait):
    with pytest.raises(InputError, match=FAULTS[trait]):
        configured(function=function, trait=trait, after=3)
    config = configured(function=function, trait=trait, after=10_000)
    learner = build_model(config.problem, config.settings).learner
    awkward.STEPS[0] = 9_990
    with pytest.raises(RunError, match=FAULTS[trait]):
        evaluate(learner, config.problem, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "zero", "trait": "masked"}, r"illegal action 0, .* allows \[1\]"),
        ({"trait": "stuck"}, "'a' is live but has no legal action"),
        ({"trait": "stuck", "function": "in_turns"}, "'a' is live but has no legal action"),
        ({"trait": "long mask"}, "has 3 entries, for 2 actions"),
        ({"trait": "shared", "function": "in_turns"}, "two copies of it change each other"),
        ({"trait": "listed"}, r"the rewards from its step\(\) must be a dict by agent"),
        ({"trait": "numbered"}, r"the keys \[0, 1\], not its agents' names"),
        ({"function": "singleton"}, "a new environment on each call"),
        ({"function": "Unseeded"}, "must take a seed"),
    ],
)
def test_what_cannot_be_played_faithfully_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        configured(**options)


def test_arrays_that_all_copies_share_are_read_in_time():
    worlds = collector(configured(trait="shared").problem, 4)
    cues = played(worlds, 1).steps.observation[0, :, 1]
    assert (cues > 0).tolist() == [False, True, False, True]
