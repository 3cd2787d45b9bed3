"""Ray: starting it, RLlib training, tabular actors, checkpoints and events."""

import os
from pathlib import Path

try:
    Path.home()
except RuntimeError:
    # Ray cannot be imported without a home. This is the one that Docker gives a nameless user.
    os.environ["HOME"] = os.sep
