from functools import cache

import numpy as np
import pytest

from driving import play
from sonder_envs.games.symbols import STAY
from sonder_envs.games.worlds import GameWorlds

THINGS = {"a": "items.apple", "b": "items.berry", "m": "terrain.mud"}


@pytest.fixture
def planning(position):
    def planning(rows, rewards, more=""):
        top = "".join(f'{key}.letter = "{x}"\n' for x, key in THINGS.items() if x in rows)
        table = f'policy = "planner"\nrewards = {{ {rewards} }}\n{more}'
        return position(rows, top + "company = true", other=table)

    return planning


@pytest.mark.parametrize(
    ("rows", "rewards", "more", "choices"),
    [
        ("L#a.O.b", "apple = 2, berry = 1", "", "W"),
        ("L#a.O.b", "apple = 1, berry = 2", "", "E"),
        ("L#a.O.b", "apple = 1, berry = 1", "", "EW"),
        ("L#aOb", "apple = -1, berry = -1", "", "."),
        ("L#aO......b", "apple = 1, berry = 9", "discount = 0.95", "E"),
        ("L#aO......b", "apple = 1, berry = 9", "discount = 0.5", "W"),
        ("L#b..O..aaa", "apple = 2, berry = 3", "", "E"),
        ("L#Oma/##...", "apple = 10, mud = -1", "", "E"),
        ("L#Oma/##...", "apple = 10, mud = -3", "", "S"),
        ("L#Oma/##...", "apple = 10, mud = -3, step = -3", "", "E"),
        ("L#Oma", "apple = 10, mud = -20", "", "."),
        ("L#.Om", "mud = 1", "", "E"),
        ("L...O..", "company = 1", "", "W"),
        ("#LO..", "company = -1", "", "E"),
        ("#L#/#O#/#.#/#a#", "company = 5, apple = 1", "", "N."),
        ("L#l.O.o", "own_pellet = 1, pellet_taken = 5", "", "E"),
        ("L.l.O.o", "own_pellet = 1, pellet_taken = 5", 'eats = ["learner", "other"]', "W"),
    ],
)
def test_its_table_decides_its_moves(planning, rows, rewards, more, choices):
    assert planning(rows, rewards, more).choices() == choices


def test_its_noise_is_a_random_legal_move(planning):
    shares = planning("L#.Oa", "apple = 1", "noise = 0.3").shares(1)
    assert shares == pytest.approx({"E": 0.8, "W": 0.1, ".": 0.1}, abs=0.03)


def test_it_finds_a_prize_at_the_end_of_the_longest_corridor(planning):
    bends = ["#" * 63 + ".", "." * 64, "." + "#" * 63, "." * 64] * 15
    rows = "/".join(["L#.O" + "." * 60, *bends[:-1], "." * 63 + "a"])
    assert planning(rows, "apple = 1").shares(1, keys=8) == {"E": 1}


def best_return(layout, worth, start, rounds):
    """Exactly, over every set of items taken."""

    @cache
    def value(cell, taken, left):
        return left and max(
            (worth[to] if to != cell and to not in taken else 0)
            + 0.9 * value(to, taken | {to} if worth[to] > 0 else taken, left - 1)
            for to in layout.neighbours(cell)
        )

    return value(start, frozenset(), rounds)


def test_it_earns_the_most_that_can_be_earned_from_four_prizes(planning):
    random, shares = np.random.default_rng(0), []
    for _ in range(12):
        letters = random.permutation(list("Oaabbmmmm##".ljust(25, "."))).reshape(5, 5)
        rows = "/".join([*map("".join, letters), "#####", "L####"])
        game = planning(rows, "apple = 10, berry = 4, mud = -3")
        worth = [{"a": 10, "b": 4, "m": -3}.get(letter, 0) for letter in rows.replace("/", "")]
        earned = sum(
            0.9**n * game.match.move(4, game.match.scripted_action("other")).rewards["other"]
            for n in range(30)
        )
        layout = game.game.layout
        shares.append(earned / best_return(layout, worth, layout.starts[1], 30))
    assert shares == pytest.approx([1] * 12, abs=0.002)


def test_it_is_never_held_between_two_choices_of_prizes(small_game):
    rows = "/".join(["L" + "." * 11, *["." * 12] * 10, "." * 11 + "O"])
    top = "items.apple.count = 15\nitems.berry.count = 7\nterrain.mud.count = 25"
    table = 'policy = "planner"\ndiscount = 0.99\nrewards = { apple = 10, berry = 4, mud = -0.5 }'
    game = small_game(rows, top, other=table)
    # Without the blurring of distances, it is held in each of these episodes.
    worlds = GameWorlds(game, [31, 38, 95, 96])
    play(worlds, [STAY] * 150)
    assert not np.isin(worlds.engine.cells, [*map(game.kinds.index, game.file.items)]).any()
