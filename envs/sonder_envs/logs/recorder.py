"""Writing a log from a user's own PettingZoo loop."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from sonder_envs.errors import InputError
from sonder_envs.events import events_in
from sonder_envs.logs.columns import label_of
from sonder_envs.logs.minari_sets import is_discrete
from sonder_envs.table_files import as_cell

HEADER = ("episode", "agent", "state", "action", "next_state", "terminated", "events")


def record(env: Any, path: str | Path) -> Any:
    """`env`, of either API, which now writes each agent's moves to a new CSV file."""
    if not isinstance(env, AECEnv | ParallelEnv):
        raise InputError(f"record takes a PettingZoo environment, not {type(env).__name__}")
    for agent in getattr(env, "possible_agents", ()):
        if not is_discrete(space := env.action_space(agent)):
            raise InputError(f"a log needs discrete actions, and {agent!r} has {space!s:.80}")
    wrapper = RecordedTurns if isinstance(env, AECEnv) else RecordedRounds
    return wrapper(env, LogWriter(Path(path)))


class LogWriter:
    """A move is written once its outcome is known. No file stays open, so none needs closing."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".csv":
            raise InputError(f"{path}: a log is recorded as .csv")
        self.path, self.episode = path.absolute(), 0
        self.states: dict[Any, str] = {}
        self.actions: dict[Any, str] = {}
        try:
            self._write(HEADER, "x")
        except FileExistsError:
            raise InputError(f"{path} already exists; record to a new file") from None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    def begin(self) -> None:
        self.episode, self.states, self.actions = self.episode + 1, {}, {}

    def arrive(self, agent: Any, observation: Any, terminated: bool, info: Any) -> None:
        state = "" if observation is None else label_of(observation)
        if agent in self.actions:
            events = events_in(info)
            labels = (str(agent), self.states[agent], self.actions.pop(agent), state)
            cell = json.dumps(events, ensure_ascii=False) if events else ""
            self._write([self.episode, *map(_guarded, labels), int(terminated), cell], "a")
        self.states[agent] = state

    def _write(self, row: Sequence[Any], mode: str) -> None:
        with self.path.open(mode, encoding="utf-8", newline="") as file:
            csv.writer(file).writerow(row)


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
            self._writer.arrive(agent, observations.get(agent), False, None)
        return observations, infos

    def step(self, actions: dict) -> Any:
        movers = [agent for agent in self.env.agents if self._writer.states.get(agent)]
        labels = {each: label_of(actions[each]) for each in movers if actions.get(each) is not None}
        observations, _, terminations, _, infos = result = self.env.step(actions)
        self._writer.actions = labels
        for agent in dict.fromkeys([*labels, *self.env.agents]):
            ended = terminations.get(agent, False)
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
