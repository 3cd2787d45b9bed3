"""Where a learner trains: the environment and its frozen agents, as plain data."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Discriminator, model_validator

from sonder_envs.foreign.encoding import Field, require_fit
from sonder_envs.foreign.recipe import Recipe
from sonder_envs.games.description import describe
from sonder_envs.games.game import Game
from sonder_envs.games.symbols import PELLET, SCRIPTS
from sonder_envs.inputs import Settings
from sonder_envs.plugins import is_reference
from sonder_envs.task import Array, Task, Worlds
from sonder_policies.settings import TrainingSettings


class FrozenWeights(Settings):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    source: str
    """Where it was copied from. It is never read again."""
    weights: bytes
    """A safetensors file."""


class FrozenRun(FrozenWeights):
    """The acting network of a finished run's first seed."""

    kind: Literal["run"] = "run"
    task: Task
    settings: TrainingSettings
    kinds: list[int]
    """In a game: how it sees each kind of cell."""
    fields: list[Field]
    """In a foreign environment: how it reads an observation."""

    def fits(self, host: Task) -> bool:
        """The kernels trust that every index is in range, and a run may be a stranger's."""
        alike = self.task.actions == host.actions and self.settings.seeds == 1
        if not host.has_events:
            require_fit(self.fields, self.task)
            return alike
        shapes = [
            task.observation.model_dump(exclude={"kinds", "absent_kinds"})
            for task in (self.task, host)
        ]
        count = len(host.grid.kinds)
        in_range = len(self.kinds) == count and set(self.kinds) <= set(range(count))
        same = shapes[0] == shapes[1] and len(self.task.grid.kinds) == count
        return alike and same and in_range and not self.fields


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


class Problem(Settings):
    """A game, from the `text` of its file, or else a foreign environment, from its `recipe`."""

    name: str
    text: str | None = None
    recipe: Recipe | None = None
    frozen: dict[str, FrozenNetwork] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By agent, the policies that are networks."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.text is None) == (self.recipe is None):
            raise ValueError("a problem has either a game's text or an environment's recipe")
        for name, policy in self.policies.items():
            if name not in self.frozen and policy != "random" and not is_reference(policy):
                raise ValueError(f"the policy of {name!r}, {policy!r}, has not been loaded")
        for name, network in self.frozen.items():
            if isinstance(network, FrozenRun) and not network.fits(self.task):
                raise ValueError(f"the frozen network of {name!r} does not fit the environment")
        return self

    @cached_property
    def game(self) -> Game:
        if self.text is None:
            raise AttributeError(f"{self.name} is a foreign environment, not a game")
        return Game(self.text, self.name)

    @cached_property
    def task(self) -> Task:
        return self.recipe.task if self.recipe else describe(self.game)

    @property
    def policies(self) -> dict[str, str]:
        """By agent, the policies that the engine does not play by itself."""
        return self.recipe.others if self.recipe else unscripted(self.game)

    @property
    def code(self) -> list[str]:
        """The `package.module:name` references that playing it imports."""
        functions = [self.recipe.function] if self.recipe else []
        policies = [policy for name, policy in self.policies.items() if name not in self.frozen]
        return functions + list(filter(is_reference, policies))

    def worlds(self, keys: Array, threads: int = 1) -> Worlds:
        """A foreign environment runs in one thread."""
        from sonder_envs.foreign.worlds import ForeignWorlds
        from sonder_envs.games.worlds import GameWorlds
        from sonder_policies.frozen import make_player

        players = {
            seat: make_player(self.policies[name], self.frozen.get(name), self.task, len(keys))
            for seat, name in enumerate(self.task.agents)
            if name in self.policies
        }
        if self.recipe:
            return ForeignWorlds(self.recipe, keys, players)
        return GameWorlds(self.game, keys, players, threads)

    def true_rewards(self, seat: int) -> dict[str, float]:
        """For `oracle`, and for scoring an inference. No other method may read them."""
        return {str(event): reward for event, reward in self.game.agents[seat].rewards.items()}

    def given_analogy(self, seat: int) -> tuple[dict[int, int], bool]:
        """For `b-vis` and `b-invis`: the kinds that swap, and whether the status flips."""
        own, its = PELLET + self.game.learner, PELLET + seat
        return {own: its, its: own}, self.game.effect == "power"


def unscripted(game: Game) -> dict[str, str]:
    policies = {name: agent.policy for name, agent in game.file.agents.items()}
    return {name: policy for name, policy in policies.items() if policy and policy not in SCRIPTS}
