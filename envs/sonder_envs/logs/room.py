"""The memory that a log takes while it is read and judged."""

from sonder_envs.resources import WITHOUT_TORCH, require_memory

BYTES_A_ROW, BYTES_A_CELL, COPIES_OF_TEXT = 200, 32, 3


def require_room(rows: int, columns: int, size: int = 0) -> None:
    needed = rows * (BYTES_A_ROW + BYTES_A_CELL * columns) + COPIES_OF_TEXT * size
    require_memory(needed, WITHOUT_TORCH, subject="the log", advice="give a part of it")
