import io
import random
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from driving import play as play_batch
from sonder_envs.errors import InputError
from sonder_envs.games import recording_files, recordings
from sonder_envs.games.game import Game, load_game
from sonder_envs.games.recordings import Episode, read_in_pieces, read_recording, write_recording
from sonder_envs.games.symbols import EAST, OWN_PELLET, PELLET, STAY, WEST
from sonder_envs.games.worlds import GameWorlds

CSV = """episode,seed,agent,action
1,7,learner,stay
1,7,other,east
1,7,learner,east
2,8,learner,stay
2,8,other,stay
"""
ARRAYS = {
    "episode": [1, 1, 1, 2, 2],
    "seed": [7, 7, 7, 8, 8],
    "agent": [0, 1, 0, 0, 1],
    "action": [STAY, EAST, EAST, STAY, STAY],
}


@pytest.fixture
def read(small_game, tmp_path):
    game = small_game("Ll./Oo.")

    def read(content, suffix="csv"):
        if isinstance(content, dict):
            content, suffix = npz(content), "npz"
        path = tmp_path / f"play.{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_recording(path, game)

    return read


def npz(arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def test_a_seats_moves_hold_what_it_saw_and_did(read):
    recording = read(CSV)
    moves, x = recording.moves_of("other"), 27
    assert (moves.episode.tolist(), moves.action.tolist()) == ([0, 1], [EAST, STAY])
    assert (moves.observation[0, x], moves.after[0, x], moves.legal[0, WEST]) == (0, 1, False)
    assert (moves.stepped_on.tolist(), moves.events.tolist()) == ([PELLET + 1, 0], [OWN_PELLET, 0])
    assert recording.rollout.steps.ended[:, 0].tolist() == [False, True, True]
    assert recording.rollout.steps.terminated[:, 0].tolist() == [False, True, False]


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_pieces_make_up_the_whole_and_name_the_same_places(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(recordings, "PIECE_BYTES", 1000)
    monkeypatch.setattr(recording_files, "BLOCK", 4)
    path, episodes = tmp_path / f"play.{suffix}", [Episode(n, [STAY] * n) for n in range(1, 7)]
    write_recording(path, "assistive-2", episodes)
    whole = read_recording(path, "assistive-2").moves_of("other")
    pieces = [piece.moves_of("other") for piece in read_in_pieces(path, "assistive-2")]
    assert 1 < len(pieces) < len(episodes)
    np.testing.assert_equal(
        [np.concatenate(field) for field in zip(*pieces, strict=True)], [*whole]
    )
    write_recording(path, "assistive-2", [*episodes, Episode(0, [WEST, STAY] * 20)])
    with pytest.raises(InputError) as refused:
        read_recording(path, "assistive-2")
    with pytest.raises(InputError, match=re.escape(str(refused.value))):
        list(read_in_pieces(path, "assistive-2"))


@pytest.mark.parametrize("episode", [Episode(0, [-1]), Episode(0, [5]), Episode(-1, [STAY])])
def test_what_could_not_be_read_is_not_written(tmp_path, episode):
    with pytest.raises(InputError, match=r"action is 0 to 4|seed must be"):
        write_recording(tmp_path / "play.csv", "assistive-2", [episode])
    assert not (tmp_path / "play.csv").exists()


@pytest.mark.parametrize("suffix", ["csv", "npz"])
@pytest.mark.parametrize("name", ["adversarial-1", "three-agents", "learner second"])
def test_reading_gives_what_training_saw_in_those_episodes(name, suffix, learner_second, tmp_path):
    game = learner_second if name == "learner second" else load_game(name)
    episodes, seen, chance = [], [], np.random.default_rng(0)
    for seed in (3, 2**64 - 1):
        worlds = GameWorlds(game, [seed])
        opening = worlds.engine.scripted_actions(0).tolist() if game.learner else []
        rollout = play_batch(
            worlds, lambda turn: chance.choice(np.flatnonzero(turn.legal[0])), 250, moves=True
        )
        steps, moves, row = rollout.steps, rollout.moves, rollout.steps.ended[:, 0].argmax()
        actions = np.roll(moves.action[: row + 1, 0], -game.learner, axis=1).ravel()
        episodes.append(Episode(seed, opening + actions[actions >= 0].tolist()))
        seen.append([array[: row + 1] for array in (*steps, *moves)])
    write_recording(tmp_path / f"play.{suffix}", game, episodes)
    rollout = read_recording(tmp_path / f"play.{suffix}", game).rollout
    steps, moves = rollout.steps, rollout.moves
    decided = steps.action[:, 0] >= 0
    assert (~decided).sum() == 2 * game.learner
    for ours, *theirs in zip((*steps, *moves), *seen, strict=True):
        assert np.array_equal(ours[decided], np.concatenate(theirs))


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        "sep=;\n" + CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        "My play,,,\n\n" + CSV.replace("\n", "\n,,,\n"),
        CSV.replace(",", " , ").title(),
        re.sub(r"(\w+)", r'"\1"', CSV),
        re.sub(r"(\w+),(\w+),(\w+),(\w+)", r"\4,note,\3,\2,\1,", CSV),
        CSV.replace("east", "0").replace("other", "1").replace(",7,", ",7.00,"),
        ARRAYS,
        ARRAYS | {"agent": ["learner", "other", "learner", "learner", "other"]},
        {name: np.array(values, float) for name, values in ARRAYS.items()},
    ],
)
def test_a_file_as_spreadsheets_and_scripts_save_it_gives_the_same_moves(read, saved):
    assert all(map(np.array_equal, read(saved).rollout.moves, read(CSV).rollout.moves))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("other,east", "other,west"), "line 3: 'other' cannot go west from row 2,"),
        (CSV.replace("other,east", "other,5"), "line 3: action 5 is out of range"),
        (CSV.replace("other,east", "other,eats"), "line 3: unknown action 'eats'; did you mean"),
        (CSV.replace("other,east", "othr,east"), "line 3: unknown agent 'othr'; did you mean"),
        (CSV.replace("other,east", "learner,4"), "line 3: it is the turn of 'other', not of"),
        (CSV.replace("other,east", "other"), "line 3: the action is missing"),
        (CSV.replace("7,other", "9,other"), "line 3: the seed changes within an episode"),
        (CSV.replace("2,8", "1,7"), "line 5: in game, this episode ended with the move before"),
        (CSV.replace(",8,", ",1.2E+18,"), "line 5: the seed must be plain digits"),
        (CSV.replace("1,7,other", "#REF!,7,other"), "line 3: the episode must be plain digits"),
        (CSV.replace("seed", "sed"), "lacks seed"),
        (CSV.splitlines()[0], "it holds no moves"),
        (CSV.encode("utf-16"), "not UTF-8"),
        (ARRAYS | {"action": [4, WEST, 0, 4, 4]}, "index 1: 'other' cannot go west"),
        (ARRAYS | {"action": [4, 0, 0, 260, 4]}, "index 3: action 260 is out of range"),
        (ARRAYS | {"seed": [7, 7, 7, 8, 9]}, "index 4: the seed changes"),
        (ARRAYS | {"seed": [7]}, "seed has 1 entries, but episode 5"),
        (ARRAYS | {"seed": 7}, "seed must be a flat array"),
        (ARRAYS | {"seed": np.array([{}] * 5)}, "not a readable NPZ file"),
        ({"episode": [1]}, "the array 'seed' is missing"),
    ],
)
def test_errors_name_the_file_and_the_place(read, content, message):
    with pytest.raises(InputError, match=rf"play\....: .*{re.escape(message)}"):
        read(content)


def test_files_over_the_limit_are_refused_packed_or_not(read, monkeypatch):
    monkeypatch.setattr("sonder_envs.table_files.MAX_BYTES", 2000)
    np.savez_compressed(packed := io.BytesIO(), **ARRAYS, more=np.zeros(1000))
    assert len(packed.getvalue()) < 2000
    for content, suffix in ((CSV * 100, "csv"), (packed.getvalue(), "npz")):
        with pytest.raises(InputError, match="over the limit"):
            read(content, suffix)


@pytest.mark.parametrize("name", ["play.csv.gz", "play.parquet"])
def test_a_recording_may_be_packed_or_in_parquet(read, tmp_path, name):
    frame = pd.read_csv(io.StringIO(CSV))
    (frame.to_csv if "csv" in name else frame.to_parquet)(path := tmp_path / name)
    found = read(path.read_bytes(), name.removeprefix("play."))
    np.testing.assert_equal(found.rollout.moves, read(CSV).rollout.moves)


def test_a_recording_may_be_a_dataframe_or_a_dict_of_arrays(read, small_game):
    for source in (pd.read_csv(io.StringIO(CSV)).set_index("episode", drop=False), ARRAYS):
        found = read_recording(source, small_game("Ll./Oo."))
        np.testing.assert_equal(found.rollout.moves, read(CSV).rollout.moves)


def test_an_agents_name_is_never_a_formula(small_game, tmp_path):
    game = Game(small_game("Ll./Oo.").text.replace("agents.other", 'agents."=1+1, ok"'))
    write_recording(tmp_path / "play.csv", game, [Episode(0, [STAY, EAST])])
    assert '"\'=1+1, ok"' in (tmp_path / "play.csv").read_text()
    assert read_recording(tmp_path / "play.csv", game).moves_of("=1+1, ok").action == [EAST]


def damaged(content, chance):
    pieces = [b"", b"\n", b"\0", b"\xff", *b"\" ' , ; ( ) 0 -1 99999999999999999999 U0 O".split()]
    content, start = bytearray(content), chance.randrange(len(content))
    content[start : start + chance.choice([0, 1, 1, 2, 9])] = chance.choice(pieces)
    return bytes(content)


def with_a_damaged_array(chance):
    victim = f"{chance.choice(list(ARRAYS))}.npy"
    whole, file = zipfile.ZipFile(io.BytesIO(npz(ARRAYS))), io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in whole.namelist():
            content = whole.read(name)
            archive.writestr(name, damaged(content, chance) if name == victim else content)
    return file.getvalue()


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_is_either_read_or_refused_with_a_message(read):
    chance, refused = random.Random(0), 0
    for _ in range(300):
        for content, suffix in (
            (damaged(CSV.encode(), chance), "csv"),
            (damaged(npz(ARRAYS), chance), "npz"),
            (with_a_damaged_array(chance), "npz"),
        ):
            try:
                read(content, suffix)
            except InputError as error:
                refused += f"play.{suffix}: " in str(error)
    assert 500 < refused < 900
