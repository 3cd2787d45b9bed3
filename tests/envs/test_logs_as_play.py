"""A log, read for the environment that it was recorded in."""

import csv
import json
import re

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec

import sonder_envs
from driving import Given, take
from sonder_envs import InputError
from sonder_envs.adapters.config import PettingZooConfig
from sonder_envs.games.recordings import read_recording, write_recording
from sonder_envs.logs import read_log
from sonder_envs.logs.rollouts import RecordedPlay
from sonder_envs.opening import open_seat
from sonder_envs.transitions import blank_rollout

SPACES = {
    "state": spaces.Discrete(9, start=-4),
    "vector": spaces.Box(-1, 1, (3,)),
    "grid": spaces.Box(0, 5, (2, 6), np.uint8),
    "picture": spaces.Box(0, 255, (210, 170, 3), np.uint8),
    "nested": spaces.Dict(
        {
            "far": spaces.Tuple([spaces.Discrete(3)] * 12),
            "near": spaces.Box(0, 1, (20, 20)),
            "action_mask": spaces.MultiBinary(3),
        }
    ),
}


class Noise(ParallelEnv):
    """It shows random things. Action 0 is always legal, and episodes have any length."""

    possible_agents, render_mode = ["a", "-b"], None

    def __init__(self, look, masks):
        self.metadata, self.space, self.masks = {"events": ["hit", "miss"]}, SPACES[look], masks
        self.space.seed(0)
        self.views = [self.space.sample() for _ in range(5)]
        for view in self.views if look == "nested" else ():
            view["action_mask"][0] = 1

    def observation_space(self, agent):
        return self.space

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.random = self.possible_agents[:], np.random.default_rng(seed)
        return self.shown()

    def shown(self):
        seen = {name: self.views[self.random.integers(5)] for name in self.agents}
        infos = {name: {"events": {"hit": self.random.integers(3) / 2}} for name in seen}
        for info in infos.values() if self.masks else ():
            info["action_mask"] = np.int8([1, *self.random.integers(2, size=2)])
        return seen, infos

    def step(self, actions):
        (seen, infos), luck = self.shown(), self.random.random()
        self.agents = self.agents if luck > 0.3 else []
        flags = (dict.fromkeys(seen, flag) for flag in (luck < 0.15, 0.15 <= luck <= 0.3))
        return seen, dict.fromkeys(seen, 7.0), *flags, infos


def noise(look="vector", masks=False, turns=False):
    return (parallel_to_aec if turns else lambda env: env)(Noise(look, masks))


@pytest.fixture
def opened(monkeypatch):
    monkeypatch.setattr(np, "noise", noise, raising=False)
    monkeypatch.setattr("sonder_envs.adapters.probing.require_independent", lambda *_: None)
    monkeypatch.setattr("sonder_envs.adapters.random_play.MEASURED_STEPS", 10)
    return lambda **given: open_seat("numpy:noise", "a", {"env_arguments": given})[0]


@pytest.fixture
def recorded(opened, tmp_path, monkeypatch):
    """The environment, a log of whole episodes, and the rollout that training saw of them."""

    def play(**given):
        source, path = opened(**given), tmp_path / "play.csv"
        with monkeypatch.context() as patch:
            recording = sonder_envs.record(noise(**given), path)
            patch.setattr(PettingZooConfig, "build", lambda _: recording)
            worlds = source.vector_env(np.array([1]))
        actors = [Given(lambda turn: 2 - turn.legal[:, ::-1].argmax(-1))] * 2
        rollout = worlds.new_rollout(40, moves=True)
        take(worlds.start(), actors)
        for row in range(40):
            take(worlds.round(rollout, row), actors)
            if row > 10 and rollout.steps.ended[row]:
                return source, path, rollout

    return play


def moves_of(rollouts, seat, read=lambda rollout, seat: rollout.transitions(seat)):
    samples = [read(rollout, seat) for rollout in rollouts]
    names = samples[0][0].keys() - {"reward"}
    return {name: np.concatenate([rows[name][kept] for rows, kept in samples]) for name in names}


def from_file(path, source, seat=1):
    return moves_of(RecordedPlay(path).rollouts(source, "-b"), seat)


def rewritten(path, change):
    with path.open(newline="") as file:
        rows = [change(row) for row in csv.DictReader(file)]
    with path.open("w", newline="") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(rows)
    return path


def as_released(row):
    return dict(list(row.items())[:7])


@pytest.mark.parametrize(
    "given",
    [
        {"look": "state", "turns": True},
        {"look": "vector", "masks": True},
        {"look": "grid", "masks": True, "turns": True},
        {"look": "picture"},
        {"look": "nested"},
    ],
    ids=str,
)
def test_a_log_gives_the_transitions_that_were_played(recorded, monkeypatch, given):
    source, path, played = recorded(**given)
    five_rounds = blank_rollout(source.task, 5, 1).nbytes
    monkeypatch.setattr("sonder_envs.logs.rollouts.PIECE_BYTES", five_rounds)
    pieces = list(RecordedPlay(path).rollouts(source, "a"))
    assert len(pieces) > 2
    assert not any(piece.moves.reward.any() or piece.steps.reward.any() for piece in pieces)
    ended = np.concatenate([piece.steps.ended for piece in pieces])
    np.testing.assert_equal(ended, played.steps.ended[: len(ended)])
    for seat in (0, 1):
        np.testing.assert_equal(moves_of(pieces, seat), moves_of([played], seat))
    assert len(read_log(path)["-b"].action) == len(ended)


def test_a_log_of_a_game_gives_what_its_recording_gives(tmp_path):
    env, actions = sonder_envs.record(sonder_envs.env("assistive-1"), tmp_path / "log.csv"), []
    env.reset(seed=3)
    for _ in env.agent_iter(40):
        actions.append(int(env.last()[0]["action_mask"].argmax()))
        env.step(actions[-1])
    write_recording(tmp_path / "game.csv", "assistive-1", [(3, actions[:-1])])
    replayed = read_recording(tmp_path / "game.csv", "assistive-1").rollout
    logged = RecordedPlay(tmp_path / "log.csv").rollouts(open_seat("assistive-1", None, {})[0], "")
    decisions = type(replayed).decisions
    np.testing.assert_equal(moves_of(logged, 1, decisions), moves_of([replayed], 1, decisions))


@pytest.mark.parametrize("look", ["vector", "grid"])
def test_a_table_with_lists_and_names_of_its_own_gives_the_same(recorded, tmp_path, look):
    source, path, played = recorded(look=look)
    log = pd.read_csv(path).drop(columns=["state", "next_state"]).rename(columns={"agent": "who"})
    for name in ("observation", "next_observation"):
        log[name] = log[name].map(json.loads)
    log.to_parquet(table := tmp_path / "play.parquet")
    with pytest.raises(InputError, match=r"who .* may name the agent"):
        from_file(table, source)
    for given in (log, table):
        rollouts = RecordedPlay(given, columns={"agent": "who"}).rollouts(source, "a")
        np.testing.assert_equal(moves_of(rollouts, 1), moves_of([played], 1))


def test_a_log_from_before_observations_were_kept_serves_if_it_spells_them_out(recorded):
    source, path, played = recorded(look="vector")
    np.testing.assert_equal(from_file(rewritten(path, as_released), source), moves_of([played], 1))


@pytest.mark.parametrize(
    ("given", "change", "message"),
    [
        ({"look": "grid"}, as_released, "line 2: state is only a digest of what was seen"),
        ({"masks": True}, as_released, "line 2: numpy:noise gives an action_mask, and this"),
        ({}, {"observation": "[1,2]"}, "line 2: observation has 2 entries, and one of numpy:noise"),
        ({}, {"observation": "[1,NaN,2]"}, "line 2: observation holds a NaN or an infinity at [1]"),
        ({}, {"observation": "[[1],[2,3]]"}, "line 2: observation is ragged"),
        ({}, {"observation": '"npy.gz:AAAA"'}, "line 2: observation is ragged or damaged"),
        ({}, {"observation": "hall"}, "line 2: observation is 'hall', which is neither"),
        ({}, {"observation": ""}, "line 2: the observation is missing"),
        ({}, {"action": "3"}, "line 2: action is '3', and those of numpy:noise are 0 to 2"),
        ({}, {"agent": "c"}, "line 2: unknown agent 'c'; choose from a, -b"),
        ({}, {"events": "hat"}, "line 2: unknown event 'hat'; did you mean 'hit'?"),
        ({}, {"action_mask": "[1,1]"}, "line 2: action_mask has a mask of 2 entries, for 3"),
        ({"look": "state"}, {"next_observation": "5"}, "next_observation cannot come from"),
        ({"look": "grid"}, {"observation": str([[0, 0]] * 6)}, "has the shape (6, 2), and the"),
        ({"look": "nested"}, {"observation": "{}"}, "lacks the observation['far'][0] of numpy"),
    ],
)
def test_a_log_that_does_not_fit_is_refused_with_the_place(recorded, given, change, message):
    source, path, _ = recorded(**given)
    rewritten(path, change if callable(change) else lambda row: row | change)
    with pytest.raises(InputError, match=rf"play\.csv: .*{re.escape(message)}"):
        from_file(path, source)


def test_plain_arrays_and_a_minari_data_set_are_one_agents_moves(opened, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    source, seen = opened(), np.float32(np.arange(12).reshape(4, 3) / 12)
    ends, encoded = [False, False, True], np.array([source.encode(each) for each in seen])
    arrays = {"observations": seen[:3], "actions": [2, 0, 1], "terminals": ends, "hit": [1, 1, 1]}
    np.savez(tmp_path / "play.npz", **arrays, rewards=[np.nan] * 3)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    flags = {"terminations": ends, "truncations": [False] * 3}
    episode = EpisodeBuffer(observations=seen, actions=[2, 0, 1], rewards=[0.0] * 3, **flags)
    with pytest.warns(UserWarning):
        minari.create_dataset_from_buffers(
            "walk-v0",
            [episode],
            observation_space=SPACES["vector"],
            action_space=spaces.Discrete(3),
        )
    for name, after, hits in (("play.npz", [1, 2, 2], 1), ("walk-v0", [1, 2, 3], np.nan)):
        moves = from_file(tmp_path / name, source)
        np.testing.assert_equal(moves["observation"], encoded[:3])
        np.testing.assert_equal(moves["next_observation"], encoded[after])
        np.testing.assert_equal(moves["amounts"], [[hits, np.nan]] * 3)
        assert (moves["action"].tolist(), moves["terminated"].tolist()) == ([2, 0, 1], ends)
    assert len(read_log(tmp_path / "play.npz")["agent"].states) == 3
