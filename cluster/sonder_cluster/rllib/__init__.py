"""EMOTE as an RLlib Algorithm, and within RLlib's own."""

from sonder_cluster.rllib.algorithm import Emote, EmoteConfig
from sonder_cluster.rllib.stock import add_emote

__all__ = ["Emote", "EmoteConfig", "add_emote"]
