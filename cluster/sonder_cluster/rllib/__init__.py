"""EMOTE as an RLlib Algorithm."""

from sonder_cluster.rllib.algorithm import Emote, EmoteConfig

__all__ = ["Emote", "EmoteConfig"]
