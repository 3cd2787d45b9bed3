"""Running means of each seed's figures, between one report and the next."""

import numpy as np

from sonder_envs.task import Array


class Tally:
    def __init__(self) -> None:
        self.sums: dict[str, Array] = {}

    def add(self, name: str, total: Array, count: Array | int = 1) -> None:
        entry = self.sums.setdefault(name, np.zeros((2, len(total))))
        entry[0] += total
        entry[1] += count

    def take(self) -> dict[str, Array]:
        """The means so far, NaN for a seed with nothing to count. The tally starts again."""
        sums, self.sums = self.sums, {}
        with np.errstate(invalid="ignore"):
            return {name: total / count for name, (total, count) in sums.items()}
