"""The state of training that format 1 stored, in today's layout."""

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from sonder_envs.adapters.config import PettingZooConfig
from sonder_envs.adapters.encoding import Field
from sonder_envs.events import amounts_of_bits
from sonder_envs.games import game
from sonder_envs.games.game_file import Agent, Button, GameFile
from sonder_envs.spec import EnvSpec, Grid, Vector

MOVED: dict[str, dict[str, type]] = {
    "sonder_envs.task": {"Task": EnvSpec, "Grid": Grid, "Vector": Vector},
    game.__name__: {"Agent": Agent, "Button": Button, "GameFile": GameFile},
    "sonder_envs.foreign.recipe": {"Recipe": PettingZooConfig},
    "sonder_envs.foreign.encoding": {"Field": Field},
}


def alias_moved_modules() -> None:
    """RLlib unpickles its checkpoints itself, and so must find the classes that they name."""
    for name, classes in MOVED.items():
        vars(sys.modules.setdefault(name, ModuleType(name))).update(classes)


def agent_state(learner: Mapping[str, Any], model: Mapping[str, Any]) -> dict[str, Any]:
    """From the state of format 1's RLlib Learner, and the model's tensors.

    It lists the replays: each DQN's, the decisions and then the evidence about each other agent,
    the learner's own moves, and the outcomes of its actions.
    """
    updater = learner["updater"]
    optimizers = {
        each["module_id"]: each["state"]["state"] for each in learner["optimizer"].values()
    }
    replays = list(updater["replays"])
    for fields in (each["fields"] for each in replays):
        if "events" in fields:
            fields["amounts"] = amounts_of_bits(fields["events"])
    modules = {name.partition(".")[0] for name in model}
    parts = {name: {"trainer": {"optimizer": optimizers.get(name, {})}} for name in modules}
    for name in ("learner", "selfish")[: 1 + ("selfish" in modules)]:
        parts[name]["trainer"]["replay"] = replays.pop(0)
    if replays:
        *watched, parts["inference"]["own_moves"], outcomes = replays
        parts.get("foresight", {})["outcomes"] = outcomes
        others = model["inference.weights"].shape[1]
        parts.get("emote", {}).update({f"decisions{i}": watched[i] for i in range(others)})
        for other, evidence in enumerate(watched[others:]):
            kind = "by_event" if evidence["added"].shape[1] > 1 else "by_episode"
            parts["inference"][f"{kind}{other}"] = evidence
    return {"rounds": updater["rounds_done"], "means": updater["tally"], "parts": parts}


def collector_state(old: dict[str, Any]) -> dict[str, Any]:
    return {"env": old["worlds"], "memory": old["worlds"]["memory"] | {"learner": old["visits"]}}
