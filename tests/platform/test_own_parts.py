"""A user's learner, inference, imagination and weighting, beside the built-in ones."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import sonder
from sonder.training.resolver import resolve
from sonder_cluster import trees
from sonder_envs.errors import InputError, RunError
from sonder_policies.agent import Agent
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.explain.recorded import examine_recording
from sonder_policies.training import train

pytestmark = pytest.mark.usefixtures("own_code", "quick_reports")
TUTORIAL = Path(__file__).parents[2] / "docs/tutorials/own-learner.md"


def configured(**settings):
    config = resolve("assistive-2", {"rounds": 2048, "hidden": 32} | settings)
    return config.problem, config.settings


def started(**settings):
    problem, settings = configured(**settings)
    agent = Agent(build_model(problem, settings))
    return agent, TrainingCollector(problem, agent.learner)


@pytest.fixture
def soft_q(tmp_path, monkeypatch):
    code = re.search(r"```python\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)[1]
    (tmp_path / "soft_learner.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    yield "soft_learner:SoftQ"
    sys.modules.pop("soft_learner", None)


def test_a_learner_with_a_torch_optimizer_resumes_exactly(soft_q):
    (one, collector), (resumed, _) = (started(algorithm=soft_q, rounds=4096) for _ in range(2))
    one.update(collector.collect(0))
    resumed.model.load_state_dict(one.model.state_dict())
    resumed.set_state(trees.decode(trees.encode(one.get_state())))
    before, rollout = one.learner.online.last.clone(), collector.collect(1024)
    one.update(rollout)
    resumed.update(rollout)
    assert not torch.equal(one.learner.online.last, before)
    torch.testing.assert_close(resumed.model.state_dict(), one.model.state_dict(), rtol=0, atol=0)


def test_a_subclass_of_the_dqn_trains_on_its_own_targets():
    model = train(*configured(method="selfish", algorithm="own_parts:Pessimist", rounds=8192))
    views = TrainingCollector(configured()[0], model.learner).collect(0).steps.observation[:1]
    assert model.learner.online(torch.from_numpy(views)).median().item() == pytest.approx(
        -30, abs=2
    )


def test_a_dqn_with_a_network_of_its_own_repeats_though_it_draws_from_torch():
    problem, settings = configured(method="selfish", algorithm="own_parts:Dropping")
    one, again = train(problem, settings).learner, train(problem, settings).learner
    assert not torch.equal(
        one.online[0].bias, build_model(problem, settings).learner.online[0].bias
    )
    torch.testing.assert_close(one.target.state_dict(), again.online.state_dict(), rtol=0, atol=0)


def test_a_recording_is_not_judged_by_a_network_that_may_be_no_q():
    model = build_model(*configured(method="selfish", algorithm="own_parts:Dropping"))
    with pytest.raises(InputError, match="no selfish Q to imagine with: own_parts:Dropping"):
        examine_recording(model, {}, 1)


def test_a_sampling_actor_explores_by_the_softmax_of_the_legal_scores():
    learner = build_model(*configured(method="selfish", algorithm="own_parts:Sampling")).learner
    learner.online.last.data.zero_()
    scores = torch.tensor([1.0, 50, 3, 0, 0]).log().clamp_min(-99)
    learner.online.last_bias.data[:] = scores / learner.task.reward_scale
    actor, views = learner.actor(4), np.zeros((4, learner.task.observation.entries), np.uint8)
    turn = views, np.tile([True, False, True, True, True], (4, 1)), np.arange(4), np.ones(4, bool)
    actor.explore(0.0, np.array([[0.1, 0.24, 0.26, 0.99]]))
    assert actor.choose(*turn).tolist() == [0, 0, 2, 2]
    assert actor.choose(*turn).tolist() == [2] * 4


def test_an_action_that_does_not_exist_never_reaches_the_engine():
    with pytest.raises(RunError, match=r"OffTheBoard\.choose must give an action from 0 to 4"):
        train(*configured(method="selfish", algorithm="own_parts:Unruly"))


def test_a_setting_comes_as_its_annotation_says_whatever_the_others_are():
    agent, _ = started(weighting="own_parts:Typed", sizes=[2, 3])
    assert agent.shaper.weighting.sizes == (2, 3)


def test_an_inference_with_parameters_learns_from_the_learners_own_rewards():
    model = train(*configured(inference="own_parts:EventTable", rounds=32_768))
    inferred = model.inferred_rewards()["other"]
    assert model.inference.table[0, 0].item() == pytest.approx(1, abs=0.1)
    assert inferred["step"] == pytest.approx([-1], abs=0.3)


def test_an_inference_may_give_its_events_as_bits():
    inferred = train(*configured(inference="own_parts:ByBits")).inferred_rewards()["other"]
    assert (*inferred["own_pellet"], *inferred["step"]) == pytest.approx((7, 0), abs=1e-4)


@pytest.mark.parametrize(("name", "seeds"), [("Stock", 1), ("StockPerSeed", 2)])
def test_a_stock_layer_trains_at_the_rate_of_a_network(name, seeds):
    agent, collector = started(imagination=f"own_parts:{name}", seeds=seeds, replays=2.0)
    imagination = agent.model.emote[0]
    before = {key: weight.clone() for key, weight in imagination.named_parameters()}
    agent.update(collector.collect(0))
    # Adam's first step is as long as the rate.
    moved = {key: (imagination.get_parameter(key) - old).abs().max() for key, old in before.items()}
    assert moved.pop("log_temperature").item() == pytest.approx(30 * 2e-3, rel=0.01)
    assert [each.item() for each in moved.values()] == pytest.approx([2e-3] * 2, rel=0.01)


def test_a_stock_layer_is_stored_and_loaded(tmp_path, local_ray):
    options = {"imagination": "own_parts:Stock", "rounds": 2048, "hidden": 32, "episodes": 2}
    run = sonder.train("assistive-2", out=tmp_path / "run", progress=False, **options)
    policy = sonder.load(run.path, trust=["own_parts:Stock"])
    expected = train(*configured(**options)).emote[0].layer.state_dict()
    torch.testing.assert_close(policy._model.emote[0].layer.state_dict(), expected, rtol=0, atol=0)


def test_seeds_may_not_share_a_layer():
    with pytest.raises(InputError, match=r"layer\.weight needs a first axis.*PerSeed"):
        configured(imagination="own_parts:Stock", seeds=2)


def test_a_part_takes_its_own_settings_also_in_a_sweep(tmp_path):
    agent, collector = started(weighting="own_parts:Scaled", factor=3, steps_ahead=1e3)
    rollout = collector.collect(0)
    assert (agent.shaper(rollout).reward == 3 * rollout.steps.reward).all()
    assert agent.settings.part_settings == {"weighting": {"factor": 3.0, "steps_ahead": 1000}}
    file = tmp_path / "sweep.toml"
    parameters = 'weighting = "own_parts:Scaled"\nfactor = [1, 2]'
    file.write_text(f'games = ["assistive-1"]\n[parameters]\n{parameters}')
    assert len(sonder.sweep(file, dry_run=True).trials) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"facter": 2}, "unknown key 'facter'; did you mean 'factor'"),
        ({"factor": "many"}, "weighting: factor: input should be a valid number"),
        ({"weighting": "gains", "factor": 2}, "unknown key 'factor'"),
        ({"algorithm": "sac"}, "unknown algorithm 'sac'"),
        ({"algorithm": "own_parts:Scaled"}, "must be a subclass of .*Learner"),
        ({"algorithm": "own_parts:Actorless"}, "actor of own_parts:Actorless must be a .*Actor"),
        ({"weighting": "own_parts:Clashing"}, "'baseline' is one of Sonder's too"),
    ],
)
def test_a_mistake_in_a_part_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        configured(**{"weighting": "own_parts:Scaled"} | settings)
