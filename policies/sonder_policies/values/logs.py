"""What the agents in a log value, with no environment."""

from collections.abc import Mapping
from itertools import pairwise

from sonder_envs.errors import InputError, unknown
from sonder_envs.inputs import whole_arguments
from sonder_envs.logs import Moves, read_log
from sonder_envs.logs.columns import visible
from sonder_envs.logs.roles import Names, Roles
from sonder_envs.table_files import Source, title_of
from sonder_policies.values.verdicts import FEWEST_DECISIONS, Values


@whole_arguments
def judge_log(
    path: Source,
    agent: str | None = None,
    stretches: int = 1,
    seed: int = 0,
    *,
    events: Names = None,
    columns: Roles = None,
) -> dict[str, list[Values]]:
    """By agent, one `Values` for each of `stretches` equal, consecutive parts of its moves.

    `path`, `events` and `columns` are as in `read_log`.
    """
    if stretches < 1:
        raise InputError(f"stretches must be at least 1, not {stretches}")
    if seed < 0:
        raise InputError(f"seed must be at least 0, not {seed}")
    log = moves_to_judge(path, agent, stretches, None, events, columns)
    return {name: judge_stretches(moves, stretches, seed) for name, moves in log.items()}


def moves_to_judge(
    path: Source, agent: str | None, stretches: int, most: int | None, events: Names, columns: Roles
) -> dict[str, Moves]:
    """The first `most` moves of `agent`, or else of each agent."""
    log = read_log(path, events=events, columns=columns)
    if agent is not None:
        if (agent := visible(str(agent))) not in log:
            raise InputError(f"{title_of(path)}: {unknown('agent', agent, log)}")
        log = {agent: log[agent]}
    log = {name: moves.part(slice(most)) for name, moves in log.items()}
    require_enough(path, {name: len(moves.action) for name, moves in log.items()}, stretches)
    return log


def require_enough(
    path: Source, counts: Mapping[str, int], stretches: int, what: str = "moves"
) -> None:
    """Beside an agent that can be judged, one with too few moves gets "cannot tell"."""
    busiest = max(counts, key=lambda name: counts[name])
    if (most := counts[busiest]) < FEWEST_DECISIONS * stretches:
        each = f" for each of {stretches:,} stretches" if stretches > 1 else ""
        raise InputError(
            f"{title_of(path)}: too short: {busiest!r} has {most:,} {what}, and needs "
            f"{FEWEST_DECISIONS}{each}"
        )


def judge_stretches(moves: Moves, stretches: int, seed: int) -> list[Values]:
    from sonder_policies.values.tabular import judge_moves

    cuts = pairwise(len(moves.action) * part // stretches for part in range(stretches + 1))
    return [judge_moves(moves.part(slice(*cut)), seed) for cut in cuts]
