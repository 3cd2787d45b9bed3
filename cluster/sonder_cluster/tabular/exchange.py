"""The sharing service's work, as a plain class. `service.SharingService` is this as an actor."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sonder_envs.errors import InputError
from sonder_envs.inputs import validate
from sonder_policies.tabular.experience import Experience
from sonder_policies.tabular.merging import Contribution, condense, merge, sources
from sonder_policies.tabular.settings import EXPERT_RULE, Learning, Sharing, advice_on_tasks
from sonder_policies.tabular.timing import RECENT, TIMING
from sonder_policies.tabular.trusted import Trust

log = logging.getLogger(__name__)


class Exchange:
    """Every agent calls `submit`, anyone calls `share`, and every agent calls `table`.

    `shape` is a table's: (states, actions), or (seeds, states, actions) for independent runs.
    `zones` numbers each state's zone, for local zones. `discount` is the agents' own, which
    `trusted` and `pooled` plan with. A call that is refused raises InputError and changes nothing.

    If `sharing` names no rule, each share takes the best one that all the contributions can feed.
    """

    def __init__(
        self,
        agents: int,
        shape: Sequence[int],
        sharing: Sharing | None = None,
        *,
        zones: ArrayLike | None = None,
        discount: float = 0.99,
    ) -> None:
        self.reset(agents, shape, sharing, zones, discount)

    def reset(
        self,
        agents: int,
        shape: Sequence[int],
        sharing: Sharing | None = None,
        zones: ArrayLike | None = None,
        discount: float = 0.99,
        warns: bool = True,
    ) -> None:
        """Starts over, as a new service would. If it `warns`, it logs once that tasks differ."""
        sharing = sharing or Sharing()
        if not isinstance(sharing, Sharing):
            raise InputError(f"give the rule as Sharing(rule=...), not as {sharing!r:.60}")
        if agents < 1 or len(shape) not in (2, 3) or min(shape) < 1:
            raise InputError(f"cannot share among {agents} agents with tables of shape {shape}")
        self._discount = validate(Learning, {"discount": discount}, "").discount
        self._zone_of = _zone_numbers(sharing, zones, shape[-2])
        self._agents, self._shape, self._sharing = agents, tuple(shape), sharing
        self._submitted: dict[int, Contribution] = {}
        self._merged: dict[int, np.ndarray] = {}
        self._differing: dict[int, tuple[int, int]] = {}
        self._trust: Trust | None = None
        self._doubted: np.ndarray | None = None
        self._warns = warns

    def submit(self, agent: int, contribution: Contribution) -> None:
        """Takes an agent's part in the next share, in place of any that it sent before."""
        self._require_agent(agent)
        if not isinstance(contribution, Contribution):
            kind = type(contribution).__name__
            raise InputError(f"agent {agent} must submit a Contribution(table, ...), not a {kind}")
        table, experience, expertness, arrivals = contribution
        table = _numbers(table, self._shape, f"agent {agent}'s table")
        sharing = self._rule_fed_by([contribution])
        needs, rule = sharing.needs, sharing.rule
        if experience is not None and (expertness is None or needs == "experience"):
            experience = _checked_experience(experience, self._shape, f"agent {agent}'s experience")
            _, experience, expertness, arrivals = condense(sharing, table, experience)
        elif needs == "experience":
            raise InputError(f"{rule} needs agent {agent}'s experience")
        else:
            experience = None
        if arrivals is not None and np.shape(arrivals) != self._shape[:-1]:
            raise InputError(f"agent {agent}'s arrivals need the shape {self._shape[:-1]}")
        if needs in ("table", "experience"):
            self._submitted[agent] = Contribution(table, experience, None, arrivals)
            return
        if expertness is None:
            raise InputError(f"{rule} needs agent {agent}'s experience or expertness")
        shape = self._shape if needs == "visits" else self._shape[:-1]
        expertness = _numbers(expertness, shape, f"agent {agent}'s expertness")
        self._submitted[agent] = Contribution(table, None, expertness, arrivals)

    def share(self) -> str | None:
        """Merges what was submitted, and opens the next round. If agents' tasks plainly differ, it
        returns a warning that says so."""
        sharing, brought = self._everyone()
        merged = merge(sharing, brought, self._zone_of, self._discount)
        tables, conflicts, self._trust, self._doubted = merged
        if len({self._rule_fed_by([each]).rule for each in self._submitted.values()}) > 1:
            log.warning(
                "Sharing by %s: some agents sent too little for a better rule.", sharing.rule
            )
        self._merged, self._submitted = dict(enumerate(tables)), {}
        self._differing = {
            seed: divmod(int(own.argmax()), self._agents)
            for seed, own in enumerate(conflicts)
            if own.any()
        }
        if not self._differing:
            return None
        first, second = next(iter(self._differing.values()))
        advice = advice_on_tasks(sharing.rule)
        warning = f"The tasks of agents {first} and {second} plainly differ{advice}."
        if self._warns:
            log.warning(warning)
            self._warns = False
        return warning

    def differing(self) -> dict[int, tuple[int, int]]:
        """After `share`: by the seed's place, two agents whose tasks plainly differ, if any do."""
        return self._differing

    def trust(self) -> Trust:
        """After a `share` by `trusted`: who trusted whom, and where, in the first seed."""
        if self._trust is None:
            raise InputError("there is no trust to report until a share by the rule `trusted`")
        return self._trust

    def doubted(self) -> np.ndarray:
        """After a `share` by `trusted`: in how many seeds each agent was outside the main camp,
        and in how many outside the main task, (2, agents)."""
        if self._doubted is None:
            raise InputError("nobody is doubted until a share by the rule `trusted`")
        return self._doubted

    def table(self, agent: int) -> np.ndarray:
        """The agent's table after the latest share. Ray delivers arrays read-only: copy it."""
        self._require_agent(agent)
        if agent not in self._merged:
            raise InputError(f"nothing has been shared with agent {agent} yet, or it was taken")
        return self._merged[agent].copy()

    def take(self, agent: int) -> np.ndarray:
        """As `table`, and the service then frees its own copy."""
        table = self.table(agent)
        del self._merged[agent]
        return table

    def sources(self, groups: int | None = None) -> np.ndarray:
        """Before `share`: each agent's part in each state's new values, (states, agents)."""
        return sources(*self._everyone(), self._zone_of, groups or self._agents)

    def _everyone(self) -> tuple[Sharing, list[Contribution]]:
        if missing := [agent for agent in range(self._agents) if agent not in self._submitted]:
            raise InputError(f"cannot share before agents {missing} have submitted")
        brought = [self._submitted[agent] for agent in range(self._agents)]
        sharing = self._rule_fed_by(brought)
        if self._sharing.is_open and sharing.needs != "experience":
            brought = [_cut_down(each, sharing) for each in brought]
        return sharing, brought

    def _rule_fed_by(self, brought: Sequence[Contribution]) -> Sharing:
        """The rule that was named, or else the best that all of these can feed."""
        given = [each.expertness for each in brought if each.experience is None]
        if not self._sharing.is_open or not given:
            return self._sharing
        if any(each is None for each in given):
            rule = "average"
        else:
            by_action = all(_shape_of(each) == self._shape for each in given)
            rule = "visits" if by_action else EXPERT_RULE
        return self._sharing.model_copy(update={"rule": rule})

    def _require_agent(self, agent: int) -> None:
        if agent not in range(self._agents):
            raise InputError(f"no agent {agent!r}; they are numbered 0 to {self._agents - 1}")


def _cut_down(brought: Contribution, sharing: Sharing) -> Contribution:
    """What a table rule needs of a contribution that could have fed a better one."""
    if brought.experience is not None:
        return condense(sharing, brought.table, brought.experience)
    if sharing.needs == "expertness" and _shape_of(brought.expertness) == brought.table.shape:
        return brought._replace(expertness=np.asarray(brought.expertness).sum(axis=-1))
    return brought._replace(expertness=None) if sharing.needs == "table" else brought


def _shape_of(values: Any) -> tuple[int, ...] | None:
    try:
        return np.shape(values)
    except ValueError:
        return None


def _zone_numbers(sharing: Sharing, zones: ArrayLike | None, states: int) -> np.ndarray | None:
    if sharing.zones == "state":
        return None
    if sharing.zones == "global":
        return np.zeros(states, int)
    if zones is None:
        raise InputError("local zones need `zones`, a zone's number for each state")
    return np.unique(_numbers(zones, (states,), "zones"), return_inverse=True)[1]


def _numbers(
    values: ArrayLike, shape: tuple[int, ...], name: str, kind: type = float
) -> np.ndarray:
    try:
        array: np.ndarray = np.asarray(values, kind)
    except (TypeError, ValueError):
        raise InputError(f"{name} is not an array of numbers") from None
    if array.shape != shape:
        raise InputError(f"{name} has the shape {array.shape}, not {shape}")
    if not np.isfinite(array).all():
        place = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise InputError(f"{name} holds {array[place]} at {place}")
    # What the caller can still write to is copied, so that all merge from one snapshot.
    return array.copy() if array.flags.writeable else array


def _checked_experience(experience: Experience, shape: tuple[int, ...], name: str) -> Experience:
    if tuple(experience.shape) != shape:
        raise InputError(f"{name} is for the shape {experience.shape}, not {shape}")
    size, states = (len(experience.count),), math.prod(shape[:-1])
    indices: dict[str, Any] = {}
    for column, limit in (("state", states), ("action", shape[-1]), ("next_state", states)):
        values = np.asarray(getattr(experience, column))
        whole = values.dtype.kind in "iu" and values.shape == size
        if not whole or ((values < 0) | (values >= limit)).any():
            raise InputError(f"{name} needs a {column} from 0 to {limit - 1} in every transition")
        # In a narrow type, a state times the number of actions would wrap round.
        indices[column] = values.astype(np.int32 if math.prod(shape) < 2**31 else np.int64)
    count = _numbers(experience.count, size, f"{name}'s count")
    if (count < 0).any():
        raise InputError(f"{name} has a negative count")
    timing = experience.timing
    if timing is not None:
        timing = _numbers(timing, (*size, TIMING), f"{name}'s timing", np.float32)
        if timing[:, RECENT:].min(initial=1) <= 0:
            raise InputError(f"{name}'s timing has a recent count that is not positive")
    masked = experience.masked
    return experience._replace(
        **indices,
        masked=None if masked is None else _numbers(masked, shape, f"{name}'s masked"),
        timing=timing,
        count=count,
        reward=_numbers(experience.reward, size, f"{name}'s reward"),
        terminated=_numbers(experience.terminated, size, f"{name}'s terminated") != 0,
    )
