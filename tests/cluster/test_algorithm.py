import os
import pickle
import signal
import zlib

import numpy as np
import pytest
import ray
import safetensors.torch
import torch
from ray.rllib.core.rl_module.rl_module import RLModule

from sonder_cluster.rllib import Emote, EmoteConfig
from sonder_envs.errors import InputError
from sonder_policies.emote.model import build_model
from sonder_policies.learners.base import Learner
from sonder_policies.problem import FrozenRun, Problem
from sonder_policies.rllib.learner import EmoteLearner
from sonder_policies.training import train

pytestmark = pytest.mark.usefixtures("local_ray")

TINY = {"seeds": 2, "rounds": 1536, "worlds": 8, "hidden": 32, "batch": 32, "replay": 512}
MODULES = "learner_group/learner/rl_module"
OFTEN = {"target_every": 256, "search_every": 768}


def tiny(method="e-feature", **settings):
    return EmoteConfig().emote("adversarial-1", method=method, **TINY, **OFTEN, **settings)


def finish(algorithm):
    while not algorithm.train()["done"]:
        pass
    algorithm.stop()
    return bits(algorithm.agent.model)


def plain(config):
    return bits(train(config.problem, config.training_settings))


def bits(model):
    return {name: zlib.crc32(value.numpy().tobytes()) for name, value in model.state_dict().items()}


@pytest.mark.parametrize("stock_updates", [False, True])
@pytest.mark.parametrize("method", ["selfish", "e-feature", "analogy"])
def test_the_algorithm_gives_the_bits_of_the_plain_loop(method, stock_updates):
    config = tiny(method, stock_updates=stock_updates)
    assert finish(config.build_algo()) == plain(config)


def test_a_scripts_module_is_what_plays_the_other_agent():
    algorithm = tiny().build_algo()
    frozen, runner = algorithm.get_module("frozen_other"), algorithm.env_runner
    engine = runner.collector.env.engine
    scripted = frozen.forward_inference({"obs": {"state": engine.snapshots()}})["actions"]
    assert scripted.tolist() == engine.scripted_actions(1).tolist()
    assert runner.sample().moves.action[:, :, 1].max() > 0
    frozen.forward_inference = lambda batch: {"actions": np.zeros(16)}
    assert runner.sample().moves.action[:, :, 1].max() == 0
    algorithm.stop()


def beside_a_twin():
    """The other agent is a frozen network, with the learner's first weights."""
    config = tiny("selfish")
    game, settings = config.problem, config.training_settings.model_copy(update={"seeds": 1})
    stored = build_model(game, settings).learner.online.state_dict()
    like_the_learner = {"task": game.task, "settings": settings, "kinds": range(7), "fields": []}
    twin = FrozenRun(source="twin", weights=safetensors.torch.save(stored), **like_the_learner)
    text = game.text.replace('"hunter"', '"twin"')
    beside = Problem(name=game.name, text=text, frozen={"other": twin})
    return config.emote(beside), {name: value.numpy() for name, value in stored.items()}


def test_a_frozen_network_plays_with_its_modules_state_and_never_trains(tmp_path):
    config, stored = beside_a_twin()
    algorithm = config.build_algo()
    assert finish(algorithm) == plain(config)
    np.testing.assert_equal(algorithm.get_module("frozen_other").get_state(), stored)

    changed, contrary = config.build_algo(), stored | {"last": -stored["last"]}
    changed.get_module("frozen_other").set_state(contrary)
    changed.save_to_path(tmp_path)
    alone = RLModule.from_checkpoint(tmp_path / MODULES / "frozen_other")
    np.testing.assert_equal(alone.get_state(), contrary)
    assert finish(Emote.from_checkpoint(str(tmp_path))) == finish(changed) != plain(config)


class OwnSteps(Learner):
    def observe(self, steps, reward, discount):
        pass

    def update(self, clock):
        return {}


def test_a_custom_evaluation_has_the_trained_weights():
    def evaluate(algorithm, runners):
        weights = runners.local_env_runner.module["learner"].get_state()
        np.testing.assert_equal(weights, algorithm.get_module("learner").get_state())
        rounds.append(len(runners.local_env_runner.sample().steps.reward))
        return {"rounds": rounds[-1]}, 1, 1

    config, rounds = tiny("selfish").env_runners(rollout_fragment_length=12), []
    config.evaluation(evaluation_interval=1, custom_evaluation_function=evaluate)
    algorithm = config.build_algo()
    algorithm.train()
    assert rounds == [12]
    algorithm.stop()


class WithoutEmoteLoss(EmoteLearner):
    def compute_loss_for_module(self, *, module_id, **kwargs):
        loss = super().compute_loss_for_module(module_id=module_id, **kwargs)
        return loss * (module_id != "emote")


def test_a_learner_subclass_decides_the_loss():
    config = tiny(stock_updates=True).learners(learner_class=WithoutEmoteLoss)
    algorithm = config.build_algo()
    before = algorithm.learner.module.get_state()
    finish(algorithm)
    after = algorithm.learner.module.get_state()
    moved = {
        module: any((after[module][k] != v).any() for k, v in state.items() if "q_copy" not in k)
        for module, state in before.items()
    }
    assert moved["learner"] and moved["selfish"] and not moved["emote"]


def test_an_rllib_checkpoint_resumes_exactly_and_its_emote_module_loads_alone(tmp_path):
    algorithm = tiny().build_algo()
    for _ in range(7):
        algorithm.train()
    algorithm.save_to_path(tmp_path)

    emote = RLModule.from_checkpoint(tmp_path / MODULES / "emote")
    emote.observation_space.seed(0)
    views = {"obs": torch.tensor(emote.observation_space.sample()).repeat(2, 1, 1, 1).byte()}
    expected = algorithm.get_module("emote").forward_inference(views)
    torch.testing.assert_close(emote.forward_inference(views), expected, rtol=0, atol=0)
    untrained = tiny().get_multi_rl_module_spec().build()["emote"].forward_inference(views)
    assert not torch.equal(untrained["imagined"], expected["imagined"])
    assert emote.learner_only

    resumed = Emote.from_checkpoint(str(tmp_path))
    assert finish(resumed) == finish(algorithm)
    np.testing.assert_equal(resumed.reports, algorithm.reports)


def test_a_devices_checkpoint_resumes_exactly_there_and_closely_on_the_cpu():
    algorithm = tiny("analogy", device="cpu-torch").build_algo()
    for _ in range(9):
        algorithm.train()
    state = algorithm.get_state()
    same, other = (tiny("analogy", device=name).build_algo() for name in ("cpu-torch", "cpu"))
    same.set_state(state)
    other.set_state(state)
    assert finish(same) == finish(algorithm) != finish(other)
    weights = [each.agent.model.learner.state_dict() for each in (other, algorithm)]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_remote_runners_give_the_same_bits_though_one_is_killed_and_the_run_is_rewound():
    config = beside_a_twin()[0].emote(method="e-feature").env_runners(num_env_runners=2)
    algorithm = config.build_algo()
    algorithm.train()
    state = algorithm.get_state()
    algorithm.train()
    algorithm.set_state(state)
    algorithm.train()
    process = ray.get(algorithm.remote_runners[1].apply.remote(lambda _: os.getpid()))
    os.kill(process, signal.SIGKILL)
    assert finish(algorithm) == plain(config)


@pytest.mark.parametrize(("name", "other"), [("game", "other"), ("outside", "you")])
def test_an_rllib_checkpoint_of_format_1_resumes_and_its_modules_load(stored, name, other):
    path = stored("rllib") / name
    old = pickle.loads((path / "learner_group/learner/state.pkl").read_bytes())["updater"]
    algorithm = Emote.from_checkpoint(str(path))
    trainer = algorithm.agent.get_state()["parts"]["learner"]["trainer"]
    assert (algorithm.agent.clock.rounds, trainer["optimizer"][0]["step"]) == (640, 80)
    rewards = trainer["replay"]["fields"]["reward"]
    np.testing.assert_equal(rewards, old["replays"][0]["fields"]["reward"])
    assert algorithm.agent.settings.learning_rate == 2e-3
    assert algorithm.agent.model.task.looks_ahead == (name == "game")
    for module in "learner", "emote", f"frozen_{other}":
        alone = RLModule.from_checkpoint(path / MODULES / module)
        np.testing.assert_equal(alone.get_state(), algorithm.get_module(module).get_state())
    finish(algorithm)
    assert [rounds for rounds, _ in algorithm.reports] == list(range(128, 1025, 128))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (EmoteConfig(), "has no game"),
        (tiny(roundz=5), "did you mean 'rounds'"),
        (tiny().env_runners(num_env_runners=9), "more than 8 worlds"),
        (tiny().learners(num_learners=2), "one local learner"),
        (tiny(device="cuda", stock_updates=True), "leave device out"),
        (tiny(algorithm=f"{__name__}:OwnSteps", stock_updates=True), "takes its own steps"),
        (tiny().debugging(seed=-1), "seed=-1 sets seed"),
        (tiny().training(grad_clip=1.0), "stock_updates"),
        (tiny().evaluation(evaluation_interval=1), "custom_evaluation_function"),
    ],
)
def test_a_config_that_would_be_ignored_or_fail_is_refused(config, message):
    with pytest.raises(InputError, match=message):
        config.build_algo()
