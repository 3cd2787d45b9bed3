"""An EnvRunner that steps many worlds at once and returns arrays, not Episode objects."""

import uuid
from functools import cached_property
from typing import Any, NamedTuple

from ray.rllib.core import COMPONENT_RL_MODULE
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.checkpoints import Checkpointable

from sonder_cluster.checkpoints import refusing_misfits
from sonder_envs.rollout import Rollout
from sonder_policies.collection.exploration import TrainingCollector, share_of_worlds
from sonder_policies.collection.on_device import collector_for
from sonder_policies.format_1 import collector_state
from sonder_policies.rllib.modules import LEARNER, frozen_id
from sonder_policies.rllib.players import ModuleSeat, spaces_of

COLLECTOR = "collector"


class Position(NamedTuple):
    """Where a remote runner's worlds stand. The Algorithm keeps it, so no runner is missed."""

    name: str
    state: dict[str, Any]


class ArrayEnvRunner(EnvRunner, Checkpointable):
    """The local runner has all the worlds. Remote runner i of n has part i of each seed's."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self._position_name: str | None = None
        self.make_module()

    def make_module(self) -> None:
        self.module = self.config.get_multi_rl_module_spec(inference_only=True).build()

    @cached_property
    def collector(self) -> TrainingCollector:
        share = (self.worker_index - 1, self.num_workers) if self.worker_index else (0, 1)
        learner, task = self.module[LEARNER].part, self.config.problem.task
        worlds = learner.settings.seeds * len(share_of_worlds(learner.settings, *share))
        others = {
            seat: ModuleSeat(self.module[frozen_id(task.agents[seat])], worlds)
            for seat in task.frozen
        }
        return collector_for(self.config.problem, learner, others, *share)

    def sample(self, *, rounds_done: int = 0, **kwargs: Any) -> Rollout:
        """The rollout that follows `rounds_done` rounds of each seed."""
        return self.collector.collect(rounds_done)

    def sample_from(
        self, position: Position | None, weights: dict[str, Any], rounds_done: int
    ) -> tuple[Rollout, Position]:
        """Depends on its arguments alone, so Ray may repeat it on a restarted runner."""
        # A restore may play the open episodes again, with the frozen modules.
        self.module.set_state(weights)
        if position is None:
            self.__dict__.pop("collector", None)
        elif position.name != self._position_name:
            with refusing_misfits("an env runner's part of the checkpoint"):
                self._restore(position.state)
        self._position_name = uuid.uuid4().hex
        rollout = self.sample(rounds_done=rounds_done)
        return rollout, Position(self._position_name, self.collector.get_state())

    def get_spaces(self) -> dict[str, Any]:
        return dict.fromkeys([INPUT_ENV_SPACES, LEARNER], spaces_of(self.config.problem.task))

    def assert_healthy(self) -> None:
        assert self.collector.env is not None

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = {}
        if self._check_component(COMPONENT_RL_MODULE, components, not_components):
            state[COMPONENT_RL_MODULE] = self.module.get_state()
        if not self.num_workers and self._check_component(COLLECTOR, components, not_components):
            state[COLLECTOR] = self.collector.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        """RLlib's weight broadcasts can be dropped, so remote runners take theirs per sample."""
        if COMPONENT_RL_MODULE in state and not self.worker_index:
            self.module.set_state(state[COMPONENT_RL_MODULE])
        if COLLECTOR in state:
            self._restore(state[COLLECTOR])

    def _restore(self, collector: dict[str, Any]) -> None:
        is_format_1 = "visits" in collector
        self.collector.set_state(collector_state(collector) if is_format_1 else collector)

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[()], dict[str, Any]]:
        return (), {"config": self.config}
