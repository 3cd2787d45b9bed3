"""Simultaneous moves, facing, beams, growth, the river and owned items, on small maps."""

import numpy as np
import pytest

import sonder_envs
from sonder_envs.errors import InputError
from sonder_envs.games.game import Game, load_game
from sonder_envs.games.recordings import Episode, read_recording, write_recording
from sonder_envs.games.worlds import GameWorlds
from sonder_envs.source import EnvSource
from sonder_policies.values.events import kinds_ahead

NORTHWARD = 'facing = { at_start = "north" }\n'
RIVER = '[river]\nclean = "~"\ndirty = "x"\n'


def text(rows, tables="", rewards="", at_once="true"):
    """Each digit on the map is the start of the agent of that name."""
    agents = "".join(
        f'[agents.{name}]\nstart = "{name}"\nrewards = {{ {rewards} }}\n'
        for name in sorted(set(filter(str.isdigit, rows)))
    )
    drawn = rows.replace("/", "\n")
    return f'map = """\n{drawn}"""\nsimultaneous = {at_once}\n{tables}\n{agents}'


class Small:
    def __init__(self, *parts, seed=0):
        self.env = sonder_envs.parallel_env(Game(text(*parts)))
        self.seen, _ = self.env.reset(seed)
        self.grid = self.env.match.engine.task.grid

    def step(self, words):
        actions = map(self.env.game.actions.index, words.split())
        self.seen, paid, _, _, infos = self.env.step(dict(zip(self.seen, actions, strict=True)))
        self.paid, self.events = list(paid.values()), [each["events"] for each in infos.values()]
        return [tuple(s["observation"][self.grid.position :][:2]) for s in self.seen.values()]

    def view(self, agent):
        cells = self.seen[agent]["observation"][: self.grid.cells].reshape(self.grid.rows, -1)
        marks = [".", "#", "A", *(kind[0] for kind in self.grid.kinds[3:])]
        return "/".join("".join(marks[kind] for kind in row) for row in cells)


@pytest.mark.parametrize(
    ("rows", "words", "places"),
    [
        ("12.", "east east", [(1, 0), (2, 0)]),
        ("12.", "east west", [(0, 0), (1, 0)]),
        ("123#", "east east east", [(0, 0), (1, 0), (2, 0)]),
        ("12/43", "east south west north", [(1, 0), (1, 1), (0, 1), (0, 0)]),
    ],
)
def test_agents_follow_and_circle_but_never_swap_or_share_a_cell(rows, words, places):
    assert Small(rows).step(words) == places


def test_lots_decide_who_gets_a_cell():
    ends = {tuple(Small("1.2", seed=seed).step("east west")) for seed in range(8)}
    assert ends == {((1, 0), (2, 0)), ((0, 0), (1, 0))}


def test_the_view_turns_while_moves_keep_to_the_map():
    tables = 'facing = { at_start = "north", behind = 1 }\n[items.pear]\nletter = "p"'
    game = Small("2.../.1.p/....", tables)
    assert game.view("1") == "#####/#####/#A.../#...p/#...."
    assert game.step("turn-right stay") == [(1, 1), (0, 0)]
    assert game.view("1") == "#####/#.p.#/#...#/#...#/#A..#"
    facing, east = game.seen["1"]["observation"][game.grid.facing], 0
    assert (game.grid.centre, game.grid.steps[game.grid.turned[facing][east]]) == (17, (0, -1))
    assert game.step("east stay") == [(2, 1), (0, 0)]
    ahead = kinds_ahead(game.grid, game.seen["1"]["observation"])
    assert [game.grid.kinds[kind] for kind in ahead[:4]] == ["pear", "floor", "floor", "floor"]
    game.step("turn-right stay")
    assert (kinds_ahead(game.grid, game.seen["1"]["observation"]) == ahead).all()


def test_a_zap_sends_its_target_to_a_start_before_its_next_move():
    game = Small("2../.../.1./S..", NORTHWARD + '[zap]\nsends_to = "S"', "zapped = -3, step = 1")
    game.step("stay south")
    assert game.step("zap stay") == [(1, 2), (0, 1)]
    assert (game.events, game.paid) == ([("zaps", "step"), ("zapped",)], [1, -3])
    assert game.view("1") == "#.b.#/#Abb#/#...#/#...#/#####"
    assert game.step("stay east") == [(1, 2), (1, 3)]
    assert "b" not in game.view("1")


@pytest.mark.parametrize(("blocks", "place"), [("true", (1, 2)), ("false", (1, 1))])
def test_a_beams_mark_may_block_a_move(blocks, place):
    game = Small(".../.../.12", f"{NORTHWARD}[zap]\nblocks = {blocks}")
    game.step("zap stay")
    assert game.step("north stay")[0] == place


@pytest.mark.parametrize(("wraps", "hit"), [("true", True), ("false", False)])
def test_a_beam_may_come_back_at_the_opposite_edge(wraps, hit):
    game = Small("1/./2", f'facing = {{ at_start = "north", beams_wrap = {wraps} }}\nzap = true')
    game.step("zap stay")
    assert ("zapped" in game.events[1]) == hit


def test_cleaning_lets_items_grow_and_the_river_fouls_again():
    apples = '[items.apple]\nsoil = "a"\ngrowth = 1\nstops_at_dirt = 0.5'
    game = Small("~x~/xxx/a12", f"{NORTHWARD}{RIVER}fouling = 1\nfouls_after = 2\n{apples}")
    game.step("clean stay")
    assert game.events[0].count("cleaned") == 4
    assert game.view("1").startswith("#www#/#www#/#..A#")
    game.step("stay stay")
    assert game.view("1").startswith("#www#/#www#/#a.A#")
    assert [game.step("stay stay") and game.view("1").count("d") for _ in range(3)] == [0, 1, 2]


def test_growth_follows_the_number_of_neighbours():
    tables = '[items.apple]\nletter = "A"\nsoil = "s"\ngrowth = [0, 0.2, 0.6]'
    worlds = GameWorlds(Game(text("12...s.sA..AsA", tables)), range(4000))
    for turn in worlds.round(worlds.new_rollout(1), 0):
        turn.take(np.full(4000, 4))
    grown = (worlds.engine.cells[:, [5, 7, 12]] != 0).mean(0)
    assert grown[0] == 0
    assert grown[1:] == pytest.approx([0.2, 0.6], abs=0.025)


def test_an_owned_item_is_seen_and_paid_for_from_each_side():
    tables = 'company = false\n[items.gem]\nowned = true\nsoil = "s"\ngrowth = 1'
    game = Small("1s2", tables, "own_gem = 3, gem_taken = 1, gem_lost = -2")
    game.step("stay stay")
    assert ("##.oA" in game.view("1"), "Aa.##" in game.view("2")) == (True, True)
    game.step("stay west")
    assert (game.events, game.paid) == ([("gem_lost",), ("gem_taken",)], [-2, 1])


def test_terrain_company_and_regrowing_items_work_with_the_new_parts():
    tables = NORTHWARD + '[items.pear]\nletter = "p"\nregrows = "in-place"\nregrows_after = 2\n'
    game = Small("1p.m2", tables + '[terrain.mud]\nletter = "m"', "pear = 5, mud = -1, company = 2")
    paid = [game.step(words) and game.paid for words in ("east west", "east stay", "west stay")]
    assert paid == [[5, -1], [2, 2], [5, 0]]


@pytest.mark.parametrize(
    ("tables", "at_once", "message"),
    [
        ("facing = true", "false", "facing: it needs simultaneous = true"),
        ("[items.a]\ngrowth = 0.1", "false", "items.a.growth: it needs simultaneous = true"),
        ("zap = true", "true", "zap: .* needs facing = true"),
        ("zap = 1", "true", "zap: must be true, false or a table"),
        ("facing = { behind = 4 }", "true", "facing.behind: from 1 to 3"),
        ('facing = { at_start = "up" }', "true", "facing.at_start: unknown facing 'up'"),
        ('facing = true\n[zap]\nsends_to = "S"', "true", "zap.sends_to: 'S' is not on the map"),
        ("facing = true\n[river]", "true", "river: it needs the letter"),
        ("[items.a]\ngrowth = 2", "true", "items.a.growth"),
        ("[items.a]\ngrowth = [0, 0.1]", "true", "items.a: it needs a count"),
        (
            "[items.a]\ngrowth = 0.1\nstops_at_dirt = 0.4",
            "true",
            "stops_at_dirt: it needs a .river",
        ),
        ("[items.a]\ngrowth = 0.1\nregrows = true", "true", "items.a.regrows"),
        ("[items.a]\nowned = true\ncount = 2", "true", "items.a.count is 4"),
        (
            "facing = true\nzap = true\n[items.zapped]\ncount = 1",
            "true",
            "items.zapped: a built-in",
        ),
        ('[button]\neffect = "door"', "true", "button: it does not go with"),
        ('[items.a]\nletter = "a"\ngrowth = 0.1', "true", "items.a.letter: 'a' is not on the map"),
        ('[agents.x]\nstart = "."\nflees = false', "true", "agents.x.flees: it does not go with"),
        (
            '[agents.x]\nstart = "."\nrewards.own_pellet = 1',
            "true",
            "agents.x.rewards.own_pellet: unknown event",
        ),
    ],
)
def test_parts_that_do_not_fit_are_refused_with_their_key(tables, at_once, message):
    with pytest.raises(InputError, match=message):
        Game(text("1..2", tables, at_once=at_once))


@pytest.mark.parametrize(("name", "file"), [("clean-up", "a.csv"), ("tastes", "a.npz")])
def test_a_recording_plays_again_as_it_was(name, file, tmp_path):
    env, chance, seen, played = sonder_envs.env(name), np.random.default_rng(0), [], []
    env.reset(seed=5)
    for agent in env.agent_iter(40 * len(env.agents) + 1):
        played.append(chance.choice(np.flatnonzero((last := env.last()[0])["action_mask"])))
        seen += [last["observation"]] * (agent == "second")
        env.step(played[-1])
    write_recording(tmp_path / file, name, [Episode(5, played)] * 2)
    moves = read_recording(tmp_path / file, name).moves_of("second")
    assert (moves.observation == seen * 2).all()
    assert moves.episode.tolist() == [0] * 40 + [1] * 40


def test_a_recording_of_simultaneous_moves_is_refused_at_its_fault(tmp_path):
    game, path = Game(text("1.2", "max_rounds = 1")), tmp_path / "a.csv"
    for moves, message in [
        ("2,stay", "line 2: it is the turn of '1'"),
        ("1,stay 2,east", "line 3: '2' cannot go east"),
        ("1,stay 2,stay 1,stay", "line 4: .* ended with the move before"),
        ("1,zap", "line 2: unknown action 'zap'"),
    ]:
        path.write_text("episode,seed,agent,action" + "".join(f"\n1,0,{m}" for m in moves.split()))
        with pytest.raises(InputError, match=message):
            read_recording(path, game)


def test_a_picture_shows_facing_and_beams():
    game = Small(".../.../.12", NORTHWARD + "zap = true")
    before = game.env.render()
    game.step("zap turn-left")
    changed = (game.env.render() != before).reshape(3, 32, 3, -1).any((1, 3))
    assert changed.tolist() == [[False, True, False], [True, True, True], [False, False, True]]


def test_a_files_training_table_is_passed_on():
    source = EnvSource(name="", text=load_game("meadow").text + "[training]\nrounds = 5")
    assert source.training == {"rounds": 5}
