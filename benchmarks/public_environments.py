"""`selfish` beside random play in public environments, and `infer`'s verdict on what it learned.

    pip install mpe2 lbforaging rlcard pymunk box2d cogrid
    python benchmarks/public_environments.py [NAME ...] --out runs/public

It prints a Markdown row for each, with any failure in place of its figures. An environment whose
row is stored in --out is not run again.
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from scipy import stats

import sonder
from sonder.training.stored import StoredRun
from sonder_cluster.startup import ray_session
from sonder_envs.errors import InputError, RunError
from sonder_policies.collection.evaluation import evaluate_beside

# Steps cost more than updates here, so a short run replays each step more often than by default.
SHORT = {"worlds": 16, "batch": 128, "replays": 32.0, "target_every": 256, "learning_rate": 1e-3}
SHORT_PPO = {"algorithm": "ppo", "worlds": 16, "rollout": 25, "epochs": 4, "minibatches": 4}
SHORT_PPO |= {"discount": 0.9, "learning_rate": 1e-3}
PPO_ON_PICTURES = SHORT_PPO | {"worlds": 8, "rollout": 40, "epochs": 2}
PPO_ON_PICTURES |= {"discount": 0.95, "learning_rate": 5e-4}
# For a reward that comes several rounds after the action that earned it.
DELAYED = {"steps": 5}
# For a rare reward, most of which teammates earn by chance.
NOISY = DELAYED | {"worlds": 32, "hidden": 32, "replays": 16.0, "learning_rate": 1e-3}
SEAT_ROUNDS = 16_384


class Case(NamedTuple):
    """The agents that do not learn move at random, unless `others` gives them a policy."""

    function: str
    arguments: dict[str, Any]
    learner: str
    truth: str
    rounds: int
    episodes: int = 200
    others: dict[str, Any] = {}  # noqa: RUF012
    max_rounds: int = 100
    settings: dict[str, Any] = SHORT

    @property
    def options(self) -> dict[str, Any]:
        return {
            "others": {"*": "random"} | self.others,
            "env_arguments": self.arguments,
            "max_rounds": self.max_rounds,
        }


def zoo(name: str, *rest: Any, api: str = "parallel", arguments: Any = (), **named: Any) -> Case:
    return Case("pettingzoo:make", {"env_type": api, "id": name, **dict(arguments)}, *rest, **named)


def mpe(name: str, *rest: Any, **named: Any) -> Case:
    return Case(f"mpe2.{name}:parallel_env", {}, *rest, **named)


classic = partial(zoo, api="aec")
pursuit = partial(zoo, "sisl/pursuit-v6", "pursuer_0", "Touching and catching evaders")
PURSUIT = {"x_size": 8, "y_size": 8, "n_pursuers": 2, "n_evaders": 4, "max_cycles": 25}
# A third of the usual sides, and so of the speeds, which are in pixels.
SMALL_PONG = {"render_ratio": 6, "ball_speed": 3, "left_paddle_speed": 4, "right_paddle_speed": 4}
FORAGING = {
    "players": 2,
    "min_player_level": 1,
    "max_player_level": 2,
    "min_food_level": 1,
    "max_food_level": 1,
    "field_size": [6, 6],
    "max_num_food": 2,
    "sight": 6,
    "max_episode_steps": 25,
    "force_coop": False,
}
WINS, CHIPS = "Winning", "Chips won"
CASES = {
    "tictactoe": classic("classic/tictactoe-v3", "player_1", WINS, 8_000),
    "connect_four": classic("classic/connect_four-v3", "player_0", WINS, 10_000),
    "go": classic("classic/go-v6", "black_0", WINS, 12_000, 100, arguments={"board_size": 5}),
    "leduc_holdem": classic("classic/leduc_holdem-v4", "player_0", CHIPS, 6_000, 1000),
    "texas_holdem": classic("classic/texas_holdem-v4", "player_0", CHIPS, 6_000, 1000),
    "rps": zoo(
        "classic/rps-v2", "player_0", WINS, 4_000, 50, others={"player_1": lambda last: last % 3}
    ),
    "pursuit": pursuit(180_000, 1500, arguments=PURSUIT, settings=SHORT_PPO),
    "pursuit_alone": pursuit(8_000, 50, arguments=PURSUIT | {"n_catch": 1, "surround": False}),
    "multiwalker": zoo("sisl/multiwalker-v10", "walker_0", "Carrying the package", 8_000),
    "knights_archers_zombies": zoo(
        "butterfly/knights_archers_zombies-v11",
        "archer_0",
        "Kills",
        140_000,
        150,
        max_rounds=200,
        settings=SHORT_PPO | {"rollout": 64, "discount": 0.95},
    ),
    "pistonball": zoo(
        "butterfly/pistonball-v6",
        "piston_2",
        "The ball moving left",
        28_000,
        200,
        arguments={"n_pistons": 4, "continuous": False, "max_cycles": 40},
        settings=PPO_ON_PICTURES,
    ),
    "cooperative_pong": zoo(
        "butterfly/cooperative_pong-v6",
        "paddle_0",
        "Keeping the ball in play",
        56_000,
        400,
        arguments=SMALL_PONG,
        settings=DELAYED | {"replay": 24_000},
    ),
    "simple_tag": mpe(
        "simple_tag_v4", "adversary_0", "Touching the prey", 240_000, 600, settings=NOISY
    ),
    "simple_adversary": mpe("simple_adversary_v3", "agent_0", "Nearness to the goal", 20_000, 600),
    "simple_spread": mpe("simple_spread_v4", "agent_0", "Covering the landmarks", 20_000, 400),
    "simple_push": mpe("simple_push_v3", "agent_0", "Nearness to the goal", 8_000, 100),
    "simple_speaker_listener": mpe(
        "simple_speaker_listener_v4",
        "listener_0",
        "Nearness to the named landmark",
        10_000,
        100,
        others={"speaker_0": lambda colour: int(colour.argmax())},
    ),
    "foraging": Case("lbforaging.foraging:ForagingEnv", FORAGING, "agent_0", "Food loaded", 16_000),
    "overcooked": Case(
        "cogrid.envs.registry:make",
        {"environment_id": "Overcooked-CrampedRoom-V0"},
        "0",
        "Onions potted, soups dished and served",
        12_000,
        24,
    ),
}


def figure(estimate: dict[str, Any]) -> str:
    return "{mean:.2f} ({low:.2f} to {high:.2f})".format(**estimate)


def return_of(learner: Any, problem: Any, case: Case, policy: str | None = None) -> dict[str, Any]:
    """The learner's, or another policy's in its seat, with a 95% interval over the episodes."""
    seats = {problem.task.learner: (policy, None)} if policy else {}
    outcomes, _ = evaluate_beside(learner, problem, case.episodes, seats)
    returns = outcomes[0, :, problem.task.outcomes.index(f"return/{case.learner}")]
    mean, error = returns.mean(), stats.t.ppf(0.975, len(returns) - 1) * stats.sem(returns)
    return {"mean": mean, "low": mean - error, "high": mean + error}


def learned(case: Case, folder: Path, seed: int) -> list[str]:
    settings = case.settings | {"rounds": case.rounds, "episodes": 2, "seed": seed}
    settings |= {"learner": case.learner, "cores": 1, "progress": False}
    sonder.train(case.function, "selfish", out=folder, **case.options, **settings)
    run = StoredRun(folder)
    judge = partial(return_of, run.learner(run.settings), run.problem, case)
    chance, own = judge("random"), judge()
    return [figure(chance), figure(own), "yes" if own["low"] > chance["high"] else "no"]


def verdict(case: Case, folder: Path, seed: int) -> str:
    options = case.options
    options["others"] |= {case.learner: folder}
    found = sonder.infer(
        case.function, agent=case.learner, rounds=SEAT_ROUNDS, seed=seed, progress=False, **options
    )
    return " ".join(found.agents[case.learner].sentences)


def row(name: str, folder: Path, seed: int) -> list[str]:
    case, began = CASES[name], time.process_time()
    cells = [f"`{name}`", f"`{case.learner}`", f"{case.rounds:,}"]
    try:
        cells += learned(case, folder, seed)
        cells.append(verdict(case, folder, seed))
    except (InputError, RunError) as error:
        cells += [""] * (6 - len(cells)) + [f"Refused: {error}"]
    return [*cells, case.truth, f"{time.process_time() - began:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--out", type=Path, default=Path("runs/public"))
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if strays := set(options.names) - CASES.keys():
        parser.error(f"no such environment: {min(strays)}")
    options.out.mkdir(parents=True, exist_ok=True)
    heads = "Environment, Learner, Rounds, Random, `selfish`, Clear, `infer`, Truth, CPU seconds"
    print(f"| {heads.replace(', ', ' | ')} |\n{'| --- ' * 9}|", flush=True)
    with ray_session("local", cores=1):
        for name in options.names or CASES:
            if not (stored := options.out / f"{name}.json").exists():
                stored.write_text(json.dumps(row(name, options.out / name, options.seed)))
            print(f"| {' | '.join(json.loads(stored.read_text()))} |", flush=True)


if __name__ == "__main__":
    main()
