"""Games and mazes: their files, batched engines and adapters. The stub lists the public names."""

import lazy_loader

from sonder_envs.caches import ensure_caches

ensure_caches()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
