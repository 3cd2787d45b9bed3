"""RLlib's own settings on `EmoteConfig`: each takes effect, or is refused."""

import runpy
from pathlib import Path

import pytest
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.tune.search.variant_generator import generate_variants

from sonder_cluster.rllib import EmoteConfig
from sonder_envs.errors import InputError
from sonder_policies.emote.model import build_model
from sonder_policies.emote.shaper import RewardShaper
from sonder_policies.weighting import Gains, Selfishness

EXAMPLE = Path(__file__).parents[2] / "examples" / "tune_search.py"


class OwnGains(Gains):
    pass


class OwnSelfishness(Selfishness):
    pass


class Farsighted(Gains):
    def __init__(self, task, settings):
        super().__init__(task, settings)
        self.discount = 0.999


class CountsEpisodes(RLlibCallback):
    def on_episode_end(self, **kwargs):
        pass


def config(**settings):
    return EmoteConfig().emote("assistive-1", **settings)


@pytest.mark.parametrize(
    ("given", "key", "value"),
    [
        # Some of these are RLlib's defaults, and count all the same.
        ({"lr": 0.001}, "learning_rate", 0.001),
        ({"seed": 7}, "seed", 7),
        ({"train_batch_size": 32}, "batch", 32),
        ({"train_batch_size_per_learner": 64}, "batch", 64),
        ({"minibatch_size": 16}, "batch", 16),
        ({"rollout_fragment_length": 200}, "rollout", 200),
        ({"rollout_fragment_length": "auto"}, "rollout", 16),
        ({"num_envs_per_env_runner": 1}, "worlds", 1),
        ({"num_envs_per_env_runner": 5, "num_env_runners": 2}, "worlds", 10),
    ],
)
def test_a_setting_of_rllibs_sets_sonders(given, key, value):
    direct = config().update_from_dict(given)
    for each in direct, EmoteConfig.from_dict(direct.to_dict()):
        each.validate()
        assert each.training_settings == config(**{key: value}).training_settings
        assert each.get_evaluation_config_object().training_settings == each.training_settings


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "analogy"},
        {"method": "e-feature"},
        {"weighting": f"{__name__}:OwnGains"},
        {"weighting": f"{__name__}:OwnSelfishness"},
    ],
)
def test_gamma_is_the_discount_of_the_shaped_reward(settings):
    given = config(**settings).training(gamma=0.99)
    model = build_model(given.problem, given.training_settings)
    assert RewardShaper(model).weighting.discount == 0.99


def test_gamma_is_a_selfish_learners_discount():
    assert config(method="selfish").training(gamma=0.5).training_settings.discount == 0.5


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (config(learning_rate=0.1).training(lr=0.2), r"lr=0.2 conflicts with .emote\(learning_r"),
        (config(seed=1).debugging(seed=2), "seed=2 conflicts"),
        (config(considerate_discount=0.5).training(gamma=0.6), "gamma=0.6 conflicts"),
        (config().training(train_batch_size=64, minibatch_size=8), "with train_batch_size=64"),
        (config(weighting=f"{__name__}:Farsighted").training(gamma=0.5), "sets the discount"),
        (config().training(gamma=1.0), "gamma=1.0 sets considerate_discount"),
        (config().training(lr=[[0, 0.1], [100, 0.01]]), "no schedule"),
        (config().training(num_epochs=3), r"emote\(replays="),
        (config().rl_module(model_config={"fcnet_hiddens": [8]}), r"emote\(hidden="),
        (config().training(model={"fcnet_hiddens": [8]}), r"emote\(hidden="),
        (config().environment("CartPole-v1"), "the game or the Problem"),
        (config().env_runners(env_to_module_connector=list), "arrays, not episodes"),
        (config().env_runners(explore=False), "final_epsilon"),
        (config().multi_agent(policies={"a", "b"}), "each other agent's policy"),
        (config().callbacks(CountsEpisodes), "never calls on_episode_end"),
        (config().callbacks(on_episode_end=print), "callbacks_on_episode_end has no effect"),
        (config().resources(num_gpus=1), "device='cuda'"),
        (config().framework("tf2"), "framework_str has no effect"),
        (config().update_from_dict({"gama": 0.5}), "did you mean 'gamma'"),
        (config().update_from_dict({"hidden": 64}), r"emote\(hidden="),
        (config(stock_updates=True).learners(learner_class=TorchLearner), "subclass of EmoteL"),
    ],
)
def test_a_setting_that_nothing_would_read_is_refused(refused, message):
    for each in refused, EmoteConfig.from_dict(refused.to_dict()):
        with pytest.raises(InputError, match=message):
            each.validate()


def test_a_multiagent_table_is_refused_whatever_its_keys():
    with pytest.raises(InputError, match="each other agent's policy"):
        config().update_from_dict({"multiagent": {"polices": ["a"]}})


def test_sonders_own_settings_and_the_game_can_be_searched():
    games = tune.grid_search(["assistive-1", "adversarial-1"])
    space = EmoteConfig().emote(games, hidden=tune.grid_search([32, 64])).to_dict()
    trials = [EmoteConfig.from_dict(each) for _, each in generate_variants(space)]
    assert len({(each.problem.name, each.training_settings.hidden) for each in trials}) == 4


def test_asha_stops_the_worse_learning_rate(local_ray, tmp_path, monkeypatch):
    # Tune would leave its own handler of Ctrl-C for the tests that follow.
    monkeypatch.setenv("TUNE_DISABLE_SIGINT_HANDLER", "1")
    search = runpy.run_path(str(EXAMPLE))["search"]
    tiny = config(method="selfish", rounds=2048, worlds=8, hidden=32, batch=32, replay=512)
    tuner = search(tiny, [1e-2, 1e-9], tmp_path, metric="loss/learner", mode="min", at_once=1)
    assert {each.config["lr"]: each.metrics["rounds"] for each in tuner} == {1e-2: 2048, 1e-9: 512}
