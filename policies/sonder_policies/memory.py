"""How much memory a run takes."""

from sonder_envs.spec import EnvSpec, Grid
from sonder_policies.registry import imagines, is_team
from sonder_policies.settings import TrainingSettings


def memory_needed(task: EnvSpec, settings: TrainingSettings) -> int:
    """About how many bytes the run's arrays take, with the copy that a checkpoint makes."""
    grid, seats, hidden = task.observation, len(task.agents), settings.hidden
    entries, area = 4 * grid.entries, 0
    if isinstance(grid, Grid):
        entries, area = grid.entries, grid.width * grid.height
    learners = len(task.learners)
    networks = (2 if imagines(task, settings) else learners) * (1 + settings.reciprocity)
    replay = settings.replay * (2 * entries + task.actions + 9)
    replay *= settings.algorithm != "ppo" or imagines(task, settings)
    weights = 5 * 4 * hidden * (sum(grid.sizes) + hidden)
    batch = settings.batch * 4 * (4 * hidden + sum(grid.sizes))
    views = 2 if settings.inference == "none" else 2 + seats * (seats + 1 + task.actions)
    views = 2 + 2 * seats + 3 * learners if is_team(task) else views
    worlds = settings.worlds * (settings.rollout * views * entries + 5 * area)
    evidence = 0 if settings.inference == "none" else 20_000 * seats * entries
    outcomes = settings.episodes * 8 * (1 + len(task.outcomes))
    return (
        2 * settings.seeds * (networks * (replay + weights) + batch + worlds + evidence + outcomes)
    )
