"""Where a learner trains: the environment and its frozen agents, as plain data."""

from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Discriminator, model_validator

from sonder_envs.adapters.encoding import Field, require_fit
from sonder_envs.inputs import Settings
from sonder_envs.plugins import GREEDY, file_in, is_reference
from sonder_envs.source import EnvSource
from sonder_envs.spec import EnvSpec, Grid
from sonder_policies.settings import TrainingSettings, unstored


class FrozenWeights(Settings):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    source: str
    """Where it was copied from. It is never read again."""
    weights: bytes
    """A safetensors file."""


class FrozenRun(FrozenWeights):
    """The acting network of one seed of a finished run."""

    kind: Literal["run"] = "run"
    task: EnvSpec
    settings: TrainingSettings
    kinds: list[int]
    """Without `fields`: how it sees each kind of cell."""
    fields: list[Field]
    """How it reads an observation, unless that comes as the networks take it."""
    seat: int | None = unstored(None)
    """Of a team's run, the seat whose policy it is. `weights` are then the whole team's."""

    def fits(self, host: EnvSpec) -> bool:
        """The kernels trust that every index is in range, and a run may be a stranger's."""
        alike = self.settings.seeds == 1 and (
            bool(self.fields) or self.task.actions == host.actions
        )
        alike = alike and self.seat in (None, *self.task.learners) and not self.settings.own_learner
        if self.settings.reciprocity:
            alike = alike and self.task.events == host.events and len(host.agents) == 2
        if self.fields:
            require_fit(self.fields, self.task)
            return alike and not self.kinds
        if not all(isinstance(task.observation, Grid) for task in (self.task, host)):
            return False
        shapes = [
            task.observation.model_dump(exclude={"kinds", "absent_kinds"})
            for task in (self.task, host)
        ]
        count = len(host.grid.kinds)
        in_range = len(self.kinds) == count and set(self.kinds) <= set(range(count))
        same = shapes[0] == shapes[1] and len(self.task.grid.kinds) == count
        return alike and same and in_range


class Filter(Settings):
    """RLlib's MeanStdFilter, with the statistics that it ended with."""

    mean: list[float]
    spread: list[float]
    clip: float | None
    in_float64: bool
    """Whether it was given float64, which must not be narrowed before it is centred."""


class FrozenModule(FrozenWeights):
    """The layers of a stock RLlib module."""

    kind: Literal["rllib"] = "rllib"
    layers: list[str]
    samples: bool
    fields: list[Field]
    """How it reads an observation, unless it takes a game's one-hot features."""
    filter: Filter | None = None


FrozenNetwork = Annotated[FrozenRun | FrozenModule, Discriminator("kind")]


class Problem(EnvSource):
    frozen: dict[str, FrozenNetwork] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By agent, the policies that are networks."""
    samples: bool = unstored(False)
    """Whether models that their own library plays draw their actions. In a run that was stored
    without it, only RLlib's do, and only in a Discrete space."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, policy in self.sources.items():
            if name not in self.frozen and policy != "random" and not is_reference(policy):
                raise ValueError(f"the policy of {name!r}, {policy!r}, has not been loaded")
        for name, network in self.frozen.items():
            if isinstance(network, FrozenRun) and not network.fits(self.task):
                raise ValueError(f"the frozen network of {name!r} does not fit the environment")
        return self

    def played(self, agent: str) -> str:
        """Its policy, as `make_actor` takes it."""
        policy = self.policies[agent]
        if self.samples or policy.startswith(GREEDY):
            return policy
        is_rllib = (path := file_in(policy)) and path.is_dir()
        draws = is_rllib and self.controls_at(self.task.agents.index(agent)).is_single
        return policy if draws or not is_reference(policy) else GREEDY + policy

    @property
    def code(self) -> list[str]:
        """The `package.module:name` references that playing it imports."""
        return self.code_without(())

    def code_without(self, agents: Collection[str]) -> list[str]:
        unneeded = {*self.frozen, *agents}
        policies = [policy for name, policy in self.sources.items() if name not in unneeded]
        return super().code + list(filter(is_reference, policies))
