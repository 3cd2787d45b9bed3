"""A DQN's updates in plain torch. The other backends are tested against it."""

from collections.abc import Iterator, Mapping
from typing import Any

from sonder_envs.arrays import Array, on_host
from sonder_envs.rollout import Steps
from sonder_policies.clock import Clock
from sonder_policies.data.batches import Batch, n_step_transitions
from sonder_policies.data.replay import Replay
from sonder_policies.trainer import Trainer

# This many minibatches get their targets together, from the same weights.
MINIBATCHES_AT_ONCE = 4


class ReplayTrainer(Trainer):
    """Trains a `DQNLearner` on a replay of its transitions."""

    def __init__(self, dqn: Any) -> None:
        super().__init__(dqn.name, dqn, dqn.settings, dqn.share, self._minibatches)
        self.replay = Replay(dqn.settings.seeds, dqn.settings.replay)

    def observe(self, steps: Steps, reward: Array, discount: float, span: int) -> None:
        steps, reward = Steps(*map(on_host, steps)), on_host(reward)
        self.replay.add(n_step_transitions(steps, reward, discount, span, self.settings.seeds))

    def _minibatches(self, count: int, clock: Clock) -> Iterator[Batch]:
        for chunk in self.chunks(self.slots(count, clock)):
            yield from self.module.minibatches(self.replay.take(chunk))

    def slots(self, count: int, clock: Clock) -> Array:
        """Those of `count` minibatches: [seeds, rows]."""
        return self.replay.slots(clock.draws(self.name, count * self.settings.batch))

    def chunks(self, slots: Any) -> list[Any]:
        size = MINIBATCHES_AT_ONCE * self.settings.batch
        return [slots[:, top : top + size] for top in range(0, slots.shape[1], size)]

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"replay": self.replay.get_state()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self.replay.set_state(state["replay"])
