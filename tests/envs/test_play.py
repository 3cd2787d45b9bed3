"""The window runs on SDL's dummy display, and the keys wait in its queue."""

import numpy as np
import pygame
import pytest
from PIL import Image
from typer.testing import CliRunner

import sonder
from sonder.cli import app
from sonder.human_play.window import Window
from sonder_envs.errors import InputError
from sonder_envs.games.recordings import read_recording
from sonder_envs.games.symbols import EAST, STAY

REWARDS = "rewards = { own_pellet = 10, step = -1 }"


@pytest.fixture
def press(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    enter = Window.__enter__

    def press(keys):
        def enter_and_type(window):
            enter(window)
            for key in keys.split():
                pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.key.key_code(key)))
            pygame.event.post(pygame.event.Event(pygame.QUIT))
            return window

        monkeypatch.setattr(Window, "__enter__", enter_and_type)

    return press


@pytest.fixture
def game(small_game):
    return small_game("L.l/O.o", learner=REWARDS, other=f'policy = "forager"\n{REWARDS}')


def test_keys_play_episodes_that_are_recorded_without_blocked_moves(press, game, tmp_path):
    press("up x return right space d left return right escape right")
    result = sonder.play(game, record=tmp_path / "play.npz", seed=5)
    assert (result.agent, result.seeds, result.returns) == ("learner", [5, 6], [8, -1])
    recording = read_recording(result.recording, game)
    assert recording.moves_of("learner").action.tolist() == [EAST, STAY, EAST, EAST]
    assert recording.moves_of("other").action.tolist() == [EAST, EAST, EAST]


def test_a_person_turns_and_fires_beside_scripts(press, tmp_path):
    press("z x c f space")
    sonder.play("harvest", agent="third", others={"first": "defector"}, record=tmp_path / "a.csv")
    moves = read_recording(tmp_path / "a.csv", "harvest").moves_of("third")
    assert moves.action.tolist() == [5, 6, 7, STAY]


def test_a_film_has_a_frame_for_each_round_and_infer_refuses_a_turning_view(tmp_path):
    arguments = ["film", "clean-up", str(tmp_path / "a.gif"), "--other", "*=random"]
    assert CliRunner().invoke(app, [*arguments, "--rounds", "9"]).exit_code == 0
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 10
    with pytest.raises(InputError, match="a view that turns"):
        sonder.infer("coins", others={"second": "defector"})


def test_the_command_seats_a_person_as_the_other_beside_a_forager(press, game, tmp_path):
    (tmp_path / "game.toml").write_text(game.text)
    press("space return space")
    options = ["--as", "other", "--episodes", "1", "--record", str(tmp_path / "play.csv")]
    result = CliRunner().invoke(app, ["play", str(tmp_path / "game.toml"), *options])
    assert "You played 'other'" in result.output
    steps = read_recording(tmp_path / "play.csv", game).rollout.steps
    assert (steps.action[:, 0].tolist(), steps.terminated[-1, 0]) == ([EAST, EAST], True)


@pytest.mark.usefixtures("local_ray", "quick_reports")
def test_a_trained_run_takes_either_seat(press, tmp_path):
    run = sonder.train("assistive-2", method="selfish", rounds=512, out=tmp_path / "run").path
    press("space " * 8)
    sonder.play("assistive-2", beside=run, record=tmp_path / "other.csv", seed=0)
    moves, policy = (
        read_recording(tmp_path / "other.csv", "assistive-2").moves_of("learner"),
        sonder.load(run),
    )
    seen = zip(moves.observation, moves.legal, strict=True)
    assert len(moves.action) == 9
    assert moves.action.tolist() == [
        policy.act({"observation": o, "action_mask": m}) for o, m in seen
    ]
    others = []
    for name, beside in (("run.csv", run), ("script.csv", None)):
        sonder.play("assistive-2", agent="learner", beside=beside, record=tmp_path / name, seed=0)
        others.append(read_recording(tmp_path / name, "assistive-2").moves_of("other").action)
    assert not np.array_equal(*others)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": "othr"}, "did you mean 'other'"),
        ({"record": "old.csv"}, "exists already"),
        ({"record": "nowhere/new.csv"}, "not a folder that you can write to"),
        ({"record": "new.xlsx"}, "ends in .csv or .npz"),
        ({"episodes": 0}, "episodes: "),
        ({"beside": "nowhere"}, "nowhere"),
    ],
)
def test_mistakes_are_refused_and_nothing_is_lost(press, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.csv").write_text("mine")
    press("space")
    with pytest.raises(InputError, match=message):
        sonder.play("assistive-1", **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
