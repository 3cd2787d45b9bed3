import copy
import shutil

import numpy as np
import pytest
import torch

import sonder
from sonder.training.resolver import resolve
from sonder_envs import InputError
from sonder_envs.adapters.encoding import encode
from sonder_policies.collection.evaluation import evaluate
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.explain import prediction
from sonder_policies.explain.findings import examine_fresh_play
from sonder_policies.settings import METHODS
from sonder_policies.training import train

pytestmark = pytest.mark.usefixtures("own_code")

SEATS = {"learner": "me", "others": {"you": "own_code:to_the_coin"}}
SMALL = {"worlds": 8, "rollout": 8, "batch": 32, "hidden": 32, "target_every": 128}


@pytest.fixture(autouse=True)
def quick_explanations(monkeypatch):
    monkeypatch.setattr(prediction, "CLASSIFIER_STEPS", 100)
    monkeypatch.setattr("sonder_policies.explain.samples.WORLDS", 8)


def trained(function="own_code:corridor", **options):
    config = resolve(function, SEATS | SMALL | options)
    return train(config.problem, config.settings), config.problem


@pytest.mark.parametrize(
    ("function", "look"),
    [("corridor_in_turns", "vector"), ("corridor", "symbols"), ("corridor", "image")],
)
def test_the_other_is_predicted_and_its_rewards_inferred(function, look):
    options = {"rounds": 8192, "replays": 8.0, "search_every": 512, "own_weight": 0.9}
    model, problem = trained(f"own_code:{function}", env_arguments={"look": look}, **options)
    found = examine_fresh_play(model, problem)["you"]
    assert found.predictions["model"].accuracy > 0.9
    assert found.correlation > 0.7
    _, own, its = evaluate(model.learner, problem, 32).mean((0, 1))
    assert own > 0.8 * its


@pytest.mark.parametrize("function", ["corridor", "corridor_in_turns"])
def test_two_seats_learn_side_by_side(function):
    options = {"learner": ["me", "you"], "others": {}, "rounds": 4096, "minibatches": 2}
    model, problem = trained(f"own_code:{function}", **options)
    untrained = build_model(problem, model.settings)
    before, after = (evaluate(m.learner, problem, 32).mean((0, 1)) for m in (untrained, model))
    assert (after[1:3] > 2 * before[1:3]).all() and before[1:3].all()


def test_on_a_declared_grid_it_is_analogy_itself():
    options = {"fixed_symbols": [0, 1, 2], "moves": ["east", "south", "west", "north", "stay"]}
    options |= {"learner": "learner", "others": {"second": "own_code:to_yellow"}}
    model, problem = trained("own_code:BareGrid", rounds=16_384, replays=8.0, **options)
    found = examine_fresh_play(model, problem)["second"]
    assert found.analogy.kinds[6] == 5
    assert found.correlation > 0.9


@pytest.mark.parametrize(
    "method", [name for name in METHODS if name not in ("b-vis", "b-invis", "reciprocal")]
)
def test_only_the_methods_that_say_so_read_the_others_true_rewards(method):
    options = {"method": method, "rounds": 512, "search_every": 128}
    one, another = (trained(env_arguments={"its_pay": pay}, **options)[0] for pay in (1.0, -5.0))
    same = all(map(torch.equal, one.learned().values(), another.learned().values()))
    assert same == (method not in ("oracle", "shared", "svo", "inequity-aversion"))
    assert (one.foresight is not None) == (one.settings.weighting == "beta")


def test_the_next_state_model_learns_the_learners_moves():
    model, problem = trained(method="e-feature", rounds=4096, replays=16.0)
    field = problem.recipe.fields[0]
    far = torch.from_numpy(encode(problem.recipe.fields, [[3.0]])).expand(1, 1, 2, 2)
    rows = {"observation": far, "action": torch.zeros(1, 1), "present": torch.ones(1, 1, 2).bool()}
    own = model.foresight.lookahead(rows)["observation"][0, 0, :, 0, 0].detach().numpy()
    left, right = own * field.spread[0] + field.centre[0]
    assert right == pytest.approx(2, abs=0.6)
    assert left > right + 0.8


@pytest.mark.parametrize("function", ["corridor", "corridor_in_turns"])
def test_worlds_are_restored_exactly(function):
    config = resolve(f"own_code:{function}", SMALL | {"learner": "you", "others": {"me": "random"}})
    learner = build_model(config.problem, config.settings).learner
    first, second = (TrainingCollector(config.problem, learner) for _ in range(2))
    for rounds_done in (0, 64):
        first.collect(rounds_done)
    second.set_state(copy.deepcopy(first.get_state()))
    expected, found = first.collect(128), second.collect(128)
    assert expected.steps.ended.any()
    np.testing.assert_equal(tuple(found.steps), tuple(expected.steps))
    np.testing.assert_equal(tuple(found.moves), tuple(expected.moves))


def test_every_environment_that_is_built_is_closed(own_code, monkeypatch):
    built, closed, build = [], [], own_code.Corridor.__init__
    monkeypatch.setattr(own_code.Corridor, "__init__", lambda env: built.append(env) or build(env))
    monkeypatch.setattr(own_code.Corridor, "close", lambda env: closed.append(env))
    with pytest.raises(InputError, match="has no policy"):
        resolve("own_code:corridor", {"learner": "me"})
    model, problem = trained(rounds=64, method="selfish")
    evaluate(model.learner, problem, 4)
    assert len(built) > 8 + 4
    assert sorted(map(id, closed)) == sorted(map(id, built))


def test_a_last_step_without_observations_keeps_its_reward():
    config = resolve("own_code:Abrupt", SEATS | SMALL | {"rollout": 12})
    learner = build_model(config.problem, config.settings).learner
    steps = TrainingCollector(config.problem, learner).collect(0).steps
    assert steps.terminated.all(1).tolist() == [False] * 11 + [True]
    assert (steps.reward[-1] == 100).all()


def test_a_run_imports_nothing_unasked_and_a_plain_loop_reproduces_it(
    own_code, local_ray, tmp_path
):
    seats = {"learner": "me", "others": {"you": own_code.to_the_coin}}
    options = {"rounds": 512, "episodes": 8, "progress": False, **seats, **SMALL}
    run = sonder.train(own_code.corridor, "e-image", out=tmp_path / "run", **options)
    assert set(run.inferred_rewards["you"]) == {"per_transition", "step"}
    moved = shutil.copytree(run.path, tmp_path / "moved")
    for command in (sonder.evaluate, sonder.explain):
        with pytest.raises(InputError, match="needs the code 'own_code:corridor'"):
            command(moved)
    result = sonder.evaluate(moved, 8, trust=["own_code:corridor", own_code.to_the_coin])
    assert sonder.evaluate(run.path, 8).metrics == result.metrics
    policy, env, total = sonder.load(run.path), own_code.corridor(), 0
    wrapped = sonder.considerate(own_code.corridor(), run.path)
    for seed in result.episode_seeds[0]:
        seen, _ = env.reset(seed=seed)
        wrapped.reset(seed=seed)
        while env.agents:
            actions = {"me": policy.act(seen["me"]), "you": own_code.to_the_coin(seen["you"])}
            before, (seen, rewards, *_) = seen, env.step(actions)
            total += rewards["me"]
            inferred = policy.inferred_reward(before["you"], actions["you"], seen["you"])
            paid = wrapped.step(actions)[1]["me"]
            assert (
                min(rewards["me"], inferred) - 1e-5 <= paid <= max(rewards["me"], inferred) + 1e-5
            )
    assert total / 8 == result.metrics["return/me"]["mean"] == run.metrics["return/me"]["mean"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": None}, "say which agent learns"),
        ({"learner": "mee"}, "did you mean 'me'"),
        ({"others": {}}, "'you' has no policy"),
        ({"others": {"you": "own_code:nonsense"}}, "returned 'left', not an action from 0 to 1"),
        ({"others": {"you": "no/such/run"}}, "the policy of 'you': no/such/run: no such folder"),
        (
            {"env_arguments": {"look": "unequal"}, "method": "analogy"},
            "must share an observation space",
        ),
        ({"env_arguments": {"colour": 1}}, "raised TypeError"),
        ({"fixed_symbols": [0], "moves": ["east", "west"]}, "one 2D array of integers"),
        ({"env_arguments": {"look": ("vector",)}}, "env_arguments.look"),
        ({"imagination": "own_code:Unfinished"}, "must give imagine"),
        ({"weighting": "own_code:Unfinished"}, "must be a subclass"),
        ({"method": "b-vis"}, "not a game"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_reason(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sonder.train("own_code:corridor", out=tmp_path / "run", **SEATS | options)
    assert not (tmp_path / "run").exists()
