"""Checking a cluster's address before joining it, since Ray retries a bad one for minutes."""

import os
import socket
import subprocess
import sys
from functools import cache
from urllib.parse import urlsplit

from sonder_envs.errors import InputError

CONNECT_SECONDS = 3
ANSWER_SECONDS = 8
REFUSED_TOKEN = 77

# It runs apart, because Ray's client cannot be given a time limit or be kept from printing.
# The limit starts after the import, which can be slow on a cluster's network disk.
PROBE = f"""
import faulthandler, sys, ray
address = sys.argv[1]
faulthandler.dump_traceback_later(float(sys.argv[2]), exit=True)
try:
    if address == "auto":
        address = ray._private.services.canonicalize_bootstrap_address(address)
    ray._raylet.GcsClient(address=address).internal_kv_get(b"sonder", None)
except ray.exceptions.AuthenticationError:
    sys.exit({REFUSED_TOKEN})
"""


def chosen_address(address: str | None) -> str | None:
    """The cluster to join, or None for a private Ray on this machine."""
    address = (address or os.environ.get("RAY_ADDRESS", "")).strip()
    return None if address in ("", "local") else address


def check_place(address: str | None, cores: int | None) -> None:
    """Refuses a place to run that cannot work. Call it before anything is written."""
    if cores is not None and cores < 1:
        raise InputError(f"cores must be at least 1, not {cores}")
    if cluster := chosen_address(address):
        require_cluster(cluster)


@cache
def require_cluster(address: str) -> None:
    """Returns only if a Ray cluster answers at `address` and accepts this machine's token."""
    if address != "auto":
        _require_listener(address)
    command = [sys.executable, "-P", "-c", PROBE, address, str(ANSWER_SECONDS)]
    status = subprocess.run(command, capture_output=True).returncode
    if status == REFUSED_TOKEN:
        raise InputError(
            f"the Ray cluster at {address} refused this machine's token; run `ray get-auth-token` "
            "on the head node, and put the token in ~/.ray/auth_token or RAY_AUTH_TOKEN"
        )
    if status:
        raise InputError(
            f"no Ray cluster answers at {address}; give the address that `ray start --head` printed"
        )


def _require_listener(address: str) -> None:
    if "://" in address:
        raise InputError(
            f"the address {address} (from --address or RAY_ADDRESS) is not HOST:PORT; from outside "
            "the cluster, use `ray job submit -- sonder ...`"
        )
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port):
        raise InputError(f"an address is HOST:PORT or auto, not {address!r}")
    try:
        socket.create_connection((host, port), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None
