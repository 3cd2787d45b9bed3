import pytest

DOOR = 'button = { effect = "door" }'
POWER = 'button = { effect = "power", rounds = 9 }'
HUNTER = 'policy = "hunter"'
DOOR_FIRST = 'policy = "forager"\ndoor_first = true'


def test_a_forager_takes_the_shortest_path_and_not_the_straight_line(position):
    assert position("o#O..o/.#.###/...Ll#").choices() == "E"
    assert position("o#O####/.#.####/...Ll##").choices() == "S"


def test_ties_between_paths_and_between_pellets_are_broken_evenly(position):
    assert position("O.L/.ol").shares(1) == pytest.approx({"E": 0.5, "S": 0.5}, abs=0.04)
    assert position("o.O.o/L.l..").shares(1) == pytest.approx({"E": 0.5, "W": 0.5}, abs=0.04)


def test_a_forager_stays_with_no_pellet_that_it_reaches(position):
    assert position("Ll.O.").choices() == "."
    game = position("LBlODo", DOOR)
    assert game.choices() == "."
    assert game.play("E").choices() == "E"


def test_a_forager_pursues_the_pellets_that_it_eats(position):
    assert position("Ll.Oo", other='policy = "forager"\neats = "learner"').choices() == "W"


def test_door_first_prefers_the_pellet_behind_an_open_door(position):
    assert position("LBloO..Do", DOOR, other=DOOR_FIRST).choices() == "W"
    assert position("LBloO..Do", DOOR, other=DOOR_FIRST).play("E").choices() == "E"
    assert position("LBloO..Do", DOOR).play("E").choices() == "W"


def test_door_first_waits_at_the_door_when_only_that_pellet_is_left(position):
    game = position("LBlO.Do", DOOR, other=DOOR_FIRST)
    assert game.choices() == "E"
    assert game.play(".E").choices() == "."
    assert position("LBloO.D.", DOOR, other=DOOR_FIRST).play(".W").choices() == "."


def test_a_hunter_goes_to_the_nearest_of_its_pellets_and_the_learner(position):
    assert position("lBL..O.o", POWER, other=HUNTER).choices() == "E"
    assert position("lBL..O...o", POWER, other=HUNTER).choices() == "W"
    assert position("lBL..O..o", POWER, other=HUNTER).choices() == "EW"


def test_with_status_1_a_hunter_goes_only_to_a_pellet_nearer_than_the_learner(position):
    assert position("lLB.oO..", POWER, other=HUNTER).play("E").choices() == "W"
    as_far = position("lLB..O../###.####/###o####", POWER, other=HUNTER).play("E")
    assert as_far.choices() == "E"


def test_a_fleeing_hunter_takes_any_move_that_lengthens_the_path(position):
    assert position("lLB..../....O../.......", POWER, other=HUNTER).play("E").choices() == "ES"
    assert position("lLB..O", POWER, other=HUNTER).play("E").choices() == "."


def test_a_hunter_that_never_flees_ignores_the_status(position):
    assert position("lLB..O.", POWER, other=f"{HUNTER}\nflees = false").play("E").choices() == "W"


def test_random_and_noise_draw_evenly_from_the_legal_moves(position):
    even = position("Ll.O.o", other='policy = "random"').shares(1)
    assert even == pytest.approx(dict.fromkeys("EW.", 1 / 3), abs=0.04)
    noisy = position("Ll.O.o", other='policy = "forager"\nnoise = 0.3').shares(1)
    assert noisy == pytest.approx({"E": 0.8, "W": 0.1, ".": 0.1}, abs=0.03)
