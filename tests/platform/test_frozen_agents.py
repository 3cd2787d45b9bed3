import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from pettingzoo.test import api_test, parallel_api_test
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig

import sonder
import sonder_envs
from sonder.runs.folder import RunFolder
from sonder.training.config import TrainingConfig
from sonder.training.resolver import prepare, resolve
from sonder.training.stored import StoredRun
from sonder.training.wrappers import RoundShaper
from sonder_cluster.rllib import EmoteConfig
from sonder_envs import InputError
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.layers import encoder_for

EXAMPLES = Path(__file__).parents[2] / "examples"


def game_with(folder, policy, noise=0.0):
    text = sonder_envs.load_game("assistive-2").text.replace("noise = 0.2", f"noise = {noise}")
    path = folder / "game.toml"
    path.write_text(text.replace('"forager"', f'"{policy}"').replace("door_first = true", ""))
    return path


def collector_for(game):
    config = resolve(game, {"rollout": 32})
    return TrainingCollector(config.problem, build_model(config.problem, config.settings).learner)


@pytest.mark.usefixtures("quick_reports")
def test_a_selfish_run_as_the_other_has_its_rewards_recovered(door_run, tmp_path):
    source = shutil.copytree(door_run.baseline.path, tmp_path / "selfish")
    before = (source / "weights.safetensors").read_bytes()
    run = sonder.train(game_with(tmp_path, "selfish"), out=tmp_path / "run", rounds=70_000)
    assert 9 < run.inferred_rewards["other"]["own_pellet"]["mean"] < 11
    assert run.metrics["pellets/other"]["mean"] > 7
    assert (source / "weights.safetensors").read_bytes() == before
    # A sweep's trial gets the network inside its config.
    RunFolder(tmp_path).write_config("train", prepare(tmp_path / "game.toml", rounds=70_000))
    assert TrainingConfig.read(RunFolder(tmp_path)) == TrainingConfig.read(RunFolder(run.path))
    shutil.rmtree(source)
    assert sonder.evaluate(run.path).metrics == run.metrics


def test_a_frozen_runs_memory_is_part_of_the_state(door_run, tmp_path):
    game = game_with(tmp_path, door_run.baseline.path, noise=0.2)
    first, second = collector_for(game), collector_for(game)
    first.collect(0)
    second.set_state(first.get_state())
    one, another = (each.collect(2048).moves.action for each in (first, second))
    assert (one == another).all()


def test_a_frozen_network_is_an_rllib_module_that_training_never_changes(door_run, tmp_path):
    problem = resolve(game_with(tmp_path, door_run.baseline.path), {}).problem
    algorithm = EmoteConfig().emote(problem, rounds=2048).build_algo()
    while not algorithm.train()["done"]:
        pass
    stored = safetensors.torch.load(problem.frozen["other"].weights)
    state = algorithm.get_module("frozen_other").get_state()
    np.testing.assert_equal(state, {name: value.numpy() for name, value in stored.items()})
    algorithm.stop()


@pytest.mark.parametrize(
    ("key", "value"), [("kinds", [255] * 7), ("kinds", []), ("steps", [[0, 0]] * 99), ("width", 3)]
)
def test_a_frozen_network_that_would_index_out_of_range_is_refused(door_run, tmp_path, key, value):
    config = prepare(game_with(tmp_path, door_run.baseline.path))
    frozen = config["problem"]["frozen"]["other"]
    (frozen if key == "kinds" else frozen["task"]["observation"])[key] = value
    RunFolder(tmp_path).write_config("train", config)
    with pytest.raises(InputError, match=r"damaged.*not fit"):
        TrainingConfig.read(RunFolder(tmp_path))


def test_a_function_plays_its_seat(own_code, tmp_path):
    collector = collector_for(game_with(tmp_path, "own_code:to_yellow"))
    moves = collector.collect(0).moves
    moved = moves.action[..., 1] >= 0
    expected = [own_code.to_yellow({"observation": v}) for v in moves.observation[..., 1, :][moved]]
    assert moves.action[..., 1][moved].tolist() == expected


@pytest.mark.parametrize("algorithm", [PPOConfig, DQNConfig])
def test_a_stock_rllib_module_plays_its_seat(tmp_path, algorithm):
    seat = runpy.run_path(EXAMPLES / "rllib_considerate.py")["LearnerSeat"]({"run": None})
    torch.manual_seed(0)
    module = algorithm().get_rl_module_spec(env=seat, inference_only=False).build()
    with torch.no_grad():
        if algorithm is PPOConfig:
            list(module.pi.parameters())[-2].mul_(1e6)
    module.save_to_path(tmp_path / "module")
    collector = collector_for(game_with(tmp_path, "module"))
    moves = collector.collect(0).moves
    views, legal, taken = (a[:, :, 1][moves.action[..., 1] >= 0] for a in moves[:3])
    features = encoder_for(collector.env.task.observation)(torch.from_numpy(views))
    out = module.forward_inference({"obs": features})
    best = (out["actions"] if "actions" in out else out["action_dist_inputs"].argmax(-1)).numpy()
    allowed = legal[np.arange(len(best)), best]
    assert allowed.sum() > 10
    assert (taken == best)[allowed].all()


def test_a_run_from_another_game_is_refused(door_run, tmp_path):
    game = game_with(tmp_path, door_run.path)
    game.write_text(game.read_text().replace("view = 5", "view = 7"))
    with pytest.raises(InputError, match="other observations or actions"):
        resolve(game, {})


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_wrapper_pays_the_considerate_reward_in_both_apis(door_run):
    inferred = {event: each["mean"] for event, each in door_run.acted_on["other"].items()}
    idle = RoundShaper(StoredRun(door_run.path), None).for_events(0.0, {"other": {}})
    assert idle <= inferred["step"] < 0
    turns, together = (
        sonder.considerate(make("assistive-1"), door_run.path)
        for make in (sonder_envs.env, sonder_envs.parallel_env)
    )
    plain = sonder_envs.parallel_env("assistive-1")
    for env in (turns, together, plain):
        env.reset(seed=1)
    meals = 0
    for move in [0, 0, 1, 1, 0, 0] + [4] * 20:
        turns.step(move)
        actions = {"learner": move, "other": turns.scripted_action("other")}
        turns.step(actions["other"])
        _, rewards, _, _, infos = plain.step(actions)
        events = infos["other"]["events"]
        gain = sum(inferred[event] - inferred["step"] for event in events)
        expected = pytest.approx(idle + rewards["learner"] + gain, abs=1e-4)
        assert together.step(actions)[1] == {"learner": expected, "other": rewards["other"]}
        assert turns.last()[1] == expected
        meals += "own_pellet" in events
    assert meals > 2
    api_test(turns, num_cycles=300)
    parallel_api_test(together, num_cycles=300)


def test_stock_ppo_opens_the_door_more_often_with_the_wrapper(door_run):
    rates = runpy.run_path(EXAMPLES / "rllib_considerate.py")["rates"]
    assert rates(door_run.path, 16)[0] > rates(None, 16)[0] + 0.2
