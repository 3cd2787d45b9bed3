"""A DQN's updates for a whole rollout, in one call of a kernel."""

from sonder_policies.clock import Clock
from sonder_policies.data.batches import Losses
from sonder_policies.kernels.q_learning import learn
from sonder_policies.kernels.transitions import FIELDS
from sonder_policies.learners.backends.reference import MINIBATCHES_AT_ONCE, ReplayTrainer
from sonder_policies.trainer import run_kernel


class KernelTrainer(ReplayTrainer):
    def sgd_steps(self, count: int, clock: Clock) -> Losses:
        dqn, replay = self.module, tuple(self.replay.fields[name] for name in FIELDS)
        slots = self.slots(count, clock).reshape(self.settings.seeds, count, -1)
        arguments = slots, MINIBATCHES_AT_ONCE, replay, dqn.target.arrays()[1]
        return {"loss": run_kernel(learn, self.optimizer, dqn.online, *arguments)}
