"""The kernel that plays recorded moves again, in one world."""

from sonder_envs.games.batch import finish_steps, move_worlds
from sonder_envs.games.moves import Moves
from sonder_envs.games.rules import is_legal, is_over, reset
from sonder_envs.games.state import Array, kernel
from sonder_envs.rollout import Steps

SOUND, OUT_OF_TURN, BLOCKED, PAST_THE_END = range(4)


@kernel
def replay(
    compiled: Array,
    worlds: Array,
    cells: Array,
    seeds: Array,
    episodes: Array,
    rows: Array,
    seats: Array,
    actions: Array,
    steps: Steps,
    moves: Moves,
) -> tuple[int, int]:
    """Writes each move into its row. Returns the first fault and its move, or SOUND."""
    rules, world = compiled[0], worlds[0]
    for move in range(len(actions)):
        row, seat, episode = rows[move], int(seats[move]), episodes[move]
        if move == 0 or episodes[move - 1] != episode:
            reset(rules, world, cells[0], seeds[episode])
        if seat != world.turn:
            return OUT_OF_TURN, move
        if not is_legal(rules, world, seat, int(actions[move])):
            return BLOCKED, move
        action = actions[move : move + 1]
        move_worlds(compiled, worlds, cells, seat, action, steps.reward[row], moves, row, (0, 1))
        is_last = move + 1 == len(actions) or episodes[move + 1] != episode
        if is_over(world) and not is_last:
            return PAST_THE_END, move + 1
        if is_last and not is_over(world):
            world.truncated = True
        if is_last or rows[move + 1] != row:
            finish_steps(compiled, worlds, cells, steps, row, (0, 1))
    return SOUND, 0
