"""Writing a log from a user's own PettingZoo loop."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from sonder_envs.adapters.encoding import MASK
from sonder_envs.errors import InputError
from sonder_envs.events import events_in
from sonder_envs.logs.columns import label_of
from sonder_envs.logs.minari_sets import is_discrete
from sonder_envs.logs.roles import RECORDED
from sonder_envs.logs.views import cell_of
from sonder_envs.table_files import as_cell
from sonder_envs.writing import append, chosen_by_user, write_atomically, writing_to


def record(env: Any, path: str | Path) -> Any:
    """`env`, of either API, which now writes each agent's moves to a new CSV file."""
    if not isinstance(env, AECEnv | ParallelEnv):
        raise InputError(f"record takes a PettingZoo environment, not {type(env).__name__}")
    for agent in getattr(env, "possible_agents", ()):
        if not is_discrete(space := env.action_space(agent)):
            raise InputError(f"a log needs discrete actions, and {agent!r} has {space!s:.80}")
    wrapper = RecordedTurns if isinstance(env, AECEnv) else RecordedRounds
    return wrapper(env, LogWriter(Path(path).expanduser()))


class Seen(NamedTuple):
    """As cells. The mask is the info's; one within the observation stays there."""

    state: str = ""
    observation: str = ""
    mask: str = ""


class LogWriter:
    """A move is written once its outcome is known. No file stays open, so none needs closing."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".csv":
            raise InputError(f"{path}: a log is recorded as .csv")
        self.path, self.episode = path.absolute(), 0
        self.seen: dict[Any, Seen] = {}
        self.actions: dict[Any, str] = {}
        with chosen_by_user(), ExitStack() as undo:
            try:
                # One step, so that of two processes that record to one path only one gets it.
                path.touch(exist_ok=False)
            except FileExistsError:
                raise InputError(f"{path} already exists; record to a new file") from None
            undo.callback(path.unlink)
            write_atomically(path, _line(RECORDED))
            undo.pop_all()

    def begin(self) -> None:
        self.episode, self.seen, self.actions = self.episode + 1, {}, {}

    def see(self, agent: Any, observation: Any, info: Any) -> None:
        try:
            state = "" if observation is None else label_of(observation)
        except InputError as error:
            raise InputError(f"episode {self.episode}: what {agent!r} sees {error}") from None
        mask = info.get(MASK) if isinstance(info, Mapping) else None
        self.seen[agent] = Seen(state, cell_of(observation), cell_of(mask))

    def arrive(self, agent: Any, observation: Any, terminated: bool, info: Any) -> None:
        before = self.seen.get(agent, Seen())
        self.see(agent, observation, info)
        if agent in self.actions:
            after, events = self.seen[agent], events_in(info)
            labels = (str(agent), before.state, self.actions.pop(agent), after.state)
            cell = json.dumps(events, ensure_ascii=False) if events else ""
            views = before.observation, after.observation, before.mask, after.mask
            self._write([self.episode, *map(_guarded, labels), int(terminated), cell, *views])

    def _write(self, row: Sequence[Any]) -> None:
        with writing_to(self.path), self.path.open("ab", buffering=0) as file:
            append(file, _line(row))


def _line(row: Sequence[Any]) -> bytes:
    csv.writer(line := io.StringIO()).writerow(row)
    return line.getvalue().encode()


def _guarded(label: str) -> str:
    return label if label.removeprefix("-").isdecimal() else as_cell(label)


class RecordedRounds(BaseParallelWrapper):
    def __init__(self, env: ParallelEnv, writer: LogWriter) -> None:
        super().__init__(env)
        self._writer = writer

    def reset(self, seed: int | None = None, options: dict | None = None) -> Any:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._writer.begin()
        for agent in self.env.agents:
            self._writer.arrive(agent, observations.get(agent), False, infos.get(agent))
        return observations, infos

    def step(self, actions: dict) -> Any:
        movers = [agent for agent in self.env.agents if self._writer.seen.get(agent, Seen()).state]
        labels = {each: label_of(actions[each]) for each in movers if actions.get(each) is not None}
        observations, _, terminations, truncations, infos = result = self.env.step(actions)
        self._writer.actions = labels
        for agent in dict.fromkeys([*labels, *self.env.agents]):
            has_left = agent not in self.env.agents and not truncations.get(agent)
            ended = bool(terminations.get(agent)) or has_left
            self._writer.arrive(agent, observations.get(agent), ended, infos.get(agent))
        return result


class RecordedTurns(BaseWrapper):
    """A move leads to what the agent sees at its next turn."""

    def __init__(self, env: AECEnv, writer: LogWriter) -> None:
        super().__init__(env)
        self._writer = writer

    def reset(self, seed: int | None = None, options: dict | None = None) -> None:
        self.env.reset(seed=seed, options=options)
        self._writer.begin()
        self._look()

    def observe(self, agent: Any) -> Any:
        """A noisy observation differs at each call, and the agent acts on this one."""
        observation = self.env.observe(agent)
        if agent == self.env.agent_selection and agent not in self._writer.actions:
            self._writer.see(agent, observation, self.env.infos.get(agent))
        return observation

    def step(self, action: Any) -> None:
        mover = self.env.agent_selection
        label = None if action is None else label_of(action)
        self.env.step(action)
        if label is not None:
            self._writer.actions[mover] = label
        self._look()

    def _look(self) -> None:
        """Many loops stop at the first agent that has ended, so the others' ends cannot wait."""
        env = self.env
        for agent in env.agents:
            terminated = env.terminations[agent]
            has_ended = agent in self._writer.actions and (terminated or env.truncations[agent])
            if has_ended or agent == env.agent_selection:
                self._writer.arrive(agent, env.observe(agent), terminated, env.infos.get(agent))
