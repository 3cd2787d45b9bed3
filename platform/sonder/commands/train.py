"""`sonder train`."""

from typing import Annotated

from typer import Argument, Option

import sonder
from sonder.commands.options import (
    Address,
    Assignments,
    Cores,
    EnvArguments,
    Out,
    parse_assignments,
    parse_policies,
    whole_option,
    with_assignments,
)
from sonder_envs.errors import InputError

Part = Annotated[str | None, Option(help="Replaces this part of the method.")]


def train(
    game: Annotated[
        str,
        Argument(
            help="A built-in game (see `sonder list`), a game file, or package.module:function."
        ),
    ],
    method: Annotated[str | None, Option(help="See `sonder list`.  [default: perspective]")] = None,
    seed: Annotated[int | None, whole_option("The first seed.  [default: 0]")] = None,
    seeds: Annotated[int | None, whole_option("How many consecutive seeds.  [default: 1]")] = None,
    rounds: Annotated[int | None, whole_option("Rounds for each seed.  [default: 1000000]")] = None,
    out: Out = None,
    baseline: Annotated[
        bool, Option("--baseline", help="Also train a selfish learner, and show both.")
    ] = False,
    algorithm: Annotated[
        str | None,
        Option(help="dqn, ppo or package.module:Class.  [default: dqn; ppo for several learners]"),
    ] = None,
    imagination: Part = None,
    inference: Part = None,
    weighting: Part = None,
    as_printed: Annotated[
        bool, Option("--as-printed", help="Run equation 2 as printed, without the repairs.")
    ] = False,
    assignments: Assignments = None,
    learner: Annotated[
        list[str] | None,
        Option(help="An agent that learns; repeatable."),
    ] = None,
    other: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=POLICY",
            help="Another agent's policy: a run folder, an RLlib checkpoint, a Stable-Baselines3 "
            ".zip, package.module:name or `random`; repeatable. The name * covers the rest. "
            "greedy+POLICY takes a network's likeliest action.",
        ),
    ] = None,
    env_argument: EnvArguments = None,
    fixed_symbols: Annotated[
        str | None,
        Option(metavar="0,1,2", help="In a PettingZoo grid: floor first, then walls and agents."),
    ] = None,
    moves: Annotated[
        str | None,
        Option(metavar="east,stay,...", help="In a PettingZoo grid: each action's move."),
    ] = None,
    device: Annotated[
        str | None, Option(help="cpu, cuda, or auto: a GPU for many seeds.  [default: auto]")
    ] = None,
    cores: Cores = None,
    env_runners: Annotated[int, whole_option("Remote env runners, for slow environments.")] = 0,
    processes: Annotated[int, whole_option("Share the seeds over so many processes.")] = 1,
    address: Address = None,
) -> None:
    """Train a learner beside independent agents, and evaluate it."""
    parts = {"imagination": imagination, "inference": inference, "weighting": weighting}
    parts["algorithm"] = algorithm
    named = {"method": method, "seed": seed, "seeds": seeds, "rounds": rounds, "device": device}
    adapter = {
        "learner": learner or None,
        "others": parse_policies(other) or None,
        "env_arguments": parse_assignments(env_argument, "--env-argument") or None,
        "fixed_symbols": fixed_symbols and fixed_symbols.replace(",", " ").split(),
        "moves": moves and moves.replace(",", " ").split(),
    }
    given = named | parts | adapter | {"as_printed": as_printed or None}
    settings = with_assignments(given, assignments)
    running = {"out": out, "baseline": baseline, "cores": cores, "env_runners": env_runners}
    running["processes"] = processes
    if taken := settings.keys() & {*running, "address", "game", "progress"}:
        raise InputError(f"--set: {min(taken)!r} is not a setting; see `sonder train --help`")
    sonder.train(game, address=address, **running, **settings).show()  # type: ignore[arg-type]
