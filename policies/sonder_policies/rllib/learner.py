"""The RLlib Learner, round the plain `Agent`."""

from functools import partial
from typing import Any

from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from torch import Tensor

from sonder_envs.errors import InputError
from sonder_policies.agent import Agent
from sonder_policies.clock import Clock
from sonder_policies.data.batches import Batch, Losses, stacked
from sonder_policies.format_1 import agent_state
from sonder_policies.trainer import Trainer

AGENT = "agent"


class EmoteLearner(TorchLearner):
    """Holds the replays and an optimizer for each module that trains; frozen ones have none."""

    def configure_optimizers(self) -> None:
        self.agent = Agent(self.module.model)
        if self.config.stock_updates:
            _require_trainer(self.agent)
        for name, part in self.agent.parts.items():
            trainer = getattr(part, "trainer", None)
            if isinstance(trainer, Trainer) and (weights := trainer.optimizer.weights):
                self.register_optimizer(module_id=name, optimizer=trainer.optimizer, params=weights)
                if self.config.stock_updates:
                    trainer.sgd_steps = partial(self._stock_steps, trainer)  # type: ignore[method-assign]

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Batch, fwd_out: Losses
    ) -> Tensor:
        """Seeds share no weights, so the sum gives each the gradient of its own loss."""
        return fwd_out["loss"].sum()

    def _stock_steps(self, trainer: Trainer, count: int, clock: Clock) -> Losses:
        """`Learner.update` costs more than a minibatch does, so it is bypassed unless the config
        has `stock_updates`. Both ways give the same bits."""
        history = []
        for batch in trainer.minibatches(count, clock):
            self.update(MultiAgentBatch({trainer.name: SampleBatch(batch)}, env_steps=1))
            history.append(self._latest_losses[trainer.name])
        return stacked(history)

    def compute_losses(self, *, fwd_out: dict[str, Losses], batch: Any) -> dict[str, Tensor]:
        self._latest_losses = fwd_out
        return super().compute_losses(fwd_out=fwd_out, batch=batch)

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self._check_component(AGENT, components, not_components):
            state[AGENT] = self.agent.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        if "updater" in state:
            state = {key: value for key, value in state.items() if key != "optimizer"} | {
                AGENT: agent_state(state, self.agent.model.state_dict())
            }
        # Without the 0, RLlib ignores weights that are no newer than its own.
        super().set_state(state | {"weights_seq_no": 0})
        if AGENT in state:
            self.agent.set_state(state[AGENT])

    def _get_optimizer_state(self) -> dict[str, Any]:
        """The agent's state has the optimizers'."""
        return {}


def _require_trainer(agent: Agent) -> None:
    trainer = getattr(agent.learner, "trainer", None)
    if not (isinstance(trainer, Trainer) and trainer.module is agent.learner):
        raise InputError(
            f"stock_updates cannot reach {agent.settings.algorithm}, which takes its own steps; "
            "leave it out, or subclass sonder_policies.learners.dqn.DQNLearner"
        )
