"""How much memory a run takes, and defaults that keep it small where observations are large."""

from collections.abc import Mapping
from typing import Any

from sonder_envs.rollout import bytes_of
from sonder_envs.spec import EnvSpec, Grid
from sonder_policies.registry import imagines, is_team, keeps_replay
from sonder_policies.settings import TrainingSettings

# For each seed and learning seat, by default.
REPLAY_BYTES, PICTURE_REPLAY_BYTES, ROLLOUT_BYTES = 2**30, 2**29, 2**27
# A convolution's update costs as much for each row in a small minibatch as in a large one.
FOR_PICTURES: dict[str, Any] = {
    "worlds": 16,
    "batch": 32,
    "learning_rate": 5e-4,
    "target_every": 512,
}
FEWEST_WORLDS = 4


def sized_for(
    task: EnvSpec, settings: TrainingSettings, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Defaults in place of those in `settings`, of which the user has chosen `given`."""
    row = 2 * bytes_of(task.acting.observation) + task.actions
    sizes: dict[str, Any] = {}
    if task.pictures:
        worlds = min(FOR_PICTURES["worlds"], ROLLOUT_BYTES // (row * settings.rollout))
        worlds = max(FEWEST_WORLDS, worlds // FEWEST_WORLDS * FEWEST_WORLDS)
        rounds = max(2, ROLLOUT_BYTES // (row * (settings.worlds if "worlds" in given else worlds)))
        sizes = FOR_PICTURES | {"worlds": worlds, "rollout": min(settings.rollout, rounds)}
    sizes = {key: value for key, value in sizes.items() if key not in given}
    least = sizes.get("worlds", settings.worlds) * sizes.get("rollout", settings.rollout)
    room = (PICTURE_REPLAY_BYTES if task.pictures else REPLAY_BYTES) // row
    return sizes | ({"replay": max(least, room)} if room < settings.replay else {})


def memory_needed(task: EnvSpec, settings: TrainingSettings) -> int:
    """About how many bytes the run's arrays take, with the copy that a checkpoint makes."""
    grid, seats, hidden = task.observation, len(task.agents), settings.hidden
    modelled = 1 + len(task.others)
    ahead = task.actions if task.looks_ahead or settings.weighting == "beta" else 2
    entries, area = 4 * grid.entries, 0
    if isinstance(grid, Grid):
        entries, area = grid.entries, grid.width * grid.height
    learners = len(task.learners)
    networks = (2 if imagines(task, settings) else learners) * (1 + settings.reciprocity)
    replays = keeps_replay(task, settings) * (1 if settings.algorithm == "ppo" else networks)
    replay = replays * settings.replay * (2 * entries + task.actions + 9)
    weights = 5 * 4 * hidden * (sum(grid.sizes) + hidden)
    batch = settings.batch * 4 * (4 * hidden + sum(grid.sizes))
    views = 2 if settings.inference == "none" else 2 + 2 * seats + modelled * (modelled - 1 + ahead)
    views = 2 + 2 * seats + 3 * learners if is_team(task) else views
    worlds = settings.worlds * (settings.rollout * views * entries + 5 * area)
    evidence = 0 if settings.inference == "none" else 20_000 * modelled * entries
    outcomes = settings.episodes * 8 * (1 + len(task.outcomes))
    plain = replay + networks * weights + batch + worlds + evidence + outcomes
    return 2 * settings.seeds * (plain + _for_views(task, settings))


def _for_views(task: EnvSpec, settings: TrainingSettings) -> int:
    """What pictures or a history add."""
    if (acting := task.acting) is task:
        return 0
    rows = settings.replay * (settings.algorithm != "ppo") + 2 * settings.worlds * settings.rollout
    learners = len(task.learners) * (1 + settings.reciprocity)
    return (2 * learners * rows + 4 * settings.batch) * bytes_of(acting.observation)
