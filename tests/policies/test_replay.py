import numpy as np

from sonder_policies.replay import Replay, by_round, by_seed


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
    for count in (2, 5, 3, 6, 9, 1, 7):
        rows = {"x": random.random((3, count, 2))}
        plain.add(rows)
        grouped.add(rows, np.zeros((3, count)))
        np.testing.assert_equal(vars(plain), vars(grouped))


def test_a_rare_group_is_kept_and_drawn_as_often():
    replay = Replay(seeds=2, capacity=4, groups=3)
    replay.add({"x": np.array([[7, 9], [1, 9]])}, np.array([[2, -1], [0, -1]]))
    for _ in range(5):
        replay.add({"x": np.ones((2, 4), int)}, np.zeros((2, 4)))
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
    replay.add({"x": np.arange(1, 13).reshape(2, 3, 2)}, np.array([[0, 1, 0], [1, -1, -1]]))
    state = replay.get_state()
    assert state["fields"]["x"].shape == (4, 2, 2)
    restored.set_state(state)
    np.testing.assert_equal(vars(restored), vars(replay))
