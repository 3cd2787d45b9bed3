"""The RLlib Learner, round the plain `Updater`."""

import copy
from typing import Any

from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from torch import Tensor

from sonder_envs.task import Rollout
from sonder_policies.device.choosing import choose_device
from sonder_policies.dqn import Batch, Losses, stacked
from sonder_policies.updating import Updater

UPDATER = "updater"


class EmoteLearner(TorchLearner):
    """Holds the replays and an optimizer for each module that trains; frozen ones have none."""

    def configure_optimizers(self) -> None:
        model = self.module.model
        device = None if self.config.stock_updates else choose_device(model.task, model.settings)
        self.updater = Updater(model, device)
        for name, optimizer in self.updater.optimizers.items():
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            self.register_optimizer(module_id=name, optimizer=optimizer, params=weights)

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Batch, fwd_out: Losses
    ) -> Tensor:
        """Seeds share no weights, so the sum gives each the gradient of its own loss."""
        return fwd_out["loss"].sum()

    def update_from_rollout(self, rollout: Rollout) -> None:
        """Stores a rollout and trains on the minibatches that it earns.

        `Learner.update` costs more than a minibatch does, so it is bypassed unless the config has
        `stock_updates`. Both ways give the same bits.
        """
        if self.config.stock_updates:
            self._update_through_rllib(rollout)
        else:
            self.updater.update(rollout)

    def _update_through_rllib(self, rollout: Rollout) -> None:
        self.updater.absorb(rollout)
        for name, count in self.updater.lessons():
            history = []
            for batch in self.updater.batches(name, count):
                self.update(MultiAgentBatch({name: SampleBatch(batch)}, env_steps=1))
                history.append(self._latest_losses[name])
            self.updater.record(name, stacked(history))
        self.updater.reflect()

    def compute_losses(self, *, fwd_out: dict[str, Losses], batch: Any) -> dict[str, Tensor]:
        self._latest_losses = fwd_out
        return super().compute_losses(fwd_out=fwd_out, batch=batch)

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self._check_component(UPDATER, components, not_components):
            state[UPDATER] = self.updater.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        # Without the 0, RLlib ignores weights that are no newer than its own.
        super().set_state(state | {"weights_seq_no": 0})
        if UPDATER in state:
            self.updater.set_state(state[UPDATER])

    # RLlib's own pair shares memory with the live optimizers.
    def _get_optimizer_state(self) -> dict[str, Any]:
        return copy.deepcopy(super()._get_optimizer_state())

    def _set_optimizer_state(self, state: dict[str, Any]) -> None:
        super()._set_optimizer_state(copy.deepcopy(state))
