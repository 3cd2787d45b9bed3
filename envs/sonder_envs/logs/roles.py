"""Which column of a log is which: by its usual name, or because its owner says so."""

import itertools
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from sonder_envs.errors import InputError, unknown
from sonder_envs.events import MOST_EVENTS
from sonder_envs.logs.columns import visible

Names: TypeAlias = str | Iterable[str] | None
Roles: TypeAlias = Mapping[str, Names] | None

# As Stable-Baselines3, imitation, D4RL, Minari and RLlib name them. An earlier name goes first.
USUAL_NAMES = {
    "episode": "episode episodes episode_id eps_id episode_index",
    "agent": "agent agents agent_id agent_index",
    "env": "env env_id env_index env_idx",
    "clock": "step timestep t time timestamp date datetime",
    "state": "state states",
    "action": "action actions acts act",
    "next_state": "next_state next_states new_state",
    "observation": "observation observations obs",
    "next_observation": "next_observation next_observations next_obs new_obs obs_next",
    "action_mask": "action_mask action_masks",
    "next_action_mask": "next_action_mask next_action_masks",
    "terminated": "terminated terminal terminals terminateds termination terminations",
    "truncated": "truncated timeout timeouts truncateds truncation truncations",
    "done": "done dones",
    "episode_start": "episode_start episode_starts",
    "events": "events event",
    # A reward is what the moves must show, and the rest are a learner's own notes.
    "ignore": "reward rewards rew rews return returns episode_returns values advantages log_probs "
    "action_logp action_prob action_dist_inputs vf_preds weights_seq_no infos info "
    "final_obs final_observation terminal_observation",
}
VIEWS = ("observation", "next_observation", "action_mask", "next_action_mask")
ENDINGS = ("terminated", "truncated", "done")
RECORDED = ("episode", "agent", "state", "action", "next_state", "terminated", "events", *VIEWS)
JOINED = ("episode", "agent", "env", "state", "action", "next_state")
PART_THEM = "name the column that parts them with --column agent=NAME or --column env=NAME"
MOST_COLUMNS, MOST_LISTED = MOST_EVENTS + len(USUAL_NAMES), 30


def key_of(name: str) -> str:
    """The same for next_state, Next State, R's next.state, nextState and NumPy's "# next_state"."""
    return re.sub(r"[\s_.#-]+", "", visible(name).lower())


ROLE_OF = {key_of(name): role for role, names in USUAL_NAMES.items() for name in names.split()}


class Legend(NamedTuple):
    """What a log's owner said of its columns, as it was typed."""

    events: tuple[str, ...] | None
    columns: dict[str, tuple[str, ...]]
    with_views: bool = False
    """Whether the log is read for an environment, which needs whole observations and masks."""

    @property
    def is_empty(self) -> bool:
        return self.events is None and not self.columns

    def arguments(self) -> dict[str, Any]:
        """As the Python functions take it."""
        columns = {
            role: each[0] if len(each) == 1 else list(each) for role, each in self.columns.items()
        }
        events = {} if self.events is None else {"events": list(self.events)}
        return events | ({"columns": columns} if columns else {})

    def options(self) -> str:
        """As a shell takes it."""
        said = [] if self.events is None else [("--events", "", self.events)]
        said += [("--column", f"{role}=", names) for role, names in self.columns.items()]
        words = []
        for option, role, names in said:
            values = names if "," in "".join(names) else [",".join(names) or "none"]
            words += [word for value in values for word in (option, role + value)]
        return shlex.join(words)

    def keywords(self) -> str:
        return ", ".join(f"{key}={value!r}" for key, value in self.arguments().items())


def legend_of(events: Names = None, columns: Roles = None, with_views: bool = False) -> Legend:
    if not isinstance(columns, Mapping | None):
        raise InputError(f'columns must be a dict such as {{"agent": "rat"}}, not {columns!r:.60}')
    roles: dict[str, tuple[str, ...]] = {}
    for given, names in (columns or {}).items():
        key = key_of(str(given))
        if (role := key if key in USUAL_NAMES else ROLE_OF.get(key)) is None:
            raise InputError(
                f"{given!r} is no role for a column; the role comes first, and is one of "
                + ", ".join(USUAL_NAMES)
            )
        roles[role] = roles.get(role, ()) + _names(names)
    return Legend(None if events is None else _names(events), roles, with_views)


def _names(given: Names) -> tuple[str, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return () if given is None else (str(given),)
    return tuple(map(str, given))


def option(role: str, *names: str) -> str:
    """For a message."""
    legend = Legend(None, {role: names})
    return f"{legend.options()} (in Python, {legend.keywords()})"


class Layout(NamedTuple):
    """Names are as `names_in` gives them."""

    names: list[str]
    roles: dict[str, list[str]]
    said: Legend
    """With each name as the log spells it."""
    unknown: list[str]

    @property
    def wanted(self) -> list[str]:
        unread = ("ignore", *(VIEWS if "state" in self.roles and not self.said.with_views else ()))
        known = (n for role, names in self.roles.items() if role not in unread for n in names)
        wanted = {*known, *(self.said.events or ()), *self.unknown}
        return [name for name in self.names if name in wanted]

    @property
    def is_recorded(self) -> bool:
        """Whether `record` wrote it."""
        return set(RECORDED) <= set(self.names)

    @property
    def is_unordered(self) -> bool:
        """Whether its owner said that it has no clock, and that its rows are to stand."""
        return self.said.columns.get("clock") == ()


def names_in(header: Iterable[Any]) -> list[str]:
    names = [visible(visible(str(name)).strip("\"'")) for name in header]
    # A file that pandas wrote, read and wrote again has both a blank and such a name.
    taken = set(names)
    spare = (name for n in itertools.count() if (name := f"Unnamed: {n}") not in taken)
    return [name or next(spare) for name in names]


def layout_of(names: list[str], legend: Legend) -> Layout:
    if not names:
        raise InputError("it is empty")
    said = {role: _resolved(given, names) for role, given in legend.columns.items()}
    events = None
    if legend.events is not None:
        is_listed = "events" in said or any(ROLE_OF.get(key_of(n)) == "events" for n in names)
        events = _resolved(legend.events, names, may_be_other=is_listed)
    _refuse_two_parts(said, events or ())
    taken = {name for each in said.values() for name in each}
    taken |= {name for name in events or () if ROLE_OF.get(key_of(name)) not in ENDINGS}
    roles = {role: list(each) for role, each in said.items() if each}
    rank = {key: place for place, key in enumerate(ROLE_OF)}
    usual = [name for name in names if key_of(name) in ROLE_OF and name not in taken]
    for name in sorted(usual, key=lambda name: rank[key_of(name)]):
        role = ROLE_OF[key_of(name)]
        if (role == "events" and events == ()) or (role == "clock" and role in said):
            role = "ignore"
        if role == "ignore" or (role not in said and (role == "clock" or role not in roles)):
            roles.setdefault(role, []).append(name)
        elif role not in said and key_of(name) == key_of(roles[role][0]):
            raise InputError(f"two columns are named {key_of(name)!r}")
    taken |= {name for each in roles.values() for name in each}
    others = [name for name in names if name not in taken]
    layout = Layout(names, roles, Legend(events, said, legend.with_views), others)
    _require_enough(layout)
    return layout


def _resolved(
    given: Sequence[str], names: Sequence[str], may_be_other: bool = False
) -> tuple[str, ...]:
    """Commas part names, unless a column has them in its own."""

    def find(text: str) -> str | None:
        alike = [name for name in names if key_of(name) == key_of(text)]
        return text if text in names else alike[0] if len(alike) == 1 else None

    found = []
    for text in map(visible, given):
        for part in [text] if find(text) else map(visible, text.split(",")):
            if name := find(part):
                found.append(name)
            elif part.lower() not in ("", "none"):
                if not may_be_other:
                    raise unknown("column", part, names)
                found.append(part)
    return tuple(dict.fromkeys(found))


def _refuse_two_parts(said: Mapping[str, Sequence[str]], events: Sequence[str]) -> None:
    parts = dict.fromkeys(events, "an event")
    for role, names in said.items():
        if len(names) > 1 and role not in (*JOINED, "ignore"):
            raise InputError(f"the role {role} takes one column, not {', '.join(names)}")
        for name in () if role in ENDINGS else names:
            if parts.setdefault(name, role) != role:
                raise InputError(f"the column {name!r} is given as {parts[name]} and as {role}")


def _require_enough(layout: Layout) -> None:
    if len(wanted := layout.wanted) > MOST_COLUMNS:
        raise InputError(f"it has {len(wanted):,} columns, and a log at most {MOST_EVENTS} events")
    if twice := [name for name in wanted if wanted.count(name) > 1]:
        raise InputError(f"two columns are named {twice[0]!r}")
    needs = {
        "action": ("action",),
        "state or observation": ("state", "observation"),
        "episode, terminated and done, so nothing shows where play ended": (
            "episode",
            "episode_start",
            *ENDINGS,
        ),
    }
    if lacking := {what: each[0] for what, each in needs.items() if not layout.roles.keys() & each}:
        example = Legend(None, dict.fromkeys(lacking.values(), ("NAME",)))
        listed = ", ".join(f"{name:.40}" for name in layout.names[:MOST_LISTED])
        raise InputError(
            f"it lacks {'; '.join(lacking)}. Its columns are {listed}. Say which is which with "
            f"{example.options()} (in Python, {example.keywords()})"
        )
