"""No figure of the first learner stands in for another's, nor one algorithm's for another's."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

import sonder
import sonder_envs
from sonder.runs.folder import RunFolder
from sonder.training.config import TrainingConfig
from sonder.training.resolver import prepare, resolve
from sonder_envs import InputError
from sonder_envs.adapters import random_play
from sonder_envs.games.game import Game
from sonder_envs.games.symbols import PELLET
from sonder_envs.source import EnvSource
from sonder_policies.agent import Agent
from sonder_policies.collection.evaluation import evaluate
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.training import train

SMALL = {"worlds": 8, "rollout": 16, "hidden": 32, "batch": 32, "minibatches": 2, "rounds": 512}


@pytest.fixture(autouse=True)
def brief_probing(monkeypatch):
    monkeypatch.setattr(random_play, "MEASURED_STEPS", 40)


class Errands(ParallelEnv):
    """Each agent answers a cue of its own, for its own pay. Their ids are numbers."""

    metadata = {"events": ["coin"]}  # noqa: RUF012
    possible_agents = (0, 1)
    observation_space = action_space = lambda self, agent: spaces.Discrete(2)

    def __init__(self, *pay):
        self.pay = pay

    def reset(self, seed=None, options=None):
        self.random, self.agents, self.left = np.random.default_rng(seed), [0, 1], 4
        return self.deal(), {}

    def deal(self):
        self.cues = dict(enumerate(self.random.integers(2, size=2)))
        return self.cues

    def step(self, actions):
        right = {each: actions[each] == self.cues[each] for each in self.agents}
        self.left -= 1
        self.agents = self.agents if self.left else []
        infos = {each: {"events": ["coin"] * int(right[each])} for each in right}
        return self.deal(), {each: self.pay[each] * right[each] for each in right}, {}, {}, infos


def trained(*pay, **options):
    config = resolve(partial(Errands, *pay), SMALL | {"learner": [0, 1]} | options)
    return train(config.problem, config.settings), config.problem


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
@pytest.mark.parametrize("method", ["perspective", "selfish", "reciprocal"])
def test_what_a_seat_learns_does_not_depend_on_anothers_units(method, algorithm):
    def seconds(*pay):
        network = trained(*pay, method=method, algorithm=algorithm)[0].learner.network(1)
        return torch.cat([each.flatten() for each in network.parameters()])

    assert torch.equal(seconds(1, 1), seconds(1024, 1))


def test_a_seat_that_is_paid_a_sum_learns_in_its_largest_units():
    model, problem = trained(1, 1000, method="shared", algorithm="dqn", rounds=1024)
    assert [member.task.reward_scale for member in model.learner.members] == [1000, 1000]
    assert evaluate(model.learner, problem, 8)[..., 2].mean() == 4000


def test_seats_that_share_a_network_draw_apart_in_a_users_script():
    actors = trained(1, 1, share_network=True, rounds=8)[0].learner.actors(1)
    turn = np.float32([[1, 0]]), np.ones((1, 2), bool), np.zeros(1, int), np.ones(1, bool)
    first, second = ([each.choose(*turn)[0] for _ in range(30)] for each in actors.values())
    assert first != second


def rich_first(game, table):
    text = sonder_envs.load_game(game).text
    return Game(text.replace(table, table.replace("1", "1024"), 1))


def test_curiosity_is_paid_in_each_seats_own_units():
    def bonuses(game):
        config = resolve(game, SMALL | {"method": "selfish"})
        agent = Agent(build_model(config.problem, config.settings))
        return agent.shaper(TrainingCollector(config.problem, agent.learner).collect(0)).reward

    bonus = bonuses(rich_first("clean-up", "apple = 1 ")).max((0, 1))
    assert bonus[0] > 100 and 0 < bonus[1:].max() < 10


def stored(folder, config):
    RunFolder(folder).write_config("train", config)
    return TrainingConfig.read(RunFolder(folder))


def test_a_games_run_that_was_stored_on_one_scale_keeps_it(tmp_path):
    config = prepare(rich_first("coins", "own_coin = 1"))
    task = stored(tmp_path, config).problem.task
    assert task.reward_scales == {0: 1024, 1: 1}
    assert (task.seen_from(1).reward_scales, task.seen_from(1).own_rewards) == ({0: 1, 1: 1}, {})
    del config["problem"]["own_scales"]
    assert stored(tmp_path, config).problem.task.reward_scales == {0: 1024, 1: 1024}


@pytest.mark.parametrize(("given", "weights"), [({}, (0, 0.14)), ({"envy": 5.0}, (1, 0.14))])
def test_weights_that_were_stored_for_running_means_keep_their_effect(tmp_path, given, weights):
    config = prepare("coins", method="inequity-aversion", **given)
    assert stored(tmp_path, config).settings.envy == given.get("envy", 0)
    del config["traces"]
    old = stored(tmp_path, config)
    assert (old.settings.envy, old.settings.guilt) == pytest.approx(weights)
    assert stored(tmp_path, old.model_dump(mode="json")) == old


def test_a_teams_second_seat_sees_its_own_pellets_as_at_home():
    home = EnvSource.of_game(
        Game(sonder_envs.load_game("assistive-2").text, seating={"other": None})
    )
    assert home.cells_for(1, home, 1)[PELLET:] == [PELLET, PELLET + 1]
    assert home.cells_for(0, home, 1)[PELLET:] == [PELLET + 1, PELLET]


def test_runs_know_numbered_agents_and_lend_no_policy_by_chance(local_ray, quick_reports, tmp_path):
    class Renamed(Errands):
        possible_agents = (0, 1, 2)

        def reset(self, seed=None, options=None):
            return super().reset(seed)[0] | {2: 0}, {}

    make, options = partial(Errands, 1, 1), SMALL | {"episodes": 2, "progress": False}
    run = sonder.train(make, "reciprocal", learner=[0, 1], out=tmp_path / "pair", **options)
    assert sonder.evaluate(run.path, 2, others={1: "random"}).partners == {"1": "random"}
    judged = sonder.infer(make, agent=1, others={1: "random"}, decisions=50, rounds=4096)
    assert list(judged.agents) == ["1"]
    policy, read = sonder.load(run.path, agent=1), []
    policy._actor.read = lambda *amounts: read.extend(each.sum() for each in amounts)
    policy.watch({0: {"events": ["coin"]}, 1: {}})
    assert read == [0, 1]
    with pytest.raises(InputError, match=r"each of \['0', '1'\], and none for '2'"):
        resolve(partial(Renamed, 1, 1), {"learner": 0, "others": {1: "random", 2: run.path}})
    resolve(make, {"learner": 0, "others": {1: sonder.load(run.path, agent=0)}})

    run = sonder.train(make, learner=0, others={1: "random"}, out=tmp_path / "one", **options)
    env = sonder.considerate(Errands(1, 1), run.path)
    cues, gain = env.reset(seed=0)[0], run.acted_on["1"]["coin"]["mean"]
    assert env.step(cues)[1] == pytest.approx({0: 1 + gain, 1: 1})


@pytest.mark.parametrize(
    ("game", "options"),
    [
        ("coins", {"worlds": 2048}),
        ("coins", {"replay": 1}),
        ("assistive-1", {"algorithm": "ppo", "worlds": 2048}),
        ("assistive-1", {"algorithm": "ppo", "method": "selfish", "replay": 1}),
        ("assistive-1", {"worlds": 16_384}),
    ],
)
def test_a_replay_binds_only_where_one_is_kept_and_its_size_is_given(game, options):
    settings = resolve(game, options).settings
    assert settings.replay == options.get("replay", 2**18)


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
def test_a_dqn_is_refused_a_replay_that_holds_no_rollout(algorithm):
    with pytest.raises(InputError, match="replay must hold a rollout"):
        resolve("assistive-1", {"algorithm": algorithm, "replay": 1})


@pytest.mark.parametrize("name", ["coins", "harvest", "clean-up", "tastes"])
def test_a_games_kinds_are_those_of_its_observations(name):
    env = sonder_envs.parallel_env(name)
    kinds, space = env.game.kinds, env.observation_space("second")["observation"]
    assert len(kinds) == space.nvec[0]
    assert name != "coins" or kinds[3:] == ["own coin", "another's coin"]
