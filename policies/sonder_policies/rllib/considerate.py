"""The learner connector that trains the model of the others, and pays the considerate reward."""

import copy
from typing import Any

import numpy as np
from ray.rllib.connectors.connector_v2 import ConnectorV2

from sonder_envs.arrays import Array
from sonder_envs.errors import RunError
from sonder_envs.watching.recorders import Watch
from sonder_envs.watching.records import RECORD, cut_short, unpack
from sonder_policies.agent import Agent

# The model learns from whole episodes, but does not wait for more than this many rounds of one.
LONGEST_WAIT = 256


class ConsiderateRewards(ConnectorV2):
    """Give it each new piece of an episode once. It puts copies in place of the episodes, since
    a local env runner counts the true returns from the originals."""

    def __init__(self, agent: Agent, watch: Watch) -> None:
        super().__init__()
        self.agent, self.watch = agent, watch
        self._open: dict[str, list[bytes]] = {}
        self._whole: list[bytes] = []

    def __call__(self, *, batch: Any, episodes: list[Any], **kwargs: Any) -> Any:
        name = self.watch.learner
        places = [i for i, each in enumerate(episodes) if len(each.agent_episodes.get(name, ()))]
        pieces = [episodes[place].agent_episodes[name] for place in places]
        if not pieces:
            return batch
        records = [_records_in(piece) for piece in pieces]
        for piece, rounds in zip(pieces, records, strict=True):
            self._join(piece, rounds)
        self._train()
        rollout = unpack([each for rounds in records for each in rounds], self.watch.blank)
        # As a difference, it keeps any bonus that a connector on the env runner has added.
        change = (self.agent.shaper(rollout).reward - rollout.steps.reward)[:, 0]
        changes = np.split(change, np.cumsum([len(piece) for piece in pieces])[:-1])
        for place, piece, each in zip(places, pieces, changes, strict=True):
            episode = episodes[place] = copy.copy(episodes[place])
            episode.agent_episodes = episode.agent_episodes | {name: _repaid(piece, each)}
        return batch

    def _join(self, piece: Any, rounds: list[bytes]) -> None:
        rounds = self._open.pop(piece.id_, []) + rounds
        if piece.is_done or len(rounds) >= LONGEST_WAIT:
            self._whole += self._closed(rounds)
        else:
            self._open[piece.id_] = rounds

    def _closed(self, rounds: list[bytes]) -> list[bytes]:
        return [*rounds[:-1], cut_short(rounds[-1], self.watch.blank)]

    def _train(self) -> None:
        size = self.agent.settings.rollout
        while len(self._whole) >= size:
            rounds, self._whole = self._whole[:size], self._whole[size:]
            if not self.agent.clock.finished:
                self.agent.update(unpack(rounds, self.watch.blank))

    def report(self) -> dict[str, float]:
        """The inferred rewards, and the mean losses since the last report."""
        figures = self.agent.report().items()
        own = {tag: each.item() for tag, each in figures if not tag.startswith("episodes/")}
        return own | {"emote/rounds": self.agent.clock.rounds}

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """RLlib starts new episodes after a restore, so the open ones end here."""
        opened = [each for rounds in self._open.values() for each in self._closed(rounds)]
        return {"agent": self.agent.get_state(), "rounds": self._whole + opened}

    def set_state(self, state: dict[str, Any]) -> None:
        self.agent.set_state(state["agent"])
        self._open, self._whole = {}, list(state["rounds"])


def _records_in(piece: Any) -> list[bytes]:
    infos = piece.get_infos()[1:]
    if not all(RECORD in info for info in infos):
        raise RunError(f"a callback or a connector has taken {RECORD!r} out of the learner's infos")
    return [info[RECORD] for info in infos]


def _repaid(piece: Any, change: Array) -> Any:
    """A copy with the rewards changed, and without the records, which a replay need not keep."""
    piece = copy.copy(piece)
    rewards = piece.rewards = copy.copy(piece.rewards)
    paid = np.array(rewards.data, np.float32)
    paid[rewards.lookback :] += change
    rewards.data = paid if rewards.finalized else paid.tolist()
    infos = piece.infos = copy.copy(piece.infos)
    infos.data = [{k: v for k, v in info.items() if k != RECORD} for info in infos.data]
    return piece
