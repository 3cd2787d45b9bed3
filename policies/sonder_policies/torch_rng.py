"""torch's own generator, which a user's part may draw from: in dropout, say, or in `sample`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from sonder_policies.rng import stream
from sonder_policies.settings import TrainingSettings


@contextmanager
def seeded_torch(seed: int, purpose: str, counter: int = 0) -> Iterator[None]:
    """Within it, torch's draws depend on these three alone. Its former state then comes back."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(stream(seed, purpose, counter).integers(2**63)))
        yield


def seeded_for_own_parts(
    settings: TrainingSettings, purpose: str, counter: int = 0
) -> AbstractContextManager[None]:
    """The built-in parts never draw from it."""
    return seeded_torch(settings.seed, purpose, counter) if settings.own_parts else nullcontext()
