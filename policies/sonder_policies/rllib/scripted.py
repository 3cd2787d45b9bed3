"""A game's scripted agent as a frozen RLModule."""

from os import PathLike
from typing import Any

import torch
from gymnasium import spaces
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec

from sonder_envs.games.engine import Engine
from sonder_envs.games.game import Game, load_game
from sonder_envs.games.match import observation_space
from sonder_envs.games.symbols import SCRIPTS
from sonder_envs.games.worlds import ScriptActor

TURN = "turn"
"""The runner's batch: a `Turn`. The actions for it are an array, since a tensor costs time."""


class ScriptedModule(RLModule):
    """Calls the script's kernel on the observation's `state`, or on a batch's `turn`, whose
    worlds need no copying. It has no weights.

    The script's noise comes from that state too, so exploring changes nothing. It is no torch
    module, because RLlib's learners give each of those an optimizer.
    """

    def setup(self) -> None:
        config: Any = self.model_config
        game = Game(config["text"], config["name"], seating=config.get("seating"))
        self.engine, self.seat = Engine(game), config["seat"]

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        if TURN in batch:
            return {Columns.ACTIONS: ScriptActor().act(batch[TURN])}
        states = torch.as_tensor(batch[Columns.OBS]["state"])
        self.engine.load_snapshots(states.numpy(force=True))
        actions = self.engine.scripted_actions(self.seat)
        return {Columns.ACTIONS: torch.tensor(actions, dtype=torch.int64, device=states.device)}


def scripted_specs(game: Game | str | PathLike[str]) -> dict[str, RLModuleSpec]:
    """A module for each scripted agent of a game, by the agent's name."""
    game = load_game(game)
    return {
        game.names[seat]: RLModuleSpec(
            ScriptedModule,
            observation_space=observation_space(Engine(game), state=True),
            action_space=spaces.Discrete(len(game.actions)),
            model_config={
                "text": game.text,
                "name": game.name,
                "seating": game.seating,
                "seat": seat,
            },
        )
        for seat, agent in enumerate(game.agents)
        if agent.policy in SCRIPTS
    }
