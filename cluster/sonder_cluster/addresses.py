"""Checking a cluster's address before joining it, since Ray retries a bad one for minutes."""

import os
import socket
from urllib.parse import urlsplit

from sonder_envs.errors import InputError

PATIENCE_SECONDS = 5


def chosen_address(address: str | None) -> str | None:
    """The cluster to join, or None for a private Ray on this machine."""
    address = (address or os.environ.get("RAY_ADDRESS", "")).strip()
    return None if address in ("", "local") else address


def require_cluster(address: str) -> None:
    parts = urlsplit(f"//{address}")
    try:
        socket.create_connection((parts.hostname, parts.port), PATIENCE_SECONDS).close()
    except OSError as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None
