"""CPU time and peak memory of Sonder's commands, on a usual input and on ten times as much.

python benchmarks/width.py                # every case
python benchmarks/width.py maze report    # those whose names begin so
"""

import argparse
import itertools
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from gymnasium import spaces
from pettingzoo import ParallelEnv

import sonder
import sonder_envs
from sonder.terminal import show_table
from sonder_envs.mazes.maze import drawing_of

ROUNDS = 50_000
AGENTS_BY_SIDE = {20: 2, 64: 8}
SONDER = [sys.executable, "-m", "sonder"]
Command = list[str]

# Inputs. Each is written into the working folder, and returns its name.


def game(side: int) -> str:
    """A hall with pillars, and foragers for whom pellets lie on a sixteenth of the floor."""
    agents = AGENTS_BY_SIDE[side]
    symbols = np.full((side, side), ".")
    symbols[3::4, 3::4] = "#"
    symbols[side // 2, 2 : 2 + 2 * agents : 2] = letters = list("LMNOPQRS"[:agents])
    text = f'map = """\n{drawing_of(symbols)}"""\n'
    for letter in letters:
        text += f'[agents.{letter}]\nstart = "{letter}"\npellets = {side**2 // 16 // agents}\n'
        text += "rewards = { own_pellet = 10, step = -1 }\n"
        text += 'policy = "forager"\nnoise = 0.2\n' * (letter != "L")
    Path(f"hall-{side}.toml").write_text(text)
    return f"hall-{side}.toml"


def orchard(side: int) -> str:
    """Every agent learns. All move at once, face a way and may zap, and apples grow back."""
    agents = AGENTS_BY_SIDE[side]
    symbols = np.full((side, side), ".")
    symbols[1::4, :], symbols[side // 2, 2 : 2 + 2 * agents : 2] = "a", "P"
    text = (
        f'map = """\n{drawing_of(symbols)}"""\nsimultaneous = true\nview = 9\nmax_rounds = 2500\n'
    )
    text += '[facing]\n[zap]\n[items.apple]\nsoil = "a"\ngrowth = 0.01\n'
    for letter in "LMNOPQRS"[:agents]:
        text += f'[agents.{letter}]\nstart = "P"\nrewards = {{ apple = 1 }}\n'
    Path(f"orchard-{side}.toml").write_text(text)
    return f"orchard-{side}.toml"


def log(moves: int) -> str:
    """A walker on a ring of states, one for each 200 moves, who drifts toward the first."""
    states, random = moves // 200, np.random.default_rng(0)
    state, lines = 0, ["episode,state,action,next_state,terminated,food"]
    for move, draw in enumerate(random.random(moves).tolist()):
        state = state if move % 100 else int(random.integers(states))
        action = int(draw < (0.7 if state > states // 2 else 0.3))
        after = (state + 2 * action - 1) % states
        lines.append(f"{move // 100},{state},{action},{after},0,{int(after % 50 == 0)}")
        state = after
    Path(f"log-{moves}.csv").write_text("\n".join(lines))
    return f"log-{moves}.csv"


def trained_team(side: int) -> str:
    if not Path(f"orchard-{side}", "summary.json").exists():
        measure(train_team(side))
    return f"orchard-{side}"


def rooms(side: int) -> str:
    """Rooms of 7 by 7 cells, 16 starts spread over them, and a goal two rooms from each."""
    symbols = np.full((side, side), ".")
    symbols[::8], symbols[:, ::8] = "#", "#"
    symbols[8::8, 4::8], symbols[4::8, 8::8] = ".", "."
    symbols[1 :: side // 4, 1 :: side // 4] = "S"
    symbols[14 :: side // 4, 14 :: side // 4] = "G"
    Path(f"rooms-{side}.txt").write_text(drawing_of(symbols))
    return f"rooms-{side}.txt"


def trained(side: int) -> str:
    if not Path(f"hall-{side}", "summary.json").exists():
        measure(train(side))
    return f"hall-{side}"


def copies(count: int) -> list[str]:
    """One run under other seeds and settings: four runs make a row of a report."""
    source, folders = trained(20), [f"copies/{index}" for index in range(count)]
    for index, folder in enumerate(folders):
        skipped = shutil.ignore_patterns("checkpoints", "tensorboard", "*.html")
        shutil.copytree(source, folder, ignore=skipped, dirs_exist_ok=True)
        config = json.loads(Path(folder, "config.json").read_text())
        config["settings"] |= {"seed": index % 4, "own_weight": index // 4 / 1000}
        Path(folder, "config.json").write_text(json.dumps(config))
    return folders


def recording(moves: int, suffix: str) -> str:
    if not Path(name := f"moves-{moves}.{suffix}").exists():
        measure(call(record, game(20), moves, name))
    return name


def fresh(folder: str) -> list[str]:
    shutil.rmtree(folder, ignore_errors=True)
    return ["--out", folder]


class Lights(ParallelEnv):
    """Each agent sees a picture with one lit half, and is paid for naming that half."""

    possible_agents = ("ann", "bob")

    def __init__(self, side: int) -> None:
        self.space = spaces.Box(0, 255, (side, side, 3), np.uint8)

    def observation_space(self, agent: str) -> spaces.Box:
        return self.space

    def action_space(self, agent: str) -> spaces.Discrete:
        return spaces.Discrete(2)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self.random, self.agents = np.random.default_rng(seed), list(self.possible_agents)
        return self.light(), {name: {} for name in self.agents}

    def step(self, actions: dict[str, int]) -> tuple[Any, ...]:
        rewards = {name: float(actions[name] == half) for name, half in self.lit.items()}
        never = dict.fromkeys(self.agents, False)
        return self.light(), rewards, never, never, {name: {} for name in self.agents}

    def light(self) -> dict[str, np.ndarray]:
        self.lit = {name: int(self.random.random() < 0.5) for name in self.agents}
        pictures = {name: np.full(self.space.shape, 40, np.uint8) for name in self.agents}
        for name, picture in pictures.items():
            picture.reshape(2, -1)[self.lit[name]] = 255
        return pictures


# Work that has no command. `call` runs each in a process of its own.


def call(function: Callable[..., Any], *arguments: Any) -> Command:
    return [sys.executable, "-c", f"import width; width.{function.__name__}(*{arguments!r})"]


def record(game: str, moves: int, path: str) -> None:
    """Forty episodes of the scripts beside a random learner, over and over."""
    from sonder_envs.games.recordings import Episode, write_recording

    env, episodes = sonder_envs.env(game), []
    env.action_space(env.learner).seed(0)
    for seed in range(40):
        env.reset(seed=seed)
        actions = []
        while env.match.is_running:
            agent = env.agent_selection
            chance = partial(env.action_space(agent).sample, env.observe(agent)["action_mask"])
            actions.append(int(chance() if agent == env.learner else env.scripted_action(agent)))
            env.step(actions[-1])
        episodes.append(Episode(seed, actions))
    repeats = round(moves / np.mean([len(episode.actions) for episode in episodes]))
    write_recording(path, game, itertools.islice(itertools.cycle(episodes), repeats))


def step_game(game: str, rounds: int, run: str | None = None) -> None:
    """With a run, its policy plays the learner. Otherwise the learner stays where it is."""
    env, policy = sonder_envs.parallel_env(game), sonder.load(run) if run else None
    for round_ in range(rounds):
        if not env.agents:
            seen, _ = env.reset(seed=round_)
        actions = {name: env.scripted_action(name) for name in env.agents[1:]}
        seen, *_ = env.step(actions | {"L": policy.act(seen["L"]) if policy else 4})


def step_maze(maze: str, steps: int) -> None:
    env = sonder_envs.MazeEnv(maze, obstacles_per_trial=1)
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(4, size=steps).tolist():
        if any(env.step(action)[2:4]):
            env.reset()


def results(*runs: str) -> None:
    sonder.results(*runs)


def through_python(name: str, arguments: list[Any], options: dict[str, Any]) -> None:
    getattr(sonder, name)(*arguments, **options).show()


# The cases.


def train_team(side: int) -> Command:
    options = f"--rounds {ROUNDS} --set episodes=8"
    return [*SONDER, "train", orchard(side), *options.split(), *fresh(f"orchard-{side}")]


def on_team(command: str, *options: str) -> Callable[[int], Command]:
    return lambda side: [*SONDER, command, trained_team(side), *options]


def film(rounds: int) -> Command:
    Path("film.gif").unlink(missing_ok=True)
    return [*SONDER, "film", orchard(20), "film.gif", "--rounds", str(rounds)]


def infer(side: int) -> Command:
    return [*SONDER, "infer", game(side), "--agent", "M", "--rounds", str(ROUNDS)]


def train(side: int) -> Command:
    return [*SONDER, "train", game(side), "--rounds", str(ROUNDS), *fresh(f"hall-{side}")]


def on_run(command: str, side: int) -> Command:
    return [*SONDER, command, trained(side)]


def explain_moves(suffix: str, moves: int) -> Command:
    return [*on_run("explain", 20), "--trajectories", recording(moves, suffix)]


def train_on_images(side: int) -> Command:
    options = f"--learner ann --other bob=random --env-argument side={side} --rounds 4096"
    options += " --set max_rounds=16 --set episodes=64"
    return [*SONDER, "train", "width:Lights", *options.split(), *fresh("images")]


def cooperate(rule: str, side: int, agents: int) -> Command:
    options = f"--sharing {rule} --agents {agents} --seeds 1"
    return [*SONDER, "cooperate", rooms(side), *options.split(), *fresh("cooperated")]


def dry_run(trials: int) -> Command:
    weights = np.linspace(0, 1, trials).tolist()
    Path("sweep.toml").write_text(f'games = ["{game(64)}"]\nparameters.own_weight = {weights}\n')
    return [*SONDER, "sweep", "sweep.toml", "--dry-run"]


class Case(NamedTuple):
    unit: str
    sizes: tuple[int, ...]
    command: Callable[[int], Command]


EXPERTS, SIDE, HALLS = "learn-from-experts", "cells a side", tuple(AGENTS_BY_SIDE)
MOVES, LOGS, RUNS = (10**5, 10**6, 10**7), (10**5, 10**6), (10, 100, 1000)
CASES = {
    "game: train": Case(SIDE, HALLS, train),
    "game: evaluate": Case(SIDE, HALLS, partial(on_run, "evaluate")),
    "game: explain": Case(SIDE, HALLS, partial(on_run, "explain")),
    "game: report": Case(SIDE, HALLS, partial(on_run, "report")),
    "game: env": Case(SIDE, HALLS, lambda n: call(step_game, game(n), ROUNDS)),
    "game: act": Case(SIDE, HALLS, lambda n: call(step_game, game(n), ROUNDS, trained(n))),
    "game: infer": Case(SIDE, HALLS, infer),
    "orchard: train": Case(SIDE, HALLS, train_team),
    "orchard: evaluate": Case(
        SIDE, HALLS, on_team("evaluate", "--other", "M=random", "--episodes", "20")
    ),
    "orchard: crossplay": Case(
        SIDE, HALLS, on_team("crossplay", "--partner", "random", "--episodes", "20")
    ),
    "orchard: film": Case("rounds", (200, 2000), film),
    "log: infer": Case(
        "moves", LOGS, lambda n: [*SONDER, "infer", "--trajectories", log(n), "--events", "food"]
    ),
    "log: Python": Case(
        "moves",
        LOGS,
        lambda n: call(through_python, "infer", [], {"trajectories": log(n), "events": "food"}),
    ),
    "images: train": Case("pixels a side", (84, 266), train_on_images),
    "moves: CSV": Case("moves", MOVES, partial(explain_moves, "csv")),
    "moves: NPZ": Case("moves", MOVES, partial(explain_moves, "npz")),
    "runs: report": Case("runs", RUNS, lambda n: [*SONDER, "report", *copies(n)]),
    "runs: results": Case("runs", RUNS, lambda n: call(results, *copies(n))),
    "sweep: dry run": Case("trials", (1000, 10_000), dry_run),
    "maze: env": Case(SIDE, (320, 1024), lambda n: call(step_maze, rooms(n), 2 * ROUNDS)),
    "maze: experts": Case(SIDE, (320, 512, 1024), lambda n: cooperate(EXPERTS, n, 16)),
    "maze: pooled": Case(SIDE, (320, 512, 1024), lambda n: cooperate("pooled", n, 16)),
    "team: experts": Case("agents", (26, 256), partial(cooperate, EXPERTS, 64)),
    "team: pooled": Case("agents", (26, 256), partial(cooperate, "pooled", 64)),
}


def measure(command: Command) -> tuple[float, float]:
    """CPU seconds and peak bytes of a process and all below it, shared pages counted once."""
    paths = [str(Path(__file__).parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    with Path("output.txt").open("w") as output:
        process = psutil.Popen(command, stdout=output, stderr=output, env=environment)
    seconds, peak = {}, 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        memory = 0
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                memory += member.memory_full_info().pss
                seconds[member.pid] = sum(member.cpu_times()[:2])
        peak = max(peak, memory)
        time.sleep(0.2)
    _, status, usage = ended
    if status:
        raise SystemExit(f"{' '.join(command)[:200]} failed:\n{Path('output.txt').read_text()}")
    # Samples miss a brief peak, and the kernel's own account misses Ray's workers.
    return (
        max(sum(seconds.values()), usage.ru_utime + usage.ru_stime),
        max(peak, 1024 * usage.ru_maxrss),
    )


def main(names: tuple[str, ...]) -> None:
    rows = []
    for name, case in CASES.items():
        for size in case.sizes if name.startswith(names or "") else ():
            seconds, peak = measure(case.command(size))
            rows.append([name, f"{size:,} {case.unit}", f"{seconds:.1f}", f"{peak / 1e9:.2f}"])
            print(*rows[-1], sep=", ", file=sys.stderr)
    show_table(["Case", "Size", "CPU seconds", "Peak GB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--keep", metavar="DIR", help="a folder for the inputs, to use them again")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        Path(folder := arguments.keep or temporary).mkdir(exist_ok=True)
        os.chdir(folder)
        main(tuple(arguments.names))
