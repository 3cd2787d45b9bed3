"""Files that parse, but would not mean what their authors meant."""

from pathlib import Path

import pytest

from sonder_envs.errors import InputError
from sonder_envs.games.game import Game, load_game
from sonder_envs.games.recordings import Episode, read_recording, write_recording
from sonder_envs.games.symbols import EAST, STAY, WEST
from sonder_envs.mazes.settings import MazeSettings, resolve_maze

DOOR = 'button = { effect = "door" }'
ALL = 'ends = "all-pellets"'
THIEF = 'policy = "forager"\neats = "learner"'


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ("LO#l", {}, "can reach the pellet at row 1, column 4"),
        ("LODBl", {"top": DOOR}, "cannot reach the button"),
        ("LlO", {"learner": "eats = []"}, "no agent eats the pellets of 'learner'"),
        ("Llo#O", {"top": ALL}, "pellets of 'other' can reach the pellet"),
        ("Ll.#O", {"top": ALL, "other": 'policy = "forager"\npellets = 1'}, "are scattered"),
        ("LOBDl", {"top": DOOR}, None),
        ("Ll#o#O", {}, None),
        ("L#lO", {"other": THIEF}, None),
        ("LlBoDO", {"top": f"{ALL}\n{DOOR}"}, None),
    ],
)
def test_a_game_file_must_be_winnable(small_game, tmp_path, rows, options, cause):
    stored, path = small_game(rows, **options), tmp_path / "mine.toml"
    path.write_text(stored.text)
    assert load_game(stored) is stored
    if cause is None:
        assert load_game(path).text == stored.text
    else:
        with pytest.raises(InputError, match=rf"mine\.toml: the learner can never win: .*{cause}"):
            load_game(path)


def named(small_game, names):
    text = small_game("l.L./..O./..T.", third='policy = "random"').text
    for old, new in zip(("learner", "other", "third"), names, strict=True):
        text = text.replace(f"agents.{old}", f"agents.{new}")
    return Game(text)


@pytest.mark.parametrize("names", ["123", "102", "021", "a0b"])
@pytest.mark.parametrize("file", ["own.npz", "own.csv", "seats.csv"])
def test_agents_may_have_numbers_for_names(small_game, tmp_path, names, file):
    game, path = named(small_game, names), tmp_path / file
    writer = named(small_game, "012") if file == "seats.csv" else game
    write_recording(path, writer, [Episode(0, [STAY]), Episode(1, [EAST, WEST, STAY, WEST])])
    recording = read_recording(path, game)
    moves = [recording.moves_of(name).action.tolist() for name in names]
    assert moves == [[STAY, EAST, WEST], [WEST], [STAY]]


def test_numbers_are_not_names_in_one_row_and_seats_in_the_next(small_game, tmp_path):
    path = tmp_path / "twice.csv"
    path.write_text("episode,seed,agent,action\n1,0,1,stay\n1,0,1,stay\n")
    with pytest.raises(InputError, match="line 3: it is the turn of '2', not of '1'"):
        read_recording(path, named(small_game, "123"))


@pytest.mark.parametrize(
    ("drawing", "settings", "refused"),
    [
        ("xxxx\nS..G", {}, True),
        ("####\nSxxG", {}, True),
        ("####\nSx.G", {}, False),
        ("xxxx\nS.aG\n....", {"doors": [{"at": 0, "shut": ["a"]}]}, True),
        ("####\nSxaG\n.x..", {"doors": [{"at": 0, "shut": ["a"]}]}, False),
        ("xxxx\nS..G", {"doors": []}, False),
    ],
)
def test_a_letter_that_may_be_meant_for_a_wall_is_refused(drawing, settings, refused):
    given = MazeSettings(map=drawing, **settings)
    if refused:
        with pytest.raises(InputError, match=r"'x' at row .* is a door, .* draw walls as #"):
            resolve_maze(given, Path(), "test")
    else:
        assert "x" in resolve_maze(given, Path(), "test").layout().doors
