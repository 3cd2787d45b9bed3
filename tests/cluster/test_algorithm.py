import os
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
from sonder_policies.model import build_model
from sonder_policies.problem import FrozenRun, Problem
from sonder_policies.rllib.learner import EmoteLearner
from sonder_policies.training import train

pytestmark = pytest.mark.usefixtures("local_ray")

TINY = {"seeds": 2, "rounds": 1536, "worlds": 8, "hidden": 32, "batch": 32, "replay": 512}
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


def test_a_scripts_module_plays_as_the_other_agent():
    algorithm = tiny().build_algo()
    frozen, collector = algorithm.get_module("frozen_other"), algorithm.env_runner.collector
    states = {"obs": {"state": collector.env.engine.snapshots()}}
    before = frozen.forward_inference(states)["actions"]
    assert before.tolist() == collector.env.engine.scripted_actions(1).tolist()
    algorithm.stop()


def test_training_leaves_a_frozen_network_alone():
    config = tiny("selfish")
    game, settings = config.problem, config.training_settings.model_copy(update={"seeds": 1})
    stored = build_model(game, settings).learner.online.state_dict()
    like_the_learner = {"task": game.task, "settings": settings, "kinds": range(7), "fields": []}
    twin = FrozenRun(source="twin", weights=safetensors.torch.save(stored), **like_the_learner)
    text = game.text.replace('"hunter"', '"twin"')
    beside = Problem(name=game.name, text=text, frozen={"other": twin})
    algorithm = EmoteConfig().emote(beside, method="selfish", **TINY).build_algo()
    module = algorithm.learner.module["frozen_other"]
    players = module.player, algorithm.env_runner.collector.actors[1]
    finish(algorithm)
    assert not torch.equal(algorithm.agent.model.learner.online.first[:1], stored["first"])
    for player in players:
        torch.testing.assert_close(player.network.state_dict(), stored, rtol=0, atol=0)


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

    emote = RLModule.from_checkpoint(tmp_path / "learner_group/learner/rl_module/emote")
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
    config = tiny().env_runners(num_env_runners=2)
    algorithm = config.build_algo()
    algorithm.train()
    state = algorithm.get_state()
    algorithm.train()
    algorithm.set_state(state)
    algorithm.train()
    process = ray.get(algorithm.remote_runners[1].apply.remote(lambda _: os.getpid()))
    os.kill(process, signal.SIGKILL)
    assert finish(algorithm) == plain(config)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (EmoteConfig(), "has no game"),
        (tiny(roundz=5), "did you mean 'rounds'"),
        (tiny().env_runners(num_env_runners=9), "more than 8 worlds"),
        (tiny().learners(num_learners=2), "one local learner"),
        (tiny(device="cuda", stock_updates=True), "leave device out"),
        (tiny().training(grad_clip=1.0), "stock_updates"),
        (tiny().evaluation(evaluation_interval=1), "custom_evaluation_function"),
    ],
)
def test_a_config_that_would_be_ignored_or_fail_is_refused(config, message):
    with pytest.raises(InputError, match=message):
        config.build_algo()
