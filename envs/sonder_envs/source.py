"""An environment as plain data: a game's text, or how to build a user's PettingZoo environment.

This is the one place that tells the two apart. What they can do differs only as `task` says.
"""

import math
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import Field as Declared
from pydantic import model_validator

from sonder_envs.adapters.actions import ActionSpace, Controls
from sonder_envs.adapters.config import PettingZooConfig
from sonder_envs.adapters.encoding import Field, encode, observed
from sonder_envs.adapters.pictures import encode_pictures
from sonder_envs.adapters.seats import fields_for
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.games.description import describe
from sonder_envs.games.game import Game
from sonder_envs.games.moves import game_rollout
from sonder_envs.games.symbols import FLOOR, PELLET, SCRIPTS
from sonder_envs.inputs import Settings
from sonder_envs.plugins import GREEDY, packed, unpack
from sonder_envs.rollout import bytes_of
from sonder_envs.sight import SightedEnv
from sonder_envs.spec import LONGEST_HISTORY, EnvSpec
from sonder_envs.transitions import blank_rollout
from sonder_envs.vector_env import VectorEnv

# With its id, it tells this process from any other.
PROCESS = os.urandom(8)


class EnvSource(Settings):
    name: str
    text: str | None = None
    recipe: PettingZooConfig | None = None
    seating: dict[str, str | None] = Declared(default={}, exclude_if=lambda seating: not seating)
    """By agent, a policy in place of the game file's, or None for one that is to learn."""
    history: int = Declared(
        default=1, ge=1, le=LONGEST_HISTORY, strict=True, exclude_if=lambda n: n == 1
    )
    own_scales: bool = Declared(default=False, exclude_if=lambda own: not own)
    """Whether a game's learners have unequal reward scales. A run that was stored without it
    trained them all on the first one's, and goes on so."""

    @classmethod
    def of_game(cls, game: Game) -> Self:
        differ = bool(describe(game).teammate_scales)
        return cls(name=game.name, text=game.text, seating=game.seating, own_scales=differ)

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if (self.text is None) == (self.recipe is None):
            raise ValueError("a problem has either a game's text or an environment's recipe")
        return self

    def __getstate__(self) -> dict[Any, Any]:
        """On its way to an env runner or a cluster, it takes along the code that has no module."""
        return super().__getstate__() | {"code": ((PROCESS, os.getpid()), packed(self.code))}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(state)
        sender, code = state.get("code", (None, {}))
        if sender != (PROCESS, os.getpid()):
            unpack(code)

    @cached_property
    def game(self) -> Game:
        if self.text is None:
            raise InputError(f"this needs a game, and {self.name} is a PettingZoo environment")
        return Game(self.text, self.name, seating=self.seating)

    @cached_property
    def task(self) -> EnvSpec:
        task = self.recipe.task if self.recipe else describe(self.game)
        if not (self.recipe or self.own_scales):
            task = task.model_copy(update={"teammate_scales": []})
        return task if self.history == 1 else task.model_copy(update={"history": self.history})

    @property
    def policies(self) -> dict[str, str]:
        """By agent, the policies that do not come with the environment."""
        if self.recipe:
            return self.recipe.others
        given = zip(self.game.names, (agent.policy for agent in self.game.agents), strict=True)
        return {name: policy for name, policy in given if policy and policy not in SCRIPTS}

    @property
    def sources(self) -> dict[str, str]:
        """The `policies`, less what says how to play them."""
        return {name: policy.removeprefix(GREEDY) for name, policy in self.policies.items()}

    @property
    def scripts(self) -> list[str]:
        """The names of the scripts that can play any of its seats."""
        return [] if self.recipe else self.game.scripts

    @property
    def training(self) -> dict[str, Any]:
        """The settings of a game file's `[training]` table, unchecked."""
        return {} if self.recipe else dict(self.game.file.training)

    @property
    def code(self) -> list[str]:
        """The `package.module:name` references that building it imports."""
        return [self.recipe.function] if self.recipe else []

    @property
    def fields(self) -> list[Field]:
        """How an observation is read. There are none where it comes as the networks take it."""
        return self.recipe.fields if self.recipe else []

    @property
    def worlds_at_once(self) -> int:
        """How many copies it is worth stepping together."""
        return 64 if self.recipe else 8192

    @property
    def round_bytes(self) -> int:
        """What one round of one world takes in a rollout, with every seat's moves."""
        task = self.task
        views = (
            0 if task.acting is task else 2 * len(task.learners) * bytes_of(task.acting.observation)
        )
        return (blank_rollout if self.recipe else game_rollout)(task, 1, 1).nbytes + views

    @property
    def can_draw(self) -> bool:
        return self.recipe is None

    def vector_env(self, keys: Array, threads: int = 1) -> VectorEnv:
        """A world for each key. Only a game uses more than one thread."""
        env: Any = self._plain_env(keys, threads)
        return env if self.task.acting is self.task else SightedEnv(env, self.task, len(keys))

    def _plain_env(self, keys: Array, threads: int) -> VectorEnv:
        if self.recipe:
            from sonder_envs.adapters.vector_env import PettingZooVectorEnv

            return PettingZooVectorEnv(self.recipe, keys)
        from sonder_envs.games.worlds import GameWorlds

        return GameWorlds(self.game, keys, threads)

    def controls(self, seat: int | None = None) -> Controls:
        """Of a learning seat, by default the first."""
        name = self.task.agents[self.task.learner if seat is None else seat]
        own = self.recipe.action_spaces if self.recipe else {}
        first = own.get(self.task.agents[self.task.learner]) if seat in self.task.frozen else None
        return (own.get(name) or first or self._plain_actions).controls

    def encode(self, observation: Any, seat: int | None = None) -> Array:
        """What the PettingZoo environment gave, as the networks take it: [entries]."""
        if self.recipe:
            return encode(
                self.recipe.fields_at(self.task.learner if seat is None else seat), [observation]
            )[0]
        if not isinstance(observation, Mapping) or "observation" not in observation:
            raise InputError("an observation is a dict with `observation` and `action_mask`")
        entries, sizes = np.ravel(observation["observation"]), self._sizes
        if entries.shape != sizes.shape or not ((entries >= 0) & (entries < sizes)).all():
            raise InputError(f"this is not an observation of {self.name}")
        return entries.astype(np.uint8)

    def frame(self, observation: Any, seat: int) -> Array:
        """The same for a learner to act on, with any pictures at their own size."""
        if pictures := self.task.pictures:
            return encode_pictures(pictures, self.fields, [observation])[0]
        return self.encode(observation, seat)

    def draw_view(self, seat: int, cells: Array, status: float) -> Array:
        """Where it `can_draw`: a seat's view as RGB, from each cell's shares of the kinds."""
        from sonder_envs.games.drawing import draw_view

        return draw_view(self.game, seat, cells, status)

    def true_rewards(self, seat: int) -> dict[str, float] | None:
        """Its table of rewards by event, if it has one. Only `oracle` may read another's."""
        if self.recipe:
            return None
        return {str(event): reward for event, reward in self.game.agents[seat].rewards.items()}

    def given_analogy(self, seat: int) -> tuple[dict[int, int], bool]:
        """For `b-vis` and `b-invis`: the kinds that swap, and whether the status flips."""
        if self.recipe:
            raise InputError("b-vis and b-invis are given a game's analogy, and this is not a game")
        if not self.game.has_pellets():
            raise InputError(f"b-vis and b-invis swap pellets, and {self.name} has none")
        own, its = PELLET + self.game.learner, PELLET + seat
        return {own: its, its: own}, self.game.effect == "power"

    def cells_for(self, seat: int, home: "EnvSource", player: int | None = None) -> list[int]:
        """How a learner from `home` sees each kind of cell in `seat`: its food keeps its colour."""
        player = home.task.learner if player is None else player
        if self._layout(seat) != home._layout(player):
            raise InputError(
                f"trained in {home.name}, with other observations or actions; in a game, the "
                "map's size, the view and the number of agents must be the same, as must the items "
                "and the terrain"
            )
        if self.recipe:
            return []
        if self.game.file.simultaneous:
            if self.task.grid != home.task.grid or self.game.actions != home.game.actions:
                raise InputError(f"trained in {home.name}, with other kinds of cell or actions")
            return [*range(len(self.task.grid.kinds))]
        eats, ate = self.game.eats(seat), home.game.eats(player)
        owners, known = range(len(self.task.agents)), home.game.kinds
        if strange := [name for name in self.game.file.things if name not in known]:
            raise InputError(f"trained in {home.name}, which has no {strange[0]!r}")
        things = [known.index(name) for name in self.game.file.things]
        if set(eats) == set(ate):
            return [*range(PELLET + len(owners)), *things]
        food = [PELLET + owner for owner in ate] or [FLOOR]
        litter = [PELLET + owner for owner in owners if owner not in ate] or [FLOOR]
        pellets = [(food if owner in eats else litter)[0] for owner in owners]
        return [*range(PELLET), *pellets, *things]

    def fields_at(self, seat: int) -> list[Field]:
        """For a seat that is unlike the learner's, they are not standardized."""
        if self.recipe is None or seat not in self.recipe.unlike:
            return self.recipe.fields_at(seat) if self.recipe else []
        return fields_for(self.task.agents[seat], self.recipe.spaces_at(seat)[0])

    def controls_at(self, seat: int) -> Controls:
        """Of any seat. For one that is unlike the learner's, it builds the environment."""
        if self.recipe and seat in self.recipe.unlike:
            return Controls(self.recipe.spaces_at(seat)[1])
        return self.controls(seat)

    def _layout(self, seat: int) -> Any:
        """A frozen run reads observations by its own fields, whatever their scales here."""
        fields, controls = observed(self.fields_at(seat)), self.controls_at(seat)
        shapes = {tuple(f.path): (math.prod(f.shape), f.symbols) for f in fields}
        return shapes or self.task.observation.sizes, controls.is_numbered and controls.size

    @cached_property
    def _plain_actions(self) -> ActionSpace:
        return ActionSpace(sizes=[self.task.actions])

    @cached_property
    def _sizes(self) -> Array:
        return np.array(self.task.observation.sizes)
