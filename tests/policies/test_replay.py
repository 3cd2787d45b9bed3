import numpy as np
import pytest

from sonder_policies.data.batches import by_round, by_seed
from sonder_policies.data.episode_replay import EpisodeReplay
from sonder_policies.data.replay import Replay


def add(replay, values, groups):
    replay.add_grouped({"x": values}, groups, np.random.default_rng(0).random(groups.shape))


def test_a_group_over_its_limit_keeps_early_and_late_rows_alike():
    replay = Replay(seeds=1, capacity=1000, groups=1, limit=1000)
    add(replay, np.arange(16_000)[None] // 1000, np.zeros((1, 16_000)))
    counts = np.bincount(replay.everything()["x"][0], minlength=16)
    assert counts.sum() == 1000
    assert 35 < counts.min() <= counts.max() < 90


@pytest.mark.parametrize("lengths", [(16,), (50,), (100,), (700,), (5, 400)])
@pytest.mark.parametrize("rollouts", [120, 133])
def test_every_part_of_an_episode_is_kept_in_its_true_share(lengths, rollouts):
    worlds, random = 64, np.random.default_rng(0)
    replay = EpisodeReplay(seeds=1, capacity=4096, groups=1, worlds=worlds, per_episode=64)
    age, length = np.zeros(worlds, int), random.choice(lengths, worlds)
    for _ in range(rollouts):
        ages, ends = [], []
        for _ in range(16):
            ages.append(age)
            ends.append(ended := age + 1 == length)
            age = np.where(ended, 0, age + 1)
            length = np.where(ended, random.choice(lengths, worlds), length)
        rows, ended = {"age": np.reshape(ages, (1, -1))}, np.reshape(ends, (1, -1))
        replay.add_episodes(rows, np.zeros(ended.shape), ended, random.random(ended.shape))
    held = replay.everything()
    true = np.concatenate([np.arange(each) for each in lengths])
    for cut in np.quantile(true, [0.1, 0.5, 0.9]):
        share = np.average(held["age"][0] <= cut, weights=held["weight"][0])
        assert share == pytest.approx(np.mean(true <= cut), abs=0.025)


def test_the_latest_rows_stay():
    replay = Replay(seeds=2, capacity=4)
    for start in (0, 3):
        replay.add({"x": np.arange(start, start + 3) + np.array([[0], [10]])})
    drawn = replay.sample(np.tile(np.arange(8) / 8, (2, 1)))["x"].tolist()
    assert [sorted(rows) for rows in drawn] == [
        [2, 2, 3, 3, 4, 4, 5, 5],
        [12, 12, 13, 13, 14, 14, 15, 15],
    ]


def test_rows_without_groups_land_where_those_of_one_group_do():
    plain, grouped = (Replay(seeds=3, capacity=7) for _ in range(2))
    random = np.random.default_rng(0)
    for count in (2, 5, 3, 6, 1, 7):
        rows = {"x": random.random((3, count, 2))}
        plain.add(rows)
        grouped.add_grouped(rows, np.zeros((3, count)), random.random((3, count)))
        np.testing.assert_equal(vars(plain), vars(grouped))


def test_a_rare_group_is_kept_and_drawn_as_often():
    replay = Replay(seeds=2, capacity=4, groups=3)
    add(replay, np.array([[7, 9], [1, 9]]), np.array([[2, -1], [0, -1]]))
    for _ in range(5):
        add(replay, np.ones((2, 4), int), np.zeros((2, 4)))
    drawn = replay.sample(np.tile(np.arange(100) / 100, (2, 1)))["x"]
    assert (drawn == 7).sum(1).tolist() == [50, 0]
    held = replay.everything()
    assert (held["x"] * held["valid"]).sum(1).tolist() == [11, 4]


def test_by_round_undoes_by_seed():
    array = np.arange(18).reshape(3, 6)
    assert by_seed(array, 2)[1].tolist() == [3, 4, 5, 9, 10, 11, 15, 16, 17]
    assert (by_round(by_seed(array, 2), 3) == array).all()


def test_a_state_holds_no_empty_rows_and_restores_the_rest():
    replay, restored = (Replay(seeds=2, capacity=1000, groups=2) for _ in range(2))
    add(replay, np.arange(1, 13).reshape(2, 3, 2), np.array([[0, 1, 0], [1, -1, -1]]))
    state = replay.get_state()
    assert state["fields"]["x"].shape == (4, 2, 2)
    restored.set_state(state)
    np.testing.assert_equal(vars(restored), vars(replay))
