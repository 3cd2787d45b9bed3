"""What training knows of an environment: its seats, their spaces and the names of its events."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import Field, model_validator

from sonder_envs.errors import unknown
from sonder_envs.events import MOST_EVENTS, PER_TRANSITION, STEP, SUMMARIES
from sonder_envs.inputs import Settings
from sonder_envs.pictures import Picture

MOST_ACTIONS, LONGEST_HISTORY = 8192, 256


class Grid(Settings):
    """A symbolic observation: a flat array of small integers.

    First come `rows * columns` cell kinds, centred on the viewer; then one entry for each name in
    `flags`; then x and y for each of `positions` agents, the viewer first; then the viewer's
    `facing` and its seat, where the grid has them.
    """

    rows: int
    columns: int
    kinds: list[str]
    fixed_kinds: list[int]
    """The kinds that no imagination rewrites: floor first, then walls and agents."""
    absent_kinds: list[int] = []  # noqa: RUF012 (pydantic copies defaults)
    """The kinds that never appear, so that the learner has no way of treating them."""
    steps: list[tuple[int, int]]
    """Each action's move on the map, as (x, y)."""
    flags: list[str] = []  # noqa: RUF012
    """Entries that are 0 or 1. An imagination may rewrite the first, the status."""
    positions: int = 0
    width: int = 0
    height: int = 0
    facing: int | None = Field(default=None, exclude_if=lambda index: index is None)
    """The index of the viewer's facing: 0 north, 1 east, 2 south or 3 west. The view turns with
    it, so that the first row is the farthest ahead."""
    turned: list[list[int]] = Field(default=[], exclude_if=lambda table: not table)
    """[facing][action]: the action that, at facing 0, does the same within the view."""
    viewer: int | None = Field(default=None, exclude_if=lambda index: index is None)
    """The index of the viewer's own cell, if that is not the middle one."""
    seats: int = Field(default=0, exclude_if=lambda count: not count)
    """How many values the last entry takes, if that is the viewer's seat."""

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @property
    def centre(self) -> int:
        """The index of the viewer's own cell."""
        middle = self.rows // 2 * self.columns + self.columns // 2
        return middle if self.viewer is None else self.viewer

    @property
    def status(self) -> int:
        """The index of the status."""
        return self.cells

    @property
    def position(self) -> int:
        """The index of the viewer's x."""
        return self.cells + len(self.flags)

    @property
    def sizes(self) -> list[int]:
        """How many values each entry takes."""
        places = [self.width, self.height] * self.positions
        own = [4] * (self.facing is not None) + [self.seats] * bool(self.seats)
        return [len(self.kinds)] * self.cells + [2] * len(self.flags) + places + own

    @property
    def entries(self) -> int:
        return self.position + 2 * self.positions + (self.facing is not None) + bool(self.seats)


class Vector(Settings):
    """An observation of numbers, each of about unit size."""

    size: int

    @property
    def sizes(self) -> list[int]:
        """How many features each entry takes."""
        return [1] * self.size

    @property
    def entries(self) -> int:
        return self.size


class GridHistory(Grid):
    """Several observations in a row. The latest is first, so its entries lie as a Grid's do."""

    frames: int

    @property
    def sizes(self) -> list[int]:
        return super().sizes * self.frames

    @property
    def entries(self) -> int:
        return super().entries * self.frames


class Pictures(Vector):
    """`size` bytes, in `frames` equal parts, the latest first. Each has the pictures, and then
    `numbers` features in float32."""

    pictures: list[Picture]
    numbers: int = Field(ge=0)
    frames: int = 1

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.size != self.frames * (
            sum(each.nbytes for each in self.pictures) + 4 * self.numbers
        ):
            raise ValueError("its size is not that of its pictures")
        return self


def scales_of(scales: Sequence[float]) -> dict[str, Any]:
    """The fields of an `EnvSpec`, from each learner's reward scale."""
    differ = len({*scales}) > 1
    return {"reward_scale": scales[0], "teammate_scales": [*scales[1:]] if differ else []}


class EnvSpec(Settings):
    agents: list[str]
    learner: int
    """The first seat that learns. A round runs from one of its decisions to its next."""
    teammates: list[int] = Field(default=[], exclude_if=lambda seats: not seats)
    """The later seats that learn too."""
    alike: bool = Field(default=False, exclude_if=lambda alike: not alike)
    """Whether several seats learn, and are known to have one table of rewards."""
    unmodelled: list[int] = Field(default=[], exclude_if=lambda seats: not seats)
    """The frozen seats that no part models, such as those with other spaces than the learner's."""
    actions: int
    observation: Grid | Vector
    """The plain one, in which any picture is reduced. See `acting`."""
    pictures: Pictures | None = Field(default=None, exclude_if=lambda pictures: not pictures)
    """A learner's observation with its pictures at their own size."""
    history: int = Field(default=1, ge=1, le=LONGEST_HISTORY, exclude_if=lambda count: count == 1)
    """How many of its last observations a learner acts on."""
    events: list[str]
    """What a reward is inferred for: each named event, then `per_transition` unless it
    `pays_by_event`, and then `step`."""
    outcomes: list[str]
    """The names of an episode's figures."""
    weights: list[float | None]
    """Each seat's share in the considerate reward, where the game sets one."""
    own_rewards: dict[str, float]
    """The learner's reward for each event."""
    state: int = Field(default=0, ge=0, exclude=True)
    """How many cells of the whole map a rollout's `states` give, each one of the grid's kinds."""
    patch_kinds: list[int] = Field(default=[], exclude=True)
    """The kinds that grow faster near their like."""
    near: list[list[int]] = Field(default=[], exclude=True)
    """With `patch_kinds`: for each cell of the state, those that are near it."""
    reward_scale: float
    """About the size of the learner's ordinary reward."""
    teammate_scales: list[float] = Field(default=[], exclude_if=lambda scales: not scales)
    """The same for each teammate, unless all have the learner's."""
    looks_ahead: bool = Field(default=False, exclude=True)
    """Whether a rollout can show what each of the learner's actions would have led to."""
    in_step: bool = Field(default=False, exclude=True)
    """Whether every seat is known to move once in every round, at the same time."""
    blocks_moves: bool = Field(default=False, exclude=True)
    """Whether its rules say what an action outside the mask does."""
    restores_actors: bool = Field(default=True, exclude=True)
    """Whether a resume plays each open episode again, which gives any actor its memory back."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        view, seats = self.observation, len(self.agents)
        fits = 0 <= self.learner < seats == len(self.weights) and 0 < self.actions <= MOST_ACTIONS
        fits = fits and self.events[-1:] == [STEP] and len(self.named_events) <= MOST_EVENTS
        fits = fits and self.learners == sorted({*self.learners} & {*range(seats)})
        fits = fits and {*self.unmodelled} <= {*self.frozen}
        fits = fits and len(self.teammate_scales) in (0, len(self.teammates))
        if isinstance(view, Grid):
            fits = fits and len(view.steps) == self.actions and min(view.rows, view.columns) > 0
            fits = fits and 0 <= view.centre < view.cells and view.seats in (0, seats)
            fits = fits and view.facing in (None, view.position + 2 * view.positions)
            turns = [[*range(self.actions)]] * (0 if view.facing is None else 4)
            fits = fits and list(map(sorted, view.turned)) == turns
            fits = (
                fits
                and bool(view.fixed_kinds)
                and set(view.fixed_kinds) <= {*range(len(view.kinds))}
            )
        if not fits:
            raise ValueError("its agents, actions and observations do not fit each other")
        return self

    @property
    def acting(self) -> Self:
        """As a learner knows it, whose `observation` is all that it acts on."""
        view, frames = self.pictures or self.observation, self.history
        if frames == 1 and not self.pictures:
            return self
        if isinstance(view, Grid):
            view = GridHistory(**dict(view), frames=frames)
        else:
            more = {"frames": frames} if self.pictures else {}
            view = view.model_copy(update={"size": view.size * frames, **more})
        return self.model_copy(update={"observation": view, "pictures": None, "history": 1})

    @property
    def learners(self) -> list[int]:
        return [self.learner, *self.teammates]

    @property
    def reward_scales(self) -> dict[int, float]:
        """By learning seat."""
        theirs = self.teammate_scales or [self.reward_scale] * len(self.teammates)
        return dict(zip(self.learners, [self.reward_scale, *theirs], strict=True))

    def seen_from(self, seat: int) -> Self:
        """With `seat` as the learner, and the other learning seats as its teammates. It has that
        seat's own scale, and nothing of what another is paid."""
        own = {
            "learner": seat,
            "teammates": [each for each in self.learners if each != seat],
            "own_rewards": self.own_rewards if self.alike or seat == self.learner else {},
        }
        return self.model_copy(update=own | scales_of([self.reward_scales[seat]]))

    @property
    def frozen(self) -> list[int]:
        """The seats that do not learn."""
        return [seat for seat in range(len(self.agents)) if seat not in self.learners]

    @property
    def others(self) -> list[int]:
        """The seats that the learner may model."""
        rest = (self.learner, *self.unmodelled)
        return [seat for seat in range(len(self.agents)) if seat not in rest]

    @property
    def view_turns(self) -> bool:
        return isinstance(self.observation, Grid) and self.observation.facing is not None

    @property
    def named_events(self) -> list[str]:
        return [name for name in self.events if name not in SUMMARIES]

    @property
    def pays_by_event(self) -> bool:
        """Whether every reward is known to be made of the named events."""
        return PER_TRANSITION not in self.events

    def amounts(self, events: Mapping[str, float]) -> list[float]:
        """In the order of `named_events`."""
        if self.pays_by_event and (strays := events.keys() - {*self.events}):
            raise unknown("event", min(strays), self.named_events)
        return [events.get(name, 0.0) for name in self.named_events]

    @property
    def grid(self) -> Grid:
        if not isinstance(self.observation, Grid):
            raise TypeError("this needs a symbolic grid, and the observations are vectors")
        return self.observation
