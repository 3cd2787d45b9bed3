"""What the agents in a log value, with no environment."""

from itertools import pairwise
from pathlib import Path

from sonder_envs.errors import InputError, unknown
from sonder_envs.inputs import whole_arguments
from sonder_envs.logs import read_log
from sonder_policies.values.verdicts import FEWEST_DECISIONS, Values


@whole_arguments
def judge_log(
    path: str | Path, agent: str | None = None, stretches: int = 1, seed: int = 0
) -> dict[str, list[Values]]:
    """By agent, one `Values` for each of `stretches` equal, consecutive parts of its moves."""
    if stretches < 1:
        raise InputError(f"stretches must be at least 1, not {stretches}")
    if seed < 0:
        raise InputError(f"seed must be at least 0, not {seed}")
    log = read_log(path)
    if agent is not None:
        if agent not in log:
            raise InputError(f"{path}: {unknown('agent', agent, log)}")
        log = {agent: log[agent]}
    # Beside an agent that can be judged, one with too few moves gets "cannot tell".
    busiest = max(log, key=lambda name: len(log[name].action))
    if (most := len(log[busiest].action)) < FEWEST_DECISIONS * stretches:
        each = f" for each of {stretches:,} stretches" if stretches > 1 else ""
        raise InputError(
            f"{path}: too short: {busiest!r} has {most:,} moves, and needs {FEWEST_DECISIONS}{each}"
        )
    from sonder_policies.values.tabular import judge_moves

    judged = {}
    for name, moves in log.items():
        cuts = pairwise(len(moves.action) * part // stretches for part in range(stretches + 1))
        judged[name] = [judge_moves(moves.part(slice(*cut)), seed) for cut in cuts]
    return judged
