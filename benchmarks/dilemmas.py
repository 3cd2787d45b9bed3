"""Coins, Harvest and Clean Up beside SocialJax: their rules, their statistics and their speed.

CHECKOUT is a copy of github.com/cooperativex/SocialJax at 9df972d.

python -m venv PEERS
PEERS/bin/pip install jax==0.6.2 flax==0.10.7 optax distrax gymnax hydra-core wandb
PEERS/bin/pip install colorama safetensors
python benchmarks/dilemmas.py CHECKOUT --peers PEERS/bin/python

Its PPO takes many minutes on a CPU, and is timed only with --parts ppo.
"""

import argparse
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from sonder_envs.games.engine import Engine
from sonder_envs.games.game import load_game
from sonder_envs.games.moves import game_rollout
from sonder_envs.games.symbols import AGENT, BEAM, DIRT, FLOOR, WALL, WATER
from sonder_envs.games.worlds import GameWorlds

GAMES = ("coins", "harvest", "clean-up")
# SocialJax's number for each of our actions, and its heading for each of our facings.
THEIR_ACTION = np.array([2, 4, 3, 5, 6, 0, 1, 7, 8])
THEIR_HEADING = np.array([2, 1, 0, 3])
LOTS, SPEED_WORLDS = 48, (64, 512)
# SocialJax has restarted by the time that it reports an episode's last round.
ROUNDS = 999
MIXES = {
    "random": lambda seat: None,
    "cooperators": lambda seat: "cooperator",
    "defectors": lambda seat: "defector",
    # Every other seat defects.
    "mixed": lambda seat: ("cooperator", "defector")[seat % 2],
}


class Peer:
    def __init__(self, python, checkout):
        command = [python, Path(__file__).with_name("socialjax_peer.py"), checkout.resolve()]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __call__(self, *call):
        pickle.dump(call, self.process.stdin)
        self.process.stdin.flush()
        if not self.process.stdout.peek(1):
            sys.exit("SocialJax's process has failed")
        return pickle.load(self.process.stdout)


class Board:
    """Our worlds, written and read in SocialJax's terms."""

    def __init__(self, name, count, seed=0):
        self.engine = engine = Engine(game := load_game(name), count)
        engine.reset(np.arange(count) + seed * count)
        self.layout, self.seats, self.area = game.layout, len(game.agents), len(game.layout.terrain)
        items = game.file.kinds_of(next(iter(game.file.items)))
        self.items, self.parts = items, engine.parts[0]
        first_agent = {"coins": 5, "harvest": 6, "clean-up": 10}[name]
        theirs = {1: WALL, 2: BEAM, 6: WATER, 7: WATER, 8: DIRT, 9: BEAM} | dict(
            enumerate(items, 3)
        )
        self.our_kind = np.array([theirs.get(kind, FLOOR) for kind in range(first_agent)])
        self.our_kind = np.pad(self.our_kind, (0, self.seats), constant_values=AGENT)
        self.steps = game_rollout(engine.task, 1, count, moves=False).steps

    @property
    def cells(self):
        return self.engine.cells[:, : self.area]

    def load(self, state, round_number):
        engine, (rows, columns, headings) = self.engine, np.moveaxis(state["places"], -1, 0)
        kinds = self.our_kind[state["grid"].reshape(len(rows), -1)]
        terrain = np.where(np.array(self.layout.terrain) == WATER, WATER, FLOOR)
        self.cells[:] = np.where(kinds == AGENT, terrain, kinds)
        engine.worlds["cell"][:, : self.seats] = rows * self.layout.width + columns
        engine.worlds["round"] = round_number
        engine.extras["facing"][:, : self.seats] = THEIR_HEADING[headings]
        engine.extras["dirt"] = (self.cells == DIRT).sum(1)
        engine.extras["zapped"] = 0
        # Marks are looked for only after a beam.
        engine.extras["action"] = self.parts["zap_action"]

    def play(self, actions):
        engine = self.engine
        engine.play_round(actions.T.astype(np.int8, "C"), engine.observe_all(), self.steps, None, 0)
        return engine.worlds["reward"][:, : self.seats]


def set_positions(board, chance):
    """Random maps, on half of which the agents crowd into one square of 4x4."""
    count, (width, height) = len(board.cells), (board.layout.width, board.layout.height)
    parts, grid = board.parts, np.zeros((count, board.area), int)
    density = chance.random((count, 1))
    for number, crop in enumerate(parts["crops"][: parts["crop_count"]]):
        soil = crop["soil"][: crop["soil_count"]]
        grown = chance.random((count, len(soil))) < density / parts["crop_count"]
        grid[:, soil] = np.where(grown, 3 + number, grid[:, soil])
    grid[:, np.array(board.layout.terrain) == WATER] = 6
    river = parts["river"][: parts["river_count"]]
    grid[:, river] = 7 + (chance.random((count, len(river))) < density)
    if parts["zap_action"] >= 0:
        grid[(grid == 0) & (chance.random(grid.shape) < 0.1)] = 2
    corners = chance.integers([-1, -1], [height - 2, width - 2], (count, 1, 2))
    corners = corners.clip(0, [height - 4, width - 4])
    crowd = corners + np.dstack(np.divmod(chance.random((count, 16)).argsort(), 4))
    spread = np.dstack(np.divmod(chance.random(grid.shape).argsort()[:, :16], width))
    places = np.where(np.arange(count)[:, None, None] % 2, crowd, spread)[:, : board.seats]
    grid = grid.reshape(count, height, width)
    under = (np.arange(count)[:, None], places[..., 0], places[..., 1])
    grid[under] = np.where(grid[under] >= 6, grid[under], 0)
    return {"grid": grid, "places": np.dstack([places, chance.integers(4, size=places.shape[:2])])}


def rules(peer, name, options):
    count, chance = options.positions, np.random.default_rng(options.seed)
    ours, theirs = Board(name, count), Board(name, count)
    position = set_positions(ours, chance)
    actions = chance.integers(ours.engine.task.actions, size=(count, ours.seats))
    after = peer("step_from", name, position["grid"], position["places"], THEIR_ACTION[actions])
    theirs.load(after, 1)
    unsure = in_two_beams(theirs, actions)
    ours.parts["crop_count"] = 0
    is_equal, is_exact, ends = np.zeros(count, bool), np.zeros(count, bool), []
    for lot in range(LOTS):
        ours.load(position, 0)
        ours.engine.worlds["key"] = lot
        same = ours.play(actions) == after["rewards"]
        mine, its = ours.engine, theirs.engine
        same &= (mine.worlds["cell"] == its.worlds["cell"])[:, : ours.seats]
        same &= (mine.extras["facing"] == its.extras["facing"])[:, : ours.seats]
        same &= mine.extras["zapped"][:, : ours.seats] == after["zapped"]
        is_exact |= same.all(1) & (ours.cells == theirs.cells).all(1)
        is_equal |= same.all(1) & ((ours.cells == theirs.cells) | unsure).all(1)
        ends.append(mine.worlds["cell"].copy())
    by_lot = (np.array(ends) != ends[0]).any((0, 2))
    print(
        f"{name}: of {count:,} positions, {is_exact.sum():,} end alike in places, facings, zaps, "
        f"rewards and cells ({(by_lot & is_exact).sum():,} of them under one of the lots for a "
        f"cell); {(is_equal & ~is_exact).sum():,} differ only in cells written twice; "
        f"{(~is_equal).sum():,} differ otherwise. Views: {equal_views(theirs, after['views'])}"
    )


def in_two_beams(board, actions):
    """The cells that one agent fires at while another, which does not, faces them. SocialJax then
    writes both the old kind and the new one in one scatter, whose order JAX leaves undefined."""
    engine, unsure = board.engine, np.zeros((len(actions), board.area + 1), bool)
    seats, worlds = slice(board.seats), np.arange(len(actions))[:, None, None]
    beams = board.parts["beam"][engine.worlds["cell"][:, seats], engine.extras["facing"][:, seats]]
    for action in (board.parts["zap_action"], board.parts["clean_action"]):
        fired, faced = np.zeros_like(unsure), np.zeros_like(unsure)
        fired[worlds, np.where((actions == action)[..., None], beams, board.area)] = True
        faced[worlds, np.where((actions != action)[..., None], beams, board.area)] = True
        unsure |= fired & faced
    return unsure[:, :-1]


def equal_views(board, views):
    """SocialJax shows the viewer itself, and at its north and south the cells ahead come last."""
    grid, seats = board.engine.task.grid, np.arange(board.seats)[:, None]
    is_upright = board.engine.extras["facing"][:, : board.seats, None] % 2 == 1
    kinds = board.our_kind[views].reshape(*views.shape[:2], -1)
    kinds = np.where(is_upright, kinds, kinds[..., ::-1])
    seen = board.engine.observe_all()[0].swapaxes(0, 1)[..., : grid.cells]
    same = np.delete(board.parts["shown_as"][seats, kinds] == seen, grid.centre, -1).all(-1)
    return f"{same.sum():,} of {same.size:,} equal."


def episodes(board, script_of, step, seed):
    """Each episode's figures. `step` plays a round, and gives its rewards and who was zapped."""
    engine, chance, totals = board.engine, np.random.default_rng(seed), 0
    for number in range(ROUNDS):
        actions = chance.integers(engine.task.actions, size=(len(board.cells), board.seats))
        for seat in filter(script_of, range(board.seats)):
            actions[:, seat] = engine.scripted_actions(seat, script_of(seat))
        rewards, zapped = step(actions, number)
        standing = np.isin(board.cells, board.items).sum(1) / ROUNDS
        totals += np.array(
            [rewards.sum(1), standing, engine.extras["dirt"] / ROUNDS, zapped.sum(1)]
        )
    return dict(zip(("team return", "mean items", "mean dirt", "zapped"), totals, strict=True))


def statistics(peer, name, options):
    for mix in options.mixes:
        seed, script_of = 2 * (options.seed * len(MIXES) + list(MIXES).index(mix)), MIXES[mix]
        ours, theirs = Board(name, 4 * options.episodes, seed), Board(name, options.episodes, seed)

        def our_step(actions, _, board=ours):
            return board.play(actions), board.engine.extras["zapped"]

        def their_step(actions, round_number, board=theirs):
            board.load(state := peer("advance", THEIR_ACTION[actions]), round_number + 1)
            return state["rewards"], state["zapped"]

        theirs.load(peer("begin", name, options.episodes, seed), 0)
        found = (
            episodes(ours, script_of, our_step, seed),
            episodes(theirs, script_of, their_step, seed + 1),
        )
        for figure in (each for each in found[0] if found[0][each].any() or found[1][each].any()):
            means = [side[figure].mean() for side in found]
            errors = [side[figure].std(ddof=1) / np.sqrt(len(side[figure])) for side in found]
            both = "; SocialJax ".join(map("{:.2f} ± {:.2f}".format, means, errors))
            gap = (means[0] - means[1]) / (np.hypot(*errors) or 1)
            print(f"{name}, {mix}, {figure}: Sonder {both} (z = {gap:.1f})", flush=True)


def our_speed(name, count, seconds):
    """Through `round`, with every seat's transition written to a rollout."""
    worlds = GameWorlds(load_game(name), np.arange(count))
    shape = (1000, len(worlds.task.agents), count)
    actions = np.random.default_rng(0).integers(worlds.task.actions, size=shape, dtype=np.int8)
    rollout, played, start = worlds.new_rollout(8, moves=True), 0, None
    while start is None or time.process_time() - start < seconds:
        for number, chosen in enumerate(actions):
            for turn in worlds.round(rollout, number % 8):
                turn.take(chosen[turn.seat])
        # The first episode may compile.
        played, start = (0, time.process_time()) if start is None else (played + 1000, start)
    return played * count / (time.process_time() - start)


def speed(peer, name, options):
    ours = max(our_speed(name, count, options.seconds) for count in SPEED_WORLDS)
    theirs = peer("speed", name, options.seconds)
    print(
        f"{name}: {ours:,.0f} rounds a second; SocialJax {theirs:,.0f}; {ours / theirs:.0f} times"
    )


def ppo(peer, name, options):
    print(
        f"{name}: SocialJax's PPO, {peer('ppo_speed', name, options.seconds):,.0f} rounds a second"
    )


def main():
    parts = {part.__name__: part for part in (rules, statistics, speed, ppo)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", metavar="CHECKOUT", type=Path)
    parser.add_argument("--peers", metavar="PYTHON", default=sys.executable, help="one with JAX")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts)[:-1])
    parser.add_argument("--games", nargs="+", choices=GAMES, default=GAMES)
    parser.add_argument("--mixes", nargs="+", choices=MIXES, default=list(MIXES))
    parser.add_argument("--positions", type=int, default=5000)
    parser.add_argument("--episodes", type=int, default=48, help="SocialJax's; Sonder has 4 times")
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not (options.checkout / "socialjax" / "environments").is_dir():
        parser.error(f"{options.checkout} is not a checkout of SocialJax")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    peer = Peer(options.peers, options.checkout)
    with peer.process:
        for part in options.parts:
            print(f"\n# {part}", flush=True)
            for name in options.games:
                parts[part](peer, name, options)
                sys.stdout.flush()


if __name__ == "__main__":
    main()
