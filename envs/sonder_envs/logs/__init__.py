"""Logs of discrete states and actions, which need no environment to be read."""

from sonder_envs.logs.files import is_log
from sonder_envs.logs.moves import Moves, read_log

__all__ = ["Moves", "is_log", "read_log"]
