import re

import numpy as np
import pytest

from driving import play
from sonder_envs.errors import InputError
from sonder_envs.games.description import describe
from sonder_envs.games.drawing import RGB, TILE, draw_things
from sonder_envs.games.engine import Engine
from sonder_envs.games.game import Game, load_game
from sonder_envs.games.recordings import Episode, read_recording, write_recording
from sonder_envs.games.state import WORLD
from sonder_envs.games.symbols import EAST, FLOOR, MAX_THINGS, PELLET, STAY
from sonder_envs.games.worlds import GameWorlds
from sonder_envs.source import EnvSource

MEADOW = load_game("meadow").text
APPLE = 'items.apple = { letter = "a" }\n'
MUD = 'terrain.mud = { letter = "m" }\n'
FIRST = PELLET + 2


def apples(game):
    return np.flatnonzero(game.match.engine.cells[0, : len(game.game.layout.terrain)] == FIRST)


def test_an_item_is_taken_once_by_anyone_and_terrain_stays(position):
    table = "rewards = { apple = 5, mud = -3, step = -1 }"
    game = position("Lam..aO", APPLE + MUD + "company = false", table)
    assert (game.play("E").events, game.rewards) == ([("apple",), ()], [5, 0])
    assert (game.play("W").events, game.rewards) == ([(), ("apple", "step")], [0, 0])
    for moves, paid in (("E.", -3), ("..", -1), ("W.", -1), ("E.", -3)):
        before = game.world["returns"][0]
        assert game.play(moves).world["returns"][0] - before == paid
    assert not len(apples(game))


def test_company_is_paid_once_a_round_to_all_who_end_it_near_another(position):
    rewards = "rewards = { company = 2, step = -1 }"
    game = position("L..../..O.T", "company = true", rewards, third='policy = "random"')
    assert game.play("E.").events == [(), (), ()]
    assert game.play(".").events == [("company",), ("company", "step"), ("step",)]
    assert game.play(".E.").events == [("step",), ("company", "step"), ("company", "step")]
    assert game.world["returns"][0] == 2 - 1


def test_an_item_regrows_in_place_when_it_is_due_and_nobody_stands_there(position):
    top = 'items.apple = { letter = "a", regrows = "in-place", regrows_after = 3 }'
    game = position("La..O", top)
    assert [len(apples(game.play(moves))) for moves in ("E.", "W.", "..")] == [0, 0, 1]
    assert not len(apples(game.play("E. .. .. .. ..")))
    assert apples(game.play("E.")).tolist() == [1]


def test_an_item_regrows_elsewhere_on_any_free_floor(position):
    game, places = position("La.m..O#.", MUD + APPLE.replace(" }", ", regrows = true }")), set()
    for seed in range(40):
        game.match.reset(seed)
        (place,) = apples(game.play("E."))
        places.add(place)
    assert places == {2, 4, 5}


def test_items_that_fill_the_floor_still_regrow(position):
    game = position("L..O", "items.apple = { count = 2, regrows = true }")
    assert apples(game.play("E. W.")).tolist() == [1, 2]


def test_only_pellets_win_and_without_them_there_is_no_win_rate(small_game):
    top = APPLE + "max_rounds = 3"
    for rows, outcomes in (
        ("Lal.O", {"win": 1, "rounds": 2, "return/learner": 5, "pellets/learner": 1}),
        ("Lao.O", {"rounds": 3, "return/learner": 5, "pellets/learner": 0}),
        ("La..O", {"rounds": 3, "return/learner": 5}),
    ):
        rollout = play(GameWorlds(small_game(rows, top, "rewards.apple = 5"), [0]), [EAST] * 3)
        (row,) = rollout.steps.outcome[rollout.steps.ended]
        figures = zip(rollout.task.outcomes, row, strict=True)
        assert {name: figure for name, figure in figures if "other" not in name} == outcomes


def test_training_sees_the_users_names_and_nothing_of_the_others_table():
    task = describe(load_game("meadow"))
    assert task.events == ["apples", "berries", "mud", "company", "step"]
    assert task.grid.kinds[FIRST:] == ["apples", "berries", "mud"]
    assert describe(Game(MEADOW.replace("berries = 10, apples = -3", "company = 4"))) == task


@pytest.fixture
def crowded(small_game):
    """As many things as may be, beside every built-in event."""
    top = "".join(f"items.i{n} = {{ count = 1, regrows = true }}\n" for n in range(MAX_THINGS - 1))
    top += MUD + 'button = { effect = "power", rounds = 9 }\nmax_rounds = 40'
    names = [f"i{n}" for n in range(MAX_THINGS - 1)] + ["mud", "company", "own_pellet", "button"]
    names += ["win", "harmed", "harms"]
    table = "".join(f"rewards.{name} = {n + 1}\n" for n, name in enumerate(names))
    rows = "L.B..../.m...../.l...../......o/......./......O"
    return small_game(rows, top, table, 'policy = "hunter"\nnoise = 0.8')


def test_a_rollouts_amounts_add_up_to_the_rewards_with_the_most_events(crowded):
    actions = np.random.default_rng(0).integers(5, size=(80, 64))
    rollout = play(GameWorlds(crowded, range(64)), actions, moves=True)
    prices = [rollout.task.own_rewards.get(name, 0) for name in rollout.task.named_events]
    amounts = rollout.event_amounts([0])[0][:, :, 0]
    assert amounts.any((0, 1))[np.nonzero(prices)].all()
    assert np.array_equal(amounts @ prices, rollout.steps.reward)
    for rows, kept in (rollout.transitions(0), rollout.effects(0)):
        assert np.array_equal((rows["amounts"] @ prices)[kept], rows["reward"][kept])
    rows, kept = rollout.transitions(0)
    assert rows["terminated"][rows["amounts"][..., crowded.events.index("harmed")] > 0].all()


def test_every_thing_looks_different_and_may_choose_its_colour(crowded, small_game):
    assert len({picture.tobytes() for picture in draw_things(crowded).values()}) == MAX_THINGS
    game = small_game("La.O", APPLE.replace(" }", ', colour = "pink" }'))
    assert tuple(draw_things(game)["apple"][TILE // 2, TILE // 2]) == RGB["pink"]


def test_a_recording_gives_back_the_play_with_its_regrowth(tmp_path):
    game, actions = load_game("meadow"), np.random.default_rng(0).integers(5, size=100)
    played = play(GameWorlds(game, [3]), actions, moves=True).moves
    legal = np.take_along_axis(played.legal, played.action[..., None], -1)[..., 0]
    episode = Episode(3, np.where(legal, played.action, STAY).ravel().tolist())
    write_recording(tmp_path / "play.csv", game, [episode])
    moves = read_recording(tmp_path / "play.csv", game).moves_of("other")
    assert np.array_equal(moves.observation, played.observation[:, 0, 1])
    berries = (moves.events >> game.events.index("berries") & 1).sum()
    assert berries > game.file.items["berries"].count


def test_saved_state_holds_the_items_that_are_due_and_is_checked():
    game, actions = load_game("meadow"), np.random.default_rng(0).integers(5, size=(40, 2))
    first, second = GameWorlds(game, [1, 2]), GameWorlds(game, [3, 4])
    play(first, actions)
    state, area = first.get_state(), len(game.layout.terrain)
    assert (state["cells"][:, area + 1 : 2 * area + 1] != FLOOR).any()
    second.restore(state)
    assert all(map(np.array_equal, play(first, actions).steps, play(second, actions).steps))
    state["cells"][0, area + 1] = 200
    with pytest.raises(ValueError, match="taken item is out of range"):
        second.restore(state)


def test_a_world_keeps_the_layout_that_checkpoints_hold():
    assert (WORLD.itemsize, WORLD.fields["reward"][1]) == (232, 104)
    assert Engine(load_game("assistive-1")).cells.shape == (1, 9 * 9 + 1)


def test_a_frozen_run_knows_things_by_name(small_game):
    def source(top):
        return EnvSource(name="home", text=small_game("Lab.O", top).text)

    berry = 'items.berry = { letter = "b" }\n'
    home = source(APPLE + berry)
    assert source(berry + APPLE).cells_for(1, home)[FIRST:] == [FIRST + 1, FIRST]
    with pytest.raises(InputError, match="trained in home, which has no 'plum'"):
        source(APPLE + berry.replace("berry", "plum")).cells_for(1, home)


MANY = "".join(f"[items.i{n}]\ncount = 1\n" for n in range(MAX_THINGS))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("items.apples", "items.win", "items.win: a built-in event or kind of cell has that name"),
        ("terrain.mud", "terrain.company", "terrain.company: a built-in event"),
        ("terrain.mud", "terrain.walls", "terrain.walls: a built-in event"),
        ("terrain.mud", "terrain.apples", "terrain.apples: an item has that name too"),
        ("terrain.mud", 'terrain."a/b"', "terrain.a/b: a name is up to 40"),
        ("[terrain.mud]", MANY + "[terrain.mud]", "19 are over the limit of 16"),
        ("apples = 10", "aples = 10", "rewards.aples: unknown event 'aples'; did you mean 'apples"),
        ("count = 4", "count = 40", "items.apples.count + items.berries.count is 44, but the"),
        ("count = 4", 'letter = "a"', "items.apples: it needs a count, or a letter on the map"),
        ("count = 4", 'letter = "L"', "items.apples.letter: the letter 'L' is already in use"),
        ("count = 4", "cont = 4", "items.apples: unknown key 'cont'; did you mean 'count'?"),
        ("count = 4", 'count = 4\ncolour = "gren"', "colour 'gren'; did you mean 'green'?"),
        ('"elsewhere"', '"in place"', "unknown value 'in place'; did you mean 'in-place'?"),
        ('regrows = "elsewhere"\nregrows_', "regrows_", "items.berries.regrows_after: set regrows"),
        ('"~"', '"~"\nregrows = true', "terrain.mud: unknown key 'regrows'"),
        ("view = 5", 'ends = "all-pellets"', "ends: no pellets end this game"),
        ('"planner"', '"forager"\ndiscount = 0.5', "agents.other.discount: it goes with policy"),
        ("noise = 0.1", "discount = 1.0", "agents.other.discount: input should be less than"),
        ("rewards = { berries", "# ", "agents.other.rewards: a planner needs some"),
    ],
)
def test_parts_that_do_not_fit_are_refused_with_their_key(right, wrong, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Game(MEADOW.replace(right, wrong, 1))


def test_a_secret_table_cannot_switch_company_on(small_game):
    with pytest.raises(InputError, match=r"agents.other.rewards.company: .* company = true"):
        small_game("Ll.O", other='policy = "planner"\nrewards.company = 1')
