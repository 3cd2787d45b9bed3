"""Where Ray's workers look for modules."""

import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ray.job_config import JobConfig


def only_the_drivers_path() -> AbstractContextManager[Any]:
    """For `ray.init`, which puts the current folder first on every worker's path.

    That folder may be a stranger's run, with a `numpy.py` in it.
    """
    serialize = JobConfig._serialize

    def without_others(config: JobConfig) -> str:
        own = {Path(entry).resolve() for entry in sys.path}
        config._py_driver_sys_path = [
            entry for entry in config._py_driver_sys_path if Path(entry).resolve() in own
        ]
        return serialize(config)

    return patch.object(JobConfig, "_serialize", without_others)
