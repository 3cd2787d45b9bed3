"""The sharing service, with everything that an agent of your own needs to take part."""

import ray

from sonder_cluster.tabular.exchange import Exchange
from sonder_policies.tabular.experience import Experience, Recorder
from sonder_policies.tabular.merging import Contribution
from sonder_policies.tabular.settings import Sharing
from sonder_policies.tabular.unknowns import GUESSED

__all__ = [
    "GUESSED",
    "Contribution",
    "Exchange",
    "Experience",
    "Recorder",
    "Sharing",
    "SharingService",
]


# It works only while the agents wait for it, so it reserves no core of its own.
@ray.remote(num_cpus=0)
class SharingService(Exchange):
    """`Exchange` as a Ray actor: `submit`, then `share`, then `table`."""
