"""Where a run stands. Each part reads its own schedule from it."""

from sonder_envs.arrays import Array
from sonder_policies.rng import uniform
from sonder_policies.settings import TrainingSettings


class Clock:
    """It counts each seed's rounds: `rounds` so far, and `before` the latest rollout."""

    def __init__(self, settings: TrainingSettings, rounds: int = 0) -> None:
        self.settings = settings
        self.before = self.rounds = rounds

    def advance(self, rounds: int) -> None:
        self.before, self.rounds = self.rounds, self.rounds + rounds

    @property
    def finished(self) -> bool:
        return self.rounds >= self.settings.total_rounds

    @property
    def remaining(self) -> float:
        """The share of the run that was left before the latest rollout."""
        return 1 - self.before / self.settings.total_rounds

    def due(self, every: int) -> bool:
        """Whether the latest rollout passed a multiple of `every` rounds, or ended the run."""
        return self.finished or self.rounds // every > self.before // every

    def updates_due(self, share: float = 1.0) -> int:
        """How many minibatches the latest rollout earned, at `share` of the replay ratio."""
        rate = share * self.settings.replays / self.settings.batch
        return int(self.rounds * rate) - int(self.before * rate)

    def draws(self, purpose: str, *shape: int) -> Array:
        """In [0, 1), shaped [seeds, *shape]. They depend on the seed, the purpose and `rounds`."""
        return uniform(self.settings.seed_list, purpose, self.rounds, *shape)
