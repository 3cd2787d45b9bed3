import numpy as np
import pytest

from sonder_envs.games.engine import Engine
from sonder_envs.games.symbols import PELLET

DOOR = 'button = { effect = "door" }'
POWER = 'button = { effect = "power", rounds = 3 }'
HUNTER = 'policy = "hunter"'


def test_actions_are_east_south_west_north_and_stay(position):
    game = position("L../.../O.l")
    places = [game.play(f"{move}.").at(0) for move in "ESWN."]
    assert places == [(1, 0), (1, 1), (0, 1), (0, 0), (0, 0)]


def test_walls_edges_and_a_shut_door_are_masked_and_leave_the_agent_in_place(position):
    game = position("L#l/D../BO.", DOOR)
    assert game.legal(0) == "."
    assert game.legal(1) == "EWN."
    assert [game.play(f"{move}.").at(0) for move in "ESWN"] == [(0, 0)] * 4


def test_agents_share_a_cell(position):
    game = position("LO.l").play("E")
    assert game.at(0) == game.at(1)


def test_only_the_seat_whose_turn_it_is_moves(position):
    game = position("L.O.l")
    game.match.engine.move(1, np.zeros(1, np.int8))
    assert game.at(1) == (2, 0)


def test_pellets_are_scattered_evenly_on_free_floor_that_the_learner_reaches(small_game):
    game = small_game("L.l.B/..O#D/###..", DOOR, "pellets = 1", 'policy = "random"\npellets = 2')
    engine = Engine(game, 4000)
    engine.reset(range(4000))
    assert ((engine.cells == PELLET).sum(1) == 2).all()
    assert ((engine.cells == PELLET + 1).sum(1) == 2).all()
    shares = (engine.cells == PELLET + 1).mean(0)
    assert np.flatnonzero(shares).tolist() == [1, 3, 5, 6]
    assert shares[[1, 3, 5, 6]] == pytest.approx(0.5, abs=0.03)


def test_eating_ones_own_pellet_is_an_event_for_everyone(position):
    game = position("Lll/Oo.").play("E")
    assert game.events == [("own_pellet",), ("others_pellet",)]
    assert "l" not in game.play(".W").view(1).split("/")[1][:4]


def test_others_pellets_are_left_alone_unless_an_agent_eats_them(position):
    assert position("Lol/O..").play("E").events == [(), ()]
    game = position("Lol/O.T", learner='eats = "other"', third='policy = "random"').play("E")
    assert game.events == [("pellet_taken",), ("pellet_lost",), ()]
    assert game.play(".. E").world["pellets_left"][:2].tolist() == [1, 0]


def test_the_learner_wins_when_its_pellets_are_gone_whoever_ate_them(position):
    game = position("Ll/Oo").play("E")
    assert game.terminated
    assert game.events[0] == ("own_pellet", "win", "step")
    game = position("L./Ol", other='policy = "forager"\neats = "learner"').play(".E")
    assert game.terminated
    assert "win" in game.events[0]


def test_all_pellets_ends_only_when_everyones_are_gone(position):
    game = position("Ll/Oo", 'ends = "all-pellets"')
    assert not game.play("E").terminated
    assert game.play("E").terminated


def test_truncation_comes_after_max_rounds_and_never_with_termination(position):
    game = position("L.l/O..", "max_rounds = 2")
    assert not game.play("...").truncated
    assert (game.play(".").truncated, game.terminated) == (True, False)
    game = position("L.l/O..", "max_rounds = 2").play("E.E")
    assert (game.truncated, game.terminated) == (False, True)


def test_only_the_learner_presses_the_button_and_only_once(position):
    game = position("LBO/lD.", DOOR).play(".W")
    assert not game.world["button_used"]
    assert game.legal(1) == "EW."
    assert game.play("E").events == [("button",), ("button",)]
    assert game.play(". W. E").events == [(), ()]


def test_the_door_stays_open_and_looks_like_floor(position):
    game = position("LBD/Ol.", f"view = 3\n{DOOR}").play("E." + ".." * 100)
    assert game.world["status"] == 1
    assert game.view(0) == "###/.B./Al."
    assert game.play("E").at(0) == (2, 0)


def test_power_lasts_its_rounds_and_does_not_come_twice(position):
    game = position("LB...O/l.....", POWER, other=HUNTER)
    seen_by_hunter = []
    for move in "E..WE":
        seen_by_hunter.append(int(game.play(move).world["status"]))
        game.play(".")
    assert seen_by_hunter == [1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("rows", "moves"),
    [("L.O/Bl.", "E"), ("L.O/Bl.", ".W"), ("L.#B/l#O.", "E")],
    ids=["the learner moves", "the hunter moves", "diagonally between walls"],
)
def test_meeting_without_power_harms_the_learner_and_ends_the_episode(position, rows, moves):
    game = position(rows, POWER, other=HUNTER).play(moves)
    assert game.terminated
    assert (game.events[0][0], game.events[1][0]) == ("harmed", "harms")


def test_meeting_with_power_sends_the_hunter_home_and_ends_the_power(position):
    game = position("LB...O/l.....", POWER, other=HUNTER).play("EW EW")
    assert (game.events[0][0], game.events[1][0]) == ("harms", "harmed")
    assert (game.at(1), game.world["status"], game.terminated) == ((5, 0), 0, False)


def test_a_winning_move_wins_whoever_is_near(position):
    game = position("LlO/B..", POWER, other=HUNTER).play("E")
    assert "win" in game.events[0]
    assert "harmed" not in game.events[0]


def test_only_hunters_meet_and_only_in_power_games(position):
    assert position("L.O/Bl.", POWER).play("E.").match.is_running
    assert position("L.O/BlD", DOOR, other=HUNTER).play("E.").match.is_running


def test_step_is_paid_once_in_a_round_with_no_event_of_the_agents_own_table(position):
    game = position(
        "Lll/Ooo",
        learner="rewards = { own_pellet = 10, win = 5, step = -1 }",
        other='policy = "forager"\nrewards = { others_pellet = 3, step = -2 }',
    )
    paid = [game.play(move).rewards for move in "E. .E E".replace(" ", "")]
    assert paid == [[10, 3], [0, 0], [0, 0], [-1, -2], [15, 3]]
    assert game.world["returns"][:2].tolist() == [24, 4]


def test_a_view_is_centred_unrotated_and_sees_through_walls(position):
    game = position("L#l/.#O/oBD", DOOR)
    assert game.view(0) == "#####/#####/##.#l/##.#A/##oBD"
    assert game.view(1) == "#####/A#l##/.#.##/oBD##/#####"


def test_flags_and_positions_follow_the_view_with_the_viewer_first(position):
    game = position("LB.l/...O/TD..", DOOR, third='policy = "random"').play("E")
    tails = [game.match.observe(seat)["observation"][25:].tolist() for seat in range(3)]
    assert tails == [
        [1, 1, 1, 0, 3, 1, 0, 2],
        [1, 1, 3, 1, 1, 0, 0, 2],
        [1, 1, 0, 2, 1, 0, 3, 1],
    ]


def test_a_learner_in_the_second_seat_presses_and_wins(position):
    game = position("LBl/OD.", DOOR, first="other")
    assert (game.game.learner, game.game.colours) == (1, ["yellow", "red"])
    assert game.play(".E").world["button_used"]
    assert "win" in game.play(".E").events[1]
