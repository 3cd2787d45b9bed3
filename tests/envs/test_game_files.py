import random
import re

import pytest

from sonder_envs.errors import InputError
from sonder_envs.games.engine import Engine
from sonder_envs.games.game import builtin_games, load_game
from sonder_envs.games.match import Match
from sonder_envs.games.state import compile_rules

TEXT = load_game("assistive-2").text


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "mine.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_game(tmp_path / "mine.toml")

    return load


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\n    "),
        TEXT.replace("\n", "\n\t"),
        TEXT.replace("\n", "  \n"),
        TEXT.replace("\n", "\n\n"),
    ],
    ids=["BOM", "CRLF", "indented", "tabs", "padded", "blank lines"],
)
def test_a_file_as_people_save_it_gives_the_same_game(load, saved):
    assert compile_rules(load(saved)).tobytes() == compile_rules(load(TEXT)).tobytes()


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("max_rounds", "max_round", "unknown key 'max_round'; did you mean 'max_rounds'?"),
        ("noise", "nosie", "agents.other: unknown key 'nosie'; did you mean 'noise'?"),
        ("win =", "wins =", "agents.learner.rewards.wins: unknown event 'wins'; did you mean"),
        ('"forager"', '"foragr"', "agents.other.policy: unknown script 'foragr'; did you mean"),
        ('"forager"', '"Hunter"', "unknown script 'Hunter'; did you mean 'hunter'?"),
        ('start = "L"\n', "", "agents.learner: the key 'start' is missing"),
        ("#..L", "#...", "agents.learner.start: 'L' must be on the map once, not 0 times"),
        ('start = "O"', 'start = "L"', "agents.other.start: the letter 'L' is already in use"),
        ("#..L", "#.xL", "map: row 2, column 3: no agent, item or terrain names the letter 'x'"),
        ("#..L", "#.L", "map: row 2 has 8 cells, but row 1 has 9"),
        ("#o#", "#.#", "agents.other.fixed_pellets: 'o' is not on the map"),
        ("pellets = 10", "pellets = 90", "agents.other.pellets is 100, but the learner reaches 32"),
        ("pellets = 10", "pellets = 0", "agents.learner.pellets: without pellets"),
        ("view = 5", "view = 4", "view: must be odd"),
        ("view = 5", "view = ", "line 12"),
        ("noise = 0.2", "noise = 2.0", "agents.other.noise: input should be less than or equal"),
        ("step = -1", "step = nan", "agents.learner.rewards.step: "),
        ("noise = 0.2", 'eats = "lerner"', "agents.other.eats: unknown agent 'lerner'; did you"),
        ('"door"', '"power"', "button.rounds: a power button needs it"),
        ("#D#", "#.#", 'a door, D, and button.effect = "door" go together'),
        ("#########", "#" * 65, "65x9 is over the limit of 64x64"),
    ],
)
def test_errors_name_the_file_and_the_place(load, right, wrong, message):
    with pytest.raises(InputError, match=f"mine.toml: .*{re.escape(message)}"):
        load(TEXT.replace(right, wrong, 1))


def test_folders_and_code_are_not_taken_for_misspelled_scripts(load, tmp_path):
    (tmp_path / "forager2").mkdir()
    for policy in ("forager2", "runs/forager", "my.forager:act"):
        assert load(TEXT.replace("forager", policy)).agents[1].policy == policy


def test_a_misspelled_game_gets_the_nearest_name():
    with pytest.raises(InputError, match="did you mean 'three-agents'"):
        load_game("three_agents")


def test_a_damaged_file_either_plays_or_is_refused_with_a_message(load):
    chance = random.Random(0)
    texts = [load_game(name).text.encode() for name in builtin_games()]
    pieces = [*b'" [ ] { = # . B D L o \\ 0 -1 9999999999999999999999 1e999 true [] {}'.split()]
    pieces += [b"", b"\n", b"\0", b"\xff", "\u2028é".encode()]
    played = 0
    for _ in range(1500):
        text = bytearray(chance.choice(texts))
        for _ in range(chance.randint(1, 2)):
            start = chance.randrange(len(text))
            text[start : start + chance.choice([0, 1, 1, 2, 30])] = chance.choice(pieces)
        try:
            engine = Engine(load(bytes(text)))
        except InputError as error:
            assert "mine.toml" in str(error)
            continue
        engine.reset([0])
        seats = range(len(engine.game.agents))
        if engine.simultaneous:
            Match(engine.game, engine).move(*(engine.scripted_actions(seat)[0] for seat in seats))
        for seat in () if engine.simultaneous else seats:
            engine.move(seat, engine.scripted_actions(seat))
        played += 1
    assert 20 < played < 300
