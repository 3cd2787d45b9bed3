"""A game's worlds on a device, played by the engine's own kernels, a thread to a world."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sonder_envs.arrays import Array, on_host
from sonder_envs.games import batch, paths
from sonder_envs.games.batch import Share
from sonder_envs.games.description import telling_cells
from sonder_envs.games.moves import game_rollout
from sonder_envs.games.outcomes import add_team_outcomes
from sonder_envs.games.simultaneous import rounds
from sonder_envs.games.state import WORLD
from sonder_envs.games.turns import ACTOR
from sonder_envs.games.worlds import GameWorlds, cut_short
from sonder_envs.rollout import Rollout
from sonder_policies.learners.backends.cuda.threads import launch, threaded, upload

Policy = Callable[[Tensor, Tensor, int], Tensor]
"""From observations [seats, worlds, entries], their action masks and the rollout's row, to actions
as int8. The seats are those that a policy plays, in order."""

SEARCHING = {"forager", "hunter"}
STATE = ("worlds", "cells", "extras", "cuts")


def can_play(env: Any, seats: Sequence[int]) -> bool:
    """Whether a device can play the game, with a policy in `seats`. Threads can only read what
    they share, so a script must need no room to work in, and a map's searches must all fit."""
    if type(env) is not GameWorlds or not env.task.named_events:
        return False
    scripts, area = _scripts(env, seats), len(env.engine.game.layout.terrain)
    if env.engine.simultaneous:
        return not scripts
    searching = SEARCHING if (2 * area + 1) * area <= paths.ROOM else set()
    return not env.task.teammates and scripts <= {None, "random", *searching}


def _scripts(env: GameWorlds, seats: Sequence[int]) -> set[str | None]:
    return {agent.policy for seat, agent in enumerate(env.engine.game.agents) if seat not in seats}


def worlds_on(device: torch.device, env: Any, seats: Sequence[int]) -> "DeviceWorlds":
    return (AtOnce if env.engine.simultaneous else InTurns)(env, seats, device)


class DeviceWorlds:
    """A copy of `env`'s worlds. `load` and `store` bring the one up to date with the other."""

    def __init__(self, env: GameWorlds, seats: Sequence[int], device: torch.device) -> None:
        self.env, self.task, self.seats, self.device = env, env.task, seats, device
        engine, self.count = env.engine, len(env.engine.worlds)
        self.rules, self.worlds, self._cells, self._extras = (
            upload(each, device)
            for each in (engine.rules, engine.worlds, engine.cells, engine.extras)
        )
        self._cuts = torch.zeros(self.count, dtype=torch.int32, device=device)
        self._is_staggered = "cuts" in env.get_state()
        self.changed = [self.worlds.bytes, self._cells, self._extras.bytes, self._cuts]
        self.load()

    def load(self) -> None:
        state = self.env.get_state()
        for name, tensor in zip(STATE, self.changed, strict=True):
            tensor.view(-1)[:] = upload(np.ravel(state[name]), self.device) if name in state else 0

    def store(self) -> None:
        state = dict(zip(STATE, map(on_host, self.changed), strict=True))
        self.env.restore({k: v for k, v in state.items() if k != "cuts" or v.any()})

    def play(self, rounds: int, policy: Policy, moves: bool) -> Rollout:
        """As `Collector.play`, with tensors for arrays."""
        blank = game_rollout(self.task, rounds, 1, moves)
        rollout: Any = blank.mapped(self._for_all)
        self._fill(rollout, policy)
        if self.env.engine.game.has_team:
            outcomes = rollout.steps.outcome.flatten(0, 1)
            is_scored = rollout.steps.ended.view(-1, 1) & ~outcomes[:, :1].isnan()
            scored: Any = add_team_outcomes(self.task, outcomes)
            outcomes[:] = scored.where(is_scored, outcomes)
        return rollout

    def launch(self, kernel: Any, *arguments: Any) -> None:
        launch(kernel, self.count, self.device, self.rules, self.worlds, self._cells, *arguments)

    def draws(self) -> Tensor:
        """[seats, worlds]: each seat's `Turn.draws`, were it to move now."""
        draws = self._empty(len(self.task.agents), self.count, dtype=torch.float64)
        launch(_draw_for_seats, self.count, self.device, self.rules, self.worlds, draws)
        return draws

    def _fill(self, rollout: Any, policy: Policy) -> None:
        raise NotImplementedError

    @contextmanager
    def _cutting(self, steps: Any, row: int, coming: int) -> Iterator[None]:
        """Around the kernel that ends a round. An episode that is cut short has no outcome."""
        if self._is_staggered:
            cut_short(self.worlds, self._cuts, coming)
        yield
        if self._is_staggered:
            steps.outcome[row].masked_fill_((steps.ended[row] & (self._cuts > 0))[:, None], np.nan)
            self._cuts.masked_fill_(steps.ended[row], 0)

    def _views(self, seats: int) -> tuple[Tensor, Tensor]:
        seen = self._empty(seats, self.count, self.task.observation.entries, dtype=torch.uint8)
        return seen, self._empty(seats, self.count, self.task.actions, dtype=torch.bool)

    def _empty(self, *shape: int, dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def _for_all(self, blank: Array) -> Tensor:
        """From one world's blank array, which has a single value throughout."""
        # torch has few operations for uint32.
        kind = getattr(torch, blank.dtype.name.replace("uint32", "int32"))
        shape = len(blank), self.count, *blank.shape[2:]
        return self._empty(*shape, dtype=kind).fill_(blank.item(0) if blank.size else 0)


class InTurns(DeviceWorlds):
    """The policy has one seat. The others play their scripts, or at random if they have none."""

    def __init__(self, env: GameWorlds, seats: Sequence[int], device: torch.device) -> None:
        super().__init__(env, seats, device)
        if SEARCHING & _scripts(env, seats):
            _finish_searches(env.engine.rules, np.zeros(1, WORLD), env.engine.search)
        self._search = upload(env.engine.search[:1], device)

    def _fill(self, rollout: Any, policy: Policy) -> None:
        steps, learner, seats = rollout.steps, self.task.learner, range(len(self.task.agents))
        unpaid = torch.zeros_like(steps.reward[0])

        def turn(seat: int, row: int, reward: Tensor, record: Any) -> None:
            seen, legal = steps.observation[row][None], steps.legal[row][None]
            actions = steps.action[row]
            if seat != learner:
                (seen, legal), actions = self._views(1), torch.empty_like(actions)
            if seat == learner or seat in self.seats:
                self.launch(_observe, seat, seen[0], legal[0])
            if seat in self.seats:
                actions.copy_(policy(seen, legal, row)[0])
            else:
                self.launch(batch.script_worlds, seat, self._search, actions)
            self.launch(batch.move_worlds, seat, actions, reward, record, row)

        for row in range(len(steps.ended)):
            for seat in (*seats[learner:], *seats[:learner]):
                turn(seat, row, steps.reward[row], rollout.moves)
            with self._cutting(steps, row, coming=0):
                self.launch(batch.finish_steps, steps, row)
            # In a new episode, the seats ahead of the learner move before it first decides.
            for seat in seats[:learner]:
                turn(seat, row, unpaid, None)


class AtOnce(DeviceWorlds):
    """The policy has every seat."""

    def __init__(self, env: GameWorlds, seats: Sequence[int], device: torch.device) -> None:
        super().__init__(env, seats, device)
        self._parts = upload(env.engine.parts, device)
        self._shown_as = upload(env.engine.parts[0]["shown_as"][self.task.learner], device)
        self._telling = upload(np.array(telling_cells(env.engine.game), int), device)

    def _fill(self, rollout: Any, policy: Policy) -> None:
        steps, views = rollout.steps, self._views(len(self.seats))
        self.launch(_observe_all, self._parts, self._extras, views)
        self._write_state(rollout, 0)
        for row in range(len(steps.ended)):
            actions, before, views = policy(*views, row), views, self._views(len(self.seats))
            given = self._parts, self._extras, actions, before, views, steps, rollout.moves, row
            with self._cutting(steps, row, coming=1):
                self.launch(rounds.play_rounds, *given)
            self._write_state(rollout, row + 1)

    def _write_state(self, rollout: Any, row: int) -> None:
        if rollout.states is not None:
            rollout.states[row] = self._shown_as[self._cells[:, self._telling].long()]


@threaded
def _observe(
    compiled: Array, worlds: Array, cells: Array, seat: int, seen: Array, legal: Array, share: Share
) -> None:
    mine = slice(share[0], share[1])
    batch.observe_worlds(compiled, worlds[mine], cells[mine], seat, seen[mine], legal[mine])


@threaded
def _observe_all(
    compiled: Array,
    worlds: Array,
    cells: Array,
    parts: Array,
    extras: Array,
    out: Any,
    share: Share,
) -> None:
    mine = slice(share[0], share[1])
    views = out[0][:, mine], out[1][:, mine]
    rounds.observe_worlds(compiled, worlds[mine], cells[mine], parts, extras[mine], views)


@threaded
def _draw_for_seats(compiled: Array, worlds: Array, draws: Array, share: Share) -> None:
    mine = slice(share[0], share[1])
    rounds.draw_for_seats(compiled, worlds[mine], ACTOR, draws[:, mine])


@threaded
def _finish_searches(compiled: Array, spare: Array, search: Array) -> None:
    rules, world, searches = compiled[0], spare[0], search[0]
    for is_open in (False, True):
        world.button_used = is_open
        for cell in range(rules.area):
            number, first = paths.search_from(rules, world, searches, cell)
            while paths.expand(rules, world, searches, number, first):
                pass
