"""Logs of agents' moves: as discrete states with no environment, or as play in one."""

from sonder_envs.logs.files import is_log
from sonder_envs.logs.moves import Moves, read_log

__all__ = ["Moves", "is_log", "read_log"]
