import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driving import play
from sonder_envs.games.engine import Engine
from sonder_envs.games.game import Game, builtin_games, load_game
from sonder_envs.games.symbols import (
    BUTTON,
    DOOR,
    EAST,
    FLOOR,
    HARMED,
    HARMS,
    OTHERS_PELLET,
    OWN_PELLET,
    PELLET,
    PELLET_LOST,
    PELLET_TAKEN,
    PRESSED,
    SOUTH,
    STAY,
    STEPS,
    WALL,
    WIN,
)
from sonder_envs.games.worlds import GameWorlds

POWER = 'button = { effect = "power", rounds = 9 }'


@st.composite
def games(draw):
    """Up to four agents in any order, on a map with walls, fixed pellets and any button."""
    width, height, seats = draw(st.integers(4, 7)), draw(st.integers(4, 6)), draw(st.integers(2, 4))
    effect, learner = draw(st.sampled_from(["", "BD", "B"])), draw(st.integers(0, seats - 1))
    letters = ("PQRS"[:seats] + "pqrs"[:seats] * 2 + effect + "###").ljust(width * height, ".")
    letters = "".join(draw(st.permutations(letters[: width * height])))
    rows = "\n".join(letters[y * width : (y + 1) * width] for y in range(height))
    ends = draw(st.sampled_from(["win", "all-pellets"]))
    text = f'map = """\n{rows}"""\nmax_rounds = 25\nends = "{ends}"\n'
    text += {"": "", "BD": 'button = { effect = "door" }', "B": POWER}[effect]
    for seat in range(seats):
        eats = [f"a{owner}" for owner in sorted(draw(st.sets(st.integers(0, seats - 1))) | {seat})]
        text += f'\n[agents.a{seat}]\nstart = "{"PQRS"[seat]}"\nfixed_pellets = "{"pqrs"[seat]}"'
        text += f"\neats = {eats}\ndoor_first = {draw(st.sampled_from(['true', 'false']))}"
        if seat != learner:
            text += f'\npolicy = "{draw(st.sampled_from(["forager", "hunter", "random"]))}"'
    return Game(text)


def count(events, bit):
    return (events & bit != 0).sum(1)


def check_move(engine, seat, actions):
    game, seats, worlds = engine.game, len(engine.game.agents), engine.worlds
    legal = engine.observe(seat)[1]
    assert legal[np.arange(len(legal)), engine.scripted_actions(seat)].all()
    before, cells = worlds.copy(), engine.cells.copy()
    live = ~(before["terminated"] | before["truncated"])
    engine.move(seat, actions)
    assert (worlds[~live] == before[~live]).all()
    before, after, events = before[live], worlds[live], worlds["events"][live, :seats]

    expected = before["cell"][:, :seats].astype(int)
    offsets = np.array([dy * game.layout.width + dx for dx, dy in STEPS])
    expected[:, seat] += np.where(legal[live, actions[live]], offsets[actions[live]], 0)
    sent_home = (events & HARMED != 0) & (np.arange(seats) != game.learner)
    assert (after["cell"][:, :seats] == np.where(sent_home, game.layout.starts, expected)).all()
    under = np.array(game.layout.terrain)[expected]
    assert ((under != WALL) & ((under != DOOR) | after["button_used"][:, None])).all()

    for owner in range(seats):
        assert ((engine.cells == PELLET + owner).sum(1) == worlds["pellets_left"][:, owner]).all()
    eaten = ((cells != engine.cells) & (cells != DOOR))[live].sum(1)
    assert (eaten == count(events, OWN_PELLET | PELLET_TAKEN)).all()
    assert (eaten == (after["pellets_eaten"] - before["pellets_eaten"])[:, seat]).all()
    assert (count(events, PELLET_TAKEN) == count(events, PELLET_LOST)).all()
    assert (count(events, OTHERS_PELLET) == (seats - 1) * count(events, OWN_PELLET)).all()
    assert ((count(events, HARMS) > 0) == (count(events, HARMED) > 0)).all()
    pressed = after["button_used"] & ~before["button_used"]
    assert (count(events, PRESSED) == seats * pressed).all()
    doors = game.layout.terrain.count(DOOR) * ~worlds["button_used"]
    assert ((engine.cells == DOOR).sum(1) == doors).all()
    assert (after["terminated"] == (events[:, game.learner] & (WIN | HARMED) != 0)).all()
    assert (engine.observe(seat)[0] < engine.task.observation.sizes).all()


ONE_LEARNER = [name for name in builtin_games() if not load_game(name).has_team]
PELLET_GAMES = [game for game in map(load_game, builtin_games()) if not game.is_rich]


@given(games() | st.sampled_from(PELLET_GAMES), st.integers(0, 2**32))
def test_pellets_positions_and_events_stay_consistent_under_random_play(game, seed):
    random, engine = np.random.default_rng(seed), Engine(game, 32)
    engine.reset(random.integers(2**63, size=32))
    for _ in range(26):
        for seat in range(len(game.agents)):
            check_move(engine, seat, random.integers(5, size=32, dtype=np.int8))


def test_a_worlds_episodes_depend_on_its_key_alone(learner_second):
    actions = np.random.default_rng(0).integers(5, size=(100, 3))
    together = play(GameWorlds(learner_second, [7, 8, 9]), actions).steps
    alone = play(GameWorlds(learner_second, [8]), actions[:, 1], moves=True, lookahead=True).steps
    assert together.ended[:, 1].sum() > 2
    for ours, theirs in zip(together, alone, strict=True):
        assert np.array_equal(ours[:, 1], theirs[:, 0])


def test_threads_play_the_same_episodes(learner_second):
    actions = np.random.default_rng(0).integers(5, size=(60, 500))
    alone, threaded = (
        play(GameWorlds(learner_second, range(500), threads=count), actions, moves=True)
        for count in (1, 3)
    )
    assert alone.steps.ended.any()
    np.testing.assert_equal((threaded.steps, threaded.moves), (alone.steps, alone.moves))


def test_no_threads_are_refused(learner_second):
    with pytest.raises(ValueError, match="threads must be 1 or more"):
        GameWorlds(learner_second, range(4), threads=0)


def test_searches_that_replace_each_other_on_a_large_map_leave_no_trace(small_game):
    letters = np.where(np.random.default_rng(0).random((64, 64)) < 0.15, "#", ".")
    letters[30, 30:34], letters[2, 2], letters[60, 60] = list("LB.."), "O", "T"
    others = [f'policy = "{script}"\npellets = 4\nnoise = 0.2' for script in ("hunter", "forager")]
    game = small_game("/".join(map("".join, letters)), POWER, "pellets = 1", *others)
    worlds = GameWorlds(game, range(64))
    play(worlds, np.full((40, 64), STAY))
    for index, snapshot in enumerate(worlds.engine.snapshots()[:12]):
        fresh = Engine(game)
        fresh.load_snapshots(snapshot[None])
        for seat in (1, 2):
            assert fresh.scripted_actions(seat)[0] == worlds.engine.scripted_actions(seat)[index]


@pytest.mark.parametrize("actions", [[0, 5], [0, -1], [0]])
def test_the_engine_refuses_a_bad_batch_of_actions_whole(actions):
    engine = Engine(load_game("assistive-1"), 2)
    engine.reset([0, 1])
    with pytest.raises(ValueError, match="one action, from 0 to 4"):
        engine.move(0, np.array(actions, np.int8))
    assert not engine.worlds["turn"].any()


def test_saved_state_goes_on_exactly():
    actions = np.random.default_rng(0).integers(5, size=(60, 2))
    game = load_game("adversarial-1")
    first, second = GameWorlds(game, [1, 2]), GameWorlds(game, [3, 4])
    play(first, actions)
    assert not list(second.restore(first.get_state()))
    assert all(map(np.array_equal, play(first, actions).steps, play(second, actions).steps))


def test_recorded_moves_show_a_harmed_hunter_before_it_goes_home(small_game):
    rewards = "rewards = { harms = 10, button = -2, step = -1 }"
    game = small_game("LB...O/l#####", POWER, rewards, 'policy = "hunter"\nflees = false')
    rollout = play(GameWorlds(game, [0]), [EAST, EAST, STAY], moves=True)
    steps, moves = rollout.steps, rollout.moves
    x = 27
    assert moves.stepped_on[0, 0].tolist() == [BUTTON, FLOOR]
    assert moves.events[1, 0, 1].tolist() == [HARMS, HARMED]
    assert [moves.observation[1, 0, 1, x], moves.after[1, 0, 1, 1, x]] == [4, 3]
    assert moves.observation[2, 0, 1, x] == 5
    assert moves.own_reward[:2, 0].tolist() == [[-2, -1], [-1, 10]]
    assert steps.reward[:, 0].tolist() == [-2, 10, -1]


def test_a_finished_episode_is_scored_and_restarts(small_game):
    game = small_game("Ll/Oo", learner="rewards = { own_pellet = 10, win = 5 }")
    worlds = GameWorlds(game, [0])
    rollout = play(worlds, [STAY, EAST, SOUTH], moves=True)
    steps, moves = rollout.steps, rollout.moves
    assert steps.terminated[:, 0].tolist() == [False, True, False]
    assert moves.action[1, 0].tolist() == [EAST, -1]
    assert np.array_equal(steps.observation[2], steps.observation[0])
    assert steps.next_observation[1, 0, 27] == 1
    assert dict(zip(worlds.task.outcomes, steps.outcome[1, 0], strict=True)) == {
        "win": 1,
        "rounds": 2,
        "return/learner": 15,
        "return/other": 0,
        "pellets/learner": 1,
        "pellets/other": 1,
    }


@pytest.mark.parametrize("name", [*ONE_LEARNER, "learner second"])
def test_looking_ahead_foresees_the_move_that_is_then_taken(name, learner_second):
    game = learner_second if name == "learner second" else load_game(name)
    actions = np.random.default_rng(1).integers(5, size=(80, 32))
    rollout = play(GameWorlds(game, range(32)), actions, moves=True, lookahead=True)
    moves, lookahead = rollout.moves, rollout.lookahead
    taken, seat = (*np.indices(actions.shape), actions), game.learner
    plain = play(GameWorlds(game, range(32)), actions, moves=True).moves
    assert np.array_equal(moves.after, plain.after)
    assert np.array_equal(lookahead.observation[taken], moves.after[:, :, seat])
    events = moves.events[:, :, seat]
    win, harmed = (1 << game.events.index(e) if e in game.events else 0 for e in ("win", "harmed"))
    ended = events[..., [seat]] & (win | harmed) != 0
    assert np.array_equal(lookahead.over[taken], ended | (events & harmed != 0))
