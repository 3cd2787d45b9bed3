import numpy as np
import pytest

from sonder_envs.games.engine import Engine
from sonder_envs.games.game import Game
from sonder_envs.games.match import Match
from sonder_envs.games.symbols import STAY

LETTERS = "ESWN."


def small_game(rows, top="", learner="", other='policy = "forager"', third=None, first="learner"):
    """L, O and T start the agents, and l, o and t are their pellets. A slash ends a row."""
    tables = {"learner": learner, "other": other, "third": third}
    text = f'map = """\n{rows.replace("/", chr(10))}\n"""\n{top}\n'
    for name in sorted(tables, key=lambda name: name != first):
        if tables[name] is not None:
            pellets = name[0] if name[0] in rows else ""
            text += f'[agents.{name}]\nstart = "{name[0].upper()}"\nfixed_pellets = "{pellets}"\n'
            text += f"{tables[name]}\n"
    return Game(text)


class Position:
    """A small game after some moves, which are spelled E, S, W, N and a dot for staying."""

    def __init__(self, *args, **kwargs):
        self.game = small_game(*args, **kwargs)
        self.match = Match(self.game)
        self.match.reset(0)
        self.world = self.match.engine.worlds[0]

    def play(self, moves):
        for letter in moves.replace(" ", ""):
            self.match.require_running()
            report = self.match.move(LETTERS.index(letter))
            self.events, self.rewards = [*report.events.values()], [*report.rewards.values()]
            self.terminated, self.truncated = report.terminated, report.truncated
        return self

    def at(self, seat):
        return self.game.layout.position(int(self.world["cell"][seat]))

    def legal(self, seat):
        return "".join(np.compress(self.match.observe(seat)["action_mask"], list(LETTERS)))

    def view(self, seat):
        side = self.game.file.view
        cells = self.match.observe(seat)["observation"][: side * side].reshape(side, side)
        return "/".join("".join(".#ABDlot"[kind] for kind in row) for row in cells)

    def shares(self, seat, keys=2000):
        """How often the script takes each action here, over many keys."""
        engine = Engine(self.game)
        engine.load_snapshots(self.match.engine.snapshots().repeat(keys, axis=0))
        engine.worlds["key"] = np.arange(keys)
        counts = np.bincount(engine.scripted_actions(seat), minlength=STAY + 1)
        return {letter: n / keys for letter, n in zip(LETTERS, counts, strict=True) if n}

    def choices(self, seat=1):
        return "".join(self.shares(seat))


@pytest.fixture
def position():
    return Position


@pytest.fixture(name="small_game")
def small_game_fixture():
    return small_game


@pytest.fixture
def learner_second():
    """A built-in layout in which a hunter moves ahead of the learner."""
    return small_game(
        "..L.B.o/.###.#./......./.##.#../.#O....",
        'max_rounds = 30\nbutton = { effect = "power", rounds = 8 }',
        "pellets = 3\nrewards = { own_pellet = 20, win = 30, harmed = -50, harms = 10, step = -1 }",
        'policy = "hunter"\nnoise = 0.3\npellets = 6\nrewards = { own_pellet = 20, step = -1 }',
        first="other",
    )
